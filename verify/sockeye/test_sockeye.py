"""Against Sockeye itself, which `make sockeye` installs: one folder for each version."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.errors import UnsupportedError
from mx2onnx.source.params import read_params, write_params

ROOT = Path(__file__).parents[2]
INSTALLED = Path(os.environ.get("SOCKEYE_VERSIONS", Path(sys.prefix, "sockeye")))
T = "--transformer-"
POST_NORM = f"{T}preprocess= {T}postprocess drn"
UNEQUAL = (
    f"--num-layers 1:3 {T}model-size 24:16 {T}attention-heads 3:4 "
    f"{T}feed-forward-num-hidden 20:28 {T}preprocess dn:n {T}postprocess rn:nrd"
)
UNTIED, LEARNED = "--weight-tying-type none", f"{T}positional-embedding-type learned"
MIXED_FACTORS = (
    f"--source-factors-combine concat average sum --source-factors-num-embed 4 16 16 "
    f"--source-factors-share-embedding false true false {T}activation-type swish1:gelu"
)

# For each version and model: the training flags, and the number of source factors.
MODELS = {
    "1.18.106": {
        "default": ("", 0),
        "post-norm": (f"{POST_NORM} {T}activation-type gelu --weight-tying", 0),
        "learned": (f"{LEARNED} {T}activation-type swish1 --lhuc all --weight-normalization", 0),
        "unequal": (f"{UNEQUAL} {T}positional-embedding-type none --length-task ratio", 0),
        "all-tied": (
            "--weight-tying --weight-tying-type src_trg_softmax --weight-normalization",
            0,
        ),
        "summed": ("--source-factors-combine sum --weight-tying --weight-tying-type src_trg", 2),
        "without-eos": ("", 0),
        "joined": ("--source-factors-num-embed 4 2", 2),
    },
    "2.1.16": {
        "default": ("", 0),
        "unequal": (f"{UNEQUAL} {UNTIED} {LEARNED}", 0),
        "factors": (MIXED_FACTORS, 3),
    },
    "2.2.8": {
        "unequal": (f"{UNEQUAL} --weight-tying-type trg_softmax", 0),
        "factors": (f"{MIXED_FACTORS} --decoder ssru_transformer --num-embed 16", 3),
    },
    "2.3.24": {
        "default": ("", 0),
        "post-norm": (f"{POST_NORM} {T}activation-type gelu:swish1 {UNTIED} {LEARNED}", 0),
        "unequal": (f"{UNEQUAL} --weight-tying-type trg_softmax --length-task length", 0),
        "glu": (f"{T}feed-forward-use-glu {T}activation-type tanh:softrelu --lhuc all", 0),
        "ssru": (f"--decoder ssru_transformer {POST_NORM} --weight-tying-type src_trg", 0),
        "summed": (f"{T}activation-type sigmoid:softsign --pad-vocab-to-multiple-of 8", 1),
        "factors": (MIXED_FACTORS, 3),
    },
}
REFUSED = {
    "1.18.106": {
        "convolutional model": "--encoder cnn --decoder cnn --cnn-num-hidden 8 --num-embed 8",
        r"recurrent model \(decoder\)": "--decoder rnn --rnn-num-hidden 16 --num-embed 16",
        "convolutional embeddings": "--encoder transformer-with-conv-embed --num-embed 16 "
        "--conv-embed-num-filters 2:2:2:2:2:2:2:2 --conv-embed-num-highway-layers 1",
    },
    "2.3.24": {"target factors": "-tf {0}/trg -vtf {0}/trg --target-factors-num-embed 16"},
}
# Sockeye's flags, and our keywords.
SEARCHES = {
    "": {},
    "--beam-size 2 --length-penalty-alpha 0.4": {"beam": 2, "alpha": 0.4},
    "--beam-size 1 --length-penalty-alpha 0": {"beam": 1, "alpha": 0},
}
SEARCHES_OF_2 = SEARCHES | {"--max-output-length 3": {"max_length": 3}}
EACH = [(version, name) for version in MODELS for name in MODELS[version]]
FINE_TUNED = {"1.18.106": ["all-tied", "learned"], "2.3.24": ["ssru"]}
_VERIFY = """
import json, sys, mx2onnx
reports = {bundle: mx2onnx.verify(bundle) for bundle in sys.argv[1:]}
assert not any(report.replayed for report in reports.values())
print(json.dumps({b: [r.passed, [p.problems for p in r.pieces]] for b, r in reports.items()}))
"""


def require_sockeye(version):
    if not (INSTALLED / version).is_dir():
        pytest.skip(f"needs Sockeye {version}: run `make sockeye`")


def with_sockeye(version, *arguments):
    require_sockeye(version)
    path = os.pathsep.join([str(INSTALLED / version), str(ROOT)])
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout


def verified(version, *bundles):
    return json.loads(with_sockeye(version, "-c", _VERIFY, *bundles).splitlines()[-1])


def searches(version, name):
    if name != "default":
        return {"": {}}
    return SEARCHES if version.startswith("1.") else SEARCHES_OF_2


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """For a version, the folder with its models, their translations and their bundles."""
    folders = {}

    def folder_of(version):
        require_sockeye(version)
        if version not in folders:
            folder = folders[version] = tmp_path_factory.mktemp(f"{version}-")  # Tried only once.
            jobs = {
                name: (*job, list(searches(version, name))) for name, job in MODELS[version].items()
            }
            for index, flags in enumerate(REFUSED.get(version, {}).values()):
                jobs[f"refused{index}"] = flags.format(folder), 0, []
            with_sockeye(version, "-m", "verify.sockeye.train", folder, json.dumps(jobs))
            for name in MODELS[version]:
                mx2onnx.convert(folder / name, folder / f"{name}-onnx")
        return folders[version]

    return folder_of


@pytest.mark.parametrize("version", MODELS)
def test_every_piece_agrees(trained, version):
    bundles = [str(trained(version) / f"{name}-onnx") for name in MODELS[version]]
    assert verified(version, *bundles) == {bundle: [True, [[]] * 9] for bundle in bundles}


@pytest.mark.parametrize(("version", "name"), EACH)
def test_translations_are_sockeyes(trained, version, name):
    folder = trained(version)
    translator = mx2onnx.Translator(folder / f"{name}-onnx")
    lines = (folder / f"{name}.txt").read_text().splitlines()
    for index, keywords in enumerate(searches(version, name).values()):
        rows = (folder / f"{name}.{index}.tsv").read_text().splitlines()
        costs, texts = zip(*(row.split("\t") for row in rows), strict=True)
        with warnings.catch_warnings(action="ignore"):
            results = translator.translate(lines, **keywords)
        assert [result.text for result in results] == list(texts)
        assert [-result.score for result in results] == pytest.approx(
            list(map(float, costs)), abs=2e-3
        )


@pytest.mark.parametrize(("version", "names"), FINE_TUNED.items())
def test_fine_tuned_weights_score_as_trained_and_go_back_to_sockeye(
    trained, tmp_path, version, names
):
    folder = trained(version)
    for name in names:
        sources = (folder / f"{name}.txt").read_text().splitlines()[:6]
        targets = (folder / "trg").read_text().splitlines()[:6]
        settings, records = {"steps": 20, "lr": 0.003, "threads": 1}, []
        for side, lines in (("source", sources), ("target", targets)):
            settings[side] = settings[f"valid_{side}"] = tmp_path / side
            settings[side].write_text("\n".join(lines))
        bundles = folder / f"{name}-onnx", tmp_path / name
        with warnings.catch_warnings(action="ignore"):  # Of unknown words.
            mx2onnx.train(*bundles, on_record=records.append, **settings)
            scores = [
                mx2onnx.Translator(each, threads=1).score(sources, targets) for each in bundles
            ]
        losses = [-np.concatenate([each.log_probs for each in found]).mean() for found in scores]
        found = [record["valid_loss"] for record in records if "valid_loss" in record]
        assert found == pytest.approx(losses, abs=1e-4), name
        assert losses[1] < losses[0] - 0.2, name
    bundles = [str(tmp_path / name) for name in names]
    assert verified(version, *bundles) == {bundle: [True, [[]] * 9] for bundle in bundles}


@pytest.mark.parametrize("version", MODELS)
def test_those_translations_can_tell_searches_apart(trained, version):
    results = []
    for name in MODELS[version]:
        lines = (trained(version) / f"{name}.txt").read_text().splitlines()
        with warnings.catch_warnings(action="ignore"):
            results += mx2onnx.Translator(trained(version) / f"{name}-onnx").translate(lines)
    assert {result.truncated for result in results} == {True, False}
    assert len({result.text for result in results}) > len(results) / 3


@pytest.mark.parametrize(
    ("version", "index", "message"),
    [(version, *case) for version in REFUSED for case in enumerate(REFUSED[version])],
)
def test_what_is_not_covered_is_named(trained, tmp_path, version, index, message):
    with pytest.raises(UnsupportedError, match=message):
        mx2onnx.convert(trained(version) / f"refused{index}", tmp_path / "bundle")


@pytest.mark.parametrize("version", ["1.18.106", "2.3.24"])
def test_float16_weights_are_proved(trained, tmp_path, version):
    """MXNet cannot train in float16 on a CPU, so this casts what it trained."""
    model = shutil.copytree(trained(version) / "default", tmp_path / "model")
    prefix = "arg:" if version.startswith("1.") else ""
    arrays = {prefix + n: a.astype("f2") for n, a in read_params(model / "params.best").items()}
    write_params(model / "params.best", arrays)
    (model / "config").write_text((model / "config").read_text().replace("float32", "float16"))
    with pytest.warns(match="float16"):
        bundle = str(mx2onnx.convert(model, tmp_path / "bundle"))
    assert verified(version, bundle)[bundle][0]


@pytest.mark.parametrize("version", ["1.18.106", "2.3.24"])
def test_a_misread_config_or_a_changed_weight_fails(trained, tmp_path, version):
    """Sockeye reads the original config, so a bundle made from another one must not pass."""
    original, bundles = trained(version) / "default", []
    for index, change in enumerate(
        [("attention_heads: 2", "attention_heads: 4"), ("act_type: relu", "act_type: gelu")]
    ):
        model = shutil.copytree(original, tmp_path / f"model{index}")
        (model / "config").write_text((original / "config").read_text().replace(*change))
        bundles.append(mx2onnx.convert(model, tmp_path / f"bundle{index}"))
        shutil.copy(original / "config", model)
    bundles.append(mx2onnx.convert(original, tmp_path / "changed"))
    weights = np.fromfile(bundles[-1] / "weights.bin", "f4")
    weights[5] += 1e-3
    weights.tofile(bundles[-1] / "weights.bin")
    assert [passed for passed, _ in verified(version, *bundles).values()] == [False] * 3


@pytest.mark.parametrize(
    ("version", "name"),
    [
        ("1.18.106", "1.18-default"),
        ("1.18.106", "1.18-factors"),
        ("2.1.16", "2.1-digits"),
        ("2.2.8", "2.2-digits"),
        ("2.3.24", "2.3-default"),
        ("2.3.24", "2.3-digits"),
        ("2.3.24", "2.3-ssru"),
    ],
)
def test_trained_models_pass_with_no_flags(shared, tmp_path, version, name):
    model = shared / "sockeye" / name / "model"
    assert "PASSED" in with_sockeye(
        version, "-m", "mx2onnx", "convert", model, "-o", tmp_path / "out"
    )

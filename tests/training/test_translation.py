import errno
import json
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.gluon.blocks import load_weights
from mx2onnx.source.params import read_params
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.catalog import task_for
from tests.transformers import UNEQUAL, save_transformer, tiny

SOURCES = ["a b", "c", "d e f a", "b b c", "f", "e a"]
TARGETS = ["b a", "e e", "a f e d", "c", "d d d", "a e"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translator")
    for name, settings in (("tied", tiny()), ("unequal", UNEQUAL)):
        save_transformer(folder / name, settings, deduplicate=True)
        mx2onnx.convert(folder / name, folder / f"{name}-onnx", heads=4)
    (folder / "source.txt").write_text("\n".join(SOURCES) + "\n")
    (folder / "target.txt").write_text("\r\n".join(TARGETS), "utf-16")
    return folder


@pytest.fixture
def data(folder):
    return ["--source", folder / "source.txt", "--target", folder / "target.txt", "--pretokenized"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("name", "settings"), [("tied", tiny()), ("unequal", UNEQUAL)])
@pytest.mark.slow
def test_result_is_a_bundle_that_has_learnt(tmp_path, folder, data, train, logged, name, settings):
    source = shutil.copytree(folder / f"{name}-onnx", tmp_path / "source")
    (source / "derived").mkdir(exist_ok=True)
    (source / "derived/stale.onnx").write_text("from the old weights")
    before = contents(source)
    validation = ["--valid-source", data[1], "--valid-target", data[3]]
    flags = ["--steps", 120, "--lr", 0.01, "--dropout", 0]
    code, text = train(source, "-o", tmp_path / "out", *data, *validation, *flags)
    assert code == 0
    assert all(word in text for word in ("lr 1.00e-02", "ms/batch", "loss", "perplexity"))
    assert contents(source) == before
    out = (tmp_path / "out").rename(tmp_path / "moved")
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["training"]
    first, _, last = logged(out, "valid_perplexity")
    assert first > 10 > 1.3 > last
    translations = mx2onnx.Translator(out, pretokenized=True).translate(SOURCES)
    assert [result.text for result in translations] == TARGETS
    report = mx2onnx.verify(out)
    assert (report.passed, report.notes) == (True, [])
    assert str(out / "model.params") in report.reference
    model = GluonTransformer(settings)
    model.block.load_parameters(str(out / "model.params"))
    table = "encoder.position_weight"
    assert (model.parameter(table) == read_params(folder / name / "model.params")[table]).all()


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights_without_mxnet(
    tmp_path, folder, data, train, logged
):
    flags = [*data, "--steps", 80, "--checkpoint-every", 7, "--log-every", 1]
    flags = [folder / "tied-onnx", *flags, "--batch-tokens", 8, "--accumulate", 2, "--seed", 3]
    blocked = "import sys; sys.modules.update(mxnet=None, gluonnlp=None, torch=None)"
    script = f"{blocked}; from mx2onnx.cli import main; main()"
    broken = tmp_path / "broken"
    command = [
        sys.executable,
        "-c",
        script,
        "train",
        *map(str, [*flags, "-o", broken, "--threads", 1]),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if " 17/" in line)
        process.kill()
    assert not (broken / "manifest.json").exists()
    assert "--resume" in train(*flags, "-o", broken)[1]
    assert "--seed was 3" in train(*flags, "-o", broken, "--resume", "--seed", 4)[1]
    resumed = subprocess.run([*command, "--resume"], capture_output=True, text=True, check=True)
    assert " 14/80" not in resumed.stdout
    train(*flags, "-o", tmp_path / "whole")
    assert (broken / "model.params").read_bytes() == (tmp_path / "whole/model.params").read_bytes()
    assert logged(broken, "loss") == logged(tmp_path / "whole", "loss")


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(tmp_path, folder, data, train):
    flags = [folder / "tied-onnx", "-o", tmp_path, *data, "--checkpoint-every", 1]
    train(*flags, "--steps", 3)
    before = contents(tmp_path)
    code, text = train(*flags, "--steps", 9, "--resume", "--lr", 1e38)
    assert code == 2
    assert "the loss is nan" in text and "checkpoint.npz is the last good checkpoint" in text
    assert [path.name for path, held in contents(tmp_path).items() if before[path] != held] == [
        "log.jsonl"
    ]
    assert train(*flags, "--steps", 9, "--resume")[0] == 0


def test_only_the_chosen_weights_change(tmp_path, folder, data, train):
    train(folder / "tied-onnx", "-o", tmp_path, *data, "--steps", 2, "--train", "encoder.*.ffn_1.*")
    old, new = (read_params(path / "model.params") for path in (folder / "tied", tmp_path))
    assert {name for name in old if (old[name] != new[name]).any()} == {
        f"encoder.transformer_cells.{layer}.ffn.ffn_1.{kind}"
        for layer in (0, 1)
        for kind in ("weight", "bias")
    }


def test_batches_keep_to_the_token_count_and_skip_what_cannot_be_learnt(folder):
    task = task_for(Bundle.open(folder / "tied-onnx"), Recipe(batch_tokens=9, pretokenized=True))
    with pytest.warns(mx2onnx.Mx2onnxWarning, match="Skipping 2 pairs .* from line 7"):
        corpus = task.corpus([*SOURCES, "a", "a " * 30], [*TARGETS, " ", "b"])
    batches = [make(np.random.default_rng()) for make in corpus]
    assert [len(batch["source"]) for batch in batches] == [3, 2, 1]
    assert sum(len(batch["labels"]) for batch in batches) == 14 + len(TARGETS)


def test_dropout_sites_are_gluonnlps(folder, mx, monkeypatch):
    model, theirs = GluonTransformer(tiny()), []
    load_weights(model.block, folder / "tied/model.params")
    monkeypatch.setattr(mx.nd, "Dropout", lambda x, p, **_: theirs.append(np.float32(p)) or x)
    model.block(mx.nd.ones((1, 2)), mx.nd.ones((1, 2)))
    graph = task_for(Bundle.open(folder / "tied-onnx"), Recipe()).graph().graph
    rates = [node.inputs[1].const_value.numpy() for node in graph if node.op_type == "Dropout"]
    assert rates == theirs == [np.float32(0.1)] * 18


def test_perf_reports_samples_a_second(folder, train):
    code, text = train(folder / "tied-onnx", "--perf", 2, "--batch-tokens", 100)
    assert code == 0
    assert "ms/batch of 4:" in text and "samples/s" in text


def test_bad_input_is_explained_and_writes_nothing(tmp_path, folder, data, train):
    bundle, out = folder / "tied-onnx", tmp_path / "out"
    (tmp_path / "short").write_text("a\nb\n")
    (tmp_path / "empty").write_text("")
    (tmp_path / "latin").write_bytes(b"\xe4\n" * 6)
    for flags, message in (
        (["--target", tmp_path / "short"], f"has 6 lines but {tmp_path / 'short'} has 2 lines"),
        (["--source", tmp_path / "empty", "--target", tmp_path / "empty"], "nothing to train on"),
        (["--target", tmp_path / "latin"], "--encoding"),
        (["--valid-source", data[1]], "needs --valid-source and --valid-target"),
        (["--text", data[1], "--bptt", 3], "--bptt, --text cannot be used with a translator"),
        (["--steps", 0], "--steps must be at least 1"),
        (["--momentum", 0.9], "--optimizer sgd"),
        (["-o", bundle, "--force"], "stays as it is"),
        (["-o", folder, "--force"], "the folder that holds"),
        (["-o", tmp_path, "--force"], "is not a bundle"),
        (["-o", folder / "unequal-onnx"], "Replace it with --force"),
    ):
        code, text = train(bundle, "-o", out, *data, *flags)
        assert (code, message in text, out.exists()) == (2, True, False), text


def test_more_steps_say_what_the_schedule_now_is(tmp_path, folder, data, train):
    flags = [folder / "tied-onnx", "-o", tmp_path, *data, "--decay", "linear", "--warmup", 0]
    assert "decay" not in train(*flags, "--steps", 2)[1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        records = []
        settings = {"source": data[1], "target": data[3], "pretokenized": True, "warmup": 0}
        settings |= {"decay": "linear", "steps": 10, "on_record": records.append}
        mx2onnx.train(folder / "tied-onnx", tmp_path, resume=True, **settings)
    said = "The linear decay now ends at step 10, not 2: step 3 has the learning rate 8.00e-06."
    assert [str(warning.message) for warning in caught] == [said]
    assert records[-1]["step"] == 10


@pytest.mark.parametrize(("saves", "left"), [(0, []), (1, ["checkpoint.npz", "log.jsonl"])])
def test_a_full_disk_leaves_only_a_whole_checkpoint(
    tmp_path, folder, data, train, monkeypatch, saves, left
):
    save, out = np.save, tmp_path / "new" / "out"

    def filling(*arguments, **keywords):
        if not saves or (out / "training/checkpoint.npz").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        save(*arguments, **keywords)

    flags = [folder / "tied-onnx", "-o", out, *data, "--steps", 3, "--checkpoint-every", 1]
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", filling)
        code, text = train(*flags)
    assert (code, "No space left" in text) == (2, True)
    assert sorted(path.name for path in contents(tmp_path)) == left
    assert any(tmp_path.iterdir()) == bool(saves)
    assert train(*flags, *["--resume"] * saves)[0] == 0


def test_random_weights_are_warned_of_and_remembered(cli, tmp_path, folder, data):
    bundle = shutil.copytree(folder / "tied-onnx", tmp_path / "random")
    manifest = json.loads((bundle / "manifest.json").read_text()) | {"random_weights": True}
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    for command in (
        ["train", bundle, "--perf", 1, "--batch-tokens", 30],
        ["train", bundle, "-o", tmp_path / "trained", *data, "--steps", 1],
        ["grad", bundle / "encoder.onnx", "-o", tmp_path / "grad"],
        ["grad", tmp_path / "grad/forward.onnx", "-o", tmp_path / "again"],
    ):
        assert "RANDOM WEIGHTS" in cli(*command).err
    assert "trained from RANDOM WEIGHTS" in cli("inspect", tmp_path / "trained").out
    with pytest.warns(mx2onnx.Mx2onnxWarning, match="trained from RANDOM WEIGHTS"):
        mx2onnx.Translator(tmp_path / "trained")

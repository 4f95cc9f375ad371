import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError
from mx2onnx.families.transformer.translation_model import stored_settings
from mx2onnx.source.params import read_params, write_params
from tests.transformers import UNEQUAL, save_transformer, tiny

SHARING = {
    "shared and tied": tiny(),
    "shared": tiny(tie_weights=False),
    "tied": tiny(share_embed=False),
    "unequal": UNEQUAL,
}


def rewrite(path, change):
    write_params(path, change({name: array.copy() for name, array in read_params(path).items()}))


@pytest.mark.parametrize("sharing", SHARING)
@pytest.mark.slow
def test_three_layouts_give_the_same_model(tmp_path, sharing):
    settings, fingerprints = SHARING[sharing], set()
    for layout in ("every name", "one name", "before the one-step decoder"):
        folder = tmp_path / layout
        save_transformer(folder, settings, deduplicate=layout == "one name")
        if layout.startswith("before"):
            rewrite(folder / "model.params", lambda w: {k: w[k] for k in w if "one_step" not in k})
        bundle = Bundle.open(mx2onnx.convert(folder, folder / "bundle", heads=4))
        assert stored_settings(bundle) == settings
        fingerprints.add(bundle.manifest.weights_sha256)
        saved = read_params(folder / "model.params")
        for piece in bundle.manifest.pieces.values():
            for weight in onnx.load(bundle.path(piece.file)).graph.initializer:
                np.testing.assert_array_equal(
                    onnx.numpy_helper.to_array(weight), saved[weight.name]
                )
    assert len(fingerprints) == 1
    assert mx2onnx.verify(bundle.folder).passed


def test_unscaled_attention(cli, tmp_path):
    save_transformer(tmp_path, tiny(scaled=False))
    outcome = cli("convert", tmp_path, "--heads", 4, "--no-scaled", "-o", tmp_path / "out")
    assert outcome.status == 0
    assert "scaled: no (given: confirmed by train_transformer.log)" in outcome.out
    assert "PASSED" in outcome.out


def test_graphs_are_portable_and_dynamic(demo_bundle):
    for path in demo_bundle.glob("*.onnx"):
        model = onnx.load(path)
        assert model.ir_version == 8
        assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
        assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_float_ids_are_truncated_and_clipped(tmp_path):
    save_transformer(tmp_path, tiny())
    bundle = mx2onnx.convert(tmp_path, tmp_path / "out", heads=4, token_dtype="float32")
    (rows,) = mx2onnx.Session(bundle, "src_embed").run({"tokens": [[2.99, -1.0, 500.0]]})
    table = read_params(tmp_path / "model.params")["src_embed.0.weight"]
    np.testing.assert_array_equal(rows[0], table[[2, 0, -1]])


def test_inspect_shows_mxnets_order(cli, demo_bundle):
    assert (
        "(mem_mask, inputs, mem_value): the permutation [2, 0, 1]"
        in cli("inspect", demo_bundle).out
    )
    pieces = json.loads(cli("inspect", demo_bundle, "--json").out)["pieces"]
    assert pieces["one_step_ahead_decoder"]["permutation"] == [2, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 5}, "does not divide the width 64"),
        ({"heads": 0}, "at least 1"),
        ({"heads": 4, "random_weights": True}, "`random_weights=True` cannot be used"),
        ({"heads": 4, "token_dtype": "int8"}, "int64 or float32"),
    ],
)
def test_bad_options(demo_model, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        mx2onnx.convert(demo_model, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_vocabulary_of_the_wrong_size(demo_model, tmp_path):
    save_transformer(tmp_path, tiny())
    with pytest.raises(InputError, match="has 120 tokens, but the weights are for 41"):
        mx2onnx.convert(tmp_path, tmp_path / "out", heads=4, vocab=demo_model / "model.vocab")


def test_every_weight_that_does_not_fit_is_listed(tmp_path):
    def spoil(weights):
        del weights["encoder.layer_norm.beta"], weights["tgt_proj.bias"]
        extra = {"encoder.transformer_cells.0.proj.bias": np.zeros(16, "f4")}
        return weights | extra | {"encoder.layer_norm.gamma": np.zeros(3, "f4")}

    save_transformer(tmp_path, tiny())
    rewrite(tmp_path / "model.params", spoil)
    with pytest.raises(InputError) as raised:
        mx2onnx.convert(tmp_path, tmp_path / "out", heads=4)
    assert [line.split()[:2] for line in str(raised.value).splitlines()[1:-1]] == [
        ["missing", "encoder.layer_norm.beta"],
        ["missing", "tgt_proj.bias"],
        ["unexpected", "encoder.transformer_cells.0.proj.bias"],
        ["misshapen", "encoder.layer_norm.gamma"],
    ]


def test_without_mxnet_the_translator_is_still_written(demo_model, tmp_path):
    def run(*arguments, **keywords):
        hide = "import sys; sys.modules.update(mxnet=None, gluonnlp=None)"
        program = f"{hide}; from mx2onnx.cli import main; main()"
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, **keywords)

    converted = run("convert", demo_model, "--heads", "4", "-o", tmp_path)
    assert converted.returncode == 0
    assert "the five pieces and verification need the `mxnet` extra" in converted.stderr
    assert list(Bundle.open(tmp_path).manifest.pieces) == [
        "translator_encoder",
        "translator_decoder",
    ]
    assert run("translate", tmp_path, input="twenty-one\n").stdout == "einundzwanzig\n"
    assert run("verify", tmp_path).returncode == 2

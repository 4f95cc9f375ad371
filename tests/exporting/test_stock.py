"""`export --format transformers` without transformers. verify/test_stock.py loads the folders."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import mx2onnx
from mx2onnx.commands.export.stock import folder as stock_folder
from mx2onnx.errors import InputError, OutputExistsError, UnsupportedError
from tests.families import gpt2
from tests.sockeyes import save_sockeye
from tests.transformers import UNEQUAL, save_transformer

FILES = {"config.json", "generation_config.json", "model.safetensors"}
TOKENIZER = {"tokenizer.json", "tokenizer_config.json"}


@pytest.fixture(autouse=True)
def without_transformers(monkeypatch):
    monkeypatch.setattr(stock_folder, "is_installed", lambda: False)


def export(bundle, folder, **options):
    return mx2onnx.export(bundle, folder, format="transformers", **options)


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def sockeye(tmp_path_factory):
    home = tmp_path_factory.mktemp("sockeye")
    return mx2onnx.convert(save_sockeye(home / "model"), home / "onnx")


@pytest.fixture(scope="module")
def net():
    return gpt2.seeded_gpt2(gpt2.SMALL)


@pytest.fixture(scope="module")
def gpt2_bundle(net, tmp_path_factory):
    """Without a cache, so that no shape tells the number of heads."""
    folder = tmp_path_factory.mktemp("gpt2")
    return mx2onnx.convert(net, folder, inputs=["tokens:float32[batch,seq]"])


def test_the_command_writes_the_folder_and_admits_that_it_did_not_compare(
    cli, demo_bundle, tmp_path
):
    search = ("--beam", 3, "--alpha", 1, "--max-length", 2000)
    outcome = cli("export", demo_bundle, "--format", "transformers", "-o", tmp_path, *search)
    assert outcome.status == 0 and "NOT COMPARED" in outcome.out
    assert set(contents(tmp_path)) == FILES | TOKENIZER
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    config, generation = read(tmp_path, "config"), read(tmp_path, "generation_config")
    assert (generation["num_beams"], generation["length_penalty"]) == (3, 0.75)
    assert generation["max_length"] == 2001 <= config["max_position_embeddings"]
    table = load_file(tmp_path / "model.safetensors")["model.shared.weight"]
    assert len(table) == config["vocab_size"] == len(read(tmp_path, "tokenizer")["model"]["vocab"])


def test_force_replaces_only_the_files_of_the_earlier_export(sockeye, gpt2_bundle, tmp_path):
    export(sockeye, tmp_path)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(OutputExistsError, match="force"):
        export(gpt2_bundle, tmp_path)
    export(gpt2_bundle, tmp_path, force=True)
    assert set(contents(tmp_path)) == FILES | {"README.md"}

    (tmp_path / "tokenizer.json").write_text("mine")
    export(gpt2_bundle, tmp_path, force=True)
    before = contents(tmp_path)
    with pytest.raises(OutputExistsError, match=r"overwrite tokenizer\.json"):
        export(sockeye, tmp_path, force=True)
    assert contents(tmp_path) == before and before["tokenizer.json"] == b"mine"


@pytest.mark.parametrize(
    "fill",
    [
        lambda path: path.with_name("notes.txt").write_text("mine"),
        lambda path: path.write_text("cut short"),
        lambda path: save_file({"fine-tuned": np.ones(2)}, path, {"format": "pt"}),
    ],
)
def test_force_leaves_any_other_folder_alone(sockeye, fill, tmp_path):
    fill(tmp_path / "model.safetensors")
    before = contents(tmp_path)
    with pytest.raises(OutputExistsError, match="is not an export for transformers"):
        export(sockeye, tmp_path, force=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", [".", "manifest.json", "derived/new"])
def test_the_bundle_is_no_place_for_it(sockeye, place):
    with pytest.raises(OutputExistsError):
        export(sockeye, sockeye / place, force=True)


@pytest.mark.parametrize("option", [{"beam": 2}, {"max_length": 9}, {"data": "lines.txt"}])
def test_a_translators_options_are_refused_for_other_models(gpt2_bundle, option, tmp_path):
    with pytest.raises(InputError, match=f"only a translator takes `{next(iter(option))}="):
        export(gpt2_bundle, tmp_path, **option)


@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"factors": True, "decoder": "ssru_transformer"}, ["source factors", "SSRU"]),
        ({"edits": {"relu": "softsign\n  use_glu: true"}}, ["softsign", "gated"]),
        ({"edits": {"relu": "relu\n  use_lhuc: true", "ce: dr": "ce: drn"}}, ["LHUC", "'drn'"]),
        (
            {"edits": {"ce: n": "ce: d", "ce: dr": "ce: rn", "fixed": "learned"}},
            ["positions are not the fixed ones"],
        ),
        ({"edits": {"relu\n  attention_heads: 2": "tanh\n  attention_heads: 2"}}, ["activation"]),
    ],
)
def test_a_sockeye_model_is_refused_with_all_its_reasons(settings, reasons, tmp_path):
    bundle = mx2onnx.convert(save_sockeye(tmp_path / "model", **settings), tmp_path / "onnx")
    with pytest.raises(UnsupportedError) as refusal:
        export(bundle, tmp_path / "stock")
    listed = str(refusal.value).splitlines()[1:-1]
    assert len(listed) == len(reasons) and all(part in "".join(listed) for part in reasons)
    assert not (tmp_path / "stock").exists()


def test_what_bart_cannot_express_is_refused(tmp_path):
    save_transformer(tmp_path, UNEQUAL.model_copy(update={"residual": False}))
    bundle = mx2onnx.convert(tmp_path, tmp_path / "onnx", residual=False)
    with pytest.raises(UnsupportedError, match=r"no residual connections\n.*differ in width"):
        export(bundle, tmp_path / "stock")


def test_gpt2_is_recognised_with_its_settings(net, gpt2_bundle, tmp_path):
    assert "no tokeniser" in " ".join(export(gpt2_bundle, tmp_path).notes)
    config, weights = read(tmp_path, "config"), load_file(tmp_path / "model.safetensors")
    assert (config["n_head"], config["scale_attn_weights"]) == (gpt2.SMALL.heads, True)
    stored = net.layers[1].mix.weight.data().asnumpy()
    np.testing.assert_array_equal(weights["transformer.h.1.attn.c_proj.weight"], stored.T)


def test_gpt2s_layers_alone_do_not_make_it_gpt2(tmp_path):
    other = gpt2.seeded_gpt2(gpt2.SMALL)
    other.layers[1].attention._scaled = False
    bundle = mx2onnx.convert(other, tmp_path / "onnx", inputs=["tokens:float32[batch,seq]"])
    with pytest.raises(UnsupportedError, match="its layers but other results"):
        export(bundle, tmp_path / "stock")


def test_any_other_symbol_is_refused(mx, tmp_path):
    block = mx.gluon.nn.Dense(3, in_units=4)
    block.initialize()
    bundle = mx2onnx.convert(block, tmp_path / "onnx", inputs=["data[batch,4]"])
    with pytest.raises(UnsupportedError, match="only GPT-2"):
        export(bundle, tmp_path / "stock")

import math
import shutil

import pytest

import mx2onnx
from mx2onnx.families.transformer import zoo
from mx2onnx.parity.bundle_comparison import BundleComparison
from mx2onnx.parity.raw_text import compare_raw_text
from tests.faults import FAULTS, edited
from tests.transformers import UNEQUAL, save_transformer

TRACED = {"src_embed": 1, "tgt_embed": 1, "encoder": 2, "one_step_ahead_decoder": 3, "tgt_proj": 1}
PIECES = [*TRACED, "translator_encoder", "translator_decoder", "translator"]


@pytest.fixture(scope="module")
def full_size(tmp_path_factory, transformer_params):
    folder = tmp_path_factory.mktemp("transformer")
    if transformer_params is None:
        save_transformer(folder, zoo.SETTINGS, deduplicate=True)
    vocab = folder / "src.vocab"  # Parity is on ids, so any vocabulary of the right size does.
    vocab.write_text(zoo.made_up_vocab(zoo.SETTINGS.encoder.vocab).to_json())
    params = transformer_params or folder / "model.params"
    yield BundleComparison(mx2onnx.convert(zoo.NAME, folder / "bundle", params=params, vocab=vocab))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def unequal_widths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unequal")
    save_transformer(folder, UNEQUAL)
    return BundleComparison(
        mx2onnx.convert(folder, folder / "bundle", heads=4, token_dtype="float32")
    )


@pytest.mark.parametrize("piece", PIECES)
@pytest.mark.parametrize("model", ["full_size", "unequal_widths"])
def test_piece_agrees_with_mxnet_in_the_declared_order_only(request, model, piece):
    report = request.getfixturevalue(model).piece(piece)
    assert (report.verdict, report.problems) == ("ok", [])
    assert report.orders_refuted == math.factorial(TRACED.get(piece, 1)) - 1


def test_raw_text_agrees_with_gluonnlp_at_full_size(full_size):
    report = compare_raw_text(full_size.bundle, full_size.reference, "cpu")
    assert (report.verdict, report.problems) == ("ok", [])


def test_float_ids_are_tried_with_fractions(unequal_widths):
    assert "ids with fractions" in unequal_widths.piece("src_embed").cases


def test_decoder_permutation(full_size):
    piece = full_size.bundle.piece("one_step_ahead_decoder")
    assert [spec.name for spec in piece.inputs] == ["inputs", "mem_value", "mem_mask"]
    assert (piece.mxnet_order, piece.permutation) == (
        ["mem_mask", "inputs", "mem_value"],
        [2, 0, 1],
    )


def test_bundle_stores_each_weight_once(full_size):
    shapes = zoo.SETTINGS.shapes()
    distinct = 4 * sum(math.prod(shapes[name]) for name in shapes.keys() - zoo.SETTINGS.tied.keys())
    stored = sum(path.stat().st_size for path in full_size.bundle.folder.rglob("*"))
    assert stored <= 1.1 * distinct


@pytest.mark.parametrize(("piece", "fault"), [row for row in FAULTS if row[0] == "encoder"])
def test_planted_fault_is_caught(full_size, piece, fault):
    with edited(full_size.bundle.path(f"{piece}.onnx"), fault):
        report = full_size.piece(piece)
    assert report.verdict == "MISMATCH"
    assert report.worst.share > 1  # By its values, not because it failed to run.

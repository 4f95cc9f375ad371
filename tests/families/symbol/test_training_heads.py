"""Checkpoints that were saved with their losses."""

import json

import pytest

import mx2onnx
from mx2onnx import Mx2onnxWarning
from mx2onnx.errors import UnsupportedOperatorError
from tests.checkpoints import dense, save, verified, weights_for


@pytest.fixture
def parts(mx):
    """Scores for each step, their CTC loss, and the weights."""
    scores = dense(mx.sym.var("data", shape=(6, 2, 4)), 5, "fc", flatten=False)
    loss = mx.sym.MakeLoss(mx.sym.CTCLoss(scores, mx.sym.var("targets")), name="loss")
    return scores, loss, weights_for(scores, {"data": (6, 2, 4)})


def test_outputs_that_need_a_training_operator_are_dropped(mx, tmp_path, parts):
    scores, loss, weights = parts
    model = save(tmp_path, mx.sym.Group([loss, mx.sym.softmax(scores, name="p"), scores]), weights)
    with pytest.warns(Mx2onnxWarning, match="need CTCLoss.*: loss_output$"):
        piece = verified(model, tmp_path / "out")
    assert [spec.name for spec in piece.inputs + piece.outputs] == ["data", "p_output", "fc_output"]
    with pytest.raises(UnsupportedOperatorError, match="CTCLoss"):
        mx2onnx.convert(model, tmp_path / "asked", cut_at=["loss", "p"])


def test_a_loss_that_translates_stays(mx, tmp_path, parts):
    scores, _, weights = parts
    loss = mx.sym.MakeLoss(mx.sym.square(scores), name="loss")
    piece = verified(save(tmp_path, mx.sym.Group([loss, scores]), weights), tmp_path / "out")
    assert len(piece.outputs) == 2


def test_with_no_output_left_the_advice_works(cli, tmp_path, parts):
    model = save(tmp_path, *parts[1:])
    refused = cli("convert", model, "-o", tmp_path / "out")
    assert (refused.status, "with --cut-at fc." in refused.err) == (2, True)
    assert "PASSED" in cli("convert", model, "-o", tmp_path / "out", "--cut-at", "fc").out


def test_warp_ctc_is_proved_as_a_softmax(mx, tmp_path, parts):
    scores, _, weights = parts
    model = save(tmp_path, mx.sym.SoftmaxOutput(scores.reshape((-1, 5)), name="ctc"), weights)
    document = json.loads(model.read_text())
    document["nodes"][-1] |= {"op": "WarpCTC", "attrs": {"label_length": "2", "input_length": "6"}}
    model.write_text(json.dumps(document))
    assert [spec.name for spec in verified(model, tmp_path / "out").inputs] == ["data"]


def test_losses_alone_are_refused_with_the_nodes_to_cut_at(mx, cli, tmp_path, parts):
    scores, _, weights = parts
    term = mx.sym.sum(mx.sym.square(scores), axis=1)
    loss = mx.sym.MakeLoss(term + mx.sym.sum(mx.sym.abs(scores), axis=1), name="loss")
    model = save(tmp_path, mx.sym.Group([loss, mx.sym.BlockGrad(term, name="term")]), weights)
    refused = cli("convert", model, "-o", tmp_path / "out")
    assert refused.status == 2 and "such as with --cut-at fc." in refused.err
    assert len(verified(model, tmp_path / "losses", cut_at=["loss", "term"]).outputs) == 2
    useful = save(tmp_path / "useful", mx.sym.Group([loss, mx.sym.BlockGrad(scores)]), weights)
    assert len(verified(useful, tmp_path / "out").outputs) == 2


def test_what_a_cut_would_remove_is_not_held_against_a_loss(mx, cli, tmp_path):
    scores = dense(mx.sym.var("data"), 4, "fc")
    spread = mx.sym.LRN(scores.reshape((0, 4, 1, 1)), nsize=2) - mx.sym.var("targets")
    loss = mx.sym.MakeLoss(mx.sym.sum(spread))
    model = save(tmp_path, loss, weights_for(scores, {"data": (2, 3)}))
    refused = cli("convert", model, "-o", tmp_path / "out").err
    assert "such as with --cut-at fc." in refused and "--input" not in refused
    assert "LRN" not in refused
    assert "PASSED" in cli("convert", model, "-o", tmp_path / "out", "--cut-at", "fc").out

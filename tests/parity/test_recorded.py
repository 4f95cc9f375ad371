"""Outputs recorded on the old system, where there is neither MXNet nor the checkpoint."""

import re
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.gluon import loader
from tests.checkpoints import CNN_SHAPE, dense, save_seeded, small_cnn
from tests.faults import becomes, edited

PAGE = Path(__file__).parents[2] / "docs" / "verification.md"


@pytest.fixture
def recorded(mx, tmp_path, monkeypatch):
    """Converts a symbol, and records its outputs with the lines that the docs give."""

    def record(symbol, batch):
        model = save_seeded(tmp_path, symbol, data=batch.shape)
        spec = f"data[batch,{','.join(map(str, batch.shape[1:]))}]"
        bundle = mx2onnx.convert(model, tmp_path / "out", inputs=spec)
        monkeypatch.chdir(tmp_path)
        (lines,) = re.findall(r"```python\n(import mxnet.*?)```", PAGE.read_text(), re.DOTALL)
        exec(lines.replace("my-model", "net"), {"batch": batch})
        for file in tmp_path.glob("net-*"):
            file.unlink()
        monkeypatch.setattr(loader, "installed", lambda *packages: False)
        return bundle

    return record


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, "f4")


ARGUMENTS = "--inputs", "x.npz", "--outputs", "y.npz"


def test_a_right_graph_passes_and_a_wrong_one_fails(cli, recorded):
    bundle = recorded(small_cnn(), noise(*CNN_SHAPE))
    outcome = cli("verify", bundle, *ARGUMENTS)
    assert outcome.status == 0 and "Compared with the recorded outputs" in outcome.out
    with edited(bundle / "model.onnx", becomes("Relu", "Softplus")):
        assert cli("verify", bundle, *ARGUMENTS).status == 1


def test_arrays_by_name_by_position_and_of_another_type(recorded):
    bundle = recorded(small_cnn(), batch := noise(*CNN_SHAPE))
    (output,) = np.load("y.npz").values()
    for name, array in (("softmax_output", output), ("arr_0", output.tolist())):
        assert mx2onnx.verify(bundle, inputs={"arr_0": batch}, outputs={name: array}).passed
    with pytest.raises(mx2onnx.InputError, match="has probs, but model gives softmax_output"):
        mx2onnx.verify(bundle, inputs="x.npz", outputs={"probs": output})
    with pytest.raises(mx2onnx.InputError, match="needs the `inputs=`"):
        mx2onnx.verify(bundle, outputs="y.npz")
    assert mx2onnx.verify(bundle, inputs="x.npz", outputs={"arr_0": output[:1]}).verdict == "failed"


@pytest.mark.parametrize("kind", ["NaN", "saturated", "branch"])
def test_outputs_that_say_nothing_prove_nothing(mx, recorded, kind):
    x, sym = mx.sym.var("data"), mx.sym
    scores = dense(x, 3, "fc")
    net = {
        "NaN": sym.log(scores - 50),
        "saturated": sym.tanh((scores - 500) * 3),
        "branch": sym.contrib.cond(sym.max(x) > 50, lambda: sym.tanh(scores), lambda: scores * 2),
    }[kind]
    bundle = recorded(net, noise(5, 4))
    report = mx2onnx.verify(bundle, inputs="x.npz", outputs="y.npz")
    assert report.verdict == "not proved" and "say nothing of" in report.reason


def test_an_output_that_was_not_recorded_is_not_proved(mx, recorded):
    hidden = dense(mx.sym.var("data"), 3, "fc")
    bundle = recorded(mx.sym.Group([mx.sym.tanh(hidden), mx.sym.exp(hidden)]), noise(5, 4))
    first = next(iter(np.load("y.npz").values()))
    assert mx2onnx.verify(bundle, inputs="x.npz", outputs={"arr_0": first}).verdict == "not proved"


def test_a_weight_that_the_recording_does_not_reach_must_be_unchanged(mx, recorded):
    def change_the_last_row(graph):
        graph.initializer[0].raw_data = graph.initializer[0].raw_data[:-4] + bytes(4)

    net = mx.sym.Embedding(mx.sym.var("data"), input_dim=9, output_dim=2)
    bundle = recorded(net, np.float32([[0, 1, 2]]))
    with edited(bundle / "model.onnx", change_the_last_row):
        report = mx2onnx.verify(bundle, inputs="x.npz", outputs="y.npz")
    assert "weights are not those" in report.reason


def test_a_random_output_is_not_taken_for_rounding(mx, recorded):
    scores = dense(mx.sym.var("data"), 4, "fc")
    bundle = recorded(
        mx.sym.Group([scores + mx.sym.random.normal_like(scores), scores]), noise(9, 4)
    )
    drawn, fixed = np.load("y.npz").values()
    report = mx2onnx.verify(bundle, inputs="x.npz", outputs={"arr_0": 2 * drawn, "arr_1": fixed})
    (piece,) = report.pieces
    assert (report.verdict, piece.rounding, len(piece.not_compared)) == ("not proved", [], 1)
    report = mx2onnx.verify(bundle, inputs="x.npz", outputs={"arr_0": drawn, "arr_1": 2 * fixed})
    assert report.verdict == "failed"

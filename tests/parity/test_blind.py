"""Models whose outputs agree whatever came before them. Right, they pass; broken, they fail."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import mx2onnx
from mx2onnx.gluon.loader import load_mxnet
from tests.checkpoints import dense
from tests.faults import becomes, constant, edited, nodes_of

S = load_mxnet().sym
X = S.var("data")


def perceptron(data):
    return dense(S.tanh(dense(data, 8, "a")), 3, "b")


def idle_loop():
    """It never takes a step."""
    step = lambda total: ([], [S.tanh(total) * 3])  # noqa: E731
    return S.contrib.while_loop(lambda total: S.sum(total) > 1e5, step, [X], 3)[1][0]


def loop_in_a_branch():
    def loop():
        return S.contrib.foreach(lambda row, states: (S.tanh(row), []), X, [])[0]

    return S.contrib.cond(S.max(X) > 50, loop, lambda: X * 2)


def wired_to_the_input(graph):
    tanh = next(node for node in graph.node if node.op_type == "Tanh")
    next(node for node in graph.node if tanh.output[0] in node.input).input[0] = tanh.input[0]


def branches_swapped(graph):
    then, otherwise = next(node for node in graph.node if node.op_type == "If").attribute
    taken = then if then.name == "else_branch" else otherwise
    other = otherwise if taken is then else then
    other.g.node[-1].input[0] = "data"


def renamed_and_broken(graph):
    for node in graph.node:
        node.input[:] = [f"new {name}" if "/" in name else name for name in node.input]
        node.output[:] = [f"new {name}" if "/" in name else name for name in node.output]
    becomes("Tanh", "Sign")(graph)


def doubled_weight(graph):
    weight = next(tensor for tensor in graph.initializer if tensor.name == "a_weight")
    weight.name = "stored"
    graph.node.insert(0, helper.make_node("Add", ["stored", "stored"], ["a_weight"]))


UNTAKEN = S.contrib.cond(S.max(X) > 50, lambda: S.tanh(X), lambda: X * 2)
BLIND = {
    "all NaN": (perceptron(S.sqrt(X - 90)), becomes("Tanh", "Relu")),
    "dead ReLU": (perceptron(S.relu(X - 40) * 7), constant(7, 8)),
    "masked away": (S.tanh(X) * (X > 30) + X, becomes("Tanh", "Erf")),
    "swamped": (S.tanh(X) + 1e9, becomes("Tanh", "Softsign")),
    "a bound never reached": (S.clip(X, -500, 500), constant(500, 501)),
    "a threshold never met": (X + (X >= 75.5), becomes("GreaterOrEqual", "Greater")),
    "a side never chosen": (S.where(X > 60, S.tanh(X), X), becomes("Tanh", "Sin")),
    "nothing selected": (
        S.tanh(S.contrib.boolean_mask(X, S.max(X, 1) > 50)),
        becomes("Tanh", "Erf"),
    ),
    "a sign": (S.sign(S.tanh(X) * 3), wired_to_the_input),
    "a saturated weight": (S.sign(perceptron(X * 1e5)), doubled_weight),
    "a branch never taken": (UNTAKEN, becomes("Tanh", "Cos")),
    "a branch's result": (UNTAKEN, branches_swapped),
    "a loop never entered": (idle_loop(), constant(3, 4)),
    "a loop in a branch": (loop_in_a_branch(), becomes("Tanh", "Cos")),
    "after a draw": (S.tanh(X + S.random.normal_like(X)), becomes("Tanh", "Erf")),
    "the draw": (X + S.random.normal_like(X, scale=2), constant(2, 2.1)),
    "other names": (perceptron((X - 3000) / 10), renamed_and_broken),
}


@pytest.mark.parametrize("name", BLIND)
def test_both_verdicts(convert, name):
    symbol, fault = BLIND[name]
    bundle = convert(symbol)
    report = mx2onnx.verify(bundle)
    assert report.verdict == "passed", report.reason
    assert report.pieces[0].nodes.tested == report.pieces[0].nodes.total > 0
    with edited(bundle / "model.onnx", fault):
        assert not mx2onnx.verify(bundle).passed
        # Outputs cannot show where a bound lies that no value comes near.
        assert name in ("a bound never reached", "a threshold never met") or not passes_a_replay(
            bundle
        )


def suppression_of_boxes(**limits):
    return S.contrib.box_nms(S.tile(X, (1, 6)).reshape((1, -1, 6)), **limits)


def suppression_of_anchors(**limits):
    chances = X.reshape((0, 2, -1))
    shifts = S.tile(chances, (1, 1, 2)).reshape((0, -1))
    anchors = S.slice_axis(shifts, 0, 0, 1).reshape((1, -1, 4))
    return S.contrib.MultiBoxDetection(chances, shifts, anchors, **limits)


@pytest.mark.parametrize("factor", [0.99, 1.01])
@pytest.mark.parametrize(
    ("detector", "limit"),
    [
        (suppression_of_boxes, "valid_thresh"),
        (suppression_of_boxes, "overlap_thresh"),
        (suppression_of_anchors, "threshold"),
    ],
)
def test_a_detectors_threshold_is_probed_closely(convert, detector, limit, factor):
    bundle = convert(detector(**{limit: 0.375}))
    assert mx2onnx.verify(bundle).passed
    with edited(bundle / "model.onnx", constant(0.375, 0.375 * factor)):
        assert mx2onnx.verify(bundle).verdict == "failed"


def passes_a_replay(bundle):
    try:
        return mx2onnx.verify(bundle, replay=True).passed
    except mx2onnx.NoReferenceError:
        return False


def test_the_shared_blind_models(shared):
    done = subprocess.run([sys.executable, shared / "verdicts/blind.py"], capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_report_counts_nodes_and_names_an_output_that_says_nothing(cli, convert, tmp_path):
    outcome = cli("verify", convert(BLIND["all NaN"][0]), "--json", tmp_path / "report.json")
    (piece,) = json.loads((tmp_path / "report.json").read_text())["pieces"]
    assert piece["nodes"] == {"total": 5, "tested": 5, "untested": []}
    assert "5 of 5" in outcome.out and "Nothing varied in b_output" in outcome.out


def test_a_node_that_no_input_exercises_is_named(cli, convert):
    outcome = cli("verify", convert(S.broadcast_mul(X, S.sqrt(S.full(1, -1)), name="void")))
    assert outcome.status == 2 and "PASSED" not in outcome.out
    assert "1 node not tested, void (broadcast_mul)" in outcome.out and "--inputs" in outcome.out


def test_two_draws_must_not_be_one(convert):
    def share(graph):
        first, second = (node for node in graph.node if node.op_type == "RandomNormalLike")
        for node in graph.node:
            node.input[:] = [first.output[0] if n == second.output[0] else n for n in node.input]

    bundle = convert(S.random.normal_like(X) - S.random.normal_like(X))
    with edited(bundle / "model.onnx", share):
        assert "draws too" in mx2onnx.verify(bundle).reason


def renamed(graph):
    renamed_and_broken(graph)
    becomes("Sign", "Tanh")(graph)


def with_an_identity(graph):
    place, tanh = next((i, node) for i, node in enumerate(graph.node) if node.op_type == "Tanh")
    graph.node.insert(place, helper.make_node("Identity", tanh.input, ["copy"]))
    graph.node[place + 1].input[0] = "copy"


def without_dropout(graph):
    dropout = next(node for node in graph.node if node.op_type == "Dropout")
    for node in graph.node:
        node.input[:] = [dropout.input[0] if n == dropout.output[0] else n for n in node.input]
    graph.node.remove(dropout)


def with_twins_merged(graph):
    first, second = (node.output[0] for node in nodes_of(graph) if node.op_type == "Tanh")
    for node in graph.node:
        node.input[:] = [first if name == second else name for name in node.input]


@pytest.mark.parametrize("edit", [renamed, with_an_identity, without_dropout, with_twins_merged])
def test_an_edit_that_changes_no_value_passes(convert, edit):
    hidden = S.Dropout(dense(X, 4, "a"))
    bundle = convert(dense(S.tanh(hidden) * S.exp(S.tanh(hidden)), 3, "b"))
    with edited(bundle / "model.onnx", edit):
        report = mx2onnx.verify(bundle)
    assert report.passed, report.reason


@pytest.mark.parametrize(("shift", "verdict"), [(0, "passed"), (3000, "not proved")])
def test_without_links_the_outputs_must_show_every_depth(convert, shift, verdict):
    path = (bundle := convert(perceptron(X - shift))) / "model.onnx"
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    assert mx2onnx.verify(bundle).verdict == verdict


def test_a_size_that_ran_once_is_not_called_free(cli, mx, tmp_path):
    S.broadcast_to(S.tanh(X), (0, 777, 0)).save(str(model := tmp_path / "net-symbol.json"))
    inputs = "data[batch,length,3]"
    bundle = mx2onnx.convert(model, tmp_path / "library", inputs=inputs)
    assert "ran it only at 1" in mx2onnx.verify(bundle, fix_sizes=False).reason
    assert mx2onnx.verify(bundle).verdict == "not proved", "it is no longer new"
    assert mx2onnx.verify(bundle, fix_sizes=True).passed
    outcome = cli("convert", model, "--input", inputs, "-o", tmp_path / "command")
    assert "data:float32[batch,1,3]" in outcome.out and "PASSED" in outcome.out
    assert mx2onnx.Session(tmp_path / "command").run({"data": np.ones((2, 1, 3))})[0].ndim == 3


@pytest.mark.parametrize(
    "symbol",
    [S.squeeze(X, axis=0), S.concat(S.ones((6, 1)), S.reshape(X, (-1, 4)), dim=-1)],
    ids=["squeeze", "as in an R-CNN"],
)
def test_a_batch_that_must_be_1_is_not_declared_free(convert, symbol):
    with pytest.warns(mx2onnx.Mx2onnxWarning, match="batch cannot be free"):
        bundle = convert(symbol, (1, 6, 4), inputs="data[batch,6,4]")
    assert mx2onnx.inspect(bundle).pieces["model"].inputs[0].shape == [1, 6, 4]

"""Constants, shape arithmetic and transposes."""

import numpy as np
import pytest

from mx2onnx.graph.passes.pipeline import FUSING, transform
from tests.transforms.graphs import build, operators, rewritten, run, weight

X = ["batch", "seq", 6]
SIZES = ({}, {"batch": 1, "seq": 1}, {"batch": 3, "seq": 12})


def swap(g, x):
    return g.Transpose(x, perm=[1, 0, 2])


def test_weights_are_rearranged_ahead_at_any_size():
    def body(g, x):
        joined = g.Concat(weight(g, 3000, 6), weight(g, 2000, 6), axis=0)
        return g.Dropout(g.MatMul(x, g.Transpose(joined, perm=[1, 0])), 0.1) * 2

    assert rewritten(build(body, x=X)) == {"MatMul": 1, "Mul": 1}


def test_a_tied_weight_and_a_split_one_are_folded():
    def body(g, x):
        table = weight(g, 50000, 6)
        first, second = g.node("Split", table, [49996, 4], axis=0, outputs=2)
        left, right = g.node("Split", x, [2, 4], axis=-1, outputs=2)
        tied = g.MatMul(x, g.Transpose(table, perm=[1, 0]))
        return [tied, g.MatMul(right, second), g.Gather(first, g.cast(left, "int64"))]

    remaining = rewritten(build(body, x=X))
    assert (remaining["Transpose"], remaining["Slice"], remaining["Split"]) == (0, 0, 1)


def test_a_constant_is_not_blown_up():
    model = build(lambda g, x: g.MatMul(x, g.full([6, 5000], 2, "f4")), x=X)
    assert rewritten(model) == {"Expand": 1, "MatMul": 1}


def test_the_original_stays_and_the_interface_is_kept():
    def body(g, x):
        y = g.Relu(x)
        return [g.Dropout(x, 0.5), y, g.Relu(x), swap(g, swap(g, y)), g.constant([1.0], "f4") + 1]

    model = build(body, x=X)
    before = str(model)
    new, _ = transform(model, FUSING)
    assert str(model) == before
    for side in ("inputs", "outputs"):
        ours, theirs = ([(v.name, v.shape) for v in getattr(m.graph, side)] for m in (new, model))
        assert ours == theirs
    assert rewritten(model)["Relu"] == 1


def test_reshapes_that_come_back_are_dropped():
    def body(g, x):
        y = g.Relu(x)
        flat = g.reshape(y, [-1, 2, 3])
        return g.Neg(g.reshape(flat, [g.dim(y, 0), g.dim(y, 1), 6]))

    assert rewritten(build(body, x=X), sizes=SIZES) == {"Relu": 1, "Neg": 1}


def test_a_reshape_that_swaps_two_free_sizes_stays():
    model = build(lambda g, x: g.Neg(g.reshape(x, [g.dim(x, 1), g.dim(x, 0), 6])), x=X)
    assert rewritten(model, sizes=SIZES)["Reshape"] == 1


def test_a_layer_is_not_run_for_its_size():
    model = build(lambda g, x: g.arange(g.dim(swap(g, g.MatMul(x, weight(g, 6, 4))), 0)), x=X)
    assert rewritten(model, sizes=SIZES) == {"Shape": 1, "Squeeze": 1, "Range": 1}


@pytest.mark.parametrize(
    "resize",
    [
        lambda g, x: g.Slice(x, [0], [8], [1]),
        lambda g, x: g.Slice(x, [0], [2**31 - 1], [1], [2]),
        lambda g, x: g.Slice(weight(g, 2, 8, 6), [0], [g.dim(x, 1)], [1]),
        lambda g, x: g.Slice(x, [-8], [2**63 - 1], [1]),
        lambda g, x: g.Concat(x, x, axis=1),
        lambda g, x: g.Slice(x, [0], [1], [1]) + x,
    ],
)
def test_a_size_that_can_differ_is_still_read(resize):
    model = build(lambda g, x: g.Shape(resize(g, x), start=1, end=2), x=X)
    assert "Shape" in rewritten(model, sizes=SIZES)


def test_two_free_sizes_that_broadcast_are_not_taken_as_one():
    model = build(lambda g, a, b: g.Shape(a + b, start=0, end=1), a=["batch"], b=["seq"])
    assert rewritten(model, sizes=({"batch": 1}, {"seq": 1}))["Add"] == 1


def test_an_idle_broadcast_is_dropped():
    def body(g, x):
        return g.Where(g.Greater(x, 0), x, g.full(g.dims(x), 1, "f4") * -3)

    assert rewritten(build(body, x=X), sizes=SIZES) == {"Greater": 1, "Where": 1}


def test_a_broadcast_that_sets_the_shape_stays():
    def body(g, x):
        return g.ReduceMax(x, [1]) + g.full(g.dims(x), 1, "f4") * -3

    assert rewritten(build(body, x=X), sizes=SIZES)["Expand"] == 1


@pytest.mark.parametrize(("second", "left"), [([2, 0, 1], 0), ([1, 2, 0], 1), ([0, 2, 1], 1)])
def test_transposes_in_a_row(second, left):
    model = build(lambda g, x: -g.Transpose(g.Transpose(x, perm=[1, 2, 0]), perm=second), x=X)
    assert rewritten(model)["Transpose"] == left


def test_swaps_cancel_across_layers_that_treat_positions_alike():
    def body(g, x):
        y = swap(g, x)
        hidden = g.Relu(g.MatMul(y, weight(g, 6, 6)) + weight(g, 6)) + y
        return swap(g, g.LayerNormalization(hidden, weight(g, 6), weight(g, 6), axis=-1))

    assert rewritten(build(body, x=X), sizes=SIZES)["Transpose"] == 0


@pytest.mark.parametrize(
    "between",
    [
        lambda g, y: g.Softmax(y, axis=0),
        lambda g, y: y + weight(g, 5, 6),
        lambda g, y: g.MatMul(weight(g, 5, 5), y),
        lambda g, y: g.MatMul(y, weight(g, 5, 6, 6)),
        lambda g, y: g.LayerNormalization(y, weight(g, 6), axis=1),
    ],
)
def test_swaps_stay_around_what_can_tell_the_layouts_apart(between):
    model = build(lambda g, x: swap(g, between(g, swap(g, x))), x=[5, 5, 6])
    assert rewritten(model)["Transpose"] == 2


def test_a_swap_is_not_multiplied():
    def body(g, x):
        y = swap(g, x)
        return [g.Relu(y), g.Tanh(y)]

    assert rewritten(build(body, x=X))["Transpose"] == 1


def test_a_loop_body_keeps_what_it_reads_from_outside():
    def body(g, x):
        y = g.reshape(g.reshape(g.Relu(x), [-1]), g.dims(x))
        branches = {
            f"{name}_branch": g.subgraph(lambda sign=sign: [y * sign * weight(g, 6)])
            for name, sign in (("then", 1), ("else", -1))
        }
        positive = g.Greater(g.ReduceSum(x, keepdims=0), 0)
        return g.declare(g.If(positive, **branches), X, "float32")

    model = build(body, x=X)
    new, _ = transform(model, FUSING)
    assert operators(new)["Reshape"] == 0
    for shift in (-1, 1):
        inputs = {"x": np.linspace(-2, 2, 24, dtype="f4").reshape(2, 2, 6) + shift}
        np.testing.assert_allclose(run(new, inputs)[0], run(model, inputs)[0], rtol=1e-6)

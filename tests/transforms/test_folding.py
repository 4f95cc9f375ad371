"""What `export` folds, and the shapes that it relies on."""

import numpy as np
import onnx_ir as ir
import pytest

from mx2onnx.graph.passes.editing import tidy
from mx2onnx.graph.passes.plain_operators import make_plain
from mx2onnx.graph.shapes import infer_shapes
from mx2onnx.parity.compare import compare
from tests.transforms.graphs import build, operators, random_inputs, run, weight

IMAGE = ["batch", 4, 5, 5]


def batch_norm(g, x):
    scale, shift, mean, root = (weight(g, x.size(1)) for _ in range(4))
    return g.BatchNormalization(x, scale, shift, mean, root * root + 0.1)


def plain(model):
    """A folded copy, once it is seen to compute the same."""
    make_plain(folded := model.clone())
    tidy(folded)
    inputs = random_inputs(model)
    for got, want in zip(run(folded, inputs), run(model, inputs), strict=True):
        assert compare(got, want).problem is None
    return folded


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda g, x: g.Conv(x, weight(g, 6, 4, 3, 3)), IMAGE),
        (lambda g, x: g.ConvTranspose(x, weight(g, 4, 3, 2, 2), weight(g, 6), group=2), IMAGE),
        (lambda g, x: g.Gemm(x, weight(g, 6, 4), weight(g, 6), transB=1), ["batch", 4]),
    ],
)
def test_batch_norm_goes_into_its_layer_which_keeps_its_name(layer, shape):
    model = build(lambda g, x: batch_norm(g, layer(g, x)), x=shape)
    (folded,) = plain(model).graph
    assert (folded.op_type, folded.name) == (model.graph[0].op_type, model.graph[0].name)


def test_batch_norm_is_folded_into_layers_whose_biases_are_equal():
    def body(g, x):
        for name in ("first", "second"):
            x = batch_norm(g, g.Conv(x, weight(g, 4, 4, 1, 1), g.weight(name, np.zeros(4, "f4"))))
        return x

    assert operators(plain(build(body, x=IMAGE))) == {"Conv": 2}


def test_batch_norm_leaves_a_shared_weight_as_it_is_for_the_other_layer():
    def body(g, x):
        filters = weight(g, 4, 4, 1, 1)
        return g.Conv(batch_norm(g, g.Conv(x, filters)), filters)

    assert operators(plain(build(body, x=IMAGE)))["Conv"] == 2


def test_an_unknown_size_is_not_taken_for_an_inputs_unnamed_one():
    model = build(lambda g, x: -g.Compress(x, g.Greater(x, 0), axis=0), x=[None])
    infer_shapes(model := ir.from_proto(ir.to_proto(model)))
    (kept,) = (node.outputs[0] for node in model.graph if node.op_type == "Compress")
    assert kept.shape != model.graph.inputs[0].shape

import numpy as np
import pytest

from mx2onnx.graph.passes.int8 import quantize_pairs
from mx2onnx.graph.passes.matching import constant
from mx2onnx.graph.passes.pipeline import FUSING, QUANTIZING, transform
from tests.transforms.graphs import build, operators, random_inputs, run, weight

X = ["batch", "seq", 64]


def quantized(model):
    return transform(model, (*FUSING, *QUANTIZING))[0]


def row_errors(model, inputs):
    (got,), (want,) = run(quantized(model), inputs), run(model, inputs)
    return np.linalg.norm(got - want, axis=-1) / np.linalg.norm(want, axis=-1)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (lambda g, x: g.MatMul(x, weight(g, 64, 32)), X),
        (lambda g, x: g.MatMul(x, weight(g, 64, 32)) + weight(g, 32) * 9, X),
        (lambda g, x: g.MatMul(x, weight(g, 64, 32)) + weight(g, 1, 1, 32) * 9, X),
        (lambda g, x: g.MatMul(g.Relu(x), weight(g, 64, 32)) + weight(g, 32) * 9, X),
        (lambda g, x: g.Gemm(x, weight(g, 64, 64), weight(g, 64) * 9, transB=1), X[1:]),
        (lambda g, x: g.Gemm(x, weight(g, 64, 64)), X[1:]),
    ],
)
def test_dense_layers_are_quantized(body, shape):
    model = build(body, x=shape)
    assert operators(quantized(model))["DynamicQuantizeMatMul"] == 1
    assert 0 < row_errors(model, random_inputs(model)).max() < 0.04


@pytest.mark.parametrize(
    ("body", "dtype"),
    [
        (lambda g, x: g.MatMul(x, x), "float32"),
        (lambda g, x: g.MatMul(weight(g, 64, 64), x), "float32"),
        (lambda g, x: g.MatMul(x, weight(g, 2, 64, 64)), "float32"),
        (lambda g, x: g.MatMul(x, weight(g, 64, 3)), "float32"),
        (lambda g, x: g.MatMul(x, g.constant(np.full((64, 64), np.inf), "f4")), "float32"),
        (lambda g, x: g.Gemm(x, weight(g, 64, 64), transA=1), "float32"),
        (lambda g, x: g.Gemm(x, weight(g, 64, 64), alpha=2.0), "float32"),
        (lambda g, x: g.Gemm(x, weight(g, 64, 64), x), "float32"),
        (lambda g, x: g.MatMul(x, g.constant(np.eye(64))), "float64"),
    ],
)
def test_other_products_stay(body, dtype):
    assert "DynamicQuantizeMatMul" not in operators(quantized(build(body, dtype, x=[64, 64])))


def test_one_large_token_does_not_blur_the_others():
    model = build(lambda g, x: g.MatMul(g.Relu(x), weight(g, 64, 32)), x=X)
    inputs = random_inputs(model)
    inputs["x"][0, 0] *= 200
    assert row_errors(model, inputs).max() < 0.04


def test_a_row_without_any_activation_gives_the_bias():
    model = build(lambda g, x: g.MatMul(g.Relu(x), weight(g, 64, 32)) + weight(g, 32), x=X)
    assert row_errors(model, {"x": -np.ones((1, 2, 64), "f4")}).max() == 0


def test_one_large_channel_does_not_blur_the_others():
    def body(g, x):
        gains, matrix = np.ones(64, "f4"), np.random.default_rng(0).standard_normal((64, 32), "f4")
        gains[5], matrix[5] = 30, matrix[5] / 30
        return g.MatMul(g.LayerNormalization(x, g.constant(gains)), g.constant(matrix))

    model = build(body, x=X)
    assert row_errors(model, random_inputs(model)).max() < 0.04


def test_a_channel_that_the_residual_path_keeps_large_is_scaled_too():
    def body(g, x):
        gains = np.ones(64, "f4")
        gains[5] = 4
        first = g.LayerNormalization(x, g.constant(gains))
        second = g.LayerNormalization(first + g.Tanh(first), g.constant(np.ones(64, "f4")))
        return g.MatMul(second, weight(g, 64, 32))

    (scaling,) = (node for node in quantized(build(body, x=X)).graph if node.op_type == "Mul")
    assert constant(scaling.inputs[1])[4:7].tolist() == [1, 1 / 8, 1]


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("inputs", [64, 1001])
def test_the_largest_activations_do_not_saturate(rows, inputs):
    matrix = np.random.default_rng(0).standard_t(3, (inputs, 48)).astype("f4")
    matrix[:, 0], matrix[:, 1], matrix[:, 2] = 1, -1, 0
    steps, scales = quantize_pairs(matrix)
    assert abs(steps).max() == 127
    assert (abs(steps * scales - matrix) <= 0.501 * scales).all()
    model = build(lambda g, x: g.MatMul(x, g.constant(matrix)), x=[rows, inputs])
    (got,) = run(quantized(model), {"x": np.ones((rows, inputs), "f4")})
    np.testing.assert_allclose(got[-1], steps.sum(axis=0) * scales, rtol=1e-5)

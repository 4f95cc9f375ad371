import pytest

from mx2onnx.graph.passes.pipeline import FUSING, FUSING_RESIDUALS
from tests.transforms.graphs import build, rewritten, weight

X = ["batch", 6, 6]


def written_out(g, x, *, axes=(-1, -1), power=None, inverse=False, keepdims=1, of=None):
    centred = x - g.ReduceMean(x if of is None else of, [axes[0]])
    square = centred * centred if power is None else g.Pow(centred, power)
    deviation = g.Sqrt(g.ReduceMean(square, [axes[1]], keepdims=keepdims) + 0.01)
    return g.Reciprocal(deviation) * centred if inverse else centred / deviation


@pytest.mark.parametrize("form", [{}, {"power": 2}, {"inverse": True}, {"axes": (2, -1)}])
@pytest.mark.parametrize(
    "affine",
    [
        lambda g, y: y,
        lambda g, y: y * weight(g, 6) + weight(g, 6),
        lambda g, y: weight(g, 1, 1, 6) + weight(g, 1, 1, 6) * y,
    ],
)
def test_layer_norm_is_recognised(form, affine):
    model = build(lambda g, x: affine(g, written_out(g, x, **form)), x=X)
    assert rewritten(model) == {"LayerNormalization": 1}


def test_a_scale_along_another_axis_stays_outside():
    model = build(lambda g, x: written_out(g, x) * weight(g, 6, 1), x=X)
    assert rewritten(model) == {"LayerNormalization": 1, "Mul": 1}


@pytest.mark.parametrize(
    "body",
    [
        lambda g, x: written_out(g, x, axes=(1, 1)),
        lambda g, x: written_out(g, x, axes=(-1, 1)),
        lambda g, x: written_out(g, x, axes=(1, -1)),
        lambda g, x: written_out(g, x, power=4),
        lambda g, x: written_out(g, x, keepdims=0),
        lambda g, x: written_out(g, x, of=g.Relu(x)),
        lambda g, x: [written_out(g, x), g.ReduceMean(x, [-1])],
    ],
)
def test_what_is_nearly_a_layer_norm_stays(body):
    assert "LayerNormalization" not in rewritten(build(body, x=[6, 6, 6]))


def test_float64_keeps_its_precision():
    assert "LayerNormalization" not in rewritten(build(written_out, "float64", x=X))


def norm(g, x, axis=-1):
    return g.LayerNormalization(x, weight(g, 6), weight(g, 6), axis=axis, epsilon=0.1)


@pytest.mark.parametrize(
    "total",
    [
        lambda g, x, y: x + y,
        lambda g, x, y: (x + weight(g, 6)) + y,
        lambda g, x, y: x + (y + weight(g, 6)),
    ],
)
def test_residual_and_bias_join_the_layer_norm(total):
    model = build(lambda g, x, y: norm(g, total(g, x, y)), x=X, y=X)
    assert rewritten(model, (*FUSING, *FUSING_RESIDUALS)) == {"SkipLayerNormalization": 1}


@pytest.mark.parametrize(
    "body",
    [
        lambda g, x, y: norm(g, x + g.ReduceMax(y, [1])),
        lambda g, x, y: norm(g, x + y, axis=1),
        lambda g, x, y: norm(g, x - y),
        lambda g, x, y: norm(g, x + y) + (x + y),
        lambda g, x, y: norm(g, g.Unsqueeze(x, [0]) + g.Unsqueeze(y, [0])),
    ],
)
def test_what_is_nearly_a_residual_stays(body):
    remaining = rewritten(build(body, x=X, y=X), (*FUSING, *FUSING_RESIDUALS))
    assert "SkipLayerNormalization" not in remaining

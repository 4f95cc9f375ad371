"""Softmax and normalisation layers."""

import numpy as np

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import (
    by_channel,
    channel_sums,
    gated,
    other_outputs,
    unbroadcast,
)


@differentiates("Softmax")
def softmax(g: Builder, dy: Value, y: Value, x: Value, *, axis: int = -1) -> Value:
    return y * (dy - g.ReduceSum(dy * y, [axis]))


@differentiates("LogSoftmax")
def log_softmax(g: Builder, dy: Value, y: Value, x: Value, *, axis: int = -1) -> Value:
    return dy - g.Exp(y) * g.ReduceSum(dy, [axis])


@differentiates("SoftmaxCrossEntropyLoss")
def cross_entropy(
    g: Builder,
    dy: Value,
    y: Value,
    scores: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    counted = (
        g.Equal(labels, labels) if ignore_index is None else g.Not(g.Equal(labels, ignore_index))
    )
    labels = gated(g, labels, counted)
    share = g.cast(counted, scores.np_type)
    if weights is not None:
        share = share * g.Gather(weights, labels)
    if reduction == "mean":
        share = share / g.ReduceSum(share)
    share = g.Unsqueeze(share * dy, [1])
    spread = g.Softmax(scores, axis=1) * share
    return g.ScatterElements(spread, g.Unsqueeze(labels, [1]), -share, axis=1, reduction="add")


def _standardized(g: Builder, d_unit: Value, unit: Value, inverse: Value, axes: range) -> Value:
    """The gradient of x, from that of unit = (x - mean) * inverse."""
    along = unit * g.ReduceMean(d_unit * unit, axes)
    return (d_unit - g.ReduceMean(d_unit, axes) - along) * inverse


@differentiates("LayerNormalization", outputs=3)
def layer_norm(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value | None]:
    mean, inverse = (g.cast(statistic, x.np_type) for statistic in other_outputs(y))
    unit = (x - mean) * inverse
    return [
        _standardized(g, dy * scale, unit, inverse, range(x.axis(axis), x.rank)),
        unbroadcast(g, dy * unit, scale, x),
        bias and unbroadcast(g, dy, bias, x),
    ]


@differentiates("InstanceNormalization")
def instance_norm(
    g: Builder, dy: Value, y: Value, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> list[Value]:
    axes = range(2, x.rank)
    centred = x - g.ReduceMean(x, axes)
    inverse = g.Reciprocal(g.Sqrt(g.ReduceMean(centred * centred, axes) + epsilon))
    unit = centred * inverse
    dx = _standardized(g, dy * by_channel(g, scale, x), unit, inverse, axes)
    return [dx, channel_sums(g, dy * unit), channel_sums(g, dy)]


@differentiates("BatchNormalization")
def batch_norm(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Value]:
    if training_mode:
        raise UnsupportedError("training_mode=1: only stored statistics have a rule")
    inverse = g.Reciprocal(g.Sqrt(variance + epsilon))
    gain = scale * inverse
    d_bias = channel_sums(g, dy)
    d_scale = channel_sums(g, dy * (x - by_channel(g, mean, x))) * inverse
    dx = dy * by_channel(g, gain, x)
    return [dx, d_scale, d_bias, -d_bias * gain, d_scale * gain * inverse * -0.5]


@differentiates("LRN")
def local_response_norm(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
) -> Value:
    def neighbours(value: Value, before: int) -> Value:
        ones = g.constant(np.ones([1, 1, size] + [1] * (x.rank - 2)), x.np_type)
        none = [0] * (x.rank - 2)
        pads = [before, *none, size - 1 - before, *none]
        return g.Squeeze(g.Conv(g.Unsqueeze(value, [1]), ones, pads=pads), [1])

    base = neighbours(x * x, (size - 1) // 2) * (alpha / size) + bias
    pull = neighbours(dy * y / base, size // 2)
    return dy * g.Pow(base, -beta) - x * pull * (2 * alpha * beta / size)

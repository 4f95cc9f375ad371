"""Normalisation layers."""

import math
from typing import Literal

import numpy as np

from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.pooling import pooling
from mx2onnx.ops.precision import single
from mx2onnx.ops.reduction import REDUCTIONS
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import require_rank, require_shape, widened

_BATCH_NORM_EPS = single(1e-3)
_mean = REDUCTIONS["mean"]


def _along(g: Builder, vector: Value, data: Value, axis: int) -> Value:
    """A vector, shaped to broadcast along one axis of `data`."""
    require_shape(vector, [data.sizes[data.axis(axis)]])
    trailing = list(range(1, data.rank - data.axis(axis)))
    return g.Unsqueeze(vector, trailing) if trailing else vector


def _scale_and_shift(g: Builder, data: Value, gamma: Value, beta: Value, axis: int) -> Value:
    return data * _along(g, gamma, data, axis) + _along(g, beta, data, axis)


def _standardize(g: Builder, data: Value, axis: int, eps: float) -> list[Value]:
    """The standardised data, its mean and its standard deviation."""
    wide = widened(g, data)
    mean = _mean(g, wide, [axis], True)
    centred = wide - mean
    deviation = g.Sqrt(_mean(g, centred * centred, [axis], True) + single(eps))
    return [g.cast(value, data.np_type) for value in (centred / deviation, mean, deviation)]


@translates("LayerNorm", "_npx_layer_norm")
def layer_norm(
    g: Builder,
    data: Value,
    gamma: Value,
    beta: Value,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Value | list[Value]:
    axis = data.axis(axis)
    # LayerNormalization covers every axis from its own on, and keeps its statistics in float32.
    if axis == data.rank - 1 and not output_mean_var and data.np_type != np.float64:
        scale, shift = (_along(g, vector, data, axis) for vector in (gamma, beta))
        return g.LayerNormalization(data, scale, shift, axis=-1, epsilon=eps)
    standard, *statistics = _standardize(g, data, axis, eps)
    result = _scale_and_shift(g, standard, gamma, beta, axis)
    return [result, *statistics] if output_mean_var else result


def _batch_norm(
    g: Builder, data: Value, vectors: tuple[Value, ...], eps: float, fix_gamma: bool, axis: int = 1
) -> list[Value]:
    """The result, the mean, and the reciprocal of the standard deviation."""
    if len(vectors) != 4:
        raise InputError("it needs data, gamma, beta, moving_mean and moving_var")
    wide = widened(g, data)  # Beside float16 data, MXNet keeps the vectors in float32.
    gamma, beta, mean, variance = (g.cast(vector, wide.np_type) for vector in vectors)
    for vector in (gamma, beta, mean, variance):
        require_shape(vector, [data.sizes[data.axis(axis)]])
    if fix_gamma:
        gamma = g.constant(np.ones(gamma.size(0)), wide.np_type)
    reciprocal = g.Reciprocal(g.Sqrt(variance + eps))
    # BatchNormalization's epsilon is a float32, and MXNet's a float64.
    if data.axis(axis) == 1 and wide.np_type == np.float32:
        result = g.BatchNormalization(wide, gamma, beta, mean, variance, epsilon=eps)
    else:
        centred = wide - _along(g, mean, data, axis)
        result = _scale_and_shift(g, centred, gamma * reciprocal, beta, axis)
    return [g.cast(result, data.np_type), mean, reciprocal]


def _register_batch_norm(*names: str, relu: bool) -> None:
    @translates(*names)
    def batch_norm(
        g: Builder,
        data: Value,
        *vectors: Value,
        eps: float = _BATCH_NORM_EPS,
        momentum: float = 0.9,
        fix_gamma: bool = True,
        use_global_stats: bool = False,
        output_mean_var: bool = False,
        axis: int = 1,
        min_calib_range: float | None = None,
        max_calib_range: float | None = None,
    ) -> list[Value]:
        result, *statistics = _batch_norm(g, data, vectors, eps, fix_gamma, axis)
        return [g.Relu(result) if relu else result, *(statistics if output_mean_var else ())]


_register_batch_norm("BatchNorm", "CuDNNBatchNorm", "_npx_batch_norm", relu=False)
_register_batch_norm("_contrib_BatchNormWithReLU", relu=True)


@translates("BatchNorm_v1", "_contrib_SyncBatchNorm")
def legacy_batch_norm(
    g: Builder,
    data: Value,
    *vectors: Value,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: Literal[False] = False,  # Inference never writes those outputs.
    ndev: int = 1,
    key: str = "",
) -> Value:
    return _batch_norm(g, data, vectors, eps, fix_gamma)[0]


@translates("InstanceNorm")
def instance_norm(
    g: Builder, data: Value, gamma: Value, beta: Value, *, eps: float = 1e-3
) -> Value:
    if data.rank < 3:
        raise InputError(f"its input is {data.shape}, but should have rank 3 or more")
    for vector in (gamma, beta):
        require_shape(vector, [data.sizes[1]])
    return g.InstanceNormalization(data, gamma, beta, epsilon=eps)


@translates("GroupNorm", "_npx_group_norm")
def group_norm(
    g: Builder,
    data: Value,
    gamma: Value,
    beta: Value,
    *,
    num_groups: int = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Value | list[Value]:
    if data.rank < 3 or num_groups < 1 or (data.sizes[1] or 0) % num_groups:
        raise InputError(f"its input {data.shape} cannot be split into {num_groups} groups")
    dims = g.dims(data)
    grouped = g.reshape(data, [dims[0], num_groups, math.prod(dims[1:]) // num_groups])
    standard, *statistics = _standardize(g, grouped, 2, eps)
    # MXNet 1.x has a gamma and a beta for each group, and 2.0 for each channel.
    if gamma.size(0) == num_groups:
        result = g.reshape(_scale_and_shift(g, standard, gamma, beta, 1), dims)
    else:
        result = _scale_and_shift(g, g.reshape(standard, dims), gamma, beta, 1)
    if output_mean_var:
        return [result, *(g.Squeeze(statistic, [2]) for statistic in statistics)]
    return result


@translates("L2Normalization")
def l2_normalization(
    g: Builder,
    data: Value,
    *,
    eps: float = 1e-10,
    mode: Literal["channel", "instance", "spatial"] = "instance",
) -> Value:
    first = data.axis(2 if mode == "spatial" else 1)
    axes = [first] if mode == "channel" else list(range(first, data.rank))
    wide = widened(g, data)
    return g.cast(wide / g.Sqrt(g.ReduceSumSquare(wide, axes) + single(eps)), data.np_type)


@translates("LRN")
def local_response_norm(
    g: Builder,
    data: Value,
    *,
    nsize: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    knorm: float = 2,
) -> Value:
    require_rank(data, 4)
    if nsize % 2 == 0:
        raise UnsupportedError(f"nsize={nsize}: MXNet defines only odd sizes")
    # onnxruntime's LRN keeps a running sum, in which one huge channel spoils all that follow.
    wide = widened(g, data)
    batch, channels, height, width = dims = g.dims(data)
    squares = g.reshape(wide * wide, [batch, 1, channels, height * width])
    means = pooling(g, squares, kernel=(nsize, 1), pad=(nsize // 2, 0), pool_type="avg")
    base = g.reshape(means, dims) * single(alpha) + single(knorm)
    return g.cast(wide * g.Pow(base, -single(beta)), data.np_type)

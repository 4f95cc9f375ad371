"""The softmax family."""

import math
from typing import Literal

import numpy as np

from mx2onnx.arrays import DType
from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import differentiate_as
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Number
from mx2onnx.ops.precision import single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along

_SMALLEST_PROBABILITY = single(1e-8)  # Where the cross entropy stops growing.


def _logits(g: Builder, data: Value, temperature: Number | None, dtype: DType | None) -> Value:
    """In the wider of the input's type and the result's."""
    if dtype is not None:
        data = g.cast(data, np.promote_types(data.np_type, dtype))
    if temperature is None or temperature == 1:
        return data
    return data / g.scalar(temperature, data.np_type)


def _within(g: Builder, data: Value, length: Value | None, axis: int) -> Value:
    """True where the position along `axis` is below its row's length."""
    if length is None:
        raise InputError("use_length is set, but it has no length input")
    if length.rank != max(data.rank - 1, 1):
        raise InputError(f"the lengths {length.shape} do not fit the data {data.shape}")
    length = g.cast(length, np.int64)
    positions = along(g, g.arange(g.dim(data, axis)), 0, data.rank - axis)
    return g.Less(positions, g.Unsqueeze(length, [axis]) if data.rank > 1 else length)


@translates("softmax", "_npx_softmax")
def softmax(
    g: Builder,
    data: Value,
    length: Value | None = None,
    *,
    axis: int = -1,
    temperature: Number | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    logits = _logits(g, data, temperature, dtype)
    if use_length:
        valid = _within(g, data, length, data.axis(axis))
        # The outer Where is for a row of length 0, which would be NaN.
        weights = g.Where(valid, g.Softmax(g.Where(valid, logits, -math.inf), axis=axis), 0)
        g.declare(weights, data.shape or ())
    else:
        weights = g.Softmax(logits, axis=axis)
    return g.cast(weights, data.np_type if dtype is None else dtype)


# MXNet lists use_length for the next two as well, but cannot run them with it.
@translates("log_softmax", "_npx_log_softmax")
def log_softmax(
    g: Builder,
    data: Value,
    *,
    axis: int = -1,
    temperature: Number | None = None,
    dtype: DType | None = None,
    use_length: Literal[False] | None = False,
) -> Value:
    result = g.LogSoftmax(_logits(g, data, temperature, dtype), axis=axis)
    return g.cast(result, data.np_type if dtype is None else dtype)


@translates("softmin")
def softmin(
    g: Builder,
    data: Value,
    *,
    axis: int = -1,
    temperature: Number | None = None,
    dtype: DType | None = None,
    use_length: Literal[False] | None = False,
) -> Value:
    return softmax(g, -data, axis=axis, temperature=temperature, dtype=dtype)


@translates("SoftmaxActivation")
def softmax_activation(
    g: Builder, data: Value, *, mode: Literal["instance", "channel"] = "instance"
) -> Value:
    return g.Softmax(data, axis=data.axis(1) if mode == "channel" else -1)


@translates("softmax_cross_entropy")
def softmax_cross_entropy(g: Builder, data: Value, label: Value) -> Value:
    if (data.rank, label.rank) != (2, 1):
        raise InputError(f"it takes a matrix and a vector, not {data.shape} and {label.shape}")
    columns = g.Unsqueeze(g.cast(label, np.int64), [1])
    picked = g.GatherElements(g.LogSoftmax(data, axis=1), columns, axis=1)
    # MXNet's gradient goes on where its loss has stopped growing.
    limited = differentiate_as(
        g, "identity", picked, g.Max(picked, math.log(_SMALLEST_PROBABILITY))
    )
    return -g.ReduceSum(limited, [0], keepdims=0)

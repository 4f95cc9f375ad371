"""Operators that find the largest elements, or sort them."""

from typing import Literal

import numpy as np

from mx2onnx.arrays import FLOAT32, DType
from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.creation import ones_like, zeros_like
from mx2onnx.ops.precision import is_float
from mx2onnx.ops.reduction import at_least_vector, has_nan
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import reshape_to


def flat_without(g: Builder, data: Value, axis: int | None) -> tuple[Value, int]:
    """The data and an axis of it. No axis means that of the flattened data."""
    return (g.reshape(data, [-1]), 0) if axis is None else (data, data.axis(axis))


def position(
    g: Builder, op: Literal["ArgMax", "ArgMin"], data: Value, axis: int | None, keepdims: bool
) -> Value:
    """The index, as int64, of the first NaN or else of the first extreme."""
    rows, along = flat_without(g, data, axis)
    found = g.node(op, rows, axis=along, keepdims=int(keepdims))[0]
    if is_float(data):
        nans = g.cast(g.IsNaN(rows), np.int32)
        first_nan = g.ArgMax(nans, axis=along, keepdims=int(keepdims))
        found = g.Where(has_nan(g, rows, [along], keepdims), first_nan, found)
    return g.reshape(found, [1] * data.rank) if keepdims and axis is None else found


@translates("argmax")
def argmax(g: Builder, data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
    return at_least_vector(g, g.cast(position(g, "ArgMax", data, axis, keepdims), data.np_type))


@translates("argmin")
def argmin(g: Builder, data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
    return at_least_vector(g, g.cast(position(g, "ArgMin", data, axis, keepdims), data.np_type))


@translates("argmax_channel")
def argmax_channel(g: Builder, data: Value) -> Value:
    return argmax(g, data, axis=1)


def _how_many(g: Builder, k: Dim, size: Dim) -> Dim:
    """A k below 1 means all."""
    if isinstance(k, Value):
        return g.Where(g.Greater(k, 0), k, size)
    if isinstance(size, int) and k > size:
        raise InputError(f"k={k} is more than the {size} elements that it chooses from")
    return k if k > 0 else size


@translates("topk", "_npx_topk")
def topk(
    g: Builder,
    data: Value,
    *,
    axis: int | None = -1,
    k: Dim = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: DType = FLOAT32,
) -> list[Value]:
    rows, along = flat_without(g, data, axis)
    count = _how_many(g, k, g.dim(rows, along))
    values, indices = g.node(
        "TopK", rows, [count], outputs=2, axis=along, largest=int(not is_ascend)
    )
    if ret_typ == "mask":
        ones = ones_like(g, values)
        mask = g.ScatterElements(zeros_like(g, rows), indices, ones, axis=along)
        return [reshape_to(g, mask, g.dims(data)) if axis is None else mask]
    if ret_typ == "value":
        return [values]
    return [values, g.cast(indices, dtype)] if ret_typ == "both" else [g.cast(indices, dtype)]


@translates("sort", "_npi_sort")
def sort(g: Builder, data: Value, *, axis: int | None = -1, is_ascend: bool = True) -> list[Value]:
    return topk(g, data, axis=axis, k=0, ret_typ="value", is_ascend=is_ascend)


@translates("argsort", "_npi_argsort")
def argsort(
    g: Builder,
    data: Value,
    *,
    axis: int | None = -1,
    is_ascend: bool = True,
    dtype: DType = FLOAT32,
) -> list[Value]:
    return topk(g, data, axis=axis, k=0, is_ascend=is_ascend, dtype=dtype)

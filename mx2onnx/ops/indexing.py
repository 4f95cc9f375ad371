"""Operators that look elements up by index. An index may be a float, which is truncated."""

from typing import Literal

import numpy as np

from mx2onnx.arrays import FLOAT32, DType
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Ints
from mx2onnx.ops.joining import stack
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along, fits, reshape_to, resized
from mx2onnx.ops.transposing import move_axis


def in_range(g: Builder, indices: Value, size: Dim, mode: str = "clip") -> Value:
    """The indices as int64, with MXNet's treatment of those outside 0..size-1."""
    indices = g.cast(indices, np.int64)
    if mode == "clip":
        return g.Clip(indices, 0, g.scalar(size - 1))
    if mode == "wrap":
        return g.Mod(indices, g.scalar(size))
    # Gather raises for an index that is too large, but would count a negative one from the end.
    return g.Where(g.Less(indices, 0), g.scalar(size), indices)


@translates("Embedding", "_npx_embedding", "_sparse_Embedding", "_contrib_SparseEmbedding")
def embedding(
    g: Builder,
    data: Value,
    weight: Value,
    *,
    input_dim: int,
    output_dim: int,
    dtype: DType = FLOAT32,
) -> Value:
    if not fits(weight, (input_dim, output_dim)):
        raise InputError(f"its weight is {weight.shape}, but should be [{input_dim},{output_dim}]")
    return take(g, weight, data)


@translates("take", "_npi_take")
def take(
    g: Builder,
    a: Value,
    indices: Value,
    *,
    axis: int = 0,
    mode: Literal["clip", "raise", "wrap"] = "clip",
) -> Value:
    return g.Gather(a, in_range(g, indices, g.dim(a, axis), mode), axis=a.axis(axis))


@translates("pick", "_npx_pick", "choose_element_0index")
def pick(
    g: Builder,
    data: Value,
    index: Value,
    *,
    axis: int = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
) -> Value:
    axis, index = data.axis(axis), in_range(g, index, g.dim(data, axis), mode)
    before, after = data.sizes[:axis], data.sizes[axis + 1 :]
    if fits(index, before + after):
        index = g.Unsqueeze(index, [axis])
    elif not fits(index, (*before, 1, *after)):
        raise InputError(f"the index {index.shape} does not fit the data {data.shape}")
    picked = g.declare(g.GatherElements(data, index, axis=axis), resized(data, {axis: 1}))
    return picked if keepdims else g.Squeeze(picked, [axis])


@translates("batch_take")
def batch_take(g: Builder, a: Value, indices: Value) -> Value:
    if a.rank != 2:  # MXNet accepts more axes, and then reads beyond the end of the data.
        raise UnsupportedError(f"its input {a.shape} is not a matrix")
    return reshape_to(g, pick(g, a, reshape_to(g, indices, [-1])), g.dims(indices))


@translates("gather_nd", "_npi_gather_nd", "_npx_gather_nd")
def gather_nd(g: Builder, data: Value, indices: Value) -> Value:
    if indices.size(0) > data.rank:
        raise InputError(f"the indices {indices.shape} name more axes than {data.shape} has")
    if indices.np_type.kind == "f":  # MXNet adds the size before it truncates: -0.5 is the last.
        indices = g.Floor(indices)
    return g.GatherND(data, move_axis(g, g.cast(indices, np.int64), 0, -1))


@translates("one_hot", "_npx_one_hot")
def one_hot(
    g: Builder,
    indices: Value,
    *,
    depth: Dim,
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: DType = FLOAT32,
) -> Value:
    # ONNX's OneHot would count a negative index from the end; here it matches nothing.
    hot = g.Equal(g.Unsqueeze(g.cast(indices, np.int64), [-1]), g.arange(depth))
    return g.Where(hot, g.constant(on_value, dtype), g.constant(off_value, dtype))


@translates("_contrib_index_array")
def index_array(g: Builder, data: Value, *, axes: Ints | None = None) -> Value:
    dims = g.dims(data)
    chosen = range(data.rank) if axes is None else map(data.axis, axes)
    grids = [g.Expand(along(g, g.arange(dims[axis]), axis, data.rank), dims) for axis in chosen]
    return stack(g, *grids, axis=-1)


def flat_index(g: Builder, indices: Value, shape: Dims) -> Value:
    """The row-major place in `shape` of coordinates that run down the first axis, as int64."""
    if not shape or indices.sizes[indices.axis(0)] not in (None, len(shape)):
        raise InputError(f"the indices {indices.shape} do not fit shape={shape}")
    indices = g.cast(indices, np.int64)
    place = g.Gather(indices, 0)
    for axis, size in enumerate(shape[1:], start=1):
        place = place * g.scalar(size) + g.Gather(indices, axis)
    return place


@translates("_ravel_multi_index", "ravel_multi_index")
def ravel_multi_index(g: Builder, data: Value, *, shape: Dims | None = None) -> Value:
    return g.cast(flat_index(g, data, shape or ()), data.np_type)


@translates("_unravel_index", "unravel_index")
def unravel_index(g: Builder, data: Value, *, shape: Dims | None = None) -> Value:
    if not shape:
        raise InputError("it lacks the attribute shape")
    if any(size != 1 for size in data.sizes[1:]):  # MXNet drops elements from any other shape.
        raise UnsupportedError(f"its input {data.shape} is not a vector")
    rest = g.cast(reshape_to(g, data, [g.dim(data, 0)]), np.int64)
    coordinates = []
    for size in reversed(shape[1:]):
        quotient = g.Div(rest, size)
        coordinates.append(rest - quotient * size)
        rest = quotient
    return g.cast(stack(g, rest, *reversed(coordinates)), data.np_type)

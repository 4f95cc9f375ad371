"""Operators that pick elements, or put them in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.training.autodiff.registry import Placed, Scattered, Term, differentiates
from mx2onnx.training.autodiff.rules.common import (
    known,
    other_outputs,
    product,
    reshaped,
    zeros_like,
)

_SHORT_AXIS = 4  # Such as the one that holds query, key and value.


def scatter_flat(g: Builder, dy: Value, sources: Value, x: Value) -> Value:
    """Add each element of `dy` to the place in the flattened `x` that it came from."""
    zeros = g.full([product(g.dims(x))], 0, x.np_type)
    flat = (g.Reshape(value, [-1]) for value in (sources, dy))
    return reshaped(g, g.ScatterElements(zeros, *flat, reduction="add"), x)


@differentiates("Compress", "DepthToSpace", "GatherND", "SpaceToDepth")
def by_tracing_indices(
    g: Builder, dy: Value, y: Value, x: Value, *rest: Value | None, **attrs: Any
) -> Value:
    """For any operator that only moves elements: run it on their indices to see where they go."""
    node = y.producer()
    assert node is not None
    numbers = reshaped(g, g.arange(product(g.dims(x))), x)
    return scatter_flat(g, dy, g.node(node.op_type, numbers, *rest, **attrs)[0], x)


@differentiates("Gather")
def gather(g: Builder, dy: Value, y: Value, x: Value, indices: Value, *, axis: int = 0) -> Term:
    axis, dims = x.axis(axis), g.dims(x)
    size, index = x.sizes[axis], known(indices)
    if index is not None and index.ndim == 0 and size is not None and size <= _SHORT_AXIS:
        return Placed(int(index) % size, g.Unsqueeze(dy, [axis]), axis)
    dims[axis] = count = product(g.dims(indices))
    along = g.reshape(indices, [count if other == axis else 1 for other in range(x.rank)])
    return Scattered(g.Expand(along, dims), g.reshape(dy, dims), axis)


@differentiates("GatherElements")
def gather_elements(
    g: Builder, dy: Value, y: Value, x: Value, indices: Value, *, axis: int = 0
) -> Term:
    return Scattered(indices, dy, axis)


@differentiates("TopK")
def top_k(g: Builder, dy: Value, y: Value, x: Value, k: Value, *, axis: int = -1, **_: int) -> Term:
    return Scattered(other_outputs(y)[0], dy, axis)


@differentiates("ScatterElements", "ScatterND")
def scatter(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    reduction: str = "none",
    **axis: int,
) -> list[Value | None]:
    if reduction not in ("none", "add"):
        raise UnsupportedError(f"reduction={reduction}")
    node = y.producer()
    assert node is not None
    d_updates = g.node(node.op_type.replace("Scatter", "Gather"), dy, indices, **axis)[0]
    if reduction == "none":
        dy = g.node(node.op_type, dy, indices, zeros_like(g, updates), **axis)[0]
    return [dy, None, d_updates]


@differentiates("Slice")
def slice_(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    starts: Value,
    ends: Value,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    firsts, strides = known(starts), known(steps) if steps else np.ones(1)
    sliced = known(axes) if axes else np.arange(starts.sizes[0] or 0)
    if firsts is None or sliced is None or strides is None or (strides != 1).any():
        return by_tracing_indices(g, dy, y, x, starts, ends, axes, steps)
    before: list[Dim] = [0] * x.rank
    after = before.copy()
    for axis, start in zip(sliced.tolist(), firsts.tolist(), strict=True):
        size = g.dim(x, axis)
        before[axis] = start and _clamped(g, start if start > 0 else size + start, size)
        after[axis] = size - g.dim(y, axis) - before[axis]
    return g.Pad(dy, [*before, *after])


def _clamped(g: Builder, place: Dim, size: Dim) -> Dim:
    if isinstance(place, int) and isinstance(size, int):
        return min(max(place, 0), size)
    return g.Min(g.Max(g.vector([place]), 0), g.vector([size]))


@differentiates("Pad")
def pad(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    pads: Value,
    fill: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Sequence[Value | None]:
    if mode != "constant":
        return [by_tracing_indices(g, dy, y, x, pads, None, axes, mode=mode)]
    dx = g.Pad(dy, -pads, None, axes)
    return [dx, None, fill and reshaped(g, g.ReduceSum(dy) - g.ReduceSum(dx), fill)]

"""Operators that read or replace a box inside a tensor."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Ints, Number
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import flat_places, reshape_to, resized

Bounds: TypeAlias = tuple[Dim | None, ...]
Steps: TypeAlias = tuple[int | None, ...]

_END = int(np.iinfo(np.int64).max)


def sliced(g: Builder, data: Value, slices: Mapping[int, slice]) -> Value:
    """Index the given axes as Python would."""
    if any(part.step == 0 for part in slices.values()):
        raise InputError("a step cannot be 0")
    # ONNX clamps a backward slice's bounds differently, so flip the axis and go forward.
    backward = tuple(axis for axis, part in slices.items() if (part.step or 1) < 0)
    data = reverse(g, data, axis=backward)
    cuts, sizes = [], {}
    for axis, part in slices.items():
        axis, start, stop, step = data.axis(axis), part.start, part.stop, part.step or 1
        if step < 0:
            start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        start, stop, step = 0 if start is None else start, _END if stop is None else stop, abs(step)
        size = data.sizes[axis]
        is_fixed = isinstance(start, int) and isinstance(stop, int)
        kept = len(range(size)[start:stop:step]) if size is not None and is_fixed else None
        if (start, stop, step) != (0, _END, 1) and (size is None or kept != size):
            cuts.append((start, stop, axis, step))
            sizes[axis] = kept
    if not cuts:
        return data
    starts, stops, axes, steps = zip(*cuts, strict=True)
    result = g.Slice(data, starts, stops, axes, steps if max(steps) > 1 else None)
    # Inference would assume that the bounds lie inside a free axis.
    return g.declare(result, resized(data, sizes))


@translates("reverse", "flip")
def reverse(g: Builder, data: Value, *, axis: Ints) -> Value:
    named = [data.axis(each) for each in axis]
    axes = [each for each in range(data.rank) if named.count(each) % 2]
    if not axes:
        return data
    last, before_first = [-1] * len(axes), [-_END - 1] * len(axes)
    return g.declare(g.Slice(data, last, before_first, axes, last), data.shape or ())


@translates("slice", "crop", "_sparse_slice", "_npi_slice", "_npx_slice")
def slice_(g: Builder, data: Value, *, begin: Bounds, end: Bounds, step: Steps = ()) -> Value:
    step += (None,) * (len(begin) - len(step))  # MXNet would not run that, but exported it.
    if not len(begin) == len(end) == len(step):
        raise InputError(f"begin={begin}, end={end} and step={step} differ in length")
    return sliced(g, data, dict(enumerate(map(slice, begin, end, step))))


@translates("slice_axis")
def slice_axis(g: Builder, data: Value, *, axis: int, begin: Dim, end: Dim | None) -> Value:
    if isinstance(begin, Value) or isinstance(end, Value):
        return sliced(g, data, {axis: slice(begin, end)})
    size = data.sizes[data.axis(axis)]
    if size is not None and not all(-size <= (bound or 0) <= size for bound in (begin, end)):
        raise InputError(f"{begin}:{end} lies outside axis {axis} of {data.shape}")
    result = sliced(g, data, {axis: slice(begin, end)})
    if size is None and (begin < 0) == (end is None or end < 0):
        # MXNet rejects bounds outside the axis, so two that count from one end fix the size.
        g.declare(result, resized(data, {axis: max((end or 0) - begin, 0)}))
    return result


@translates("slice_like")
def slice_like(g: Builder, data: Value, shape_like: Value, *, axes: Ints = ()) -> Value:
    if not axes and data.rank != shape_like.rank:
        raise InputError(f"its inputs {data.shape} and {shape_like.shape} differ in rank")
    # A negative axis counts from the end of `data`, for both inputs.
    return _window(g, data, shape_like, {data.axis(axis): 0 for axis in axes or range(data.rank)})


@translates("Crop")
def crop(
    g: Builder,
    data: Value,
    crop_like: Value | None = None,
    *,
    num_args: int = 1,
    offset: Dims = (0, 0),
    h_w: Dims = (0, 0),
    center_crop: bool = False,
) -> Value:
    if data.rank != 4 or len(offset) != 2 or len(h_w) != 2:
        raise InputError(f"offset={offset} and h_w={h_w} do not fit its input {data.shape}")
    if crop_like is None:  # Only its sizes are read, so it does not stay in the graph.
        crop_like = g.full([1, 1, *h_w], 0, data.np_type)
    starts: dict[int, Dim] = {2: offset[0], 3: offset[1]}
    if center_crop:
        starts = {axis: (g.dim(data, axis) - g.dim(crop_like, axis)) // 2 for axis in starts}
    return _window(g, data, crop_like, starts)


def _window(g: Builder, data: Value, like: Value, starts: Mapping[int, Dim]) -> Value:
    """From each axis's start, as many elements as `like` has along that axis."""
    stops = []
    for axis, start in starts.items():
        size, available = g.dim(like, axis), data.sizes[axis]
        stop = size if start == 0 else start + size
        needed = max((each for each in (size, stop) if isinstance(each, int)), default=0)
        if available is not None and needed > available:
            raise InputError(f"it needs {needed} elements along axis {axis} of {data.shape}")
        stops.append(stop)
    sizes = {axis: size for axis, size in enumerate(like.shape or ()) if axis in starts}
    result = g.Slice(data, list(starts.values()), stops, list(starts))
    return g.declare(result, resized(data, sizes))


@translates("_slice_assign", "_crop_assign", "_npi_slice_assign")
def slice_assign(
    g: Builder, lhs: Value, rhs: Value, *, begin: Bounds, end: Bounds, step: Steps = ()
) -> Value:
    places = slice_(g, flat_places(g, lhs), begin=begin, end=end, step=step)
    parts = lhs, places, g.Expand(rhs, g.dims(places))
    flat = g.ScatterElements(*(reshape_to(g, part, [-1]) for part in parts))
    return reshape_to(g, flat, g.dims(lhs))


@translates("_slice_assign_scalar", "_crop_assign_scalar", "_npi_slice_assign_scalar")
def slice_assign_scalar(
    g: Builder, data: Value, *, scalar: Number = 0.0, begin: Bounds, end: Bounds, step: Steps = ()
) -> Value:
    return slice_assign(g, data, g.scalar(scalar, data.np_type), begin=begin, end=end, step=step)

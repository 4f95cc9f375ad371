"""The filters of `runtime/filters.py` as nodes, which give the same bytes at any size.

ONNX's Resize has neither their fixed-point rounding nor all of their kernels. So each new pixel is
a weighted sum of gathered old ones, and the graph computes the weights from the photo's size.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.runtime.filters import OPENCV_ONE, PILLOW

_PILLOW_ONE = 2**22  # The weight 1 in Pillow's fixed-point arithmetic.
_SIDES_SWAPPED = [0, 2, 1, 3]


class Axis(NamedTuple):
    """One side of a photo, in float64."""

    old: Value  # Its length, before and after scaling.
    new: Value
    wanted: Value  # The new pixels to compute, as a vector.


class _Taps(NamedTuple):
    """The old pixels that make up each new one, and their weights, both [taps, wanted]."""

    places: Value
    weights: Value
    number: int | Value  # Of taps.


def scale(g: Builder, photos: Value, down: Axis, across: Axis, filter: str) -> Value:
    """From bytes in [batch, height, width, channels] to the wanted pixels, in int32."""
    if filter.endswith("nearest"):
        nearest = _pillow_nearest if filter.startswith(PILLOW) else _nearest
        for index, axis in enumerate((down, across), 1):
            photos = g.Gather(photos, _inside(g, nearest(g, axis), axis.old), axis=index)
        return g.cast(photos, np.int32)

    def interpolate(kernel: str) -> Callable[[], Value]:
        return lambda: _interpolate(g, photos, down, across, kernel)

    def average() -> Value:
        return _average(g, photos, down, across)

    if filter.startswith(PILLOW):
        rows = _convolve(g, photos, down, across, filter.removeprefix(PILLOW))
    elif filter == "area":
        grows = g.Or(*(g.Greater(axis.new, axis.old) for axis in (down, across)))
        rows = _choose(g, grows, interpolate("area"), average)
    elif filter == "auto":
        grows = g.And(*(g.Greater(axis.new, axis.old) for axis in (down, across)))
        shrinks = g.And(*(g.Less(axis.new, axis.old) for axis in (down, across)))
        bicubic, bilinear = interpolate("bicubic"), interpolate("bilinear")
        rows = _choose(g, grows, bicubic, lambda: _choose(g, shrinks, average, bilinear))
    else:
        rows = interpolate(filter)()
    return rows


# OpenCV.


def _step(g: Builder, axis: Axis) -> Value:
    # onnxruntime would turn (1 / x) * y into y / x, which rounds to other pixels.
    return g.Reciprocal(axis.new / axis.old)


def _nearest(g: Builder, axis: Axis) -> Value:
    return axis.wanted * _step(g, axis)


def _interpolate(g: Builder, photos: Value, down: Axis, across: Axis, kernel: str) -> Value:
    narrow = _weighted_sum(g, photos, 2, _interpolation_taps(g, across, kernel))
    taps = _interpolation_taps(g, down, kernel)
    if kernel == "bicubic":
        return _to_bytes(g, _weighted_sum(g, narrow, 1, taps), OPENCV_ONE**2)
    return _to_bytes(g, _weighted_sum(g, narrow // 16, 1, taps, lambda term: term // 2**16), 4)


def _interpolation_taps(g: Builder, axis: Axis, kernel: str) -> _Taps:
    if kernel == "area":
        first = g.Floor(axis.wanted * _step(g, axis))
        beyond = g.Relu(g.cast(axis.wanted + 1 - (first + 1) * (axis.new / axis.old), np.float32))
        fraction = beyond - g.Floor(beyond)
    else:
        centre = g.cast((axis.wanted + 0.5) * _step(g, axis) - 0.5, np.float32)
        first = g.Floor(centre)
        fraction = centre - first
    offsets = np.arange(-1, 3)[:, None] if kernel == "bicubic" else np.arange(2)[:, None]
    gap = g.Abs(g.Sub(offsets, fraction))
    if kernel == "bicubic":
        near = (1.25 * gap - 2.25) * (gap * gap) + 1
        far = ((-0.75 * gap + 3.75) * gap - 6) * gap + 3
        weights = g.Where(g.Greater(gap, 1), far, near)
    else:
        weights = 1 - gap
    places = _inside(g, g.Add(g.cast(first, np.float64), offsets), axis.old)
    return _Taps(places, g.cast(g.Round(weights * OPENCV_ONE), np.int32), len(offsets))


def _average(g: Builder, photos: Value, down: Axis, across: Axis) -> Value:
    narrow = _weighted_sum(g, photos, 2, _area_taps(g, across))
    return g.cast(g.Round(_weighted_sum(g, narrow, 1, _area_taps(g, down))), np.int32)


def _area_taps(g: Builder, axis: Axis) -> _Taps:
    step = axis.old / axis.new
    starts, count = axis.wanted * step, g.Ceil(step) + 1
    places = g.Floor(starts) + _offsets(g, count)
    overlaps = g.Min(places + 1, starts + step) - g.Max(places, starts)
    weights = g.cast(g.Max(overlaps, 0) / step, np.float32)
    return _Taps(_inside(g, places, axis.old), weights, g.cast(count, np.int64))


# Pillow.


def _pillow_nearest(g: Builder, axis: Axis) -> Value:
    """Pillow adds up its steps, and their rounding decides between two pixels."""
    step = axis.old / axis.new
    is_first = g.Less(g.Range(0, axis.new, 1), 1)
    centres = g.CumSum(g.Where(is_first, step * 0.5, step), 0)
    return g.Gather(centres, _inside(g, axis.wanted, axis.new))


def _convolve(g: Builder, photos: Value, down: Axis, across: Axis, kernel: str) -> Value:
    narrow = _to_bytes(g, _weighted_sum(g, photos, 2, _pillow_taps(g, across, kernel)), _PILLOW_ONE)
    return _to_bytes(g, _weighted_sum(g, narrow, 1, _pillow_taps(g, down, kernel)), _PILLOW_ONE)


def _pillow_taps(g: Builder, axis: Axis, kernel: str) -> _Taps:
    """To smooth a photo that shrinks, the kernel is stretched by as much."""
    radius, weight_at = _PILLOW_KERNELS[kernel]
    step = axis.old / axis.new
    stretch, centre = g.Max(step, 1), (axis.wanted + 0.5) * step
    reach = stretch * radius
    first, end = g.Max(g.Floor(centre - reach + 0.5), 0), g.Floor(centre + reach + 0.5)
    count = g.Ceil(reach) * 2 + 1
    places = first + _offsets(g, count)
    gap = g.Abs((places - centre + 0.5) * g.Reciprocal(stretch))
    counts = g.And(g.Less(places, g.Min(end, axis.old)), g.Less(gap, radius))
    weights = g.Where(counts, weight_at(g, gap), 0)
    weights = weights / g.ReduceSum(weights, [0]) * _PILLOW_ONE
    weights = g.cast(weights + g.Sign(weights) * 0.5, np.int32)
    return _Taps(_inside(g, places, axis.old), weights, g.cast(count, np.int64))


def _cubic(g: Builder, gap: Value) -> Value:
    """Keys's kernel with a = -0.5."""
    near, far = (1.5 * gap - 2.5) * gap * gap + 1, (((gap - 5) * gap + 8) * gap - 4) * -0.5
    return g.Where(g.Less(gap, 1), near, far)


def _lanczos(g: Builder, gap: Value) -> Value:
    wide, narrow = gap / 3 * math.pi, gap * math.pi
    return g.Where(g.Greater(gap, 0), g.Sin(narrow) / narrow * (g.Sin(wide) / wide), 1)


_PILLOW_KERNELS: dict[str, tuple[int, Callable[[Builder, Value], Value]]] = {
    "bilinear": (1, lambda g, gap: 1 - gap),
    "bicubic": (2, _cubic),
    "lanczos": (3, _lanczos),
}


# Both.


def _weighted_sum(
    g: Builder,
    image: Value,
    axis: int,
    taps: _Taps,
    each: Callable[[Value], Value] = lambda term: term,
) -> Value:
    """A tap at a time, since all at once take gigabytes for a large photo."""
    if axis == 2 and isinstance(taps.number, Value):  # With many taps, whole rows gather faster.
        turned = _weighted_sum(g, g.Transpose(image, perm=_SIDES_SWAPPED), 1, taps, each)
        return g.Transpose(turned, perm=_SIDES_SWAPPED)
    dtype, weights = taps.weights.np_type, g.Unsqueeze(taps.weights, list(range(2, 5 - axis)))

    def term(tap: int | Value) -> Value:
        pixels = g.cast(g.Gather(image, g.Gather(taps.places, tap), axis=axis), dtype)
        return each(pixels * g.Gather(weights, tap))

    if isinstance(taps.number, int):
        return sum(map(term, range(1, taps.number)), term(0))

    def body() -> list[Value]:
        tap, proceeds = g.input("tap", np.int64, []), g.input("proceeds", bool, [])
        return [proceeds, g.input("sum", dtype, [None] * 4) + term(tap + 1)]

    total = g.Loop(taps.number - 1, g.constant(True), term(0), body=g.subgraph(body))
    return g.declare(total, [None] * 4, dtype)


def _choose(
    g: Builder, test: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    first, second = g.subgraph(lambda: [then()]), g.subgraph(lambda: [otherwise()])
    return g.declare(g.If(test, then_branch=first, else_branch=second), [None] * 4, np.int32)


def _offsets(g: Builder, count: Value) -> Value:
    return g.Unsqueeze(g.Range(0, count, 1), [1])


def _inside(g: Builder, places: Value, length: Value) -> Value:
    """As indices, where the edge stands for all that lies beyond it."""
    return g.cast(g.Min(g.Max(places, 0), length - 1), np.int64)


def _to_bytes(g: Builder, total: Value, one: int) -> Value:
    return g.Clip((total + one // 2) // one, 0, 255)

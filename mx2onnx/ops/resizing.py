"""Resizing feature maps."""

import functools
import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.convolution import deconvolution
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import declare_like, require_rank, widened

# Resize rounds a coordinate differently from MXNet. Up to this size, the difference stays well
# within float32's tolerance; at 512 it passes it.
_SMALL = 128


@translates("UpSampling")
def upsampling(
    g: Builder,
    *inputs: Value,
    scale: int,
    sample_type: Literal["bilinear", "nearest"],
    num_filter: int = 0,
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: int = 1,
) -> Value:
    if scale < 1 or not inputs or (sample_type == "bilinear" and len(inputs) != 2):
        raise InputError("it needs a positive scale, data, and a weight if it is bilinear")
    for value in inputs:
        require_rank(value, 4)
    if sample_type == "bilinear":  # The weight is learned, so it need not interpolate at all.
        return deconvolution(
            g,
            *inputs,
            kernel=(2 * scale - scale % 2,) * 2,
            stride=(scale, scale),
            pad=(scale // 2,) * 2,
            num_filter=num_filter,
            num_group=num_filter,
        )
    # Every input grows to the size that the first one has after scaling.
    sizes = [size * scale for size in g.dims(inputs[0])[2:]]
    parts = [_nearest(g, value, sizes) for value in inputs]
    if multi_input_mode == "sum" or len(parts) == 1:
        return functools.reduce(operator.add, parts)
    return g.Concat(*parts, axis=1)


def _nearest(g: Builder, data: Value, sizes: Sequence[Dim]) -> Value:
    """Grow by a whole factor."""
    if any(
        isinstance(new, int) and old and new % old
        for new, old in zip(sizes, data.sizes[2:], strict=True)
    ):
        raise InputError(f"its input {data.shape} does not divide the size {list(sizes)}")
    if data.np_type != np.float64:
        return _resize(g, data, sizes, "asymmetric", mode="nearest", nearest_mode="floor")
    result = data  # onnxruntime has no Resize for float64.
    for axis, size in enumerate(sizes, start=2):
        factor = g.vector([size // g.dim(data, axis)])
        result = g.Gather(result, g.arange(size) // factor, axis=axis)
    return declare_like(g, result, data, sizes)


def _resize(g: Builder, data: Value, sizes: Sequence[Dim], coordinates: str, **how: str) -> Value:
    """ONNX's Resize on the last two axes."""
    target = [*g.dims(data)[:-2], *sizes]
    result = g.Resize(data, None, None, target, coordinate_transformation_mode=coordinates, **how)
    return declare_like(g, result, data, sizes)


@translates("_contrib_BilinearResize2D")
def bilinear_resize(
    g: Builder,
    data: Value,
    like: Value | None = None,
    *,
    height: Dim = 1,
    width: Dim = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal[
        "like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
    ] = "size",
    align_corners: bool = True,
) -> Value:
    require_rank(data, 4)
    old = g.dims(data)[2:]
    sizes: list[Dim]
    if mode == "like":
        if like is None:
            raise InputError("mode=like needs a second input")
        require_rank(like, 4)
        sizes = g.dims(like)[2:]
    elif mode.startswith("to_"):
        step = 1 if mode.endswith("up") else -1
        sizes = [size + step * _parity(size + int("odd" in mode)) for size in old]
    elif mode == "size" and scale_height is None:  # MXNet then ignores scale_width too.
        sizes = [height, width]
    elif scale_height is None or scale_width is None:
        raise InputError("it needs both scale_height and scale_width")
    else:
        sizes = []
        for size, scale in zip(old, (scale_height, scale_width), strict=True):
            spare = _parity(size) if mode == "odd_scale" else 0
            sizes.append(_scaled(g, size - spare, scale) + spare)
    if data.np_type != np.float64 and all(size and size <= _SMALL for size in data.sizes[2:]):
        coordinates = "align_corners" if align_corners else "pytorch_half_pixel"
        return _resize(g, data, sizes, coordinates, mode="linear")
    result = widened(g, data)
    for axis in (-1, -2):
        places = _sources(g, old[axis], sizes[axis], align_corners)
        (first, second), fraction = neighbours(g, result, axis, places, (0, 1))
        share = g.cast(fraction, result.np_type)
        result = first * (1 - share) + second * share
    return declare_like(g, g.cast(result, data.np_type), data, sizes)


def _sources(g: Builder, old: Dim, new: Dim, align_corners: bool) -> Value:
    """Where each new pixel lies among the old ones, with MXNet's roundings."""
    spare, centre = (1, 0) if align_corners else (0, 0.5)
    length, new_length = g.scalar(old - spare, np.float32), g.scalar(new - spare, np.float32)
    step = g.Where(g.Greater(g.scalar(new), 1), length / new_length, 0)
    places = (g.cast(g.arange(new), np.float64) + centre) * g.cast(step, np.float64) - centre
    return g.Max(g.cast(places, np.float32), 0)


def neighbours(
    g: Builder, data: Value, axis: int, places: Value, offsets: Sequence[int]
) -> tuple[list[Value], Value]:
    """The pixels at offsets from the floor of each place, clipped to the axis, and the fraction."""
    floor = g.Floor(places)
    first, last = g.cast(floor, np.int64), g.scalar(g.dim(data, axis) - 1)
    pixels = [g.Gather(data, g.Clip(first + offset, 0, last), axis=axis) for offset in offsets]
    return pixels, g.reshape(places - floor, [-1, *[1] * (data.rank - 1 - data.axis(axis))])


def _parity(size: Dim) -> Dim:
    return size - size // 2 * 2


def _scaled(g: Builder, size: Dim, scale: float) -> Dim:
    """The product is rounded to float32 before it is truncated: 10 * 0.7 is 7, not 6."""
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    return g.cast(g.cast(size, np.float32) * scale, np.int64)

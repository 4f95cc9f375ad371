"""Gluon's image transforms. An image is [height, width, channels], with or without a batch."""

import functools
import operator
from typing import Literal

import numpy as np

from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Floats
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import least
from mx2onnx.ops.resizing import neighbours
from mx2onnx.ops.windows import declare_like, require_rank

_NEAREST, _LINEAR = 0, 1  # 2 is cubic.
_ONE = 2048  # The weight 1 in OpenCV's fixed-point interpolation.


@translates("_image_to_tensor", "_npx__image_to_tensor")
def to_tensor(g: Builder, data: Value) -> Value:
    require_rank(data, 3, 4)
    planes = g.Transpose(data, perm=[2, 0, 1] if data.rank == 3 else [0, 3, 1, 2])
    scaled = g.cast(planes, np.float32) / 255
    if data.np_type == np.float16:  # MXNet rounds the quotient to float16.
        return g.cast(g.cast(scaled, np.float16), np.float32)
    return scaled


@translates("_image_normalize", "_npx__image_normalize")
def normalize(
    g: Builder, data: Value, *, mean: Floats = (0, 0, 0, 0), std: Floats = (1, 1, 1, 1)
) -> Value:
    """Unlike the others, this takes its channels first."""
    require_rank(data, 3, 4)
    channels = data.sizes[-3]
    if channels and not {len(mean), len(std)} <= {1, channels}:
        raise InputError(f"mean={mean} and std={std} should have 1 or {channels} entries")
    shift, scale = (np.array(values, np.float32).reshape(-1, 1, 1) for values in (mean, std))
    real = data if data.np_type == np.float64 else g.cast(data, np.float32)
    return g.cast(g.Div(g.Sub(real, shift), scale), data.np_type)


def _register_flip(name: str, axis: int) -> None:
    @translates(f"_image_{name}", f"_npx__image_{name}")
    def flip(g: Builder, data: Value) -> Value:
        require_rank(data, 3)
        flipped = g.Slice(data, [-1], [np.iinfo(np.int64).min], [axis], [-1])
        return declare_like(g, flipped, data, [])


_register_flip("flip_top_bottom", axis=0)
_register_flip("flip_left_right", axis=1)


@translates("_image_crop", "_npx__image_crop")
def crop(g: Builder, data: Value, *, x: int, y: int, width: int, height: int) -> Value:
    require_rank(data, 3, 4)
    ends = [y + height, x + width]
    if min(x, y, width - 1, height - 1) < 0 or any(
        size is not None and size < end for size, end in zip(data.sizes[-3:-1], ends, strict=True)
    ):
        raise InputError(f"{width}x{height} at ({x}, {y}) is not within its input {data.shape}")
    result = g.Slice(data, [y, x], ends, [data.axis(-3), data.axis(-2)])
    return declare_like(g, result, data, [height, width, data.sizes[-1]])


@translates("_image_resize", "_npx__image_resize")
def resize_image(
    g: Builder,
    data: Value,
    *,
    size: Dims = (),
    keep_ratio: bool = False,
    interp: Literal[0, 1, 2] = 1,
) -> Value:
    """As OpenCV does it."""
    require_rank(data, 3, 4)
    height, width = _target_sizes(g, g.dims(data)[-3:-1], size, keep_ratio)
    if interp == _NEAREST:
        result = data
        for axis, new in ((-3, height), (-2, width)):
            (result,), _ = neighbours(g, result, axis, _sources(g, data, axis, new, 0), [0])
    elif data.np_type in (np.float32, np.float64):
        result = data
        for axis, new in ((-2, width), (-3, height)):
            taps = _taps(g, result, axis, new, interp)
            terms = (pixels * g.cast(weight, data.np_type) for pixels, weight in taps)
            result = functools.reduce(operator.add, terms)
    elif data.np_type == np.uint8 and interp == _LINEAR:
        result = _fixed_point_linear(g, data, height, width)
    else:
        raise UnsupportedError(f"interp={interp} has no exact translation for {data.np_type}")
    return declare_like(g, result, data, [height, width, data.sizes[-1]])


def _target_sizes(g: Builder, old: list[Dim], size: Dims, keep_ratio: bool) -> list[Dim]:
    """The new height and width. `size` gives the width first, or else the shorter side."""
    if len(size) not in (1, 2) or least(size) < 1:
        raise InputError(f"size={size} should have 1 or 2 positive entries")
    if len(size) == 2 or not keep_ratio:
        return [size[-1], size[0]]
    height, width = old
    if isinstance(height, int) and isinstance(width, int):
        return [side * size[0] // min(height, width) for side in old]
    return [side * size[0] // g.Min([height], [width]) for side in old]


def _sources(g: Builder, data: Value, axis: int, new: Dim, centre: float) -> Value:
    """Where each new pixel lies in `data`, with OpenCV's roundings."""
    step = g.Reciprocal(g.scalar(new, np.float64) / g.scalar(g.dim(data, axis), np.float64))
    return (g.cast(g.arange(new), np.float64) + centre) * step - centre


def _taps(g: Builder, data: Value, axis: int, new: Dim, interp: int) -> list[tuple[Value, Value]]:
    """The pixels that make up each new one along an axis, with their float32 weights."""
    places = g.cast(_sources(g, data, axis, new, 0.5), np.float32)
    if interp == _LINEAR:
        if axis == -2:  # OpenCV clips columns before it takes their weights, and rows after.
            places = g.Clip(places, 0, g.scalar(g.dim(data, axis) - 1, np.float32))
        pixels, x = neighbours(g, data, axis, places, (0, 1))
        return list(zip(pixels, (1 - x, x), strict=True))
    pixels, x = neighbours(g, data, axis, places, (-1, 0, 1, 2))
    # Keys's cubic kernel with a = -0.75.
    outer = ((-0.75 * (x + 1) + 3.75) * (x + 1) - 6) * (x + 1) + 3
    left, right = ((1.25 * gap - 2.25) * gap * gap + 1 for gap in (x, 1 - x))
    return list(zip(pixels, (outer, left, right, 1 - outer - left - right), strict=True))


def _fixed_point_linear(g: Builder, data: Value, height: Dim, width: Dim) -> Value:
    """OpenCV interpolates bytes with 11-bit weights, and drops bits at set points."""

    def terms(image: Value, axis: int, new: Dim) -> list[Value]:
        taps = _taps(g, image, axis, new, _LINEAR)
        return [pixels * g.cast(g.Round(weight * _ONE), np.int32) for pixels, weight in taps]

    left, right = terms(g.cast(data, np.int32), -2, width)
    above, below = terms((left + right) // 16, -3, height)
    return g.cast((above // 65536 + below // 65536 + 2) // 4, np.uint8)

"""Scaling an image of bytes as MXNet does, which is with OpenCV, or as Pillow does.

Pillow smooths an image that it shrinks, and OpenCV does not, so one cannot stand in for the other.
"""

import math

import numpy as np

from mx2onnx.arrays import Array

PILLOW = "pillow-"
FILTERS = (
    *("nearest", "bilinear", "bicubic", "area", "auto"),  # MXNet's interp 0, 1, 2, 3 and 9.
    *(PILLOW + name for name in ("nearest", "bilinear", "bicubic", "lanczos")),
)
OPENCV_ONE = 2048  # The weight 1 in OpenCV's fixed-point arithmetic.

Taps = tuple[Array, Array]  # The old pixels that make up each new one, and their weights.


def scale(image: Array, size: tuple[int, int], filter: str) -> Array:
    """`image` is [height, width, channels]."""
    if image.shape[:2] == size:
        return image
    if filter.startswith(PILLOW):
        return _with_pillow(image, size, filter.removeprefix(PILLOW))
    sides = list(zip(image.shape, size, strict=False))
    if filter == "auto":
        changes = {np.sign(new - old) for old, new in sides}
        filter = "bicubic" if changes == {1} else "area" if changes == {-1} else "bilinear"
    if filter == "nearest":
        rows, columns = ((np.arange(new) * (1 / (new / old))).astype(int) for old, new in sides)
        return np.asarray(image[rows][:, columns])
    if filter == "area" and all(new <= old for old, new in sides):
        down, across = (_area_taps(*side) for side in sides)
        return np.asarray(
            np.rint(sum(_weighted_taps(sum(_weighted_taps(image, across, 1)), down, 0))), np.uint8
        )
    down, across = (_interpolation_taps(*side, filter) for side in sides)
    narrow = sum(_weighted_taps(image, across, 1))
    if filter == "bicubic":
        total = (sum(_weighted_taps(narrow, down, 0)) + OPENCV_ONE**2 // 2) // OPENCV_ONE**2
    else:  # OpenCV drops bits at these points.
        total = (sum(term >> 16 for term in _weighted_taps(narrow >> 4, down, 0)) + 2) >> 2
    return np.asarray(np.clip(total, 0, 255), np.uint8)


def _weighted_taps(image: Array | int, taps: Taps, axis: int) -> list[Array]:
    shape = (-1, 1) if axis else (-1, 1, 1)
    return [
        np.take(image, places, axis, mode="clip") * weights.reshape(shape)
        for places, weights in zip(*taps, strict=True)
    ]


def _area_taps(old: int, new: int) -> Taps:
    """Each old pixel counts by how much of it lies under the new one."""
    step = old / new
    starts = np.arange(new) * step
    places = starts.astype(int) + np.arange(math.ceil(step) + 1)[:, None]
    overlaps = np.minimum(places + 1, starts + step) - np.maximum(places, starts)
    return places, (overlaps.clip(0) / step).astype(np.float32)


def _interpolation_taps(old: int, new: int, filter: str) -> Taps:
    step, index = 1 / (new / old), np.arange(new)
    if filter == "area":  # Enlarging, it blends only where a new pixel lies across two old ones.
        first = np.floor(index * step)
        fraction = (index + 1 - (first + 1) * (new / old)).astype(np.float32).clip(0) % 1
    else:
        first, fraction = np.divmod(((index + 0.5) * step - 0.5).astype(np.float32), 1)
    offsets = np.arange(-1, 3)[:, None] if filter == "bicubic" else np.arange(2)[:, None]
    gap = abs(offsets.astype(np.float32) - fraction)
    if filter == "bicubic":  # Keys's kernel with a = -0.75.
        near, far = (1.25 * gap - 2.25) * gap**2 + 1, ((-0.75 * gap + 3.75) * gap - 6) * gap + 3
        weights = np.where(gap <= 1, near, far)
    else:
        weights = 1 - gap
    return first.astype(int) + offsets, np.rint(weights * OPENCV_ONE).astype(np.int32)


def _with_pillow(image: Array, size: tuple[int, int], filter: str) -> Array:
    from PIL import Image  # It is slow to import.

    picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    mode, how = picture.mode, Image.Resampling[filter.upper()]
    if mode == "RGBA" and filter != "nearest":  # Once, where each call would round it again.
        picture = picture.convert("RGBa")
    # In MXNet's time Pillow scaled the width first. Now it may not, which rounds to other bytes.
    scaled = picture.resize((size[1], picture.height), how).resize(size[::-1], how)
    return np.asarray(scaled.convert(mode)).reshape(*size, -1)

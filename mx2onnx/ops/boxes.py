"""Anchor boxes, their decoding, and the overlap of boxes."""

from typing import Literal, TypeAlias

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Floats
from mx2onnx.ops.precision import single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import require_shape

# A box is (x1, y1, x2, y2) or (x, y, width, height).
BoxFormat: TypeAlias = Literal["center", "corner"]


def pairs(g: Builder, boxes: Value) -> list[Value]:
    """The first two and the last two numbers of each box."""
    require_shape(boxes, [*boxes.sizes[:-1], 4])
    return g.node("Split", boxes, [2, 2], axis=-1, outputs=2)


def corners(g: Builder, boxes: Value, given: BoxFormat) -> list[Value]:
    """The low and the high corner of each box."""
    first, second = pairs(g, boxes)
    return [first, second] if given == "corner" else _around(first, second)


def centres(g: Builder, boxes: Value, given: BoxFormat) -> list[Value]:
    """The centre and the size of each box."""
    first, second = pairs(g, boxes)
    return [first, second] if given == "center" else [(first + second) * 0.5, second - first]


def _around(centre: Value, size: Value) -> list[Value]:
    half = size * 0.5
    return [centre - half, centre + half]


def decode(
    g: Builder, offsets: Value, anchors: Value, given: BoxFormat, scales: Floats, limit: float = 0
) -> Value:
    """Move and stretch the anchors. A positive `limit` caps the logarithm of the stretch."""
    require_shape(offsets, [None, None, 4])
    require_shape(anchors, [1, offsets.sizes[1], 4])
    centre, size = centres(g, anchors, given)
    move, stretch = pairs(g, g.Mul(offsets, np.array(scales, np.float32)))
    if limit > 0:
        stretch = g.Min(stretch, single(limit))
    result = g.Concat(*_around(move * size + centre, g.Exp(stretch) * size), axis=-1)
    return g.declare(result, offsets.shape or ())


@translates("_contrib_box_decode")
def box_decode(
    g: Builder,
    data: Value,
    anchors: Value,
    *,
    std0: float = 1,
    std1: float = 1,
    std2: float = 1,
    std3: float = 1,
    clip: float = -1,
    format: BoxFormat = "center",
) -> Value:
    return decode(g, data, anchors, format, (std0, std1, std2, std3), clip)


@translates("_contrib_box_iou")
def box_iou(g: Builder, lhs: Value, rhs: Value, *, format: BoxFormat = "corner") -> Value:
    """Every box on the left against every box on the right."""
    if min(lhs.rank, rhs.rank) < 2:
        raise InputError("its inputs should have rank 2 or more")
    lhs = g.Unsqueeze(lhs, range(lhs.rank - 1, lhs.rank + rhs.rank - 2))
    (low, high), (other_low, other_high) = corners(g, lhs, format), corners(g, rhs, format)

    def area(size: Value) -> Value:
        size = g.Max(size, 0)
        return g.Gather(size, 0, axis=-1) * g.Gather(size, 1, axis=-1)

    shared = area(g.Min(high, other_high) - g.Max(low, other_low))
    union = area(high - low) + area(other_high - other_low) - shared
    overlap = g.Greater(shared, 0)
    # The inner Where keeps 0 / 0 out of the gradient.
    return g.Where(overlap, shared / g.Where(overlap, union, 1), 0)


@translates("_contrib_MultiBoxPrior", "_npx_multibox_prior")
def multibox_prior(
    g: Builder,
    data: Value,
    *,
    sizes: Floats = (1,),
    ratios: Floats = (1,),
    clip: bool = False,
    steps: Floats = (-1, -1),
    offsets: Floats = (0.5, 0.5),
) -> Value:
    """Anchors for each pixel: every size at the first ratio, then the first size at the others."""
    if data.rank < 4 or not sizes or not ratios or len(steps) != 2 or len(offsets) != 2:
        raise InputError("it needs an input of rank 4, a size, a ratio, two steps and two offsets")
    rows, columns = g.dims(data)[2:4]
    height, width = g.scalar(rows, np.float32), g.scalar(columns, np.float32)
    ys, xs = (
        (g.cast(g.arange(count), np.float32) + offset)
        * (step if min(steps) > 0 else g.Reciprocal(extent))
        for count, extent, step, offset in zip(
            (rows, columns), (height, width), steps, offsets, strict=True
        )
    )
    is_x, is_y = np.array([[1, 0, 1, 0], [0, 1, 0, 1]], np.float32)
    middles = g.Mul(g.Unsqueeze(ys, [1, 2, 3]), is_y) + g.Mul(g.Unsqueeze(xs, [1, 2]), is_x)

    shapes = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    size, ratio = np.array(shapes, np.float32).T[..., None]
    widths = g.Mul(g.Mul(size, height) / width, np.sqrt(ratio))
    spread = g.Mul(widths, np.array([-0.5, 0, 0.5, 0]))
    spread = g.Add(spread, size / np.sqrt(ratio) * [0, -0.5, 0, 0.5])
    boxes = g.reshape(middles + spread, [1, rows * columns * len(shapes), 4])
    return g.Clip(boxes, 0, 1) if clip else boxes

"""R-FCN's pooling, in which each bin of a region averages channels of its own.

Places have the axes [regions, classes, bin row, bin column, x and y, taps].
"""

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.precision import single
from mx2onnx.ops.regions import split_regions
from mx2onnx.ops.registry import translates
from mx2onnx.ops.unary import UNARY
from mx2onnx.ops.windows import require_shape


@translates("_contrib_PSROIPooling")
def psroi_pooling(
    g: Builder,
    data: Value,
    rois: Value,
    *,
    spatial_scale: float,
    output_dim: int,
    pooled_size: int,
    group_size: int = 0,
) -> Value:
    group_size = group_size or pooled_size
    _require_fit(data, output_dim, group_size, pooled_size)
    images, corners, is_real = split_regions(g, data, rois)
    start, size = _scaled(g, corners, spatial_scale, shift=0)
    step, bins = size / pooled_size, _bins(pooled_size)
    edges = [g.Floor(g.Mul(step, bins) + start), g.Ceil(g.Mul(step, bins + 1) + start)]
    low, high = (g.Min(g.Max(edge, 0), _extent(g, data)) for edge in edges)

    # A bin's sum is that of four signed corners in a table of running sums.
    sums = g.Pad(g.cast(data, np.float64), [0, 0, 1, 1, 0, 0, 0, 0])
    sums = g.CumSum(g.CumSum(sums, 2), 3)
    share = g.Where(g.Greater(high, low), 1 / g.cast(high - low, np.float64), 0)
    places, weights = g.Concat(low, high, axis=5), g.Concat(-share, share, axis=5)
    pooled = _weighted_sum(g, sums, images, places, weights, output_dim, group_size)
    return g.Where(g.Unsqueeze(is_real, [1, 2, 3]), g.cast(pooled, data.np_type), 0)


@translates("_contrib_DeformablePSROIPooling")
def deformable_psroi_pooling(
    g: Builder,
    data: Value,
    rois: Value,
    trans: Value | None = None,
    *,
    spatial_scale: float,
    output_dim: int,
    group_size: int,
    pooled_size: int,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0,
    no_trans: bool = False,
) -> Value:
    """`trans` moves each part of a region by a share of the region's size, for each class."""
    part_size = part_size or pooled_size
    _require_fit(data, output_dim, group_size, pooled_size, part_size, sample_per_part)
    images, corners, is_real = split_regions(g, data, rois)
    start, size = _scaled(g, corners, spatial_scale, shift=0.5)
    step = size / pooled_size
    start = g.Mul(step, _bins(pooled_size)) + start
    if not no_trans:
        if trans is None:
            raise InputError("it needs a third input, or no_trans=True")
        start += _moves(g, trans, pooled_size, part_size) * single(trans_std) * size
    points = start + g.Mul(step / sample_per_part, np.arange(sample_per_part))

    # Only the points within half a pixel of the image count, each between its two neighbours.
    extent = _extent(g, data)
    is_inside = g.And(g.GreaterOrEqual(points, -0.5), g.LessOrEqual(points, extent - 0.5))
    counted = g.cast(is_inside, data.np_type)
    share = counted / g.Max(g.ReduceSum(counted, [5]), 1)
    points = g.Min(g.Where(g.Greater(points, 0), points, 0), extent - 1)
    below = g.Floor(points)
    beyond = points - below
    places = g.Concat(below, g.Ceil(points), axis=5)
    weights = g.Concat(share * (1 - beyond), share * beyond, axis=5)
    pooled = _weighted_sum(g, data, images, places, weights, output_dim, group_size)
    return g.Where(g.Unsqueeze(is_real, [1, 2, 3]), pooled, 0)


def _require_fit(data: Value, output_dim: int, group_size: int, *others: int) -> None:
    if min(output_dim, group_size, *others) < 1:
        raise InputError("its sizes and counts must be positive")
    if data.np_type == np.float16:
        raise UnsupportedError("in float16, MXNet's rounding moves the edges of its bins")
    require_shape(data, [None, output_dim * group_size**2, None, None])


def _scaled(g: Builder, corners: Value, scale: float, shift: float) -> tuple[Value, Value]:
    """Where each region starts in the feature map, and its size."""
    whole = g.Unsqueeze(UNARY["round"](g, corners), [1, 2, 3, 5])
    low, high = g.node("Split", whole, [2, 2], axis=4, outputs=2)
    start, end = (corner * single(scale) - shift for corner in (low, high + 1))
    return start, g.Max(end - start, 0.1)


def _bins(count: int) -> Array:
    return np.expand_dims(np.dstack(np.meshgrid(range(count), range(count))), -1)


def _extent(g: Builder, data: Value) -> Value:
    return g.cast(g.reshape(g.vector([g.dim(data, 3), g.dim(data, 2)]), [2, 1]), data.np_type)


def _moves(g: Builder, trans: Value, bins: int, parts: int) -> Value:
    require_shape(trans, [None, None, parts, parts])
    real = trans.np_type.type  # The rounding decides which part a bin on a border is in.
    part = (np.arange(bins, dtype=real) / real(bins) * real(parts)).astype(np.int64)
    moves = g.reshape(trans, [g.dim(trans, 0), trans.size(1) // 2, 2, parts * parts, 1])
    return g.Transpose(
        g.Gather(moves, part[:, None] * parts + part, axis=3), perm=[0, 1, 3, 4, 2, 5]
    )


def _weighted_sum(
    g: Builder, data: Value, images: Value, places: Value, weights: Value, depth: int, groups: int
) -> Value:
    """For each bin, weigh its group's channels at every pair of an x and a y among its taps."""
    classes, bins, taps = places.size(1), places.size(2), places.size(5)
    if depth % classes:
        raise InputError(f"output_dim={depth} is no multiple of its {classes} classes")
    batch, _, height, width = g.dims(data)
    split = g.reshape(data, [batch, classes, depth // classes, groups**2 * height * width])
    pixels = g.Flatten(g.Transpose(split, perm=[0, 1, 3, 2]), axis=3)

    group = np.arange(bins) * groups // bins
    plane = (np.arange(classes)[:, None, None] * groups + group[:, None]) * groups + group
    planes = g.Add(g.Unsqueeze(images, [1, 2, 3, 4]) * (classes * groups**2), plane[..., None])
    xs, ys = (g.Gather(g.cast(places, np.int64), axis, axis=4) for axis in (0, 1))
    lines = (planes * g.scalar(height) + ys) * g.scalar(width)
    across, down = (g.Gather(weights, [axis], axis=4) for axis in (0, 1))
    # One y at a time, since all the taps of all the regions can take gigabytes.
    rows = [
        g.MatMul(
            across * g.Gather(down, [tap], axis=5),
            g.Gather(pixels, g.Gather(lines, [tap], axis=4) + xs),
        )
        for tap in range(taps)
    ]
    total = g.Transpose(g.Sum(*rows), perm=[0, 1, 5, 2, 3, 4])
    return g.reshape(total, [g.dim(images, 0), depth, bins, bins])

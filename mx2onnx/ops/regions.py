"""Pooling over regions of interest, each a row of (image, x1, y1, x2, y2)."""

import math

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Ints
from mx2onnx.ops.convolution import share_of_group
from mx2onnx.ops.precision import single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import per_axis, require_rank, require_shape


@translates("ROIPooling", "_npx_roi_pooling")
def roi_pooling(
    g: Builder, data: Value, rois: Value, *, pooled_size: Ints, spatial_scale: float
) -> Value:
    bins = per_axis("pooled_size", pooled_size, 2, least=1)
    images, corners, is_real = split_regions(g, data, rois)
    regions = g.Concat(g.cast(g.Unsqueeze(images, [1]), rois.np_type), corners, axis=1)
    pooled = g.MaxRoiPool(data, regions, pooled_shape=bins, spatial_scale=spatial_scale)
    return _zero_unless(g, is_real, pooled, data, bins)


@translates("_contrib_ROIAlign")
def roi_align(
    g: Builder,
    data: Value,
    rois: Value,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Value:
    bins = per_axis("pooled_size", pooled_size, 2, least=1)
    images, corners, is_real = split_regions(g, data, rois)
    pooled = g.RoiAlign(
        data,
        corners,
        images,
        output_height=bins[0],
        output_width=bins[1],
        sampling_ratio=max(sample_ratio, 0),
        spatial_scale=single(spatial_scale),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    pooled = _zero_unless(g, is_real, pooled, data, bins)
    if not position_sensitive:
        return pooled
    # Each bin has a channel of its own, which is a diagonal of channels by bins.
    area = math.prod(bins)
    share_of_group(data.sizes[1], area)
    leading = [g.dim(rois, 0), g.dim(data, 1) // area]
    diagonal = np.arange(area).reshape(bins) * (area + 1)
    return g.Gather(g.reshape(pooled, [*leading, area * area]), diagonal, axis=2)


def split_regions(g: Builder, data: Value, rois: Value) -> tuple[Value, Value, Value]:
    """Each region's image and corners, and whether there is such an image.

    Detectors fill unused rows with -1, which MXNet defines as zeros. onnxruntime would fail.
    """
    require_rank(data, 4)
    require_shape(rois, [None, 5])
    wanted = g.cast(g.Gather(rois, 0, axis=1), np.int64)
    images = g.Clip(wanted, 0, g.scalar(g.dim(data, 0) - 1))
    return images, g.Slice(rois, [1], [5], [1]), g.Equal(images, wanted)


def _zero_unless(g: Builder, is_real: Value, pooled: Value, data: Value, bins: Ints) -> Value:
    result = g.Where(g.Unsqueeze(is_real, [1, 2, 3]), pooled, 0)
    return g.declare(result, [*(is_real.shape or ()), data.sizes[1], *bins], data.np_type)

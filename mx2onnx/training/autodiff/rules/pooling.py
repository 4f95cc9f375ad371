"""Pooling and resizing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import other_outputs, product, reshaped, transposed
from mx2onnx.training.autodiff.rules.convolution import SlidingWindow, cropped
from mx2onnx.training.autodiff.rules.indexing import scatter_flat
from mx2onnx.training.autodiff.rules.reduction import spread_mean


@differentiates("MaxPool", outputs=2)
def max_pool(
    g: Builder, dy: Value, y: Value, x: Value, *, storage_order: int = 0, **_: Any
) -> Value:
    if storage_order:
        raise UnsupportedError("storage_order=1")
    return scatter_flat(g, dy, other_outputs(y)[0], x)


@differentiates("GlobalMaxPool")
def global_max_pool(g: Builder, dy: Value, y: Value, x: Value) -> Value:
    batch, channels, *sizes = g.dims(x)
    planes = [batch, channels, product(sizes)]
    first = g.ArgMax(g.reshape(x, planes), axis=2)
    updates = g.reshape(dy, [batch, channels, 1])
    return reshaped(g, g.ScatterElements(g.full(planes, 0, x.np_type), first, updates, axis=2), x)


@differentiates("GlobalAveragePool")
def global_average_pool(g: Builder, dy: Value, y: Value, x: Value) -> Value:
    return spread_mean(g, dy, x, list(range(2, x.rank)))


@differentiates("AveragePool")
def average_pool(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    *,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **window: Any,
) -> Value:
    sliding = SlidingWindow.over(x, kernel_shape, **window)
    (batch, channels, *sizes), counts = g.dims(x), g.dims(y)[2:]
    kernel = g.constant(np.ones([1, 1, *kernel_shape]), x.np_type)
    ones = g.full([1, 1, *sizes], 1, x.np_type)
    # Each divisor is the window's sum over the average, both of an image of ones.
    sums = cropped(g, sliding.slide(g, ones, kernel, sliding.strides), counts)
    attrs = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad, **window}
    shares = dy * (g.AveragePool(ones, kernel_shape=kernel_shape, **attrs) / g.Max(sums, 1))
    planes = g.reshape(shares, [product([batch, channels]), 1, *counts])
    return reshaped(g, sliding.image_gradient(g, planes, kernel, sizes), x)


@differentiates("Resize")
def resize(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
    **method: Any,
) -> Value:
    """It is linear along each axis, so resizing an identity matrix shows its weights."""
    if keep_aspect_ratio_policy != "stretch":
        raise UnsupportedError(f"keep_aspect_ratio_policy={keep_aspect_ratio_policy}")
    if method.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise UnsupportedError("coordinate_transformation_mode=tf_crop_and_resize")
    factors = (
        None
        if sizes or scales is None or scales.const_value is None
        else scales.const_value.numpy()
    )
    for place, axis in enumerate(map(x.axis, axes or range(x.rank))):
        kept = list(x.shape or ())[axis] == list(y.shape or ())[axis]
        if kept if sizes else factors is not None and factors[place] == 1:
            continue
        size = g.dim(x, axis)
        steps = g.arange(size)
        eye = g.cast(g.Equal(g.Unsqueeze(steps, [1]), steps), np.float32)
        if sizes:
            weights = g.Resize(eye, None, None, [g.dim(y, axis), size], **method)
        else:
            factor = g.Concat(g.Gather(scales, [place]), np.ones(1, np.float32), axis=0)
            weights = g.Resize(eye, None, factor, **method)
        swap = list(range(x.rank))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        dy = transposed(g, g.MatMul(transposed(g, dy, swap), g.cast(weights, x.np_type)), swap)
    return dy

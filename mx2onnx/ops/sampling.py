"""Sampling grids, and bilinear sampling at them."""

from typing import Literal

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import declare_like, require_rank, require_shape, widened


def sample(g: Builder, data: Value, points: Value, **how: str | int) -> Value:
    """GridSample at points of the shape [batch, height, width, 2]."""
    # onnxruntime's kernel is for float32, and the builder converts only the data.
    result = g.GridSample(widened(g, data), g.cast(points, np.float32), **how)
    return declare_like(g, g.cast(result, data.np_type), data, points.sizes[1:3])


def _coordinates(g: Builder, size: Dim, like: Value) -> Value:
    """0, 1, ..., size - 1 in the type of `like`."""
    return g.cast(g.arange(size), like.np_type)


@translates("BilinearSampler")
def bilinear_sampler(g: Builder, data: Value, grid: Value) -> Value:
    require_rank(data, 4)
    require_shape(grid, [data.sizes[0], 2, None, None])
    points = g.Transpose(grid, perm=[0, 2, 3, 1])
    return sample(g, data, points, align_corners=1)


@translates("GridGenerator")
def grid_generator(
    g: Builder,
    data: Value,
    *,
    transform_type: Literal["affine", "warp"],
    target_shape: Dims = (0, 0),
) -> Value:
    return (
        _affine_grid(g, data, target_shape, np.float32)
        if transform_type == "affine"
        else _warp_grid(g, data)
    )


@translates("SpatialTransformer")
def spatial_transformer(
    g: Builder,
    data: Value,
    loc: Value,
    *,
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    target_shape: Dims = (0, 0),
) -> Value:
    return bilinear_sampler(g, data, _affine_grid(g, loc, target_shape, np.float64))


def _from_edge_to_edge(g: Builder, count: Dim, dtype: type) -> Value:
    if isinstance(count, int):
        return g.constant(np.arange(count, dtype=dtype) * (2 / (count - 1)) - 1)
    return g.cast(g.arange(count), dtype) * (2 / g.scalar(count - 1, dtype)) - 1


def _affine_grid(g: Builder, matrices: Value, target_shape: Dims, precision: type) -> Value:
    """MXNet's two operators space their pixels in different types, which shows on large images."""
    if len(target_shape) != 2 or any(isinstance(n, int) and n < 2 for n in target_shape):
        raise InputError(f"target_shape={target_shape} should have two sizes of 2 or more")
    require_shape(matrices, [None, 6])
    ys, xs = (g.cast(_from_edge_to_edge(g, n, precision), matrices.np_type) for n in target_shape)
    planes = xs, g.Unsqueeze(ys, [1]), g.constant(1, matrices.np_type)
    stacked = g.Concat(*(g.Expand(plane, [1, *target_shape]) for plane in planes), axis=0)
    pixels = g.Flatten(stacked, axis=1)
    batch = g.dim(matrices, 0)
    return g.reshape(
        g.MatMul(g.reshape(matrices, [batch, 2, 3]), pixels), [batch, 2, *target_shape]
    )


def _warp_grid(g: Builder, flow: Value) -> Value:
    """Add each pixel's own place to its flow, and scale the image to the range -1 to 1."""
    require_shape(flow, [None, 2, None, None])
    height, width = g.dims(flow)[2:]
    along_x, along_y = g.node("Split", flow, [1, 1], axis=1, outputs=2)
    xs = along_x + _coordinates(g, width, flow)
    ys = along_y + g.Unsqueeze(_coordinates(g, height, flow), [1])
    halves = g.cast(g.reshape(g.vector([width - 1, height - 1]), [2, 1, 1]), flow.np_type) * 0.5
    return declare_like(g, g.Concat(xs, ys, axis=1) / halves - 1, flow, [])

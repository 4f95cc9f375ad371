"""Pooling over sliding windows, over whole images and over adaptive bins."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import differentiate_as
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Ints
from mx2onnx.ops.precision import single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import least
from mx2onnx.ops.windows import (
    Layout,
    Window,
    channels_first,
    declare_like,
    in_layout,
    require_rank,
    widened,
)


@translates("Pooling", "_npx_pooling")
def pooling(
    g: Builder,
    data: Value,
    *,
    kernel: Ints = (),
    pool_type: Literal["avg", "lp", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["full", "same", "valid"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Value:
    require_rank(data, 3, 4, 5)
    data = channels_first(g, data, layout)
    power = p_value if pool_type == "lp" else 1
    if global_pool:
        return in_layout(g, _global(g, data, pool_type, power), layout)
    window = Window.of(kernel, stride, pad)
    require_rank(data, len(kernel) + 2)
    reach = _reach(window, data, pooling_convention)
    if pool_type == "max":
        result = _maximum(g, data, reach)
    elif pool_type == "avg":
        result = _average(g, data, window, reach, count_include_pad is not False)
    else:
        result = _norm(g, data, power, lambda terms: _sum(g, terms, reach))
    return in_layout(g, declare_like(g, result, data, reach.counts(g.dims(data)[2:])), layout)


@translates("Pooling_v1")
def pooling_v1(
    g: Builder,
    data: Value,
    *,
    kernel: Ints = (),
    pool_type: Literal["avg", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["full", "valid"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
) -> Value:
    """Unlike Pooling, its padding is zeros even for a maximum, and it divides by the kernel."""
    require_rank(data, 4)
    if global_pool and pool_type == "avg" and data.np_type == np.float64:  # Its factor is float32.
        area = g.scalar(math.prod(g.dims(data)[2:]), np.float32)
        return _global(g, data, "sum", 1) * g.cast(g.Reciprocal(area), np.float64)
    if global_pool:
        return _global(g, data, pool_type, 1)
    window = Window.of(kernel, stride, pad)
    require_rank(data, len(kernel) + 2)
    reach = _reach(window, data, pooling_convention)
    if pool_type == "max":
        overhang = _overhang(window, reach)
        result = _maximum(g, window.padded(g, data), overhang)
        if not _always_meets_data(overhang):  # Here the maximum of nothing is -inf.
            result = g.Where(g.Equal(result, _lowest(data)), -math.inf, result)
    else:
        total = _sum(g, widened(g, data), reach)
        share = single(1 / math.prod(kernel))
        result = g.cast(total * share if pool_type == "avg" else total, data.np_type)
    return declare_like(g, result, data, reach.counts(g.dims(data)[2:]))


def _reach(window: Window, data: Value, convention: str) -> Window:
    """The window with enough padding at the end to hold every position that the convention has.

    ONNX's ceil_mode will not do: it drops a last window that starts in the padding.
    """
    if convention == "same" and (len(window.kernel) != 1 or any(window.before)):
        raise InputError("pooling_convention=same takes one spatial axis and no pad")
    after = []
    for size, k, stride, pad in zip(
        data.sizes[2:], window.kernel, window.stride, window.before, strict=True
    ):
        overhang = {"valid": 0, "full": stride - 1, "same": k - 1}[convention]
        if size is not None:  # Leave out what no window reaches.
            overhang = max(0, overhang - (size + 2 * pad + overhang - k) % stride)
        after.append(pad + overhang)
    return replace(window, after=tuple(after))


def _overhang(window: Window, reach: Window) -> Window:
    """The same positions as `reach`, on data to which the window's own padding has been added."""
    after = tuple(far - near for near, far in zip(window.after, reach.after, strict=True))
    return replace(window, before=(0,) * len(after), after=after)


def _always_meets_data(window: Window) -> bool:
    """ONNX's pooling operators take no window that might lie wholly in the padding."""
    return all(pad < k for pad, k in zip(window.after, window.kernel, strict=True))


def _lowest(data: Value) -> float:
    return float(np.finfo(data.np_type).min)


def _maximum(g: Builder, data: Value, window: Window) -> Value:
    if _always_meets_data(window):
        return g.MaxPool(data, **window.attributes)
    padded = window.padded(g, data, _lowest(data))
    return g.MaxPool(padded, kernel_shape=window.kernel, strides=window.stride)


def _sum(g: Builder, data: Value, window: Window) -> Value:
    if _always_meets_data(window) and data.np_type != np.float64:
        mean = g.AveragePool(data, count_include_pad=1, **window.attributes)
        return mean * math.prod(window.kernel)
    total = window.padded(g, data)
    for axis, count in zip(window.axes, window.counts(g.dims(data)[2:]), strict=True):
        total = g.ReduceSum(window.unfold(g, total, axis, count), [axis], keepdims=0)
    return total


def _average(g: Builder, data: Value, window: Window, reach: Window, counts_pad: bool) -> Value:
    """The divisor counts the padding that was asked for, if any, but never the overhang."""
    counts_pad = counts_pad and any(window.before)
    native = _always_meets_data(reach) and data.np_type != np.float64
    if native and (reach == window or not counts_pad):
        return g.AveragePool(data, count_include_pad=int(counts_pad), **reach.attributes)
    wide = widened(g, data)
    sizes = g.dims(data)[2:]
    if counts_pad:
        sizes = [size + 2 * pad for size, pad in zip(sizes, window.before, strict=True)]
    ones = g.full([1, 1, *sizes], 1, wide.np_type)
    counts = _sum(g, ones, _overhang(window, reach) if counts_pad else reach)
    return g.cast(_sum(g, wide, reach) / g.Max(counts, 1), data.np_type)


def _norm(g: Builder, data: Value, power: int | None, total: Callable[[Value], Value]) -> Value:
    """The root of a sum of powers. MXNet takes no absolute values, so an odd power keeps signs."""
    wide = widened(g, data)
    if power == 1:
        result = total(wide)
    elif power == 2:
        squares = total(wide * wide)
        result = differentiate_as(g, "l2_pool", squares, g.Sqrt(squares))
    elif power == 3:
        cubes = total(wide * wide * wide)
        result = differentiate_as(g, "l3_pool", cubes, g.Sign(cubes) * g.Pow(g.Abs(cubes), 1 / 3))
    else:
        raise UnsupportedError(f"p_value={power}: MXNet has only 1, 2 and 3")
    return g.cast(result, data.np_type)


def _global(g: Builder, data: Value, pool_type: str, power: int | None) -> Value:
    axes = range(2, data.rank)
    if pool_type in ("lp", "sum"):
        return _norm(g, data, power, lambda terms: g.ReduceSum(terms, axes))
    if data.np_type == np.float64:
        return g.ReduceMax(data, axes) if pool_type == "max" else g.ReduceMean(data, axes)
    return g.GlobalMaxPool(data) if pool_type == "max" else g.GlobalAveragePool(data)


@translates("_contrib_AdaptiveAvgPooling2D")
def adaptive_average_pooling(g: Builder, data: Value, *, output_size: Dims = ()) -> Value:
    require_rank(data, 4)
    bins = (output_size * 2)[:2] or (1, 1)
    if len(output_size) > 2 or least(bins) < 1:
        raise InputError(f"output_size={output_size} should have up to 2 positive sizes")
    if bins == (1, 1):
        return _global(g, data, "avg", 1)
    pairs = [(n, c) for n, c in zip(data.sizes[2:], bins, strict=True) if isinstance(c, int)]
    kernel = tuple(size // count for size, count in pairs if size and size % count == 0)
    if len(kernel) == 2:
        return pooling(g, data, kernel=kernel, stride=kernel, pool_type="avg")
    result = widened(g, data)
    for axis, count in enumerate(bins, start=2):
        result = _bin_means(g, result, axis, g.dim(data, axis), count)
    return declare_like(g, g.cast(result, data.np_type), data, bins)


def _bin_means(g: Builder, data: Value, axis: int, size: Dim, count: Dim) -> Value:
    """Average over bins that round outwards, so that they overlap and differ in length."""
    index, extent = g.arange(count), g.vector([size])
    starts = index * extent // count
    ends = ((index + 1) * extent + (count - 1)) // count
    places = g.Unsqueeze(g.arange(size // count + 2), [1]) + starts
    # Past its end, a bin reads a zero that is appended to the axis.
    padded = g.Pad(data, [0, 0, 0, 0, 0, 0, int(axis == 2), int(axis == 3)])
    members = g.Gather(padded, g.Where(g.Less(places, ends), places, extent), axis=axis)
    lengths = g.reshape(g.cast(ends - starts, data.np_type), [count, 1][: 4 - axis])
    return g.ReduceSum(members, [axis], keepdims=0) / lengths

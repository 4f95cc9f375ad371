"""Operators that make a tensor from attributes and shapes."""

import math

import numpy as np

from mx2onnx.arrays import DTYPES, FLOAT32, DType
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Number
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import least, product, reshape_to


@translates("_full", "_npi_full")
def full(
    g: Builder,
    *,
    value: Number,
    shape: Dims | None = None,
    dtype: DType = FLOAT32,
    numpy_shapes: bool = False,
) -> Value:
    smallest = 0 if numpy_shapes else 1
    if shape is None or len(shape) < smallest or least(shape) < smallest:
        raise UnsupportedError(
            f"shape={shape} leaves a size for MXNet to infer from the nodes that read it, "
            "and they do not settle it"
        )
    return g.Expand(g.scalar(value, dtype), shape)


@translates("_zeros")
def zeros(
    g: Builder, *, shape: Dims = (), dtype: DType = FLOAT32, numpy_shapes: bool = False
) -> Value:
    return full(g, value=0, shape=shape, dtype=dtype, numpy_shapes=numpy_shapes)


@translates("_ones")
def ones(
    g: Builder, *, shape: Dims = (), dtype: DType = FLOAT32, numpy_shapes: bool = False
) -> Value:
    return full(g, value=1, shape=shape, dtype=dtype, numpy_shapes=numpy_shapes)


@translates("_zeros_without_dtype")
def zeros_without_dtype(
    g: Builder, *, shape: Dims | None = None, dtype: int = -1, numpy_shapes: bool = False
) -> Value:
    if not -1 <= dtype < len(DTYPES):
        raise UnsupportedError(f"dtype={dtype} is not one of MXNet's type flags")
    # With -1 MXNet takes the type of the reader, which refuses float32 if its own differs.
    chosen = FLOAT32 if dtype == -1 else DTYPES[dtype]
    return full(g, value=0, shape=shape, dtype=chosen, numpy_shapes=numpy_shapes)


@translates("zeros_like", "_sparse_zeros_like")
def zeros_like(g: Builder, data: Value, *, dtype: DType | None = None) -> Value:
    """MXNet saves a `dtype` if it is given one, as by GluonCV's CenterNet, but never reads it."""
    return g.full(g.dims(data), 0, data.np_type)


@translates("ones_like")
def ones_like(g: Builder, data: Value, *, dtype: DType | None = None) -> Value:
    return g.full(g.dims(data), 1, data.np_type)


def _progression(
    g: Builder, size: Dim, start: Number, step: Number, repeat: int, dtype: DType
) -> Value:
    """MXNet truncates `start` and `step` for an integer type, and also for float16."""
    if repeat < 1:
        raise InputError(f"repeat={repeat} must be positive")
    counts = g.arange(size)
    steps = counts if repeat == 1 else counts // repeat
    if dtype in (np.float32, np.float64):
        steps = g.cast(steps, dtype)
    steps = steps if step == 1 else steps * g.scalar(step, steps.np_type)
    return g.cast(steps if start == 0 else steps + g.scalar(start, steps.np_type), dtype)


@translates("_arange")
def arange(
    g: Builder,
    *,
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    repeat: int = 1,
    infer_range: bool = False,
    dtype: DType = FLOAT32,
) -> Value:
    if stop is None:
        if infer_range:
            raise UnsupportedError("infer_range=True leaves its length for MXNet to infer")
        start, stop = 0, start
    if isinstance(start, Value) or isinstance(stop, Value) or isinstance(step, Value):
        size = product([_steps_between(g, start, stop, step), repeat])
        return _progression(g, size, start, step, repeat, dtype)
    if step == 0 or not math.isfinite(count := (stop - start) / step):
        raise InputError(f"no steps of {step} lead from {start} to {stop}")
    return _progression(g, max(math.ceil(count), 0) * repeat, start, step, repeat, dtype)


def _steps_between(g: Builder, start: Number, stop: Number, step: Number) -> Value:
    if start == 0 and step == 1 and isinstance(stop, Value) and stop.np_type == np.int64:
        return stop  # So the result keeps the name of that size.
    first, last, stride = (g.scalar(each, np.float64) for each in (start, stop, step))
    return g.Unsqueeze(g.cast(g.Ceil((last - first) / stride), np.int64), [0])


@translates("_contrib_arange_like", "_npx_arange_like")
def arange_like(
    g: Builder,
    data: Value,
    *,
    start: Number = 0,
    step: Number = 1,
    repeat: int = 1,
    axis: int | None = None,
) -> Value:
    dims = g.dims(data) if axis is None else [g.dim(data, axis)]
    steps = _progression(g, product(dims), start, step, repeat, data.np_type)
    return steps if len(dims) == 1 else reshape_to(g, steps, dims)


@translates("_linspace", "_npi_linspace")
def linspace(
    g: Builder,
    *,
    start: Number,
    stop: Number,
    num: Dim,
    endpoint: bool = True,
    dtype: DType = FLOAT32,
) -> Value:
    if least([num]) < 0:
        raise InputError(f"num={num} must not be negative")
    if isinstance(start, Value) or isinstance(stop, Value) or isinstance(num, Value):
        first, last, gaps = (g.scalar(n, np.float64) for n in (start, stop, num - int(endpoint)))
        places = g.cast(g.arange(num), np.float64)
        return g.cast(first + (last - first) / g.Max(gaps, 1) * places, dtype)
    step = (stop - start) / max(num - endpoint, 1)
    return g.constant(start + step * np.arange(num), dtype)


@translates("_eye")
def eye(g: Builder, *, N: Dim, M: Dim = 0, k: Dim = 0, dtype: DType = FLOAT32) -> Value:
    return g.cast(g.Equal(g.Unsqueeze(g.arange(N) + k, [1]), g.arange(N if M == 0 else M)), dtype)

"""Operators that make a tensor from attributes and shapes."""

import numpy as np

from mx2onnx.arrays import FLOAT32, DType
from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops import creation
from mx2onnx.ops.attributes import Dims, Ints, Number
from mx2onnx.ops.indexing import index_array
from mx2onnx.ops.registry import translates
from mx2onnx.ops.transposing import move_axis

_INT32 = np.dtype(np.int32)

translates("_npi_arange")(creation.arange)


@translates("_npi_zeros")
def zeros(g: Builder, *, shape: Dims = (), dtype: DType = FLOAT32) -> Value:
    return creation.zeros(g, shape=shape, dtype=dtype, numpy_shapes=True)


@translates("_npi_ones")
def ones(g: Builder, *, shape: Dims = (), dtype: DType = FLOAT32) -> Value:
    return creation.ones(g, shape=shape, dtype=dtype, numpy_shapes=True)


@translates("_npi_full_like")
def full_like(g: Builder, a: Value, *, fill_value: Number, dtype: DType | None = None) -> Value:
    return g.Expand(g.scalar(fill_value, a.np_type if dtype is None else dtype), g.dims(a))


@translates("_npi_eye")
def eye(g: Builder, *, N: Dim, M: Dim | None = None, k: Dim = 0, dtype: DType = FLOAT32) -> Value:
    if M == 0:  # The classic operator would make that a square.
        return zeros(g, shape=(N, 0), dtype=dtype)
    return creation.eye(g, N=N, M=N if M is None else M, k=k, dtype=dtype)


@translates("_npi_identity")
def identity(g: Builder, *, shape: Dims = (), dtype: DType = FLOAT32) -> Value:
    if len(shape) != 2 or len({size for size in shape if isinstance(size, int)}) > 1:
        raise InputError(f"shape={shape} is not a square")
    return eye(g, N=shape[0], dtype=dtype)


@translates("_npi_indices")
def indices(g: Builder, *, dimensions: Ints, dtype: DType = _INT32) -> Value:
    return g.cast(move_axis(g, index_array(g, zeros(g, shape=dimensions)), -1, 0), dtype)


@translates("_npi_logspace")
def logspace(
    g: Builder,
    *,
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    base: float = 10,
    dtype: DType = FLOAT32,
) -> Value:
    exponents = creation.linspace(
        g, start=start, stop=stop, num=num, endpoint=endpoint, dtype=np.dtype(np.float64)
    )
    return g.cast(g.Pow(g.constant(base, np.float64), exponents), dtype)


def _register_window(name: str) -> None:
    @translates(f"_npi_{name}")
    def translation(g: Builder, *, M: int | None = None, dtype: DType = FLOAT32) -> Value:
        if M is None:
            raise InputError("it lacks the attribute M")
        return g.constant(getattr(np, name)(M), dtype)


for _name in ("hanning", "hamming", "blackman"):
    _register_window(_name)

"""Operators that pass their input on unchanged, or change only its type."""

from typing import Literal

import numpy as np

from mx2onnx.arrays import DType
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import scale_gradient
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Ints
from mx2onnx.ops.registry import translates

_MIXED_PRECISION = (np.float16, np.float32)  # The only types that the amp_* operators change.


@translates("_copy", "identity", "_copyto", "_npi_copyto", "_CrossDeviceCopy")
def copy(g: Builder, data: Value) -> Value:
    return data


@translates("BlockGrad", "stop_gradient", "_sparse_stop_gradient")
def stop_gradient(g: Builder, data: Value) -> Value:
    return scale_gradient(g, data, 0)


@translates("_identity_with_attr_like_rhs")
def identity_like(g: Builder, lhs: Value, rhs: Value) -> Value:
    return lhs


@translates("_contrib_gradientmultiplier")
def gradient_multiplier(
    g: Builder, data: Value, *, scalar: float = 1, is_int: bool = True
) -> Value:
    return scale_gradient(g, data, scalar)


@translates("IdentityAttachKLSparseReg")
def sparseness_penalty(
    g: Builder,
    data: Value,
    moving_avg: Value | None = None,
    *,
    sparseness_target: float = 0.1,
    penalty: float = 0.001,
    momentum: float = 0.9,
) -> Value:
    return data


@translates("cast_storage", "_sparse_cast_storage")
def cast_storage(
    g: Builder, data: Value, *, stype: Literal["default", "csr", "row_sparse"]
) -> Value:
    return data


@translates("Dropout", "_npx_dropout")
def dropout(
    g: Builder,
    data: Value,
    *,
    p: float = 0.5,
    mode: Literal["training"] = "training",
    axes: Ints = (),
) -> Value:
    # The node does nothing until a trainer sets its training_mode. ONNX allows no ratio of 1.
    return g.Dropout(data, p) if p < 1 else data


@translates("Cast", "cast", "_npi_cast", "_npx_cast")
def cast(g: Builder, data: Value, *, dtype: DType) -> Value:
    return g.cast(data, dtype)


@translates("amp_cast")
def amp_cast(g: Builder, data: Value, *, dtype: DType) -> Value:
    return g.cast(data, dtype) if data.np_type in _MIXED_PRECISION else data


@translates("amp_multicast")
def amp_multicast(
    g: Builder, *data: Value, num_outputs: int, cast_narrow: bool = False
) -> list[Value]:
    preferred = np.dtype(np.float16 if cast_narrow else np.float32)
    if all(value.np_type != preferred for value in data):
        return list(data)
    return [amp_cast(g, value, dtype=preferred) for value in data]

"""Operators that combine the elements along some axes. Here an empty `axis` reduces nothing."""

from typing import Literal

import numpy as np

from mx2onnx.arrays import DType
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Ints
from mx2onnx.ops.ordering import position
from mx2onnx.ops.precision import is_float
from mx2onnx.ops.reduction import REDUCTIONS, cumsum, reduced_axes
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along, product

_sum, _mean = REDUCTIONS["sum"], REDUCTIONS["mean"]
_SPECTRAL, _NUCLEAR, _FROBENIUS, _FLATTENED = 0, 2, 1, -2  # The flags of `_npi_norm`.

translates("_npi_cumsum")(cumsum)


def _axes(data: Value, axis: Ints | None) -> list[int]:
    return [] if axis == () or data.rank == 0 else reduced_axes(data, axis)


def _count(g: Builder, data: Value, axes: list[int], less: int = 0) -> Value:
    return g.scalar(product(g.dim(data, axis) for axis in axes) - less, data.np_type)


def _register(name: str, *names: str) -> None:
    @translates(*names)
    def translation(
        g: Builder,
        a: Value,
        *,
        axis: Ints | None = None,
        dtype: DType | None = None,
        keepdims: bool = False,
        initial: float | None = None,
    ) -> Value:
        if initial is not None:
            raise UnsupportedError(f"initial={initial}: MXNet cannot run it either")
        if dtype is None:
            dtype = a.np_type
            if name == "mean" and not is_float(a):
                dtype = np.dtype(np.float32)
            elif name in ("sum", "prod") and dtype == np.bool_:
                dtype = np.dtype(np.int64)
        # Unlike numpy, MXNet converts the result and not the elements.
        working = np.promote_types(a.np_type, dtype)
        wide = g.cast(a, np.int32 if working == np.bool_ else working)
        return g.cast(REDUCTIONS[name](g, wide, _axes(a, axis), keepdims), dtype)


_register("sum", "_np_sum", "_npi_sum")
_register("prod", "_np_prod", "_np_product", "_npi_prod")
_register("max", "_np_max", "_np_amax", "_npi_max", "_npi_amax")
_register("min", "_np_min", "_np_amin", "_npi_min", "_npi_amin")
_register("mean", "_npi_mean")


@translates("_np_any", "_np_sometrue", "_npi_any", "_npi_sometrue")
def any_(g: Builder, data: Value, *, axis: Ints | None = None, keepdims: bool = False) -> Value:
    true = g.cast(g.cast(data, np.bool_), np.float32)
    axes = _axes(data, axis)
    return g.cast(g.ReduceSum(true, axes, keepdims=int(keepdims)) if axes else true, np.bool_)


@translates("_np_all", "_npi_all")
def all_(g: Builder, data: Value, *, axis: Ints | None = None, keepdims: bool = False) -> Value:
    return g.Not(any_(g, g.Not(g.cast(data, np.bool_)), axis=axis, keepdims=keepdims))


def _register_spread(name: str, root: bool) -> None:
    @translates(name)
    def translation(
        g: Builder,
        a: Value,
        *,
        axis: Ints | None = None,
        dtype: DType | None = None,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> Value:
        dtype = a.np_type if dtype is None else dtype
        if dtype.kind != "f" or not is_float(a):
            raise UnsupportedError("in integers MXNet truncates at each step. Cast its input")
        axes = _axes(a, axis)
        data = g.cast(a, np.result_type(a.np_type, dtype, np.float32))
        centred = data - _mean(g, data, axes, True)
        variance = _sum(g, centred * centred, axes, keepdims) / _count(g, data, axes, ddof)
        return g.cast(g.Sqrt(variance) if root else variance, dtype)


_register_spread("_npi_var", root=False)
_register_spread("_npi_std", root=True)


@translates("_npi_argmax")
def argmax(g: Builder, data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
    return position(g, "ArgMax", data, axis, keepdims)


@translates("_npi_argmin")
def argmin(g: Builder, data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
    return position(g, "ArgMin", data, axis, keepdims)


@translates("_npi_average")
def average(
    g: Builder,
    a: Value,
    weights: Value | None = None,
    *,
    axis: Ints | None = None,
    returned: bool = False,
    weighted: bool = True,
) -> list[Value]:
    axes = _axes(a, axis)
    if not is_float(a):
        raise UnsupportedError(f"MXNet truncates an average of {a.np_type}. Cast its input")
    if not weighted or weights is None:
        total = _count(g, a, axes)
    elif weights.rank == a.rank:
        a, total = a * weights, _sum(g, weights, axes, False)
    elif weights.rank == len(axes) == 1:
        a, total = a * along(g, weights, axes[0], a.rank), _sum(g, weights, [0], False)
    else:
        raise InputError(f"the weights {weights.shape} do not fit axis={axis} of {a.shape}")
    mean = _sum(g, a, axes, False) / total
    return [mean, total] if returned else [mean]


@translates("_npi_norm")
def norm(
    g: Builder,
    data: Value,
    *,
    ord: float = 2,
    axis: Ints | None = None,
    keepdims: bool = False,
    flag: Literal[-2, -1, 0, 1, 2] = -1,
) -> Value:
    axes = _axes(data, axis)
    of_matrix = len(axes) > 1 and flag not in (_FROBENIUS, _FLATTENED)
    if of_matrix or flag in (_SPECTRAL, _NUCLEAR) or not np.isfinite(ord) or not is_float(data):
        raise UnsupportedError(
            f"ord={ord}, flag={flag} of {data.np_type}: "
            "only vector and Frobenius norms of floats can be translated"
        )
    # MXNet rescales as it goes, so its powers neither overflow nor vanish.
    wide = g.cast(data, np.float64)
    if ord == 2:
        return g.cast(g.Sqrt(_sum(g, wide * wide, axes, keepdims)), data.np_type)
    # It skips zeros, even for a negative order.
    total = _sum(g, g.Where(g.Equal(wide, 0), 0, g.Pow(g.Abs(wide), ord)), axes, keepdims)
    return g.cast(total if ord in (0, 1) else g.Pow(total, 1 / ord), data.np_type)

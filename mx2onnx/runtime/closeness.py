"""The rule for when a computed array counts as equal to the expected one.

An element may be off by `rtol` times the sum of its own size and the array's mean size.
"""

import numpy as np

from mx2onnx.arrays import Array

_ALWAYS_A_FILL = 1e15
_LEAST_FILL, _GAP = 9e3, 30  # Masks are filled from -1e4 down, far from every other value.


def element_errors(got: Array, want: Array) -> Array:
    """The absolute error of each element. It is infinite where only one of the two is NaN."""
    if want.dtype.kind != "f":  # Two large integers that differ may round to the same float.
        return np.asarray(np.maximum(np.abs(_widened(got) - want), got != want))
    with np.errstate(all="ignore"):
        error = np.asarray(np.abs(_widened(got) - want))
    if np.isnan(error.max(initial=0)):
        same = (got == want) | (np.isnan(got) & np.isnan(want))
        return np.where(same, 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))
    return error


def allowed_errors(
    want: Array, rtol: float, max_atol: float = np.inf, min_atol: float = 0.0
) -> Array:
    """How far each element may be off. Mask fills do not count towards the mean size."""
    size = np.asarray(np.abs(_widened(want)))
    ordinary = size
    if not size.max(initial=0) < _LEAST_FILL:
        ordinary, size = size[~mask_fills(want)], np.where(np.isfinite(size), size, 0)
    atol = min(rtol * float(ordinary.mean()) if ordinary.size else 0.0, max_atol)
    return np.asarray(rtol * size + max(atol, min_atol))


def mask_fills(array: Array) -> Array:
    """True for values that say nothing about the scale of the others, such as -1e9 in logits."""
    size = np.abs(_widened(array))
    fills: Array = ~(size < _ALWAYS_A_FILL)
    low = ~fills & (array <= -_LEAST_FILL)
    if low.any() and 0 < _GAP * size[~fills & ~low].max(initial=0) < size[low].min():
        return np.asarray(fills | low)
    return np.asarray(fills)


def _widened(array: Array) -> Array:
    return array if array.dtype == np.float32 else array.astype(np.float64)

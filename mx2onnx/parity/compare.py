"""Comparing two arrays: type and shape first, then values."""

from dataclasses import dataclass

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.runtime.closeness import allowed_errors, element_errors

RELATIVE_TOLERANCE = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-11}


@dataclass(frozen=True)
class Difference:
    """The error of the worst element, which is the largest relative to its tolerance."""

    error: float = 0.0
    allowed: float = 0.0
    problem: str | None = None  # Set when the arrays disagree.

    @property
    def share(self) -> float:
        """The share of the tolerance that is used; above 1 is a mismatch."""
        if self.allowed:
            return self.error / self.allowed
        return np.inf if self.problem else 0.0


def describe(array: Array) -> str:
    return f"{array.dtype}[{','.join(map(str, array.shape))}]"


def compare(
    got: Array,
    want: Array,
    rtol: float | None = None,
    max_atol: float = np.inf,
    min_atol: float = 0.0,
) -> Difference:
    """Find the worst element. Integers, infinities and the places of NaNs must match exactly."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return Difference(np.inf, problem=f"is {describe(got)}, expected {describe(want)}")
    if (got == want).all():
        return Difference()
    rtol = RELATIVE_TOLERANCE.get(want.dtype.name, 0.0) if rtol is None else rtol
    error, allowed = element_errors(got, want), allowed_errors(want, rtol, max_atol, min_atol)
    if not error.any():
        return Difference()
    share = shares(error, allowed)
    worst = np.unravel_index(np.argmax(share), share.shape)
    problem = None
    if share[worst] > 1:
        problem = (
            f"is {got[worst].item():.7g} at {list(map(int, worst))}, expected "
            f"{want[worst].item():.7g} ({int((share > 1).sum()):,} of {want.size:,} differ)"
        )
    return Difference(float(error[worst]), float(allowed[worst]), problem)


def shares(error: Array, allowed: Array) -> Array:
    """Each error divided by its tolerance. Above 1 is a mismatch."""
    with np.errstate(all="ignore"):
        return np.asarray(np.divide(error, allowed, out=np.zeros_like(error), where=error > 0))


def is_varied(array: Array) -> bool:
    """Whether the array has at least two different finite values."""
    finite = array if np.isfinite(array).all() else array[np.isfinite(array)]
    return bool(finite.size and finite.min() != finite.max())

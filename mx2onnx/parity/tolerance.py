"""The one policy on how far a result may be from its reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.parity.compare import RELATIVE_TOLERANCE, Difference, compare, shares
from mx2onnx.runtime.closeness import allowed_errors, element_errors, mask_fills

# The ceiling for any float32 output. MXNet's own exporter allows this for transformer logits.
MAX_FLOAT32_ATOL = 1.5e-3
# Quantizing costs up to about a third of this. Unrelated numbers are off by 1 or more.
MAX_INT8_ERROR = 0.5
MAX_FLOAT16_ERROR = 0.05  # Over a whole output, for a float32 model cast to float16.
MAX_SCORE_ERROR = 1e-3  # Two translations whose scores are this close are a near-tie.
MAX_INT8_SCORE_ERROR = 0.1  # For the median sentence, as a share of its score plus 1.
MAX_OTHER_TRANSLATIONS = 0.01  # The share of lines that may differ: rounding can flip a near-tie.


class Agreement(NamedTuple):
    errors: dict[str, float]  # By output: the norm of the difference over that of the output.
    problem: str | None


@dataclass(frozen=True)
class Tolerance:
    # The coarsest type that the graph computes in. No result can be more exact than that.
    precision: str | None = None
    rtol: float | None = None  # The user's own, for every floating-point type.
    inner: bool = False  # An inner tensor may have any scale, so its `atol` has no ceiling.
    min_atol: float = 0.0
    is_cast: bool = (
        False  # Whether a float32 model was cast to `precision`, rather than made in it.
    )

    def difference(self, got: Array, want: Array) -> Difference:
        """Compare element by element."""
        got, want = known_values(got, want)
        return compare(got, want, *self._limits(want))

    def allowances(self, want: Array) -> Array:
        return allowed_errors(want, *self._limits(want))

    def shares(self, got: Array, want: Array) -> Array:
        """How much of its tolerance each element uses. The shapes must be the same."""
        got, want = known_values(got, want)
        return shares(element_errors(got, want), self.allowances(want))

    def _limits(self, want: Array) -> tuple[float, float, float]:
        if want.dtype.kind != "f":
            return 0.0, np.inf, 0.0
        own = RELATIVE_TOLERANCE[want.dtype.name]
        usual = max(own, RELATIVE_TOLERANCE.get(self.precision or "", 0))
        if self.rtol is not None:  # The user can tighten it for outputs only.
            return max(self.rtol, usual) if self.inner else self.rtol, np.inf, self.min_atol
        has_ceiling = want.dtype == "float32" and usual == own and not self.inner
        return usual, MAX_FLOAT32_ATOL if has_ceiling else np.inf, self.min_atol

    def agreement(
        self,
        names: Sequence[str],
        results: Sequence[Sequence[Array]],
        expected: Sequence[Sequence[Array]],
    ) -> Agreement:
        """Compare several runs, each a list of outputs.

        Every element must agree. In int8 or after a cast, each output is judged as a whole.
        """
        relative, problems = {}, []
        cast = MAX_FLOAT16_ERROR if self.is_cast and self.precision == "float16" else None
        allowed = MAX_INT8_ERROR if self.precision == "int8" else cast
        for index, name in enumerate(names):
            pairs = [(got[index], want[index]) for got, want in zip(results, expected, strict=True)]
            error = relative[name] = relative_error(pairs)
            if allowed is None:
                found = (self.difference(got, want).problem for got, want in pairs)
                problems += [f"{name} {problem}" for problem in found if problem]
            elif not error <= allowed:
                problems.append(f"{name} is off by {error:.0%}, over {allowed:.0%}")
        return Agreement(relative, next(iter(problems), None))

    def score_problem(self, got: Array, want: Array) -> str | None:
        """A message if the scores of two searches' best translations differ too much."""
        if self.precision == "int8":
            error, allowed = np.median(abs(got - want) / (1 - want)), MAX_INT8_SCORE_ERROR
        else:
            error, allowed = abs(got - want).max(), MAX_SCORE_ERROR
        return None if error <= allowed else f"scores are off by {error:.2g}, over {allowed}"


def known_values(got: Array, want: Array) -> tuple[Array, Array]:
    """The elements that can be compared. A stored output masks those that were not kept."""
    if not isinstance(want, np.ma.MaskedArray):
        return got, want
    known, want = ~np.broadcast_to(want.mask, want.shape), np.asarray(want)
    return (got[known], want[known]) if got.shape == want.shape and not known.all() else (got, want)


def relative_error(pairs: Sequence[tuple[Array, Array]]) -> float:
    """The norm of the difference over that of `want`. For integers, the share that differs."""
    if any(got.shape != want.shape for got, want in pairs):
        return np.inf
    got, want = (
        np.concatenate([array.ravel() for array in side]) for side in zip(*pairs, strict=True)
    )
    differs = (got != want) & ~((got != got) & (want != want))
    if not differs.any() or want.dtype.kind != "f":
        return float(differs.sum() / max(differs.size, 1))
    fills = np.concatenate([mask_fills(array).ravel() for _, array in pairs])
    # A mask's fill would swamp the norm, so it only has to be roughly equal.
    differs &= ~(fills & np.isclose(got, want, rtol=1e-2, atol=0))
    with np.errstate(all="ignore"):
        difference = np.linalg.norm(got[differs].astype(np.float64) - want[differs])
        error = difference and difference / np.linalg.norm(want[~fills].astype(np.float64))
    return np.inf if np.isnan(error) else float(error)

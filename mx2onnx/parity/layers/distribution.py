"""Whether two sets of draws follow one distribution."""

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.parity.compare import RELATIVE_TOLERANCE

_FEWEST_RUNS, _VALUES_PER_RUN = 64, 50
_MOST_COLUMNS = 20_000
# In standard errors. Chance passes the first once in 25 million tests, the second in 10^11.
_LIMIT, _LIMIT_FOR_ONE_ELEMENT = 5.5, 7.0


def runs_for(size: int, values: int) -> int:
    """How many times to draw a tensor of `size` elements, to get about `values` in all."""
    return max(_FEWEST_RUNS, values // max(size, _VALUES_PER_RUN))


def distribution_problem(got: Array, want: Array) -> str | None:
    """A message if the distributions differ.

    The first axis counts the runs. Each element may have a distribution of its own.
    """
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape[1:])}, expected {want.dtype}{list(want.shape[1:])}"
    if not want.size:
        return None
    both = np.concatenate([got, want]).reshape(2 * len(got), -1)
    both = both[:, :: -(-both.shape[1] // _MOST_COLUMNS)].astype(np.float64)
    both = np.nan_to_num(both, nan=1e30, posinf=1e30, neginf=-1e30)
    # Both sides are scaled alike and clipped, so that a heavy tail cannot mislead the test.
    centred = both - (median := np.median(both, axis=0))
    rounding = RELATIVE_TOLERANCE.get(want.dtype.name, 0) * np.abs(median)
    centred[np.abs(centred) <= rounding] = 0  # A value that is often drawn may round differently.
    spread = np.quantile(np.abs(centred), 0.9, axis=0)
    scaled = np.clip(centred / np.where(spread > 0, spread, 1), -2, 2)
    common = (scaled - scaled.mean(0)).mean(1, keepdims=True)
    features = {
        "mean": scaled,
        "median": np.sign(scaled),
        "spread": scaled**2,
        "shape": np.minimum(np.abs(scaled), 0.5) - 0.2 * scaled**2,
        "dependence between elements": np.abs(common),
    }
    for name, feature in features.items():
        # A run is one observation, so elements that depend on each other do no harm.
        overall = _largest_z_score(feature.mean(1, keepdims=True), len(got))
        single = _largest_z_score(feature, len(got))
        if overall > _LIMIT or single > _LIMIT_FOR_ONE_ELEMENT:
            return (
                f"has another distribution: over {len(got):,} draws, its {name} is "
                f"{max(overall, single):.0f} standard errors from MXNet's"
            )
    return None


def _largest_z_score(both: Array, count: int) -> float:
    """The largest distance between the two sides' column means, in standard errors."""
    apart = np.abs(both[:count].mean(0) - both[count:].mean(0))
    error = both.std(0) * np.sqrt(2 / count)
    return float((apart / np.maximum(error, 1e-9)).max())

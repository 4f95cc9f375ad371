"""Telling rounding from a fault: would rounding alone move a result this far?"""

from collections.abc import Iterable, Sequence

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.parity.tolerance import Tolerance, known_values

_MARGIN = 4


def is_rounding(
    got: Sequence[Array],
    want: Sequence[Array | None],
    draws: Iterable[tuple[Sequence[Array], Sequence[Array]]],
    tolerance: Tolerance,
) -> bool:
    """Whether `got` differs from `want` by no more than rounding could cause.

    Each of `draws` is a pair of results that are known to differ by rounding alone. Errors are
    compared in sorted order, since in a chaotic model it is chance which values move.
    """
    unexplained: dict[int, Array | None] = {}  # None where the shapes differ.
    for index, (mine, theirs) in enumerate(zip(got, want, strict=True)):
        if theirs is None or not tolerance.difference(mine, theirs).problem:
            continue
        if (mine.dtype, mine.ndim) != (theirs.dtype, theirs.ndim):
            return False
        unexplained[index] = None
        if mine.shape == theirs.shape:
            shares = tolerance.shares(mine, theirs)
            unexplained[index] = np.sort(shares[shares > 1])[::-1]
    for noisy, clean in draws if unexplained else ():
        for index, excess in list(unexplained.items()):
            if _is_as_large(noisy[index], clean[index], want[index], excess, tolerance):
                del unexplained[index]
        if not unexplained:
            break
    return not unexplained


def _is_as_large(
    noisy: Array, clean: Array, want: Array | None, excess: Array | None, tolerance: Tolerance
) -> bool:
    """Whether this draw's errors, with a margin, are as many and as large as `excess`."""
    if noisy.shape != clean.shape or excess is None:
        return noisy.shape != clean.shape
    if want is not None and want.shape == clean.shape:
        noisy, clean = known_values(noisy, want)[0], known_values(clean, want)[0]
    noise = np.sort(tolerance.shares(noisy, clean), axis=None)[::-1][: len(excess)].repeat(2)
    with np.errstate(over="ignore"):
        return len(noise) >= len(excess) and bool((excess <= _MARGIN * noise[: len(excess)]).all())

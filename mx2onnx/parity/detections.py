"""Comparing detections as sets: rounding may reorder those whose scores are nearly tied."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.parity.tolerance import Tolerance, known_values
from mx2onnx.runtime.closeness import element_errors

_LEAST_COLUMNS = 5  # A score and a box.
_WIDEST = 32  # Columns. A wider output, such as masks, is reordered but not matched on.


def in_order_of(
    got: Sequence[Array], want: Sequence[Array | None], tolerance: Tolerance
) -> list[Array]:
    """Reorder each image's detections in `got` to match `want`.

    Classes, scores and boxes may be separate outputs. Rows move only if a column of fractions,
    which is the score, already agrees in place, so that a wrong ranking still shows.
    """
    tables: dict[tuple[int, ...], dict[int, Array]] = defaultdict(dict)
    for index, (mine, theirs) in enumerate(zip(got, want, strict=True)):
        whole = None if theirs is None else known_values(mine, theirs)[1]
        if whole is not None and mine.size and mine.ndim >= 2 and mine.shape == whole.shape:
            tables[mine.shape[:2]][index] = whole
    ordered = list(got)
    for (images, rows), table in tables.items():
        if all(array.ndim == 2 for array in table.values()):  # One list for the whole batch.
            images, rows = 1, images
        narrow = [i for i, array in table.items() if array.size <= _WIDEST * images * rows]
        if sum(table[index].size for index in narrow) < _LEAST_COLUMNS * images * rows:
            continue
        sides = ([got[i], table[i], tolerance.allowances(table[i])] for i in narrow)
        columns = ([a.reshape(images, rows, -1) for a in side] for side in zip(*sides, strict=True))
        mine, theirs, allowed = (np.concatenate(side, 2, dtype=np.float64) for side in columns)
        orders = np.stack(list(map(_matching_order, mine, theirs, allowed)))
        for index in table:
            listed = got[index].reshape(images, rows, -1)
            ordered[index] = np.take_along_axis(listed, orders[..., None], 1).reshape(
                got[index].shape
            )
    return ordered


def _matching_order(got: Array, want: Array, allowed: Array) -> Array:
    order = np.arange(len(want))
    agrees = element_errors(got, want) <= allowed
    if not (agrees.all(0) & (want != np.round(want)).any(0)).any():
        return order
    free = moved = np.flatnonzero(~agrees.all(1))
    unmatched = []
    for row in moved:
        fits = (element_errors(got[free], want[row]) <= allowed[row]).all(1)
        if fits.any():
            order[row], free = free[fits.argmax()], np.delete(free, fits.argmax())
        else:
            unmatched.append(row)
    order[unmatched] = free
    return order

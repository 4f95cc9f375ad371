"""Finding the axis along which a graph's rows are independent, by running it whole and in parts.

A name proves nothing: a time-first recurrent network may call its time "batch".
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from mx2onnx.arrays import TRIAL_NUMBERS, Array
from mx2onnx.bundle import Piece, RowAxes, TensorSpec
from mx2onnx.errors import InputError
from mx2onnx.runtime.closeness import allowed_errors, element_errors

Run: TypeAlias = Callable[[Mapping[str, Array]], list[Array]]
# `sample(axes, size, most)` makes inputs with `size` rows along the axes if that is given, and else
# with several, up to `most`. It gives None if it cannot.
Sampler: TypeAlias = Callable[[Mapping[str, int], int | None, int], dict[str, Array] | None]
Trial: TypeAlias = tuple[Array, list[Array]]  # Some of the rows, and the outputs for those alone.

_RTOL = 1e-4
_TRIAL_ELEMENTS, _FEWEST_ROWS, _MOST_ROWS = 2**18, 3, 131


def rows_to_try(numbers_a_row: int, most: int) -> int:
    """How many rows to test with. Small rows get many, since a dilated convolution skips some."""
    return max(min(_TRIAL_ELEMENTS // max(numbers_a_row, 1), most), _FEWEST_ROWS)


def find_row_axes(piece: Piece, run: Run, sample: Sampler) -> RowAxes | None:
    """The axes along which the rows are independent.

    The result has no axes if rows were seen to affect each other, and is None if neither was shown.
    """
    # A generator turns a tiny row into a large image.
    written = sum(math.prod(n for n in each.shape if isinstance(n, int)) for each in piece.outputs)
    found, most = None, min(TRIAL_NUMBERS // max(written, 1), _MOST_ROWS)
    for index, (axes, size) in enumerate(_candidates(piece.inputs)):
        try:
            feeds = sample(axes, size, most)
            result = None if feeds is None else _test_axes(piece, run, feeds, axes, size)
        except InputError:
            continue
        if result is not None and result.inputs:
            return result
        found = found if index else result
    return found


def _candidates(specs: Sequence[TensorSpec]) -> Iterator[tuple[dict[str, int], int | None]]:
    """Axes to try, each with its fixed size if it has one.

    A dimension that is named batch comes first, then the inputs' first two axes, except colour.
    """
    named = [(dim, 0) for spec in specs for dim in spec.shape if "batch" in str(dim)]
    leading = [(spec.shape[i], i) for i in (0, 1) for spec in specs if i < len(spec.shape)]
    seen = [{spec.name: 1} for spec in specs if len(spec.shape) == 4 and spec.shape[1] in (3, 4)]
    for dim, usual in named + leading:
        axes = {
            spec.name: usual if spec.shape[usual : usual + 1] == [dim] else spec.shape.index(dim)
            for spec in specs
            if dim in spec.shape
        }
        if dim not in (None, 0, 1) and axes not in seen:
            seen.append(axes)
            yield axes, dim if isinstance(dim, int) else None


def _test_axes(
    piece: Piece, run: Run, feeds: dict[str, Array], axes: dict[str, int], size: int | None
) -> RowAxes | None:
    (count,) = {feeds[name].shape[axis] for name, axis in axes.items()}
    whole, rows = run(feeds), np.arange(count)

    def trial(chosen: Array) -> Trial:
        taken = {name: feeds[name].take(chosen, axis) for name, axis in axes.items()}
        return chosen, run(feeds | taken)

    def output_axes(trials: Sequence[Trial]) -> dict[str, int] | None:
        found = {
            spec.name: _row_axis(whole, i, trials, count) for i, spec in enumerate(piece.outputs)
        }
        known = {name: axis for name, axis in found.items() if axis is not None}
        return known if len(known) == len(found) else None

    if size is None:
        try:
            parts = [trial(rows[:1]), trial(rows[:0:-1])]
        except InputError:  # It may run at this size alone.
            size = count
        else:
            if outputs := output_axes(parts):
                return RowAxes(inputs=axes, outputs=outputs)
    alike = [trial(np.full(count, row)) for row in (0, count - 1)]
    if size and (outputs := output_axes([*alike, trial(np.roll(rows, 1))])):
        return RowAxes(inputs=axes, outputs=outputs, size=size)
    is_mixed = any(
        _depends_on_other_rows(whole, index, alike, count) for index in range(len(whole))
    )
    # A graph with random nodes differs from run to run, which is no sign that it mixes rows.
    return RowAxes() if is_mixed and all(map(_agree, run(feeds), whole)) else None


def _row_axis(whole: list[Array], index: int, trials: Sequence[Trial], count: int) -> int | None:
    """The axis of this output that follows the rows. One that never varies proves nothing."""
    output = whole[index]
    for axis in _axes_of_size(output, count):
        varies = not _agree(output.take([0] * count, axis), output)
        if varies and all(_agree(got[index], output.take(rows, axis)) for rows, got in trials):
            return axis
    return None


def _depends_on_other_rows(
    whole: list[Array], index: int, alike: Sequence[Trial], count: int
) -> bool:
    """Whether a row's output changed when only the others did, which rounding cannot cause."""
    output = whole[index]
    changes = [
        any(
            got[index].shape == output.shape
            and not _agree(got[index].take(rows[0], axis), output.take(rows[0], axis))
            for rows, got in alike
        )
        for axis in _axes_of_size(output, count)
    ]
    return bool(changes) and all(changes)


def _axes_of_size(array: Array, size: int) -> list[int]:
    return [axis for axis, length in enumerate(array.shape) if length == size]


def _agree(got: Array, want: Array) -> bool:
    if got.shape != want.shape or want.dtype.kind != "f":
        return np.array_equal(got, want)
    rtol = max(_RTOL, 4 * float(np.finfo(want.dtype).eps))
    return bool((element_errors(got, want) <= allowed_errors(want, rtol)).all())

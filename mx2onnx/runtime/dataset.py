"""Rows of inputs for one graph, and the batches that may be made of them."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import RowAxes, TensorSpec
from mx2onnx.runtime.feeds import fit_inputs
from mx2onnx.runtime.independence import Sampler

# Gives the axes of a graph's independent rows. It may run the graph on samples of the data.
RowFinder: TypeAlias = Callable[[Sampler], RowAxes | None]
TRIAL_ROWS, _TRIAL_BATCH = 16, 2


class Batch(NamedTuple):
    inputs: dict[str, Array]
    rows: int  # The user's rows. A batch of a fixed size is filled up with repeats of the last.
    padded: int  # The number of rows with those repeats.


class Split(NamedTuple):
    """How data may be cut into batches."""

    axes: RowAxes  # Its `size` is the number of rows that the graph must get, if it has one.
    most: int | None = None  # The most of the user's rows that one batch may have.


class Data(ABC):
    """Rows of inputs. Only those of the batch at hand are decoded or copied."""

    unit = "row"
    files: list[str] | None = None  # Each row's image.
    path: Path | None = None  # The file or folder that the user named.

    def __init__(self, specs: Sequence[TensorSpec], find_rows: RowFinder) -> None:
        self.specs, self._find_rows = specs, find_rows
        self._ran_whole = False

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of rows. Arrays that must run whole count as one."""

    def read_from(self) -> list[Path]:
        """The files that the data come from."""
        if self.path is None:
            return []
        return (
            [self.path / name for name in self.files or ()] if self.path.is_dir() else [self.path]
        )

    @functools.cached_property
    def split(self) -> Split | None:
        """How the rows may be split into batches, or None if they must run whole."""
        return self._split()

    def batches(self, size: int, rows: Iterable[int] | None = None) -> Iterator[Batch]:
        """These rows, or all, at most `size` at a time. A fixed batch takes the place of `size`.

        Where rows may affect each other, all of them come as one batch.
        """
        if self.split is None:
            self._ran_whole = True
            yield Batch(self.whole(), self.count, self.count)
            return
        axes, most = self.split
        singles = map(self._row, range(self.count) if rows is None else rows)
        for _, alike in itertools.groupby(singles, lambda row: [a.shape for a in row.values()]):
            while some := list(itertools.islice(alike, most or axes.size or size)):
                padded = some + some[-1:] * ((axes.size or 0) - len(some))
                inputs = fit_inputs(self.specs, concatenate_rows(padded, axes.inputs))
                yield Batch(inputs, len(some), len(padded))

    def spread(self, most: int) -> list[int]:
        """Evenly spaced row numbers, since a folder may be sorted by class."""
        return spread(self.count, most if self.split else 1)

    def notes(self) -> list[str]:
        """What was done to the rows that were read so far."""
        if self._ran_whole:
            return [f"Ran all at once: along no axis are the {self.unit}s shown to be independent."]
        return []

    def trials(self) -> list[dict[str, Array]]:
        """A few small batches of evenly spaced rows, to compare graphs on."""
        return [batch.inputs for batch in self.batches(_TRIAL_BATCH, self.spread(TRIAL_ROWS))]

    @abstractmethod
    def whole(self) -> dict[str, Array]:
        """Every row, in one batch."""

    @abstractmethod
    def _split(self) -> Split | None: ...

    @abstractmethod
    def _row(self, index: int) -> dict[str, Array]: ...

    def _row_axes(self, sample: Sampler) -> RowAxes | None:
        """The axes of independent rows. A finding at one batch size holds only for that size."""
        axes = self._find_rows(sample)
        if axes is None or axes.size not in (None, self._fixed_size(axes.inputs)):
            return None
        return axes.model_copy(update={"size": self._fixed_size(axes.inputs)})

    def _fixed_size(self, axes: Mapping[str, int]) -> int | None:
        """The batch size that the inputs fix, which an export or a verification may have set."""
        sizes = (spec.shape[axes[spec.name]] for spec in self.specs if spec.name in axes)
        return next((size for size in sizes if isinstance(size, int)), None)


def spread(count: int, most: int) -> list[int]:
    taken = min(most, count)
    return [index * count // taken for index in range(taken)]


def concatenate_rows(rows: Sequence[dict[str, Array]], axes: Mapping[str, int]) -> dict[str, Array]:
    return rows[0] | {
        name: np.concatenate([row[name] for row in rows], axis) for name, axis in axes.items()
    }

"""Running a graph through many rows, a batch at a time, with its outputs gathered on disk."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.files.paths import is_stream
from mx2onnx.progress import track
from mx2onnx.runtime.dataset import Batch, Data
from mx2onnx.runtime.feeds import writing_arrays
from mx2onnx.runtime.independence import Run
from mx2onnx.runtime.plans import require_batch_size

FILES = "files"


class Result(NamedTuple):
    first: int  # The number of the batch's first row.
    batch: Batch
    outputs: list[Array]


class _OutputFile:
    """Collects the rows of one output in a temporary file."""

    def __init__(self, name: str, file: IO[bytes], first: Array, axis: int) -> None:
        self._name, self._file, self._axis = name, file, axis
        self._dtype, self._row, self._count = first.dtype, first.shape[1:], 0

    def add(self, rows: Array, where: str) -> None:
        if rows.shape[1:] != self._row:
            raise InputError(
                f"{self._name} is {list(rows.shape[1:])} for {where}, but {list(self._row)} before "
                f"it, so they make no one array. Give images one size with {argument('size')}.",
                Give("size"),
            )
        self._file.write(rows.tobytes())
        self._count += len(rows)

    def save(self, member: IO[bytes]) -> TensorSpec:
        stored = (self._count, *self._row)
        shape = (*self._row[: self._axis], self._count, *self._row[self._axis :])
        self._file.seek(0)
        if self._axis and all(shape):
            mapped = np.memmap(self._file, self._dtype, "r", shape=stored)
            np.save(member, np.moveaxis(mapped, 0, self._axis))
        else:
            header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)  # type: ignore[no-untyped-call]
            shutil.copyfileobj(self._file, member)
        return TensorSpec(name=self._name, dtype=self._dtype.name, shape=list(shape))


def run_batches(run: Run, data: Data, batch_size: int) -> Iterator[Result]:
    require_batch_size(batch_size)
    done = 0
    for batch in data.batches(batch_size, track(range(data.count), data.unit, data.count)):
        try:
            outputs = run(batch.inputs)
        except InputError as error:
            raise InputError(f"at {_row_name(data, done)}, {error}", *error.remedies) from None
        yield Result(done, batch, outputs)
        done += batch.rows


def run_to_file(
    run: Run, outputs: Sequence[TensorSpec], data: Data, path: Path, batch_size: int
) -> list[TensorSpec]:
    """Write every row's outputs to an `.npz`, with each row's image under `files`."""
    with collecting_results(outputs, data, path) as (keep, written):
        for result in run_batches(run, data, batch_size):
            keep(result)
    return written


@contextmanager
def collecting_results(
    outputs: Sequence[TensorSpec], data: Data, path: Path
) -> Iterator[tuple[Callable[[Result], None], list[TensorSpec]]]:
    """Collect results into an `.npz`, which is complete when the block ends.

    Yields a function to call with each result, and a list that receives the specs of the arrays.
    """
    by_output: dict[str, _OutputFile] = {}
    written: list[TensorSpec] = []
    beside = path.parent if path.parent.is_dir() and not is_stream(path) else None

    def keep(result: Result) -> None:
        for spec, array in zip(outputs, result.outputs, strict=True):
            if data.split is None:
                with member_for(spec.name) as member:
                    np.save(member, array)
                written.append(spec.model_copy(update={"shape": list(array.shape)}))
                continue
            rows, axis = rows_of(data, result.batch, spec, array)
            if spec.name not in by_output:  # Not in TMPDIR, which may be memory.
                file = files.enter_context(tempfile.TemporaryFile(dir=beside))  # noqa: SIM115
                by_output[spec.name] = _OutputFile(spec.name, file, rows, axis)
            by_output[spec.name].add(rows, _row_name(data, result.first))

    with writing_arrays(path) as member_for, ExitStack() as files:
        yield keep, written
        for name, output_file in by_output.items():
            with member_for(name) as member:
                written.append(output_file.save(member))
        if data.files is not None:
            with member_for(files_name(outputs)) as member:
                np.save(member, np.array(data.files))


def files_name(outputs: Sequence[TensorSpec]) -> str:
    """The name for the array of image files, which no output may have too."""
    name = FILES
    while any(spec.name == name for spec in outputs):
        name += "_"
    return name


def rows_of(data: Data, batch: Batch, spec: TensorSpec, array: Array) -> tuple[Array, int]:
    """An output without padding and with its rows first, and the axis where the graph has them."""
    if data.split is None:
        return array, 0
    axes, first = data.split.axes, data.specs[0]
    axis = axes.outputs.get(spec.name)
    if axis is None and axes.inputs:  # Each row ran alone, so only the file's layout is at stake.
        dim = first.shape[axes.inputs.get(first.name, 0)]
        if isinstance(dim, str) and dim in spec.shape:
            axis = spec.shape.index(dim)
        elif spec.shape and (spec.shape[0] == dim or not isinstance(spec.shape[0], int)):
            axis = 0
    if axis is not None and array.shape[axis] == batch.padded:
        return np.moveaxis(array, axis, 0)[: batch.rows], axis
    if batch.rows == 1:
        return array[None], 0
    raise InputError(
        f"the output {spec} is {list(array.shape)} for {batch.padded} rows, so it has no row for "
        f"each. Run them one at a time with {argument('batch_size', 1)}.",
        Give("batch_size", 1),
    )


def _row_name(data: Data, index: int) -> str:
    return f"row {index}" if data.files is None else data.files[index]

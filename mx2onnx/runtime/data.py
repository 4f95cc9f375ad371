"""What `data=` and `inputs=` take: arrays or images, as batches for one graph."""

import functools
import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
from numpy.lib.format import MAGIC_PREFIX

from mx2onnx.arrays import TRIAL_NUMBERS, Array
from mx2onnx.bundle import Bundle, PathArg, RowAxes, TensorSpec
from mx2onnx.bundle.family import example_sizes
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.files.reading import is_zip, read_bytes
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.runtime.dataset import TRIAL_ROWS, Data, RowFinder, Split, spread
from mx2onnx.runtime.feeds import fit_inputs, read_arrays
from mx2onnx.runtime.image_data import ImageData
from mx2onnx.runtime.independence import Run, Sampler, find_row_axes, rows_to_try
from mx2onnx.runtime.pixels import ImageInput, ImageSpec, Pixels
from mx2onnx.runtime.preprocessing import bundle_pixels
from mx2onnx.runtime.rows import declared_row_axes, has_independent_rows

Arrays: TypeAlias = Mapping[str, npt.ArrayLike]


class ArrayData(Data):
    _is_sampled = False

    def __init__(self, specs: Sequence[TensorSpec], arrays: Arrays, find_rows: RowFinder) -> None:
        super().__init__(specs, find_rows)
        self._arrays = {name: np.asarray(array) for name, array in arrays.items()}

    @property
    def count(self) -> int:
        return self._count(self.split.axes.inputs) if self.split else 1

    def trials(self) -> list[dict[str, Array]]:
        """All rows at once if they make one small batch, and otherwise a sample of them."""
        is_small = sum(array.size for array in self._arrays.values()) <= TRIAL_NUMBERS
        if is_small and self._fits_as_one_batch():
            return [self.whole()]
        self._is_sampled = self.count > TRIAL_ROWS
        return super().trials()

    def notes(self) -> list[str]:
        if self._is_sampled:
            return [f"Trials ran on {TRIAL_ROWS} of {self.count:,} rows."]
        return super().notes()

    def whole(self) -> dict[str, Array]:
        return fit_inputs(self.specs, self._arrays)

    def _fits_as_one_batch(self) -> bool:
        try:
            self.whole()
        except InputError:
            return False
        return True

    def _split(self) -> Split | None:
        if (axes := self._row_axes(self._sample)) and axes.inputs:
            return Split(axes) if self._count(axes.inputs) else None
        # A graph that takes one row at a time cannot mix rows.
        ones = {spec.name: 0 for spec in self.specs if spec.shape[:1] == [1]}
        is_stack = self._count(ones) > 1 and self.specs[0].name in ones
        return Split(RowAxes(inputs=ones, size=1)) if is_stack else None

    def _count(self, axes: Mapping[str, int]) -> int:
        """The number of rows along these axes, or 0 if the arrays disagree about it."""
        shapes = {name: array.shape for name, array in self._arrays.items()}
        counts = {shapes.get(name, ())[axis : axis + 1] for name, axis in axes.items()}
        return sum(counts.pop()) if len(counts) == 1 else 0

    def _sample(
        self, axes: Mapping[str, int], size: int | None, most: int
    ) -> dict[str, Array] | None:
        if (count := self._count(axes)) < 2:
            return None
        numbers = sum(self._arrays[name].size for name in axes) // count
        rows = spread(count, size or rows_to_try(numbers, most))
        rows = (rows * size)[:size] if size else rows
        taken = {name: self._arrays[name].take(rows, axis) for name, axis in axes.items()}
        return fit_inputs(self.specs, self._arrays | taken)

    def _row(self, index: int) -> dict[str, Array]:
        assert self.split is not None
        return self._arrays | {
            name: self._arrays[name][(*[slice(None)] * axis, slice(index, index + 1))]
            for name, axis in self.split.axes.inputs.items()
        }


def open_data(
    specs: Sequence[TensorSpec],
    given: PathArg | Arrays,
    pixels: Pixels | None = None,
    examples: Mapping[str, int] | None = None,
    find_rows: RowFinder | None = None,
) -> Data:
    """Arrays by name, an `.npz`, an `.npy`, an image or a folder of images, for these inputs.

    A free height and width that are among the `examples` take those sizes. Without `find_rows`,
    rows are taken to be independent along "batch", or else along the first axis.
    """
    pixels, found = pixels or Pixels(), arrays_or_path(given)
    find_rows = find_rows or (lambda _: declared_row_axes(specs, ()))
    if isinstance(found, Path) and holds_images(found):
        return ImageData(found, ImageInput.of(specs, pixels, examples or {}), find_rows)
    require_no_pixels(pixels)
    return ArrayData(
        specs, _read_npy(found, specs) if isinstance(found, Path) else found, find_rows
    )


def piece_data(
    bundle: Bundle,
    piece: str | None,
    given: PathArg | Arrays,
    pixels: Pixels,
    *,
    specs: Sequence[TensorSpec] | None = None,
    may_guess: bool = False,
    tries_size: bool = True,
) -> Data:
    """Open data for a piece. `pixels` override the bundle's own preprocessing.

    `specs` replace the piece's inputs, for an export that changed them. With `tries_size`, the
    first image is run, so that a wrong size is refused early.
    """
    described, found = bundle.piece(piece), arrays_or_path(given)
    specs = specs or described.inputs

    def lazy_run() -> Run:
        """The graph is loaded on the first call, and freed with the function."""
        session = functools.cache(lambda: open_graph(bundle.path(described.file)))
        return lambda feeds: run_graph(session(), feeds)

    def find_rows(sample: Sampler) -> RowAxes | None:
        if has_independent_rows(bundle, described):
            return declared_row_axes(described.inputs, described.outputs)
        return described.rows or find_row_axes(described, lazy_run(), sample)

    if isinstance(found, Path) and holds_images(found):
        pixels = bundle_pixels(bundle, piece, ImageSpec.of(specs), pixels, may_guess=may_guess)
    data = open_data(specs, found, pixels, example_sizes(bundle), find_rows)
    data.path = None if isinstance(given, Mapping) else user_path(given)
    if isinstance(data, ImageData) and tries_size and specs == described.inputs:
        data.require_size(lazy_run())
    return data


def holds_images(path: Path) -> bool:
    if path.is_dir():
        return True
    if is_zip(path) or read_bytes(path, len(MAGIC_PREFIX)) == MAGIC_PREFIX:
        return False
    from mx2onnx.runtime.images import pixel_count  # Pillow is slow to import.

    pixel_count(path)  # A file that is no image says so before the graph is blamed.
    return True


def arrays_or_path(given: PathArg | Arrays) -> Arrays | Path:
    """The arrays by name, for a mapping or an `.npz`. For any other file or folder, its path."""
    if isinstance(given, Mapping):
        return given
    path = user_path(given)
    return read_arrays(path) if not path.is_dir() and is_zip(path) else path


def require_no_pixels(pixels: Pixels) -> None:
    if not pixels.is_empty:
        raise InputError(
            f"{argument('mean')}, {argument('std')}, {argument('bgr')}, {argument('size')}, "
            f"{argument('resize')} and {argument('filter')} are for images, and none were given."
        )


def _read_npy(path: Path, specs: Sequence[TensorSpec]) -> Arrays:
    if len(specs) != 1:
        wanted = " ".join(map(str, specs))
        raise InputError(f"{path} is one array, but the graph takes {wanted}. Give it an .npz.")
    try:
        return {specs[0].name: np.load(path, mmap_mode="r", allow_pickle=False)}
    except (
        EOFError,
        OSError,
        OverflowError,
        SyntaxError,
        ValueError,
        tokenize.TokenError,
    ) as error:
        advice = "Save a plain array with `numpy.save`, or copy the file again."
        raise InputError(f"cannot read {path}: {error}. {advice}") from None

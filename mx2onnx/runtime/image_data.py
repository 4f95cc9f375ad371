"""An image, or a folder of images, as rows for a graph."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import RowAxes
from mx2onnx.errors import Give, InputError, argument, first_few, listing, plural
from mx2onnx.progress import track
from mx2onnx.runtime.dataset import Data, RowFinder, Split, concatenate_rows, spread
from mx2onnx.runtime.feeds import fit_inputs
from mx2onnx.runtime.framing import Placement
from mx2onnx.runtime.image_sizes import require_image_size
from mx2onnx.runtime.independence import Run
from mx2onnx.runtime.pixels import MAX_OWN_PIXELS, MAX_SCALED_PIXELS, ImageInput

MOST_AT_ONCE = 256  # The most images in one batch, where they affect each other's outputs.
_SAMPLE_IMAGES = 3


class ImageData(Data):
    unit = "image"
    files: list[str]

    def __init__(self, path: Path, target: ImageInput, find_rows: RowFinder) -> None:
        from mx2onnx.runtime.images import find_images  # Pillow is slow to import.

        super().__init__([target.image.spec], find_rows)
        self._target, self._folder = target, path if path.is_dir() else path.parent
        self._spec = target.image.spec
        self._axes = {self._spec.name: 0} if "N" in target.image.layout else {}
        self.files, self._other_files = find_images(path) if path.is_dir() else ([path.name], [])
        self._steps_by_file: dict[str, list[str]] = {}
        self._placements: dict[int, Placement] = {}
        if not self.count:
            only = f", only {first_few(self._other_files)}" if self._other_files else ""
            raise InputError(f"{path} holds no images{only}. Name a folder of images, or a file.")
        self._check_headers(path)

    @property
    def count(self) -> int:
        return len(self.files)

    def placement(self, index: int) -> Placement:
        """Where an image that has been read lies in the model's input."""
        return self._placements[index]

    def notes(self) -> list[str]:
        read = f"{len(self._steps_by_file):,} of " if len(self._steps_by_file) < self.count else ""
        notes = [f"Read {read}{plural(self.count, 'image')}: {self._target}."]
        by_step = defaultdict(list)
        for name, steps in sorted(self._steps_by_file.items()):
            for step in steps:
                by_step[step].append(name)
        notes += [f"{len(names):,} {step}: {first_few(names)}" for step, names in by_step.items()]
        if others := self._other_files:
            notes.append(f"Skipped {plural(len(others), 'other file')}: {first_few(others)}")
        if self._target.is_framed_by_default and any(map(_is_distorted, self._placements.values())):
            notes.append(
                "Nothing says how this model's photos got their size, so they were stretched. "
                f"Gluon's classifiers take {argument('resize', 'crop')}."
            )
        return notes + super().notes()

    def whole(self) -> dict[str, Array]:
        size = self._spec.shape[0] if self._axes else 1
        if isinstance(size, int) and size != self.count:
            problem = f"{plural(self.count, 'image')} are not one batch of {self._spec}."
            raise InputError(f"{problem} Give it {size}.")
        rows = [self._row(index) for index in range(self.count)]
        if len({placement.frame for placement in self._placements.values()}) > 1:
            raise InputError(
                f"the images differ in size. Make one batch of them with {argument('size')}.",
                Give("size"),
            )
        return fit_inputs(self.specs, concatenate_rows(rows, self._axes))

    def require_size(self, run: Run) -> None:
        """Run the first image, so that a wrong size is refused before any long work."""
        first = self._row(0)
        try:
            require_image_size(self.specs, first, run)
        except InputError as error:
            raise InputError(f"at {self.files[0]}, {error}", *error.remedies) from None

    def _split(self) -> Split | None:
        alone = Split(RowAxes(inputs=self._axes, size=self._fixed_size(self._axes)), most=1)
        if not self._axes or alone.axes.size == 1:
            return alone
        axes = self._row_axes(self._sample)
        if axes is None:
            return alone
        if axes.inputs == self._axes:
            return Split(axes)
        if self.count > MOST_AT_ONCE:
            raise InputError(
                f"this model's images affect each other's outputs, so they run all at once, and "
                f"{self.count:,} are more than {MOST_AT_ONCE}. Give those that belong together."
            )
        return None

    def _sample(
        self, axes: Mapping[str, int], size: int | None, most: int
    ) -> dict[str, Array] | None:
        if axes != self._axes or self.count == 1:
            return None
        name = self._spec.name
        rows = [self._row(index)[name] for index in spread(self.count, size or _SAMPLE_IMAGES)]
        shared = tuple(map(slice, np.min([row.shape for row in rows], axis=0)))
        taken = itertools.islice(itertools.cycle(rows), size or len(rows))
        return fit_inputs(self.specs, {name: np.concatenate([row[shared] for row in taken])})

    def _row(self, index: int) -> dict[str, Array]:
        from mx2onnx.runtime.images import read_image

        name = self.files[index]
        image, self._steps_by_file[name] = read_image(self._folder / name, self._target.image.mode)
        placement = self._target.framing.place((image.height, image.width))
        if math.prod(placement.scaled) > MAX_SCALED_PIXELS:
            raise InputError(f"{self._folder / name} is too long and thin to scale. Cut it up.")
        self._placements[index] = placement
        return {self._spec.name: self._target.array(image)}

    def _check_headers(self, path: Path) -> None:
        """Check every file first, so that a long run does not stop at one that is no image."""
        from mx2onnx.runtime.images import pixel_count

        problems = []
        for name in track(self.files, "file", label="checking"):
            try:
                pixels = pixel_count(self._folder / name)
            except InputError as error:
                problems.append(str(error))
                continue
            if not self._target.framing.scales and pixels > MAX_OWN_PIXELS:
                raise InputError(
                    f"{self._folder / name} has {pixels:,} pixels, and {self._spec} does not say "
                    f"what to scale it to. Give the height and width with {argument('size')}.",
                    Give("size"),
                )
        if len(problems) > 1:
            count = len(problems)
            raise InputError(f"{count} images in {path} cannot be read{listing(problems)}".rstrip())
        if problems:
            raise InputError(problems[0])


def _is_distorted(placement: Placement) -> bool:
    across, down = np.divide(placement.scaled, placement.photo)
    return not math.isclose(across, down, rel_tol=0.02)

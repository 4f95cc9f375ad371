"""From a picture to the numbers that a model's input takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.bundle.settings import shown
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.runtime.framing import Framing, Sides, keeps_ratio
from mx2onnx.source.recipes import Normalization

if TYPE_CHECKING:
    from PIL.Image import Image

Numbers: TypeAlias = float | Sequence[float] | str | None  # A string has commas between them.
Size: TypeAlias = int | Sequence[int] | str | None  # The height, then the width.

MAX_OWN_PIXELS = 2**22  # A camera's photo at full size takes gigabytes in a network's first layers.
MAX_SCALED_PIXELS = 2**27
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Pixels:
    """The settings for a model's images, from the user or a bundle. None means not given."""

    mean: Numbers = None
    std: Numbers = None
    bgr: bool | None = None
    size: Size = None
    resize: str | None = None
    filter: str | None = None

    @property
    def is_empty(self) -> bool:
        return all(value is None or value is False for value in vars(self).values())

    @property
    def normalizes(self) -> bool:
        return self.mean is not None or self.std is not None

    def over(self, other: Self) -> Self:
        """These settings, with those of `other` where these have none."""
        return replace(other, **{key: each for key, each in vars(self).items() if each is not None})


@dataclass(frozen=True)
class ImageSpec:
    """A graph's one input, read as an image's."""

    spec: TensorSpec
    layout: str  # A letter of NCHW for each axis.

    @classmethod
    def of(cls, specs: Sequence[TensorSpec]) -> Self:
        if len(specs) != 1 or (layout := _layout_of(specs[0])) is None:
            raise InputError(
                "images fit a graph with one input, which has a height, a width and 1, 3 or 4 "
                f"channels. This one takes {' '.join(map(str, specs))}. Give it arrays in an .npz."
            )
        return cls(specs[0], layout)

    @property
    def channels(self) -> int:
        return int(self._dims.get("C") or 1)

    @property
    def mode(self) -> str:
        """Pillow's mode for this number of channels."""
        return _MODES[self.channels]

    @property
    def takes_floats(self) -> bool:
        return np.dtype(self.spec.dtype).kind == "f"

    @property
    def is_fixed(self) -> bool:
        return all(isinstance(side, int) for side in self._sides)

    def known_size(self, examples: Mapping[str, int]) -> Sides | None:
        """The size that the input fixes, or else the one in the model's example sizes."""
        height, width = (examples.get(dim) if isinstance(dim, str) else dim for dim in self._sides)
        return (height, width) if height and width else None

    def keeping_fixed(self, sides: Sides) -> Sides:
        """These sides, except where the input fixes one."""
        pairs = zip(self._sides, sides, strict=True)
        height, width = (dim if isinstance(dim, int) else side for dim, side in pairs)
        return height, width

    def size(self, given: Size, examples: Mapping[str, int]) -> Sides | None:
        """The height and width to scale images to, or None if each keeps its own."""
        if given is None:
            size = self.known_size(examples)
            if size is None and any(isinstance(side, int) for side in self._sides):
                problem = f"{self.spec} has one free side."
                raise InputError(
                    f"{problem} Give the height and width with {argument('size')}.", Give("size")
                )
            return size
        sides = _parse_numbers(
            "size", given.replace("x", ",") if isinstance(given, str) else given, 2
        )
        size = int(sides[0]), int(sides[-1])
        if any(side % 1 for side in sides) or min(size) < 1 or math.prod(size) > MAX_SCALED_PIXELS:
            raise InputError(
                f"{argument('size')} must be a height and a width in pixels, not {given!r}."
            )
        if self.keeping_fixed(size) != size:
            raise InputError(
                f"{argument('size')} is {size[0]} by {size[1]}, but the graph takes {self.spec}."
            )
        return size

    def normalization(self, pixels: Pixels) -> Normalization:
        mean = _parse_numbers("mean", 0 if pixels.mean is None else pixels.mean, self.channels)
        std = _parse_numbers("std", 1 if pixels.std is None else pixels.std, self.channels)
        if min(std) <= 0:
            raise InputError(f"{argument('std')} must be above 0, not {shown(std)}.")
        if _has_fractions(mean + std) and max(map(abs, mean + std)) > 1:
            raise InputError(
                f"{argument('mean')} and {argument('std')} must both be for pixels from 0 to 255, "
                f"or both for pixels from 0 to 1. They are {shown(mean)} and {shown(std)}. Pixels "
                f"are divided by {argument('std')}."
            )
        if not self.takes_floats and (any(mean) or set(std) != {1}):
            raise InputError(
                f"{self.spec} takes the pixels as they are, so it cannot have a mean of "
                f"{shown(mean)} and a std of {shown(std)}. Leave out {argument('mean')} and "
                f"{argument('std')}."
            )
        return Normalization(mean, std)

    def as_batch(self, image: Array) -> Array:
        """A batch of one, from [height, width, channels]."""
        axes = ["NHWC".index(letter) for letter in self.layout]
        absent = [axis for axis in range(4) if axis not in axes]
        array = image[None].transpose(*absent, *axes)
        return np.ascontiguousarray(array.reshape(array.shape[len(absent) :]))

    def blank(self, sides: Sides) -> Array:
        """The smallest batch of black images of this size."""
        sizes = self._dims | dict(zip("HW", sides, strict=True))
        return np.zeros([n if isinstance(n, int) else 1 for n in sizes.values()], self.spec.dtype)

    @property
    def _dims(self) -> dict[str, int | str | None]:
        return dict(zip(self.layout, self.spec.shape, strict=True))

    @property
    def _sides(self) -> list[int | str | None]:
        return [self._dims["H"], self._dims["W"]]


@dataclass(frozen=True)
class ImageInput:
    """All that it takes to turn an image into the graph's input."""

    image: ImageSpec
    framing: Framing
    bgr: bool
    normalization: Normalization
    is_framed_by_default: bool

    @classmethod
    def of(cls, specs: Sequence[TensorSpec], pixels: Pixels, examples: Mapping[str, int]) -> Self:
        image = ImageSpec.of(specs)
        if pixels.bgr and image.channels == 1:
            raise InputError(
                f"{argument('bgr', True)} is for colour, and {image.spec} has one channel."
            )
        size = image.size(pixels.size, {} if keeps_ratio(pixels.resize) else examples)
        framing = Framing.of(pixels.resize, size, pixels.filter)
        return cls(
            image, framing, bool(pixels.bgr), image.normalization(pixels), pixels.resize is None
        )

    @property
    def divisor(self) -> int:
        """What the bytes are divided by before the mean is subtracted."""
        return _pixel_divisor(self.normalization)

    def array(self, image: "Image | Array") -> Array:
        """A batch of one, from an image in the input's mode."""
        array = self.framing.apply(np.atleast_3d(np.asarray(image)))
        if self.bgr:
            array = array[..., [2, 1, 0, 3][: self.image.channels]]
        mean, std = (np.array(numbers, np.float32) for numbers in self.normalization)
        return self.image.as_batch((array.astype(np.float32) / self.divisor - mean) / std)

    def __str__(self) -> str:
        mode, (mean, std) = self.image.mode, self.normalization
        steps = [
            mode.replace("RGB", "BGR") if self.bgr else mode.replace("L", "grey"),
            str(self.framing),
            "from 0 to 255" if self.divisor == 1 else "divided by 255",
            f"minus {shown(mean)}" if any(mean) else "no mean subtracted",
            f"divided by {shown(std)}" if set(std) != {1} else "not scaled",
        ]
        return f"{'; '.join(steps)}; as {self.image.layout} in {self.image.spec.dtype}"


def in_bytes(normalization: Normalization) -> Array:
    """The mean and the std, on the scale of pixels from 0 to 255."""
    return np.array(np.broadcast_arrays(*normalization), np.float64) * _pixel_divisor(normalization)


def takes_images(specs: Sequence[TensorSpec]) -> bool:
    """Whether the one input is clearly an image. Without a channel axis, it may be a series."""
    return len(specs) == 1 and _layout_of(specs[0]) not in (None, "NHW")


def _layout_of(spec: TensorSpec) -> str | None:
    shape = spec.shape
    if len(shape) == 4:
        fitting = [name for name in ("NCHW", "NHWC") if shape[name.index("C")] in _MODES]
        return next(iter(fitting), None)
    if len(shape) != 3:
        return None
    if shape[2] in _MODES:
        return "HWC"
    return "CHW" if shape[0] in (3, 4) else "NHW"


def _pixel_divisor(normalization: Normalization) -> int:
    return 255 if _has_fractions(normalization.mean + normalization.std) else 1


def _has_fractions(numbers: Sequence[float]) -> bool:
    return any(0 < abs(number) < 1 for number in numbers)


def _parse_numbers(name: str, given: Numbers, most: int) -> tuple[float, ...]:
    words = given.strip("[]()").replace(",", " ").split() if isinstance(given, str) else given
    try:
        numbers = np.array(words, np.float64).reshape(-1)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if len(numbers) not in (1, most) or not (abs(numbers) <= np.finfo(np.float32).max).all():
        several = f", or {most} with commas between them" if most > 1 else ""
        raise InputError(f"{argument(name)} must be one number{several}, not {given!r}.")
    return tuple(numbers.tolist())

"""Bringing a photo to the size that a model takes, and finding a box in the photo again."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.runtime.filters import FILTERS, PILLOW, scale

Sides = tuple[int, int]  # The height, then the width.

_SIDE = r"[1-9][0-9]{0,3}"
_RESIZE = re.compile(rf"stretch|pad|crop(:{_SIDE})?|short:{_SIDE},{_SIDE}")
_CROP_MARGIN = Fraction(256, 224)  # Gluon's for ImageNet, which GluonCV keeps at any size.


def keeps_ratio(resize: str | None) -> bool:
    """Whether this mode keeps each photo's aspect ratio, and so gives each its own size."""
    return str(resize).startswith("short")


class Placement(NamedTuple):
    """Where a photo lies in a model's input."""

    photo: Sides
    scaled: Sides
    corner: Sides  # The scaled photo's top and left, which a crop puts outside the input.
    frame: Sides  # The input's size.

    def in_photo(self, boxes: Array) -> Array:
        """Convert boxes x1, y1, x2, y2 from the input's coordinates to the photo's."""
        photo, scaled, corner = (np.tile(sides[::-1], 2) for sides in self[:3])
        return np.asarray((boxes - corner) * photo / scaled)


@dataclass(frozen=True)
class Framing:
    """How a photo is scaled, and then cropped or padded."""

    mode: str  # "stretch", "crop", "pad" or "short".
    sides: tuple[int, ...]  # The numbers after the mode's name.
    size: Sides | None  # None if each photo gets a size of its own.
    filter: str

    @classmethod
    def of(cls, resize: str | None, size: Sides | None, filter: str | None) -> Self:
        if resize is not None and not _RESIZE.fullmatch(str(resize)):
            raise InputError(
                f"{argument('resize')} must be stretch, crop, pad, crop:SHORTER_SIDE or "
                f"short:SHORTER_SIDE,LONGEST, not {resize!r}."
            )
        if filter is not None and filter not in FILTERS:
            raise InputError(
                f"{argument('filter')} must be one of {', '.join(FILTERS)}, not {filter!r}."
            )
        mode, *numbers = re.split("[:,]", resize or "stretch")
        sides = tuple(map(int, numbers))
        if resize is not None and mode != "short" and size is None:
            raise InputError(
                f"{argument('resize', resize)} needs a height and a width. Give them with "
                f"{argument('size')}.",
                Give("size"),
            )
        if mode == "short" and size is not None:
            raise InputError(
                f"{argument('resize', resize)} gives each photo a size of its own, but this one "
                f"is {size[0]} by {size[1]}."
            )
        if size and sides and sides[0] < min(size):
            raise InputError(
                f"{argument('resize', resize)} leaves too little for a crop of {min(size)}."
            )
        return cls(mode, sides, size, filter or ("bilinear" if resize else f"{PILLOW}bicubic"))

    @property
    def scales(self) -> bool:
        return self.size is not None or self.mode == "short"

    def place(self, photo: Sides) -> Placement:
        scaled = self._scaled_size(photo)
        frame = self.size or scaled
        # When the margin is odd, MXNet truncates the offset, and code that uses Pillow rounds it.
        whole = round if self.filter.startswith(PILLOW) else int
        top, left = (whole((outer - inner) / 2) for outer, inner in zip(frame, scaled, strict=True))
        return Placement(photo, scaled, (top, left), frame)

    def apply(self, image: Array) -> Array:
        """`image` is [height, width, channels] in bytes. Padding is black."""
        photo = image.shape[0], image.shape[1]
        _, scaled, (top, left), (height, width) = self.place(photo)
        image = scale(image, scaled, self.filter)
        if self.mode == "pad":
            margins = (top, height - scaled[0] - top), (left, width - scaled[1] - left), (0, 0)
            return np.pad(image, margins)
        return image[-top : height - top, -left : width - left]

    def __str__(self) -> str:
        if self.mode == "short":
            how = "the shorter side scaled to {}, or the longer to {} if that is less"
            return f"{how.format(*self.sides)} ({self.filter})"
        if self.size is None:
            return "each at its own size"
        how = {"stretch": "stretched", "pad": "scaled and padded"}.get(self.mode, "")
        how = how or "scaled to cover {} by {}, and cropped".format(*self.size_before_crop())
        return "{} to a height of {} and a width of {} ({})".format(how, *self.size, self.filter)

    def _scaled_size(self, photo: Sides) -> Sides:
        if self.mode == "short":
            short, longest = self.sides
            factor = short / min(photo)
            factor = longest / max(photo) if round(factor * max(photo)) > longest else factor
            height, width = (round(side * factor) for side in photo)
        elif self.size is None or self.mode == "stretch":
            height, width = self.size or photo
        elif self.mode == "pad":
            ratio = min(map(Fraction, self.size, photo))
            height, width = (round(side * ratio) for side in photo)
        else:
            ratio = max(map(Fraction, self.size_before_crop(), photo))
            height, width = (int(side * ratio) for side in photo)
        return max(height, 1), max(width, 1)

    def size_before_crop(self) -> list[int]:
        assert self.size is not None
        margin = Fraction(self.sides[0], min(self.size)) if self.sides else _CROP_MARGIN
        return [math.ceil(side * margin) for side in self.size]

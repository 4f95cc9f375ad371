"""Saying in the user's terms that a model does not run at an image's size."""

from collections.abc import Mapping, Sequence

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.runtime.framing import Sides
from mx2onnx.runtime.independence import Run
from mx2onnx.runtime.pixels import ImageSpec, takes_images

_USUAL_SIDES = (224, 299, 227, 112, 28, 32, 64, 96, 100, 128, 256, 300, 416, 512)


def require_image_size(specs: Sequence[TensorSpec], feeds: Mapping[str, Array], run: Run) -> None:
    """Raise an error about the images' size if the graph fails on blank images of that size too."""
    if not takes_images(specs) or (image := ImageSpec.of(specs)).is_fixed:
        return
    if "batch" in str(image.spec.shape[image.layout.index("H")]):  # A series of three channels.
        return
    shape = feeds[image.spec.name].shape
    height, width = (shape[image.layout.index(side)] for side in "HW")

    def runs(sides: Sides) -> bool:
        try:
            run({image.spec.name: image.blank(sides)})
        except InputError:
            return False
        return True

    if runs((height, width)):
        return
    usual = dict.fromkeys(image.keeping_fixed((side, side)) for side in _USUAL_SIDES)
    working = next(filter(runs, usual), None)
    known = "It does run at {} by {}. ".format(*working) if working else ""
    raise InputError(
        f"the model cannot take a height of {height} and a width of {width}. {known}"
        f"Give images the size that it was trained at, with {argument('size')}.",
        Give("size"),
    ) from None

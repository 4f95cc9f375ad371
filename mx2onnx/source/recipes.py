"""What Gluon and GluonCV do to a photo before it reaches a model of their zoos."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple


class Normalization(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]


RAW = Normalization((0,), (1,))
UNIT = Normalization((0,), (255,))
SIGNED = Normalization((127.5,), (127.5,))
CENTRED = Normalization((123.68, 116.78, 103.94), (1,))
IMAGENET = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CIFAR = Normalization((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))


@dataclass(frozen=True)
class Recipe:
    title: str
    resize: str | None = None  # This and `filter` apply to an input of a fixed size.
    filter: str | None = None
    side: int | None = None  # The default size, if neither the graph nor the user fixes one.
    short: tuple[int, int] | None = None  # A detector's shorter and longest side, if it is free.
    choices: tuple[tuple[int, int], ...] = ()  # For `short`, if the zoo's models differ in it.
    normalization: Normalization = IMAGENET
    is_named: bool = True  # False if only the names of the layers suggest it.


_CLASSIFIER = Recipe("Gluon's ImageNet recipe", "crop", "bilinear", 224)
_CIFAR = Recipe("GluonCV's CIFAR recipe", "stretch", "bilinear", 32, normalization=CIFAR)
_SSD_300, _SSD_512, _RCNN_VOC, _RCNN_COCO = (300, 1024), (512, 1024), (600, 1000), (800, 1333)
_SSD = Recipe(
    "GluonCV's SSD recipe", "stretch", "auto", short=_SSD_512, choices=(_SSD_300, _SSD_512)
)
_YOLO = Recipe("GluonCV's YOLO recipe", "stretch", "auto", short=(416, 1024))
_CENTER_NET = Recipe("GluonCV's CenterNet recipe", "pad", "bilinear", short=(512, 1024))
_RCNN = Recipe(
    "GluonCV's R-CNN recipe",
    "stretch",
    "bilinear",
    short=_RCNN_VOC,
    choices=(_RCNN_VOC, _RCNN_COCO),
)
SEGMENTER = Recipe("GluonCV's segmentation recipe", "crop", "pillow-bilinear")

# The first match counts. Models of pose, video, depth and tracking need more than a scaled photo.
_BY_NAME = {
    "pose|kinetics|ucf101|hmdb51|sthsthv2|monodepth|siamrpn": None,
    "^cifar": _CIFAR,
    "^ssd_300": replace(_SSD, short=_SSD_300),
    "^ssd": _SSD,
    "^yolo": _YOLO,
    "^center_net": _CENTER_NET,
    "rcnn": _RCNN,
    "^(fcn|psp|deeplab|icnet|fastscnn|danet)|^hrnet.*_s$": SEGMENTER,
    "_custom$": None,
    "^(inceptionv3|xception)": replace(_CLASSIFIER, side=299),
    "^resnest101": replace(_CLASSIFIER, side=256),
    "^resnest200": replace(_CLASSIFIER, side=320),
    "^resnest269": replace(_CLASSIFIER, side=416),
    "": _CLASSIFIER,
}
# Gluon starts a layer's name with that of its block's class, and a count.
_BY_PREFIX = {
    r"cifar(resnetv[12]|wideresnet|resnext)\d": _CIFAR,
    r"(inception3|xception(65|71))\d": replace(_CLASSIFIER, side=299),
    r"(se_)?resnetv[12](\d|[b-es]_)": _CLASSIFIER,
    r"(alexnet|darknetv3|densenet|googlenet|resnext|senet|squeezenet|vgg)\d": _CLASSIFIER,
    r"_?mobilenet(v[23])?\d": _CLASSIFIER,
    r"ssd\d": _SSD,
    r"yolov3\d": _YOLO,
    r"centernet\d": _CENTER_NET,
    r"(faster|mask|doublehead)rcnn\d": _RCNN,
}
_SHORT_BY_NAME = {
    "ssd_300": _SSD_300,
    "ssd_512": _SSD_512,
    "rcnn.*_voc": _RCNN_VOC,
    "rcnn.*resnest269": (864, 1440),
    "rcnn.*_coco": _RCNN_COCO,
}
_EXPORTED = re.compile(r"_defaultpreprocess\d+_init_mean")


def zoo_recipe(name: str) -> Recipe | None:
    return next(recipe for pattern, recipe in _BY_NAME.items() if re.search(pattern, name.lower()))


def recipe_of_export(weights: Iterable[str], model: str) -> Recipe | None:
    """The recipe of a classifier to which GluonCV's `export_block` added its preprocessing."""
    recipe = zoo_recipe(model)
    if recipe is None or recipe.side is None or not any(map(_EXPORTED.match, weights)):
        return None
    return replace(recipe, title=f"{recipe.title}, as export_block wrote it", is_named=False)


def recipe_of_layer(layer: str, model: str) -> Recipe | None:
    """The recipe that a layer's name suggests. Only the `model`'s name tells some sizes."""
    recipe = next((each for start, each in _BY_PREFIX.items() if re.match(start, layer)), None)
    if recipe is None:
        return None
    named = (short for pattern, short in _SHORT_BY_NAME.items() if re.search(pattern, model))
    short = next(named, None) if recipe.choices else recipe.short
    title = f"{recipe.title}, by the names of the layers"
    return replace(recipe, title=title, short=short, is_named=False)

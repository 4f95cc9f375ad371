"""The preprocessing and the class names that go with a block of the Gluon or GluonCV zoo."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from mx2onnx.errors import MissingDependencyError
from mx2onnx.gluon.vision import load_gluoncv
from mx2onnx.source.recipes import CIFAR, SEGMENTER, Recipe, zoo_recipe

_CIFAR_10 = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
_IMAGENET_CLASSES = 1000
_DATASETS = {"voc": "pascal_voc", "coco": "coco", "ade": "ade20k", "citys": "citys"}


def block_recipe(name: str, block: Any) -> Recipe | None:
    recipe = zoo_recipe(name)
    if recipe and hasattr(block, "max_size"):  # Each R-CNN has sizes of its own.
        short = block.short[-1] if isinstance(block.short, tuple | list) else block.short
        return replace(recipe, short=(short, block.max_size))
    return recipe


def class_names(block: Any) -> tuple[str, ...]:
    """The names that a GluonCV block holds. If it was built from a count, they are numbers."""
    names = getattr(block, "classes", None)
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) for name in names):
        return ()
    lines = tuple(" ".join(name.split()) for name in names)
    return lines if all(lines) else ()


def zoo_labels(name: str, classes: int | None) -> tuple[str, ...]:
    """The labels of the dataset that a classifier or a segmenter is for, if their number fits."""
    recipe = zoo_recipe(name)
    labels: tuple[str, ...] = ()
    if recipe and recipe.normalization == CIFAR:
        return _CIFAR_10 if classes == len(_CIFAR_10) else ()
    with suppress(MissingDependencyError):  # Gluon has no list of ImageNet's.
        if recipe == SEGMENTER and (dataset := _DATASETS.get(name.lower().split("_")[-1])):
            labels = tuple(load_gluoncv().data.datasets[dataset].CLASSES)
        elif recipe and recipe.side and classes == _IMAGENET_CLASSES:
            labels = tuple(load_gluoncv().data.ImageNet1kAttr().classes)
    return labels if classes == len(labels) else ()

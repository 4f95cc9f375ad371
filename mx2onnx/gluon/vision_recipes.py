"""What a block of the Gluon or GluonCV zoo knows of its photos and of its classes."""

import importlib
from dataclasses import replace
from typing import Any

from mx2onnx.errors import MissingDependencyError
from mx2onnx.gluon.vision import load_gluoncv
from mx2onnx.source.recipes import CIFAR, Recipe, zoo_recipe

_CIFAR_10 = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
_IMAGENET_CLASSES = 1000


def block_recipe(name: str, block: Any) -> Recipe | None:
    recipe = zoo_recipe(name)
    if recipe and hasattr(block, "max_size"):  # Each R-CNN has sizes of its own.
        short = block.short[-1] if isinstance(block.short, tuple | list) else block.short
        return replace(recipe, short=(short, block.max_size))
    return recipe


def class_names(block: Any) -> tuple[str, ...]:
    """GluonCV's blocks carry them. One that was built from a count has only numbers."""
    names = getattr(block, "classes", None)
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) for name in names):
        return ()
    lines = tuple(" ".join(name.split()) for name in names)
    return lines if all(lines) and not all(map(str.isdecimal, lines)) else ()


def zoo_labels(name: str, classes: int | None) -> tuple[str, ...]:
    """A classifier's are those of its recipe's data set, if it has as many classes."""
    recipe = zoo_recipe(name)
    if recipe is None or recipe.side is None:
        return ()
    if recipe.normalization == CIFAR:
        return _CIFAR_10 if classes == len(_CIFAR_10) else ()
    if classes != _IMAGENET_CLASSES:
        return ()
    try:
        load_gluoncv()  # Gluon has no list of them.
    except MissingDependencyError:
        return ()
    return tuple(importlib.import_module("gluoncv.data").ImageNet1kAttr().classes)

"""Finding the task that trains a bundle."""

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.family import load_family
from mx2onnx.errors import InputError, argument
from mx2onnx.training.recipe import TASK_FIELDS, Recipe
from mx2onnx.training.tasks.base import Task


def task_for(bundle: Bundle, recipe: Recipe) -> Task:
    """The family's task. An option that it would ignore is an error."""
    kind: type[Task] | None = load_family(bundle).task(bundle)
    if kind is None:
        raise InputError(
            f"`train` cannot train {bundle.folder}, which holds a model of the "
            f"{bundle.manifest.family} family. See docs/training.md for those that it can."
        )
    others = TASK_FIELDS - {*kind.files, *(f"valid_{field}" for field in kind.files), *kind.options}
    if unused := sorted(argument(field) for field in others if getattr(recipe, field) is not None):
        raise InputError(
            f"{', '.join(unused)} cannot be used with {kind.description}, "
            f"which trains on {' and '.join(map(argument, kind.files))}."
        )
    return kind(bundle, recipe)

"""A trainer's state on disk: an .npz file of plain arrays, one of which holds JSON."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, JsonValue, NonNegativeFloat, NonNegativeInt, ValidationError

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, listing
from mx2onnx.runtime.feeds import read_arrays, write_arrays
from mx2onnx.source.weights import shape_problems
from mx2onnx.training.optimizers import WEIGHTS

FORMAT_VERSION = 2  # Version 1 has no `best`.
_PROGRESS, _BEST = "progress.json", "best/"


class _Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Best(BaseModel):
    """The validation with the lowest loss."""

    step: NonNegativeInt
    loss: float
    since: NonNegativeInt = 0  # How many came after it.
    weights: dict[str, Any] = Field(default={}, exclude=True)  # Empty for the starting ones.


class Progress(_Versioned):
    seed: NonNegativeInt
    step: NonNegativeInt = 0  # Updates.
    batches: NonNegativeInt = 0
    waiting_batches: NonNegativeInt = 0  # Those whose gradients await the next update.
    waiting_labels: NonNegativeFloat = 0
    best: Best | None = None
    notes: JsonValue = None


def write_checkpoint(path: Path, progress: Progress, arrays: Mapping[str, Array]) -> None:
    best = progress.best.weights if progress.best else {}
    current = progress.model_copy(update={"format_version": FORMAT_VERSION})
    text = np.frombuffer(current.model_dump_json().encode(), np.uint8)
    write_arrays(path, {_PROGRESS: text, **arrays} | {_BEST + name: best[name] for name in best})


def is_checkpoint(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{_PROGRESS}.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def read_checkpoint(path: Path, into: Mapping[str, Array]) -> Progress:
    """Fill the arrays, or change none of them."""
    arrays = read_arrays(path)
    try:
        text = arrays.pop(_PROGRESS).tobytes()
        if (version := _Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade mx2onnx."
            )
        progress = Progress.model_validate_json(text)
    except (KeyError, ValidationError):
        raise InputError(f"{path} is not a training checkpoint, or is damaged.") from None
    shapes = {name: array.shape for name, array in into.items()}
    kept = [name.removeprefix(f"{WEIGHTS}/") for name in into if name.startswith(f"{WEIGHTS}/")]
    kept = kept if progress.best and progress.best.step else []
    shapes |= {_BEST + name: shapes[f"{WEIGHTS}/{name}"] for name in kept}
    if problems := shape_problems(arrays, shapes):
        raise InputError(
            f"{path} does not fit this training{listing(problems, 6)}"
            "Use the model, the optimizer and the choice of weights that it was saved with."
        )
    for name, array in into.items():
        array[...] = arrays[name]
    if progress.best:
        progress.best.weights = {name: arrays[_BEST + name] for name in kept}
    return progress

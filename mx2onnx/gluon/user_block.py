"""Building a user's own block around their weights. Only the code that they name is run."""

import importlib
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.gluon.fit_weights import load_checked_weights, weight_problems, wrong_weights
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.save_block import is_block


def build_user_block(
    named: str, stored: Mapping[str, Array], origin: str, classes: int | None
) -> Any:
    """Build the block that `FILE.py:FUNCTION` or `MODULE:FUNCTION` names, and load its weights."""
    home, _, name = named.rpartition(":")
    if not home or not name.isidentifier():
        raise _wrong_block(
            f"cannot read {argument('block', named)}. Write FILE.py:FUNCTION, where the function "
            "takes no arguments and returns the block."
        )
    path = Path(home).expanduser()
    is_file = path.suffix == ".py" or path.is_file()
    if is_file and not path.is_file():
        raise _wrong_block(f"{home} does not exist. Check the path in {argument('block')}.")
    mx, search = load_mxnet(), sys.path.copy()
    if is_file:  # It may import its neighbours, as a script can.
        sys.path.insert(0, str(path.resolve().parent))
    try:
        with mx.name.NameManager():  # So that the block gets the prefix that it had in training.
            found = runpy.run_path(str(path)) if is_file else vars(importlib.import_module(home))
            block = function = found.get(name)
            is_built = is_block(function) and not isinstance(function, type)
            if callable(function) and not is_built:
                block = function() if classes is None else function(classes=classes)
    except (Exception, SystemExit) as error:  # It is the user's code.
        raise _wrong_block(f"{named} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path[:] = search
    if not callable(function):
        raise _wrong_block(f"{home} has no function {name}. Check the name in {argument('block')}.")
    if not is_block(block):
        raise _wrong_block(f"{named} must return a Block, not {type(block).__name__}.")
    if problems := weight_problems(block, stored):
        advice = "Build the block as it was built for training."
        raise wrong_weights(origin, named, problems, advice, Give("block"))
    load_checked_weights(block, stored)
    return block


def _wrong_block(message: str) -> InputError:
    return InputError(message, Give("block"))

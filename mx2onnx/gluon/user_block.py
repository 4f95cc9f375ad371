"""Building a user's own block around their weights. Only the code that they name is run."""

import importlib
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, argument
from mx2onnx.gluon.load_weights import load_fitting, misfit, weight_problems
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.save_block import is_block


def build_user_block(
    named: str, stored: Mapping[str, Array], origin: str, classes: int | None
) -> Any:
    """`named` is `FILE.py:FUNCTION`, or has a module in place of the file."""
    home, _, name = named.rpartition(":")
    if not home or not name.isidentifier():
        raise InputError(
            f"cannot read {argument('block', named)}. Write FILE.py:FUNCTION, where the function "
            "takes no arguments and returns the block."
        )
    path = Path(home).expanduser()
    is_file = path.suffix == ".py" or path.is_file()
    if is_file and not path.is_file():
        raise InputError(f"{home} does not exist. Check the path in {argument('block')}.")
    mx, search = load_mxnet(), sys.path.copy()
    sys.path[:0] = [str(path.resolve().parent)] * is_file  # As for a script, which has siblings.
    try:
        with mx.name.NameManager():  # So that the block gets the prefix that it had in training.
            found = runpy.run_path(str(path)) if is_file else vars(importlib.import_module(home))
            function = found.get(name)
            keywords = {} if classes is None else {"classes": classes}
            block = function if is_block(function) and not isinstance(function, type) else None
            block = function(**keywords) if block is None and callable(function) else block
    except (Exception, SystemExit) as error:  # It is the user's code.
        raise InputError(f"{named} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path[:] = search
    if not callable(function):
        raise InputError(f"{home} has no function {name}. Check the name in {argument('block')}.")
    if not is_block(block):
        raise InputError(f"{named} must return a HybridBlock, not {type(block).__name__}.")
    if problems := weight_problems(block, stored):
        raise misfit(origin, named, problems, "Build the block as it was built for training.")
    load_fitting(block, stored)
    return block

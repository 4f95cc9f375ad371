"""Finding the family that a model belongs to. A family is imported only when it is asked for."""

import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mx2onnx.bundle.family import family_homes
from mx2onnx.errors import Give, InputError, UnsupportedError, argument
from mx2onnx.families.base import Family
from mx2onnx.source.archives import Archives
from mx2onnx.source.locate import Checkpoint, Claims, locate, names_symbol, symbol_named_like
from mx2onnx.source.params import read_params
from mx2onnx.source.sagemaker import graphless_model


def zoo_family(name: str) -> Family | None:
    return next((family for family in every_family() if name in family.zoo_names), None)


def folder_family(folder: Path) -> Family | None:
    return next((family for family in every_family() if family.takes_folder(folder)), None)


def folder_claims() -> Claims:
    every = list(every_family())
    return lambda folder: any(family.takes_folder(folder) for family in every)


def find_checkpoint(path: Path, params: Path | None, archives: Archives) -> Checkpoint:
    """The files that `path` stands for, on disk for as long as `archives` is in use."""
    claims = folder_claims()
    # An archive in a folder is the model only if nothing else is.
    as_it_is = path.is_dir() and (params is not None or names_symbol(path))
    found = locate(path if as_it_is else archives.model(path, claims), params, claims)
    if found.params and not found.symbol:
        # Weights that a family knows need no symbol, so a likely one must not take them from it.
        likely = symbol_named_like(found.params)
        if likely and family_taking(found) is None:
            return replace(found, symbol=likely)
    return found


def family_taking(checkpoint: Checkpoint) -> Family | None:
    if checkpoint.claimed:
        return folder_family(checkpoint.folder)
    return next((family for family in every_family() if family.takes(checkpoint)), None)


def checkpoint_family(checkpoint: Checkpoint) -> Family:
    if (family := family_taking(checkpoint)) is None:
        params = checkpoint.params
        if params and (known := graphless_model(params, read_params(params))):
            raise UnsupportedError(
                f"{params} is {known} There is no graph to convert, or to prove a conversion "
                "against. To use the arrays without MXNet, see docs/migrating-a-folder.md."
            )
        raise InputError(
            f"{checkpoint.params} holds weights without a graph, and they are not those of a "
            "known GluonNLP model. Name its -symbol.json as the model, and this file with "
            f"{argument('params')}. For a model of the Gluon or GluonCV zoo, give its name in "
            "place of the symbol. For a block of your own, name a function that builds it: "
            f"{argument('block', 'FILE.py:FUNCTION')}.",
            Give("block"),
        )
    return family


def every_family() -> Iterator[Family]:
    return map(pkgutil.resolve_name, family_homes().values())

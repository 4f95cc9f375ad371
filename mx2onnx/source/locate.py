"""Finding a model's files from what the user named: a file, a checkpoint prefix or a folder."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from mx2onnx.errors import Give, InputError, argument, listing, warn
from mx2onnx.files.reading import is_npz
from mx2onnx.source.pairing import (
    PARAMS_SUFFIX,
    SYMBOL_SUFFIX,
    SymbolIndex,
    is_symbol,
    is_weights,
    symbol_prefix,
)
from mx2onnx.source.sagemaker import without_states

_VOCABS = ("*.vocab", "*vocab*.json")
# The usual names of each kind of file, by the argument that names such a file explicitly.
PATTERNS = {
    "params": ("*.params",),
    "vocab": _VOCABS,
    "tgt_vocab": _VOCABS,
    "bpe": ("*.codes", "*.bpe"),
    "log": ("train_transformer.log", "finetune_squad.log", "log_*.txt"),
}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    symbol: Path | None  # Gluon's `save_parameters` writes weights without a graph.
    params: Path | None
    folder: Path  # Where its vocabulary and other files are looked for.
    # Whether a family takes the whole folder and finds its own files. `params` is then the user's.
    claimed: bool = False


Claims: TypeAlias = Callable[[Path], bool]  # Whether some family takes a folder as a whole.


def no_claims(folder: Path) -> bool:
    return False


def locate(
    model: Path, params: Path | None = None, claims: Claims = no_claims, option: str = "params"
) -> Checkpoint:
    """`params` is the weights file that the user named, and `option` the argument that does so."""
    if model.is_dir() and claims(model):
        return Checkpoint(model.resolve().name, None, params, model, claimed=True)
    if not model.is_file():
        symbol = _find_file(Path(f"{model}{SYMBOL_SUFFIX}"))
        if model.is_dir() and (symbol is None or files_ending(model, ".json", PARAMS_SUFFIX)):
            return _in_folder(model, params, option)
        if not (file := symbol or _find_file(Path(f"{model}{PARAMS_SUFFIX}"))):
            raise InputError(
                f"{model} is not a file, a folder, a checkpoint prefix or a zoo name. Check the "
                "path. A model of the Gluon or GluonCV zoo needs its weights as "
                f"{argument('params', to='convert')}."
            )
        model = file
    if not (is_weights(model) or is_npz(model)):
        params = params or _latest_epoch(model, option)
        return Checkpoint(symbol_prefix(model), model, params, model.parent)
    if params is not None and params.resolve() != model.resolve():
        raise InputError(
            f"{model} holds weights, and {argument('params')} names {params} as the weights. "
            "Name a symbol as the model."
        )
    symbol = _symbol_saved_with(model)
    if symbol is None and claims(model.parent):
        return locate(model.parent, model, claims)
    return Checkpoint(model.stem, symbol, model, model.parent)


def names_symbol(model: Path) -> bool:
    """Whether this is the prefix of a symbol's file, with or without an epoch."""
    return _symbol_saved_with(Path(f"{model}{PARAMS_SUFFIX}")) is not None


def symbol_named_like(params: Path) -> Path | None:
    """The likely symbol of weights that were renamed, such as `net-best.params`."""
    return _symbols_beside(params).named_like(params)


def relocate(
    source: Path, before: Mapping[str, Path], claims: Claims = no_claims
) -> dict[str, Path]:
    """Where a model's files are, by role, given `source` and where they were `before`."""
    folder = source if source.is_dir() else source.parent
    namesakes = {role: folder / path.name for role, path in before.items()}
    found = {role: path for role, path in namesakes.items() if path.is_file()}
    if source.exists() and claims(folder):
        return found | ({"params": source} if source.is_file() and is_weights(source) else {})
    if source.is_file():
        found["params" if is_weights(source) or is_npz(source) else "symbol"] = source
    elif not source.is_dir() and not all(p.name.startswith(source.name) for p in found.values()):
        found = {}  # The source is another model's prefix.
    if found and found.keys() >= before.keys():
        return found
    checkpoint = locate(source, found.get("params"), option="source")
    located = {"symbol": checkpoint.symbol, "params": checkpoint.params}
    return {role: path for role, path in located.items() if path is not None} | found


def vocab_files(folder: Path) -> list[Path]:
    return files_in(folder, *_VOCABS)


def only(paths: Sequence[Path], kind: str, advice: str, *remedies: Give) -> Path | None:
    """The one path, or None if there is none. Several are an error."""
    if len(paths) > 1:
        names = listing(path.name for path in paths)
        raise InputError(
            f"{paths[0].parent} holds several files of {kind}{names}{advice}", *remedies
        )
    return paths[0] if paths else None


def files_in(folder: Path, *patterns: str) -> list[Path]:
    # macOS leaves a hidden `._NAME` beside each file that it copies.
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))


def files_ending(folder: Path, *suffixes: str) -> list[Path]:
    """The visible files whose names end in one of these suffixes, in upper or lower case."""
    found = (path for path in folder.glob("[!.]*") if path.name.lower().endswith(suffixes))
    return sorted(path for path in found if path.is_file())


def _find_file(path: Path) -> Path | None:
    """This file, or else one whose name differs from it only in case."""
    if path.is_file():
        return path
    name = path.name.lower()
    return next((p for p in files_ending(path.parent, name) if p.name.lower() == name), None)


def _in_folder(folder: Path, params: Path | None, option: str) -> Checkpoint:
    # Some of SageMaker's algorithms call their weights just `params`.
    weights = files_ending(folder, PARAMS_SUFFIX) or list(filter(is_weights, files_in(folder, "*")))
    weights = without_states(weights)
    symbols = files_ending(folder, SYMBOL_SUFFIX) or [
        path for path in files_ending(folder, ".json") if is_symbol(path)
    ]
    if params is not None and (own := _symbol_saved_with(params)):
        symbols = [path for path in symbols if path.name == own.name] or symbols
    if symbol := only(symbols, "symbols", "Name one as the model."):
        params = params or _latest_epoch(symbol, option)
    params = params or only(weights, "weights", f"Choose with {argument(option)}.", Give(option))
    if symbol is None and params is None:
        raise InputError(f"{folder} holds no *{SYMBOL_SUFFIX} or *.params file. Check the path.")
    return Checkpoint(folder.resolve().name, symbol, params, folder)


def _symbol_saved_with(params: Path) -> Path | None:
    return _symbols_beside(params).saved_with(params)


def _symbols_beside(params: Path) -> SymbolIndex:
    """Opens only the files whose names could fit, since a folder may hold thousands of others."""
    names = (params.name.lower(), params.resolve().name.lower())
    paths = files_ending(params.parent, ".json")
    fitting = (p for p in paths if any(n.startswith(symbol_prefix(p).lower()) for n in names))
    return SymbolIndex(filter(is_symbol, fitting))


def _latest_epoch(symbol: Path, option: str) -> Path | None:
    prefix = symbol_prefix(symbol)
    pattern = re.compile(rf"{re.escape(prefix)}(?:-(\d+))?", re.IGNORECASE)
    paths = [p for p in files_ending(symbol.parent, PARAMS_SUFFIX) if pattern.fullmatch(p.stem)]
    # A prefix in another case may be that of another symbol.
    own = [path for path in paths if path.name.startswith(prefix)] or [
        path for path in paths if _symbol_saved_with(path) == symbol
    ]
    epochs = {int(path.stem[len(prefix) + 1 :] or 0): path for path in own}
    if len(epochs) > 1:
        warn(
            f"Taking {epochs[max(epochs)].name}, the latest of {len(epochs)} epochs. "
            f"Choose another with {argument(option)}."
        )
    return epochs[max(epochs)] if epochs else None

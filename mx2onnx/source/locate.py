"""Finding a model's files from what the user named: a file, a checkpoint prefix or a folder."""

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from mx2onnx.errors import Give, InputError, argument, listing, warn
from mx2onnx.files.reading import PARAMS_MAGIC, is_npz, read_bytes

_VOCABS = ("*.vocab", "*vocab*.json")
# How the files are usually named, by the option that names them otherwise.
PATTERNS = {
    "params": ("*.params",),
    "vocab": _VOCABS,
    "tgt_vocab": _VOCABS,
    "bpe": ("*.codes", "*.bpe"),
    "log": ("train_transformer.log", "finetune_squad.log", "log_*.txt"),
}
_SYMBOL_SUFFIX = "-symbol.json"
_SYMBOL_START = re.compile(rb'"(nodes|arg_nodes)"\s*:\s*\[')


@dataclass(frozen=True)
class Checkpoint:
    name: str
    symbol: Path | None  # Gluon's `save_parameters` writes weights without a graph.
    params: Path | None
    folder: Path  # Where its vocabulary and other files are looked for.
    # A family takes the whole folder and finds its files. `params` is then the user's choice.
    claimed: bool = False


Claims: TypeAlias = Callable[[Path], bool]  # Whether some family takes a folder as a whole.


def nobody(folder: Path) -> bool:
    return False


def locate(model: Path, params: Path | None = None, claims: Claims = nobody) -> Checkpoint:
    """`params` is the weights file that the user named, if any."""
    if model.is_dir() and claims(model):
        return Checkpoint(model.resolve().name, None, params, model, claimed=True)
    symbol = Path(f"{model}{_SYMBOL_SUFFIX}")
    if model.is_dir() and (not symbol.is_file() or files_in(model, "*.json", "*.params")):
        return _in_folder(model, params)
    if not model.is_file() and not symbol.is_file() and Path(f"{model}.params").is_file():
        model = Path(f"{model}.params")  # A prefix with its epoch.
    if model.is_file() and (is_weights(model) or is_npz(model)):
        if params is not None and params.resolve() != model.resolve():
            raise InputError(
                f"{model} holds weights, and {argument('params')} names {params} as the weights. "
                "Name a symbol as the model."
            )
        beside = _symbol_beside(model)
        if beside is None and claims(model.parent):
            return locate(model.parent, model, claims)
        return Checkpoint(model.stem, beside, model, model.parent)
    symbol = model if model.is_file() else symbol
    if not symbol.is_file():
        raise InputError(
            f"{model} is not a file, a folder, a checkpoint prefix or a zoo name. Check the path. "
            f"A model of the Gluon or GluonCV zoo needs its weights as {argument('params')}."
        )
    return Checkpoint(_prefix(symbol), symbol, params or _latest_epoch(symbol), symbol.parent)


def names_symbol(model: Path) -> bool:
    """Whether this is the prefix of a symbol's file, with or without an epoch."""
    return _symbol_beside(Path(f"{model}.params")) is not None


def relocate(source: Path, before: Mapping[str, Path], claims: Claims = nobody) -> dict[str, Path]:
    """Where a model's files are, by role, given `source` and where they were `before`."""
    folder = source if source.is_dir() else source.parent
    namesakes = {role: folder / path.name for role, path in before.items()}
    found = {role: path for role, path in namesakes.items() if path.is_file()}
    if source.exists() and claims(folder):
        return found | ({"params": source} if source.is_file() and is_weights(source) else {})
    if source.is_file():
        found["params" if is_weights(source) else "symbol"] = source
    elif not source.is_dir() and not all(p.name.startswith(source.name) for p in found.values()):
        found = {}  # Another model's prefix.
    if found and found.keys() >= before.keys():
        return found
    checkpoint = locate(source, found.get("params"))
    located = {"symbol": checkpoint.symbol, "params": checkpoint.params}
    return {role: path for role, path in located.items() if path is not None} | found


def _in_folder(folder: Path, params: Path | None) -> Checkpoint:
    name = folder.resolve().name
    # Some of SageMaker's algorithms call their weights just `params`.
    weights = files_in(folder, "*.params") or list(filter(is_weights, files_in(folder, "*")))
    symbols = files_in(folder, f"*{_SYMBOL_SUFFIX}") or [
        path for path in files_in(folder, "*.json") if is_symbol(path)
    ]
    if params is not None and (own := _symbol_beside(params)):
        symbols = [path for path in symbols if path.name == own.name] or symbols
    if symbol := only(symbols, "symbols", "Name one as the model."):
        params = params or _latest_epoch(symbol)
    params = params or only(weights, "weights", f"Choose with {argument('params')}.")
    if symbol is None and params is None:
        raise InputError(f"{folder} holds no *{_SYMBOL_SUFFIX} or *.params file. Check the path.")
    return Checkpoint(name, symbol, params, folder)


def is_weights(path: Path) -> bool:
    if path.suffix in (".params", ".json"):
        return path.suffix == ".params"
    return read_bytes(path, len(PARAMS_MAGIC)) == PARAMS_MAGIC


def is_symbol(path: Path) -> bool:
    """Vocabularies and settings are JSON too."""
    return _SYMBOL_START.search(read_bytes(path, 256)) is not None


def _symbol_beside(params: Path) -> Path | None:
    prefixes = (re.sub(r"-\d+$", "", params.stem), params.stem)
    named = (params.with_name(prefix + _SYMBOL_SUFFIX) for prefix in prefixes)
    plain = (params.with_name(f"{prefix}.json") for prefix in prefixes)
    found = [path for path in named if path.is_file()]
    found += [path for path in plain if path.is_file() and is_symbol(path)]
    return found[0] if found else None


def vocab_files(folder: Path) -> list[Path]:
    return files_in(folder, *_VOCABS)


def only(paths: Sequence[Path], kind: str, advice: str, *remedies: Give) -> Path | None:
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


def _prefix(symbol: Path) -> str:
    named_by_mxnet = symbol.name.endswith(_SYMBOL_SUFFIX)
    return symbol.name.removesuffix(_SYMBOL_SUFFIX) if named_by_mxnet else symbol.stem


def _latest_epoch(symbol: Path) -> Path | None:
    prefix = _prefix(symbol)
    epochs = {
        int(found[1] or 0): path
        for path in files_in(symbol.parent, f"{glob.escape(prefix)}*.params")
        if (found := re.fullmatch(r"(?:-(\d+))?", path.stem.removeprefix(prefix)))
    }
    if len(epochs) > 1:
        latest = epochs[max(epochs)].name
        warn(
            f"Taking {latest}, the latest of {len(epochs)} epochs. Choose another with "
            f"{argument('params')}."
        )
    return epochs[max(epochs)] if epochs else None

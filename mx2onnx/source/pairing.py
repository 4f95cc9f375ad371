"""Telling symbols and weights from other files, and pairing them by their names.

MXNet writes `PREFIX-symbol.json` and `PREFIX-0003.params`. Copies that have passed through
Windows may have these names in another case.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from mx2onnx.files.reading import PARAMS_MAGIC, read_bytes

SYMBOL_SUFFIX, PARAMS_SUFFIX = "-symbol.json", ".params"
START_BYTES = 4096  # Enough of a file to tell what it is.
_NODES = re.compile(r'"(nodes|arg_nodes)"\s*:\s*\[')


def starts_symbol(start: bytes) -> bool:
    """Whether JSON with these first bytes is a symbol. Other tools' graphs have "nodes" too."""
    text = start.decode(json.detect_encoding(start), "ignore")
    return _NODES.search(text[:256]) is not None and ('"op"' in text or '"arg_nodes"' in text)


def is_symbol(path: Path) -> bool:
    """Whether it has MXNet's name for a symbol, or is a `.json` file that starts as one."""
    if path.name.lower().endswith(SYMBOL_SUFFIX):
        return True
    return path.suffix.lower() == ".json" and starts_symbol(read_bytes(path, START_BYTES))


def is_weights(path: Path) -> bool:
    """Whether it has MXNet's name for weights, or starts as they do."""
    if path.suffix.lower() in (PARAMS_SUFFIX, ".json"):
        return path.suffix.lower() == PARAMS_SUFFIX
    return read_bytes(path, len(PARAMS_MAGIC)) == PARAMS_MAGIC


def symbol_prefix(symbol: Path) -> str:
    if symbol.name.lower().endswith(SYMBOL_SUFFIX):
        return symbol.name[: -len(SYMBOL_SUFFIX)]
    return symbol.stem


class SymbolIndex:
    """The symbols of one folder, looked up by the name of a file of weights."""

    def __init__(self, symbols: Iterable[Path]) -> None:
        self._by_name = {symbol.name: symbol for symbol in symbols}
        self._by_lower_name = {name.lower(): symbol for name, symbol in self._by_name.items()}

    def saved_with(self, weights: Path) -> Path | None:
        """`net-symbol.json`, or else `net.json`, for `net-0003.params` and `net.params`."""
        return self._first_of([re.sub(r"-\d+$", "", weights.stem), weights.stem])

    def named_like(self, weights: Path) -> Path | None:
        """`net-symbol.json` for `net-best.params`, and for a link to `net-0003.params`."""
        names = (weights.name, weights.resolve().name)
        prefixes = [name[: dash.start()] for name in names for dash in re.finditer("-", name)]
        found = (self._first_of([prefix]) for prefix in sorted(prefixes, key=len, reverse=True))
        return next(filter(None, found), None)

    def _first_of(self, prefixes: list[str]) -> Path | None:
        names = [prefix + suffix for suffix in (SYMBOL_SUFFIX, ".json") for prefix in prefixes]
        exact = [self._by_name.get(name) for name in names]
        in_any_case = [self._by_lower_name.get(name.lower()) for name in names]
        return next(filter(None, exact + in_any_case), None)

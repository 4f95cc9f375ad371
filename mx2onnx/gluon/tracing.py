"""Tracing a Gluon block to a symbol. This needs neither input sizes nor loaded weights."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.source.symbol import Symbol, parse_symbol


@dataclass(frozen=True)
class Trace:
    symbol: Symbol
    parameters: dict[str, str]  # From a variable's name to the one that `save_parameters` uses.


def trace(block: Any, call: Callable[..., Any], inputs: Sequence[str], prefix: str = "") -> Trace:
    """`call` applies `block` to a symbol for each input. `prefix` is its place in the model."""
    mx = load_mxnet()
    with mx.name.NameManager():  # A fresh one, so that nodes get the same names every time.
        result = call(*map(mx.sym.var, inputs))
    symbol = mx.sym.Group(list(result)) if isinstance(result, list | tuple) else result
    parameters = block._collect_params_with_prefix(prefix)
    names = {parameter.name: name for name, parameter in parameters.items()}
    return Trace(parse_symbol(json.loads(symbol.tojson(), strict=False)), names)

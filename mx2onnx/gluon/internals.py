"""A piece's symbol with live MXNet to run any part of it, for comparing layer by layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mx2onnx.gluon.runner import Runner
from mx2onnx.gluon.tracing import Trace
from mx2onnx.source.symbol import Symbol


@dataclass(frozen=True)
class Internals:
    symbol: Symbol
    call: Callable[..., Any]  # Calls a method of a `Runner` by name, here or in a child process.


def traced_internals(trace: Trace, model: Any) -> Internals:
    """`model` is the block that has the weights."""
    parameters = model._collect_params_with_prefix()
    runner = Runner({variable: parameters[n].data() for variable, n in trace.parameters.items()})
    return Internals(trace.symbol, lambda method, *arguments: getattr(runner, method)(*arguments))

"""From a symbol and its weights to one graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import (
    Give,
    InputError,
    UnsupportedError,
    all_at_once,
    argument,
    listing,
    plural,
    warn,
)
from mx2onnx.families.base import Graph
from mx2onnx.families.symbol.interface import Interface, culprit, find_interface
from mx2onnx.families.symbol.restrictions import restrictions
from mx2onnx.families.symbol.variables import read_variables
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.links import store_links
from mx2onnx.ops.translate import require_translatable, translate_ports
from mx2onnx.source.input_specs import InputSpec
from mx2onnx.source.symbol import Node, Port, Symbol


@dataclass(frozen=True)
class Network:
    symbol: Symbol
    weights: Mapping[str, Array]
    symbol_origin: str  # For messages.
    weights_origin: str | None
    sizes_tried: bool = (
        False  # Whether the original has been seen to run with each free size moved.
    )


@dataclass(frozen=True)
class Assembled:
    graph: Graph
    precision: str | None  # The coarsest floating-point type that it computes in.
    examples: dict[str, int]  # A size at which it is known to run, for some of the free ones.


def assemble(network: Network, given: Sequence[InputSpec], outputs: Sequence[str]) -> Assembled:
    _, interface = all_at_once(
        lambda: require_translatable(network.symbol, network.symbol_origin),
        lambda: _complete_interface(network, given),
    )
    said = (dim for spec in given if not spec.from_files for dim in spec.dims or ())
    asked = {dim for dim in said if isinstance(dim, str)}
    for word, (size, node) in interface.fixed.items():
        if word in asked:
            _say_fixed(word, size, node)
    inputs = interface.inputs
    untold = {dim for spec in given if spec.from_files for dim in spec.dims or ()} - {"batch"}
    while True:
        try:
            g, values = _translate(network, inputs)
        except InputError as error:
            sizes = _fallback_sizes(inputs, asked) if isinstance(error, UnsupportedError) else {}
            if not sizes:
                raise _with_inputs(error, interface, given) from error.__cause__
            fixed = ", ".join(f"{word} at {size}" for word, size in sizes.items())
            warn(f"Fixing {fixed}, after {error}")
        else:
            if network.sizes_tried or not (
                sizes := _implied_sizes(values, interface, inputs, asked, untold)
            ):
                break
        inputs = [
            replace(spec, dims=[sizes.get(str(dim), dim) for dim in spec.dims or ()])
            for spec in inputs
        ]
    precision = _precision(g, values)
    heads = [values[head] for head in network.symbol.heads]
    names = {spec.name for spec in inputs}
    order = [node.name for node in read_variables(network.symbol) if node.name in names]
    graph = Graph(g.model(dict(zip(outputs, heads, strict=True))), order)
    store_links(graph.model, network.symbol, values)
    return Assembled(graph, precision, _examples(inputs))


def _complete_interface(network: Network, given: Sequence[InputSpec]) -> Interface:
    interface = find_interface(network.symbol, network.weights, given)
    symbol, weights = network.symbol_origin, network.weights_origin
    if problems := interface.weight_problems:
        cause = f"{weights} does not hold the weights of {symbol}"
        raise InputError(
            (cause if weights else f"{symbol} has weights, but no .params file lies beside it")
            + listing(problems, len(problems) if weights else 5)
            + f"Name the file that was saved along with the symbol with {argument('params')}. "
            f"If one of these is an input, name it with {argument('inputs')}.",
            Give("params"),
        )
    if unknown := [spec.name for spec in interface.inputs if spec.dims is None]:
        raise InputError(
            f"{symbol} does not tell the shape of {plural(len(unknown), 'input')}{listing(unknown)}"
            "Put its sizes in place of DIMS, with a word for each free one, as in [batch,3]:\n"
            f"  {interface.as_argument()}",
            interface.as_argument(),
        )
    return interface


def _translate(network: Network, inputs: Sequence[InputSpec]) -> tuple[Builder, dict[Port, Value]]:
    g = Builder()
    fed = {spec.name: g.input(spec.name, np.dtype(spec.dtype), spec.dims or ()) for spec in inputs}

    def bind(node: Node) -> Value:
        return (
            fed[node.name] if node.name in fed else g.weight(node.name, network.weights[node.name])
        )

    return g, translate_ports(g, network.symbol, bind)


def _with_inputs(error: InputError, interface: Interface, given: Sequence[InputSpec]) -> InputError:
    """Add the inferred inputs to an error, since a wrong guess may have caused it."""
    if set(map(str, interface.inputs)) <= set(map(str, given)):
        return error
    error.args = (
        f"{error}\nThe inputs were taken to be these. Correct them if they are wrong:\n"
        f"  {interface.as_argument()}",
    )
    error.remedies = error.remedies or (Give("inputs"),)
    return error


def _examples(inputs: Sequence[InputSpec]) -> dict[str, int]:
    return {
        dim: size
        for spec in inputs
        for dim, size in zip(spec.dims or (), spec.example or (), strict=False)
        if isinstance(dim, str)
    }


def _fallback_sizes(inputs: Sequence[InputSpec], asked: set[str]) -> dict[str, int]:
    """Sizes to fix at their examples after a failure. The batch is fixed last."""
    known = {word: size for word, size in _examples(inputs).items() if word not in asked}
    return {word: size for word, size in known.items() if not word.startswith("batch")} or known


def _implied_sizes(
    values: Mapping[Port, Value],
    interface: Interface,
    inputs: Sequence[InputSpec],
    asked: set[str],
    untold: Collection[object],
) -> dict[str, int]:
    """The free sizes that can have only one value. Failing those, warn of any that have few.

    Those that are `untold` have one right value, which the model's files leave out.
    """
    free = dict.fromkeys(dim for spec in inputs for dim in spec.dims or () if isinstance(dim, str))
    found = list(restrictions(values, interface.solver)) if free else []
    sizes: dict[str, int] = {}
    for restriction in found:
        if (solution := restriction.solution(free)) and solution[0] not in sizes:
            word, sizes[word] = solution
            if word in asked:
                _say_fixed(word, sizes[word], restriction.node)
    told: set[str] = set()
    for restriction in () if sizes else found:
        if len(tied := [word for word in restriction.words(free) if word in untold]) > 1:
            spec = next(spec for spec in inputs if tied[0] in (spec.dims or ()))
            raise InputError(
                f"the weights tell only what {' and '.join(tied)} come to together. "
                f"Put a number in place of {tied[0]}: {argument('inputs', [str(spec)])}",
                Give("inputs"),
            )
        if words := [word for word in restriction.words(free) if word not in told]:
            told.update(words)
            warn(
                f"Only some sizes of {' and '.join(words)} will run: "
                f"{culprit(restriction.node)} needs them to come to {restriction.total} values."
            )
    return sizes


def _say_fixed(word: str, size: int, node: Node | None) -> None:
    warn(f"{word} cannot be free: {culprit(node)} fixes it at {size}.")


def _precision(g: Builder, values: Mapping[Port, Value]) -> str | None:
    types = {value.np_type for port, value in values.items() if not port.node.is_variable}
    floats = [dtype for dtype in types | g.stand_ins if dtype.kind == "f"]
    return min(floats, key=lambda dtype: dtype.itemsize).name if floats else None

"""Copying a part of a symbol, so that MXNet can run it alone."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, NoReferenceError
from mx2onnx.ops.registry import REGISTRY, inputs_read, operator_name
from mx2onnx.source.nodes import SIZED_BY_VALUES
from mx2onnx.source.size_formulas import SIZES, at_shapes, size_inputs
from mx2onnx.source.symbol import Node, Port, Symbol
from mx2onnx.source.symbol_json import LABEL


def fragment(symbol: Symbol, heads: Sequence[Port], leaves: Mapping[Port, str] = {}) -> Symbol:
    """What lies between `heads` and `leaves`, which become variables of these names.

    Each loss head gets a label of its own: MXNet cannot infer one that is behind a reshape.
    """
    variables = {name: Port(Node("null", name)) for name in leaves.values()}
    copies: dict[Node, Node] = {}

    def copy(port: Port) -> Port:
        return variables[leaves[port]] if port in leaves else Port(copies[port.node], port.output)

    def followed(node: Node) -> list[Port]:
        return [port for port in inputs_read(node) if port not in leaves]

    for node in Symbol([head for head in heads if head not in leaves]).nodes(followed):
        inputs = list(map(copy, inputs_read(node)))
        unread = range(len(inputs), len(node.inputs))
        labels = [Port(Node("null", f"{LABEL}{len(copies)}_{place}")) for place in unread]
        copies[node] = replace(node, inputs=inputs + labels)
    return replace(symbol, heads=list(map(copy, heads)))


def rewritten(symbol: Symbol, change: Callable[[Port], Callable[[Port], Port] | None]) -> Symbol:
    """A copy in which `change(port)`, if it gives a function, wraps that port. In subgraphs too."""
    copies: dict[Node, Node] = {}

    def copy(port: Port) -> Port:
        copied, wrap = Port(copies[port.node], port.output), change(port)
        return wrap(copied) if wrap else copied

    for node in symbol.nodes():
        subgraphs = [rewritten(subgraph, change) for subgraph in node.subgraphs]
        copies[node] = replace(node, inputs=list(map(copy, node.inputs)), subgraphs=subgraphs)
    return replace(symbol, heads=list(map(copy, symbol.heads)))


def without_formulas(
    symbol: Symbol,
    inputs: Mapping[str, Array],
    run: Callable[[Symbol, Mapping[str, Array]], Sequence[Array]],
) -> Symbol:
    """A recorded symbol as MXNet can run it on these inputs. `run` finds the sizes inside it."""
    if not any(SIZES in node.attrs for node in symbol.nodes()):
        return symbol
    copies: dict[Node, Node] = {}
    arrays, names = dict(inputs), dict[Port, str]()

    def copy(port: Port) -> Port:
        return Port(copies[port.node], port.output)

    def shape_of(port: Port) -> Sequence[int]:
        if port.node.is_variable and port.node.name in inputs:
            return inputs[port.node.name].shape
        if port not in names:
            part = fragment(symbol, [port], names)
            needed = {v.name: arrays[v.name] for v in part.variables() if v.name in arrays}
            names[port] = f"mx2onnx_sized{len(names)}"
            (arrays[names[port]],) = run(part, needed)
        return arrays[names[port]].shape

    for node in symbol.nodes():
        copied = replace(node, inputs=list(map(copy, node.inputs)))
        shapes = list(map(shape_of, size_inputs(copied)))
        try:
            copies[node] = at_shapes(copied, shapes)
        except InputError as error:
            raise NoReferenceError(*error.args) from None
    return replace(symbol, heads=list(map(copy, symbol.heads)))


def is_random(node: Node) -> bool:
    translation = REGISTRY.get(operator_name(node))
    return bool(translation and translation.random)


def is_sized_by_values(node: Node) -> bool:
    return node.op in SIZED_BY_VALUES


def draws(node: Node) -> bool:
    """Whether it is random, or has such a node in a subgraph."""
    return is_random(node) or any(draws(inner) for s in node.subgraphs for inner in s.nodes())


def dependents(symbol: Symbol, sources: Callable[[Node], bool]) -> Collection[Node]:
    """These nodes, and all that depend on them."""
    found: set[Node] = set()
    for node in symbol.nodes(inputs_read):
        if sources(node) or any(port.node in found for port in inputs_read(node)):
            found.add(node)
    return found

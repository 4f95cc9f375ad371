"""Finding the sizes that `_zeros` and similar operators leave open, as in an RNN's first state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from mx2onnx.graph.value import Value
from mx2onnx.ops.inference.layout import FILLING
from mx2onnx.ops.inference.sizes import Size
from mx2onnx.ops.inference.solver import Solver
from mx2onnx.ops.registry import inputs_read, is_one_of, parsed_attributes
from mx2onnx.source.symbol import Node, Port, Symbol


class Axis(NamedTuple):
    port: Port
    axis: int


OpenShape: TypeAlias = list[int | Axis]


def settle_open_sizes(symbol: Symbol, variables: Mapping[Node, Value]) -> dict[Node, OpenShape]:
    """Each size as a number, or as an axis of a tensor that can be computed earlier."""
    nodes = symbol.nodes(inputs_read)
    opened = [node for node in nodes if _is_open(node, symbol.numpy_shapes)]
    if not opened:
        return {}
    solver = Solver(symbol, {node: value.sizes for node, value in variables.items()})
    turns = {node: turn for turn, node in enumerate(opened, 1)}
    sources = _earliest_axes(nodes, turns, solver)
    settled = {}
    for node in opened:
        shape: OpenShape = []
        for size in solver.shapes.get(Port(node), ()):
            turn, axis = sources.get(size.root, (turns[node], None))
            if size.root.value is not None:
                shape.append(size.root.value)
            elif axis is not None and turn < turns[node]:
                shape.append(axis)
        if shape and len(shape) == len(solver.shapes[Port(node)]):
            settled[node] = shape
    return settled


def _is_open(node: Node, numpy_shapes: bool) -> bool:
    if not is_one_of(node, FILLING) or (attributes := parsed_attributes(node)) is None:
        return False
    shape = attributes["shape"]
    return shape is None or bool(min(shape, default=0) < (0 if numpy_shapes else 1))


def _earliest_axes(
    nodes: Sequence[Node], turns: Mapping[Node, int], solver: Solver
) -> dict[Size, tuple[int, Axis]]:
    """For each size, an axis that has it, and the last open node that this axis waits for."""
    waits: dict[Node, int] = {}
    found: dict[Size, tuple[int, Axis]] = {}
    for node in nodes:
        ports = inputs_read(node)
        waits[node] = max((waits[port.node] for port in ports), default=turns.get(node, 0))
        for port in ports:
            for axis, size in enumerate(solver.shapes.get(port, ())):
                if size.root not in found or waits[port.node] < found[size.root][0]:
                    found[size.root] = waits[port.node], Axis(port, axis)
    return found

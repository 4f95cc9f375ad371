"""Loops and branches: what their subgraphs read, and how to force their conditions."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mx2onnx.arrays import Array
from mx2onnx.ops.fragments import is_random, rewritten
from mx2onnx.ops.registry import is_one_of, parsed_attributes
from mx2onnx.parity.layers.regions import Layer
from mx2onnx.source.symbol import Node, Port, Symbol

_MOST_FORCED_STEPS = 1000
_DRAW = 0.5  # Stands for every random number inside a subgraph.
_marks = itertools.cycle(range(2, 100))


class Source(NamedTuple):
    """Where a subgraph's variable comes from."""

    port: Port
    changes: bool = False  # From step to step.
    is_sequence: bool = False


def sources(node: Node, number: int) -> list[Source]:
    """The source of each variable of the node's subgraph with this number."""
    attrs = parsed_attributes(node) or {}
    if is_one_of(node, "_foreach"):
        data, states = attrs["in_data_locs"], attrs["in_state_locs"]
        placed = dict(zip(data + states + attrs["remain_locs"], node.inputs, strict=True))
        return [Source(placed[p], p in data + states, p in data) for p in sorted(placed)]
    kinds = ("cond", "func") if is_while(node) else ("cond", "then", "else")
    states = [attrs["func_input_locs"][place] for place in attrs.get("func_var_locs", ())]
    return [Source(node.inputs[p], p in states) for p in attrs[f"{kinds[number]}_input_locs"]]


def is_while(node: Node) -> bool:
    return is_one_of(node, "_while_loop")


def may_run_long(node: Node) -> bool:
    """Whether the node has a loop that could take very long on a probe."""
    steps = (parsed_attributes(node) or {}).get("max_iterations", 0)
    inner = (each for subgraph in node.subgraphs for each in subgraph.nodes())
    return steps > _MOST_FORCED_STEPS or any(map(may_run_long, inner))


class Forcing(NamedTuple):
    """Tensors inside a layer's subgraphs that are replaced by a number, on both sides."""

    name: str = ""
    numbers: Mapping[Port, float] = {}
    inputs: Mapping[Port, float] = {}  # The same for the layer's own inputs.

    def symbol(self, symbol: Symbol) -> Symbol:
        if not self.numbers:
            return symbol
        return rewritten(
            symbol, lambda p: _filled_with(self.numbers[p]) if p in self.numbers else None
        )

    def values(self, layer: Layer) -> dict[str, float]:
        return {
            name: self.numbers[port] for port, name in _inner_values(layer) if port in self.numbers
        }


def forcings(layer: Layer) -> list[Forcing]:
    """The ways to test a layer. All fix its random draws; all but the first fix its condition."""
    node = layer.node
    draws = {port: _DRAW for port, _ in _inner_values(layer) if is_random(port.node)}
    found = [Forcing("", draws)]
    if layer.bodies and not is_one_of(node, "_foreach") and not may_run_long(node):
        condition = node.subgraphs[0].heads[0]
        values = (body.values.get(condition) for _, body in layer.bodies)
        given = [layer.reads[value] for value in values if value in layer.reads]
        for name, truth in (
            (", with its condition true", 1.0),
            (", with its condition false", 0.0),
        ):
            if given:
                found.append(Forcing(name, draws, dict.fromkeys(given, truth)))
            elif not condition.node.is_variable:
                found.append(Forcing(name, draws | {condition: truth}))
    return found


def with_unwritten_rows_zeroed(
    symbol: Symbol, run: Callable[[Symbol], Sequence[Array]]
) -> list[Array]:
    """Run a symbol. A while loop leaves stale memory in the rows after its last step."""
    outputs, loop = list(run(symbol)), symbol.heads[0].node
    stacked = (parsed_attributes(loop) or {})["num_out_data"] if is_while(loop) else 0
    if places := [place for place, head in enumerate(symbol.heads) if head.output < stacked]:
        # A second run fills each written row with a mark, which shows the number of steps.
        (condition, body), mark = loop.subgraphs, next(_marks)
        marking = replace(body, heads=[_filled_with(mark)(body.heads[0]), *body.heads[1:]])
        marked = Port(replace(loop, subgraphs=[condition, marking]))
        (rows,) = run(replace(symbol, heads=[marked]))
        steps = sum(1 for _ in itertools.takewhile(lambda row: (row == mark).all(), rows))
        for place in places:
            outputs[place] = outputs[place].copy()
            outputs[place][steps:] = 0
    return outputs


def _filled_with(number: float) -> Callable[[Port], Port]:
    op = {0.0: "zeros_like", 1.0: "ones_like"}.get(number, "clip")  # Only those two take booleans.
    attrs = {"a_min": str(number), "a_max": str(number)} if op == "clip" else {}

    def fill(port: Port) -> Port:
        source = Port(Node("zeros_like", "blank", inputs=[port])) if attrs else port
        return Port(Node(op, "filled", attrs, [source]))

    return fill


def _inner_values(layer: Layer) -> Iterator[tuple[Port, str]]:
    for _, body in layer.bodies:
        yield from ((port, str(value.name)) for port, value in body.values.items())
        for each in body.layers.values():
            yield from _inner_values(each)

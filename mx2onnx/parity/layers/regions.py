"""Splitting a stored graph into layers, one for each MXNet node that it was translated from.

This follows the graph's edges rather than its names, so that an edited graph is seen as it is.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from mx2onnx.ops.links import Link, by_node, read_links
from mx2onnx.ops.registry import inputs_read
from mx2onnx.source.symbol import Node, Port, Symbol

OUTPUT = "graph output"  # The operator of a layer that only passes a result on.
_READS_SIZES = ("Shape", "Size")


@dataclass(eq=False)
class Layer:
    """One MXNet node, and the ONNX nodes between the earlier layers' results and its own."""

    op: str
    node: Node
    results: dict[Port, ir.Value]
    # The MXNet nodes: `node` last, after any earlier ones that have no ONNX value of their own.
    nodes: list[Node] = field(default_factory=list)
    leaves: dict[Port, ir.Value | None] = field(default_factory=dict)  # Their inputs.
    onnx_nodes: list[ir.Node] = field(default_factory=list)
    reads: dict[ir.Value, Port] = field(default_factory=dict)  # Inputs, with MXNet's for each.
    extras: list[ir.Value] = field(default_factory=list)  # Inputs that MXNet has no tensor for.
    miswired: list[ir.Value] = field(default_factory=list)  # Inputs that MXNet's node lacks.
    bodies: list[tuple[int, "LayeredGraph"]] = field(default_factory=list)

    @property
    def computed(self) -> list[ir.Value]:
        """The results that its own nodes make. The others are inputs that it passes on."""
        results = dict.fromkeys(self.results.values())
        return [value for value in results if value not in self.reads and value.producer()]


@dataclass(frozen=True)
class LayeredGraph:
    """A graph or a subgraph, split into layers."""

    symbol: Symbol
    ports: dict[Node, list[Port]]  # The outputs in use of each operator, in MXNet's order.
    values: dict[Port, ir.Value]
    layers: dict[Node, Layer]  # A node whose values the graph never makes has none.


def split_into_layers(model: ir.Model, symbol: Symbol) -> LayeredGraph:
    return _Splitter(model).split(symbol, read_links(model), model.graph.outputs)


class _Splitter:
    def __init__(self, model: ir.Model) -> None:
        graphs = [model.graph, *model.graph.subgraphs()]
        self._order = {node: place for place, node in enumerate(model.graph.all_nodes())}
        given = (v for graph in graphs for v in (*graph.inputs, *graph.initializers.values()))
        made = (value for node in self._order for value in node.outputs)
        self._by_name = {value.name: value for value in (*given, *made) if value.name}

    def split(
        self, symbol: Symbol, stored: list[Link], outputs: Iterable[ir.Value]
    ) -> LayeredGraph:
        links, outputs = by_node(stored, symbol), list(outputs)
        values = {
            Port(node, output): value
            for node, link in links.items()
            for output, name in link.values.items()
            # A node that an edit has put in a weight's place belongs to the weight's readers.
            if (value := self._by_name.get(name)) is not None
            and not (outputs and node.is_variable and value.producer())
        }
        layered = LayeredGraph(symbol, {}, values, {})
        places = {node: place for place, node in enumerate(links)}
        earlier = {value: port for port, value in values.items() if port.node.is_variable}
        for node, link in links.items():
            if node.is_variable:
                continue
            ports = layered.ports[node] = [Port(node, output) for output in sorted(link.values)]
            if results := {port: values[port] for port in ports if port in values}:
                layer = layered.layers[node] = Layer(node.op, node, results)
                self._find_extent(layer, values, earlier, places)
                layer.bodies = [
                    (number, self.split(node.subgraphs[number], body, ()))
                    for number, body in link.bodies
                    if 0 <= number < len(node.subgraphs)
                ]
            for port, value in results.items():
                producer = value.producer()
                if producer is not None and producer.op_type != "Constant":  # Those are shared.
                    earlier.setdefault(value, port)
        for head, output in zip(symbol.heads, outputs, strict=False):
            if values.get(head) is not output:
                node = Node("_copy", str(output.name), inputs=[head])
                places[node], layered.ports[node] = len(places), [Port(node)]
                layer = layered.layers[node] = Layer(OUTPUT, node, {Port(node): output})
                self._find_extent(layer, values, earlier, places)
        return layered

    def _find_extent(
        self,
        layer: Layer,
        values: Mapping[Port, ir.Value],
        earlier: Mapping[ir.Value, Port],
        places: Mapping[Node, int],
    ) -> None:
        """Find the layer's nodes and inputs on both sides.

        Where the wiring differs, both sides grow backwards until they read the same tensors.
        """
        nodes, opened = {layer.node}, set[ir.Value]()
        own: dict[ir.Value, Port] = {}

        def stops(value: ir.Value) -> bool:
            return value in own or (value in earlier and value not in opened)

        def followed(node: Node) -> list[Port]:
            ports = (p for p in inputs_read(node) if not p.node.is_variable)
            return [port for port in ports if port.node in nodes or port not in values]

        while True:
            layer.nodes = Symbol([Port(layer.node)]).nodes(followed)
            nodes.update(layer.nodes)
            read = (port for node in layer.nodes for port in inputs_read(node))
            layer.leaves = {port: values.get(port) for port in read if port.node not in nodes}
            own = {value: port for port, value in layer.leaves.items() if value is not None}
            used = _walk_back(layer.results.values(), stops, skipping=_READS_SIZES)
            miswired = [v for v in used if v not in own and (stops(v) or not v.producer())]
            layer.miswired = layer.miswired or miswired
            stray = {earlier[value]: value for value in miswired if value in earlier}
            unread = [port for value, port in own.items() if value not in used]
            # An edit may have folded weights into a new one.
            differing = [*stray, *unread] if miswired else []
            if not (inner := [port for port in differing if not port.node.is_variable]):
                break
            last = max(inner, key=lambda port: places[port.node])
            if last in stray:
                opened.add(stray[last])
            else:
                nodes.add(last.node)
        made = set()
        for value in _walk_back(layer.results.values(), stops):
            if stops(value):
                layer.reads[value] = own.get(value) or earlier[value]
            elif producer := value.producer():
                made.add(producer)
            else:
                layer.extras.append(value)
        layer.onnx_nodes = sorted(made, key=self._order.__getitem__)


def _walk_back(
    results: Iterable[ir.Value], stops: Callable[[ir.Value], bool], skipping: Iterable[str] = ()
) -> dict[ir.Value, None]:
    seen = dict.fromkeys(results)
    pending = list(seen)
    for value in pending:  # The list grows during the loop.
        producer = value.producer()
        if producer is not None and not stops(value) and producer.op_type not in skipping:
            new = [each for each in dict.fromkeys(_inputs(producer, skipping)) if each not in seen]
            seen |= dict.fromkeys(new)
            pending += new
    return seen


def _inputs(node: ir.Node, skipping: Iterable[str]) -> Iterator[ir.Value]:
    """The node's inputs, and the outer values that its subgraphs read."""
    bodies = [a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]
    inside = {graph for body in bodies for graph in (body, *body.subgraphs())}
    for each in [node, *(inner for body in bodies for inner in body.all_nodes())]:
        if each.op_type not in skipping:
            yield from (v for v in each.inputs if v is not None and v.graph not in inside)

"""A Gluon model whose pieces are all traced: its graphs, and MXNet's side of their comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.families.base import Graph
from mx2onnx.gluon.blocks import assign_weights, load_weights, weight_of
from mx2onnx.gluon.internals import Internals, traced_internals
from mx2onnx.gluon.symbols import to_ndarray
from mx2onnx.gluon.tracing import Trace, trace
from mx2onnx.graph.builder import Builder, ShapeLike
from mx2onnx.graph.value import Value
from mx2onnx.ops.links import store_links
from mx2onnx.ops.translate import require_translatable, translate_ports
from mx2onnx.parity.reference import Reference
from mx2onnx.source.block_names import Naming
from mx2onnx.source.symbol import Node
from mx2onnx.source.weights import GluonWeights


@dataclass
class Signature:
    inputs: list[TensorSpec] = field(default_factory=list)  # In the order of the Python call.
    outputs: dict[str, ShapeLike] = field(default_factory=dict)

    def takes(self, name: str, dtype: str, *shape: int | str) -> None:
        self.inputs.append(TensorSpec(name=name, dtype=dtype, shape=list(shape)))

    def gives(self, name: str, *shape: int | str) -> None:
        self.outputs[name] = shape


class GluonNetwork(Protocol):
    block: Any

    def call(self, piece: str, inputs: Mapping[str, Any]) -> list[Any]:
        """A piece's outputs, for symbols or for NDArrays."""


def traced_graphs(
    network: GluonNetwork, signatures: Mapping[str, Signature], weights: GluonWeights
) -> dict[str, Graph]:
    return {
        piece: _graph(piece, _trace(network, piece, signature), signature, weights)
        for piece, signature in signatures.items()
    }


def give_weights(
    network: GluonNetwork,
    sources: Mapping[str, Path],
    seeded: Callable[[], Mapping[str, Array]],
    naming: Naming | None = None,
) -> None:
    """The original weights, or else the seeded ones that the bundle was made from."""
    if "params" in sources:
        load_weights(network.block, sources["params"], naming)
    else:
        assign_weights(network.block, seeded())


def _graph(piece: str, traced: Trace, signature: Signature, weights: GluonWeights) -> Graph:
    symbol = traced.symbol
    require_translatable(symbol, piece)
    g = Builder(piece)
    values = {spec.name: g.input(spec.name, spec.dtype, spec.shape) for spec in signature.inputs}

    def bind(node: Node) -> Value:
        if node.name in values:
            return values[node.name]
        return g.weight(*weights.find(traced.parameters[node.name]))

    ports = translate_ports(g, symbol, bind)
    outputs = zip(signature.outputs.items(), symbol.heads, strict=True)
    model = g.model({name: g.declare(ports[head], shape) for (name, shape), head in outputs})
    store_links(model, symbol, ports)
    return Graph(model, [node.name for node in symbol.variables() if node.name in values])


def _trace(network: GluonNetwork, piece: str, signature: Signature) -> Trace:
    names = [spec.name for spec in signature.inputs]

    def call(*symbols: Any) -> list[Any]:
        return network.call(piece, dict(zip(names, symbols, strict=True)))

    # A piece that is a block of its own has its own names for the weights that it shares.
    if (part := getattr(network.block, piece, None)) is not None:
        return trace(part, call, names, prefix=piece)
    return trace(network.block, call, names)


class NetworkReference(Reference):
    """Runs the blocks imperatively, so that a fault in tracing shows too."""

    def __init__(self, network: GluonNetwork, signatures: Mapping[str, Signature]) -> None:
        self._network, self._signatures = network, signatures

    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array]:
        arrays = {name: to_ndarray(array) for name, array in inputs.items()}
        return [output.asnumpy() for output in self._network.call(piece, arrays)]

    def internals(self, piece: str) -> Internals:
        traced = _trace(self._network, piece, self._signatures[piece])
        return traced_internals(traced, self._network.block)

    def weight(self, name: str) -> Array | None:
        return weight_of(self._network.block, name)

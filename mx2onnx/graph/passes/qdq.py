"""Convolutions in int8, in ONNX's standard form of QuantizeLinear and DequantizeLinear pairs.

Every node stays a float32 one. A runtime sees the pairs around it, and takes an integer kernel.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.graph.passes.editing import Editor, attributes_of, operands
from mx2onnx.graph.passes.int8 import quantize_filters
from mx2onnx.graph.passes.matching import constant
from mx2onnx.graph.passes.ranges import Range

# These have integer kernels too, so that a tensor can stay in int8 from one layer to the next.
_BETWEEN = ("Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "MaxPool")
_CLIPPING = ("Clip", "Relu")  # The range of the quantized result does their work.
_RANKING = ("NonMaxSuppression", "TopK")
_SMALLEST_DENSE = 2**18  # Weights. A smaller dense layer takes no time beside the convolutions.
_LARGEST_BIAS = 2**30  # In steps. The products need the other half of an int32.


@dataclass(frozen=True)
class Region:
    """The layers to quantize, and the nodes between them that can run on integers."""

    layers: list[ir.Node]
    between: list[ir.Node]

    @classmethod
    def of(cls, graph: ir.Graph) -> Self:
        """The last layers are cheap and sensitive, so they stay float32 if there are others."""
        every, last = _layers(graph), last_layers(graph)
        inner = [node for node in every if node not in last and _is_worth_quantizing(node)]
        layers = inner or [node for node in every if node.op_type == "Conv"]
        quantized = {value for node in layers for value in (node.inputs[0], _result(node))}
        feeding, between = _reached(layers, ir.Node.predecessors), []
        for node in graph:
            is_fit = node.op_type in _BETWEEN and len(node.outputs) == 1 and node in feeding
            if is_fit and quantized.issuperset(node.inputs):
                between.append(node)
                quantized.add(_result(node))
        return cls(layers, between)

    def tensors(self) -> list[ir.Value]:
        """The tensors whose range has to be measured."""
        inputs = (node.inputs[0] for node in self.layers)
        results = map(_result, self.layers + self.between)
        return list(dict.fromkeys(filter(None, (*inputs, *results))))


def has_convolutions(graph: ir.Graph) -> bool:
    return any(node.op_type == "Conv" for node in _layers(graph))


def last_layers(graph: ir.Graph) -> list[ir.Node]:
    """The layers that feed no other."""
    layers = _layers(graph)
    feeding = _reached(layers, ir.Node.predecessors)
    return [node for node in layers if node not in feeding]


def after_ranking(graph: ir.Graph) -> set[ir.Node]:
    """The nodes whose rows the least noise can reorder or replace, as a detector's boxes."""
    ranking = [
        node
        for node in graph
        if any(inner.op_type in _RANKING for inner in ir.traversal.RecursiveGraphIterator([node]))  # type: ignore[arg-type]
    ]
    return {*ranking, *_reached(ranking, ir.Node.successors)}


def _result(node: ir.Node) -> ir.Value:
    """A node's output, after any activation that only clips."""
    value = node.outputs[0]
    if len(readers := value.consumers()) == 1 and not value.is_graph_output():
        return _result(readers[0]) if readers[0].op_type in _CLIPPING else value
    return value


def quantize_region(model: ir.Model, region: Region, ranges: Mapping[ir.Value, Range]) -> None:
    """Activations become uint8 over their range, and weights int8 with a scale for each filter."""
    graph, e = model.graph, Editor(model)
    grids = {value: _grid(*ranges[value]) for value in region.tensors()}
    for node in region.between:
        if node.op_type == "MaxPool" and _result(node) is node.outputs[0]:
            grids[node.outputs[0]] = grids[operands(node)[0]]  # Its integer kernel needs one scale.
    for node in region.layers:
        _quantize_weights(e, node, grids[operands(node)[0]][0])
    nodes = {*region.layers, *region.between}
    results = set(map(_result, nodes))
    for value, grid in grids.items():
        uses, scale_and_zero = list(value.uses()), [e.constant(array) for array in grid]
        integers = e.QuantizeLinear(value, *scale_and_zero)
        restored = e.DequantizeLinear(integers, *scale_and_zero)
        # What was computed in float32 stays exact for its other readers.
        for reader, index in uses:
            if value in results or reader in nodes:
                reader.replace_input_with(index, restored)
        for index, output in enumerate(graph.outputs):
            if output is value and value in results:
                graph.outputs[index] = restored
    graph.sort()


def _layers(graph: ir.Graph) -> list[ir.Node]:
    """Layers after a ranking are left out, since their error could not be measured."""
    unsteady = after_ranking(graph)
    return [node for node in graph if node not in unsteady and _is_layer(node)]


def _is_layer(node: ir.Node) -> bool:
    if node.op_type not in ("Conv", "Gemm"):
        return False
    arrays = [constant(value) for value in node.inputs[1:] if value is not None]
    return all(a is not None and a.dtype == np.float32 and np.isfinite(a).all() for a in arrays)


def _is_worth_quantizing(layer: ir.Node) -> bool:
    if layer.op_type == "Conv":
        return True
    weight, bias = _weight_and_bias(layer)
    is_plain = attributes_of(layer) == {"transB": 1} and bias.shape == weight.shape[:1]
    is_recurrent = layer.inputs[1] is not None and len(layer.inputs[1].uses()) > 1
    return is_plain and not is_recurrent and weight.size >= _SMALLEST_DENSE


def _reached(
    starts: Iterable[ir.Node], neighbours: Callable[[ir.Node], Iterable[ir.Node]]
) -> set[ir.Node]:
    """The nodes that can be reached from `starts` in one step or more."""
    pending, found = list(starts), set[ir.Node]()
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def _weight_and_bias(layer: ir.Node) -> tuple[Array, Array]:
    weight, bias, *_ = map(constant, (*layer.inputs[1:], None))
    assert weight is not None
    return weight, np.zeros(len(weight), np.float32) if bias is None else bias


def _grid(low: float, high: float) -> tuple[Array, Array]:
    """The scale and the zero point. 0 is always on the grid, since padding is."""
    low, high = min(low, 0), max(high, 0)
    scale = np.array((high - low) / 255 if high - low > 1e-20 else 1, np.float32)
    return scale, np.array(round(-low / float(scale)), np.uint8)


def _quantize_weights(e: Editor, layer: ir.Node, input_scale: Array) -> None:
    weight, bias = _weight_and_bias(layer)
    # A filter that BatchNorm has all but switched off may still have a bias.
    steps, scales = quantize_filters(weight, np.abs(bias) / input_scale / _LARGEST_BIAS)
    bias_scales = scales * input_scale
    bias_steps = np.rint(bias / bias_scales).astype(np.int32)
    layer.resize_inputs(3)
    for index, (array, scale) in enumerate([(steps, scales), (bias_steps, bias_scales)], 1):
        zeros = np.zeros(len(scale), array.dtype)
        layer.replace_input_with(index, e.DequantizeLinear(array, scale, zeros, axis=0))

"""float16 for the layers and what lies between them, wherever the numbers fit it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.commands.export.folding import fold
from mx2onnx.graph.passes.editing import (
    ANY,
    Editor,
    Replacement,
    attributes_of,
    edit,
    operands,
    tidy,
)
from mx2onnx.graph.passes.matching import constant, is_float32

_HEADROOM = 8  # Other inputs may give larger numbers than those that were tried.
_LARGEST, _SMALLEST = float(np.finfo("f2").max), float(np.finfo("f2").smallest_normal)
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "GRU", "LSTM", "RNN")
_SMALLEST_TABLE = 2**12  # A smaller one may hold positions or ids.
# Nothing here sums without a bound, or rounds to whole numbers.
_BETWEEN = """Add AveragePool BatchNormalization Clip Concat Div Elu Erf Flatten GlobalAveragePool
    GlobalMaxPool HardSigmoid LayerNormalization LeakyRelu MaxPool Mul Pad PRelu Relu Reshape Resize
    Sigmoid Slice Softmax Split Squeeze Sub Sum Tanh Transpose Unsqueeze""".split()  # noqa: SIM905

Runner = Callable[[ir.Model], Sequence[Sequence[Array]]]


def to_float16(model: ir.Model, run: Runner) -> tuple[int, list[str]]:
    """`run` gives a model's outputs for each sample.

    Returns how many nodes are in float16, and the names of those that it would not hold.
    """
    candidates = _candidates(model)
    values = {v: None for node in candidates for v in _floats((*node.inputs, *node.outputs))}
    peaks = _peaks(model, [value for value in values if value.const_value is None], run)
    unfit = {n for n in candidates if not all(_fits(v, peaks) for v in (*n.inputs, *n.outputs))}
    widened: dict[ir.Value, ir.Value] = {}  # Each float32 stand-in, and the float16 behind it.

    def halve(e: Editor, node: ir.Node) -> Replacement:
        if node not in candidates or node in unfit:
            return None
        computed = [value for value in _floats(node.inputs) if value.const_value is None]
        if not _is_layer(node) and not all(value in widened for value in computed):
            return None
        inputs = [
            widened.get(value) or e.cast(value, np.float16) if value in floats else value
            for floats in [_floats(node.inputs)]
            for value in node.inputs
        ]
        halved = e.add(node.op_type, inputs, attributes_of(node), len(node.outputs))
        halved.name = node.name
        results = [e.Cast(value, to=int(ir.DataType.FLOAT)) for value in halved.outputs]
        widened.update(zip(results, halved.outputs, strict=True))
        return results

    count = edit(model, {ANY: halve})
    fold(model)
    return count, [str(node.name) for node in candidates if node in unfit]


def _floats(values: Sequence[ir.Value | None]) -> list[ir.Value]:
    return [value for value in values if value is not None and is_float32(value)]


def _is_layer(node: ir.Node) -> bool:
    if node.op_type == "Gather":  # An embedding.
        table = operands(node)[0].const_value
        return table is not None and table.size >= _SMALLEST_TABLE and len(table.shape) == 2
    return node.op_type in _LAYERS


def _candidates(model: ir.Model) -> dict[ir.Node, None]:
    """What follows the last layers, such as decoding boxes, needs float32's digits."""
    edit(model)
    feeding: set[ir.Node] = set()
    for node in reversed(model.graph):
        if _is_layer(node) or any(later in feeding for later in node.successors()):
            feeding.add(node)
    return dict.fromkeys(
        node
        for node in model.graph
        if node in feeding
        and (_is_layer(node) or node.op_type in _BETWEEN)
        and _floats(node.inputs[:1])
        and _floats(node.outputs)
    )


def _peaks(model: ir.Model, values: Sequence[ir.Value], run: Runner) -> dict[ir.Value, float]:
    """Measured in float32, since a CPU computes float16 nodes in that, and shows no overflow."""
    if not values:
        return {}
    graph, outputs = model.graph, list(model.graph.outputs)
    sizes = [ir.node("Abs", [value]) for value in values]
    ends = [ir.node("ReduceMax", size.outputs, {"keepdims": 0}) for size in sizes]
    graph.extend(sizes + ends)
    for end in ends:
        end.outputs[0].dtype, end.outputs[0].shape = ir.DataType.FLOAT, ir.Shape([])
    graph.outputs.extend(end.outputs[0] for end in ends)
    probe = model.clone()
    graph.outputs[:] = outputs
    graph.remove(sizes + ends, safe=True)
    tidy(probe)
    found = np.array([results[len(outputs) :] for results in run(probe)])
    return dict(zip(values, found.max(axis=0).tolist(), strict=True))


def _fits(value: ir.Value | None, peaks: Mapping[ir.Value, float]) -> bool:
    if value is None or not is_float32(value):
        return True
    if value in peaks:
        peak, limit = peaks[value], _LARGEST / _HEADROOM
    else:
        peak, limit = float(np.abs(np.asarray(constant(value))).max(initial=0)), _LARGEST
    return peak == 0 or _SMALLEST <= peak <= limit

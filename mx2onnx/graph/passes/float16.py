"""Converting layers and the nodes between them to float16, wherever their numbers fit."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.constants import fold_for_export, merge_duplicates
from mx2onnx.graph.passes.editing import (
    ANY,
    Editor,
    Replacement,
    attributes_of,
    edit,
    operands,
)
from mx2onnx.graph.passes.matching import CONTRIB, constant, is_float32, made_by
from mx2onnx.graph.passes.ranges import Range, Runner, measure_ranges
from mx2onnx.graph.shapes import infer_shapes

_HEADROOM = 8  # Other inputs may give larger numbers than those that were tried.
_LARGEST, _SMALLEST = float(np.finfo("f2").max), float(np.finfo("f2").smallest_normal)
MASKED_IN_FLOAT16 = -3e4  # With a score added, it is still finite.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "GRU", "LSTM", "RNN")
_FUSED = (
    "Attention",
    "BiasGelu",
    "FastGelu",
    "Gelu",
    "MultiHeadAttention",
    "SkipLayerNormalization",
)
_SMALLEST_TABLE = 2**12  # A smaller one may hold positions or ids.
# Nothing here sums without a bound, or rounds to whole numbers.
_BETWEEN = """Add AveragePool BatchNormalization Clip Concat Div Elu Erf Flatten GlobalAveragePool
    GlobalMaxPool HardSigmoid LayerNormalization LeakyRelu MaxPool Mul Pad PRelu Relu Reshape Resize
    Sigmoid Slice Softmax Split Squeeze Sub Sum Tanh Transpose Unsqueeze""".split()  # noqa: SIM905


def to_float16(model: ir.Model, run: Runner) -> tuple[int, list[str]]:
    """Returns how many nodes are in float16, and the names of those whose numbers do not fit."""
    candidates = _candidates(model)
    masks = {mask for node in candidates if (mask := _attention_mask(node))}
    values = {v: None for node in candidates for v in _floats((*node.inputs, *node.outputs))}
    # Measured in float32: a CPU computes float16 nodes in that type, and would show no overflow.
    ranges = measure_ranges(model, [value for value in values if value.const_value is None], run)
    unfit = {
        node
        for node in candidates
        if not all(v in masks or _fits(v, ranges) for v in (*node.inputs, *node.outputs))
    }
    widened: dict[ir.Value, ir.Value] = {}  # Each float32 stand-in, and the float16 behind it.

    def convert(e: Editor, node: ir.Node) -> Replacement:
        if node not in candidates or node in unfit:
            return None
        floats = _floats(node.inputs)
        computed = [value for value in floats if value.const_value is None]
        follows_attention = made_by(widened.get(floats[0]), "MultiHeadAttention")
        if not (_is_layer(node) or follows_attention or all(v in widened for v in computed)):
            return None

        def narrowed(value: ir.Value) -> ir.Value:
            if value in masks:
                value = e.Max(value, np.float32(MASKED_IN_FLOAT16))
            return widened.get(value) or e.cast(value, np.float16)

        inputs = [narrowed(value) if value and value in floats else value for value in node.inputs]
        converted = e.add(node.op_type, inputs, attributes_of(node), len(node.outputs), node.domain)
        converted.name = node.name
        results = [e.Cast(value, to=int(ir.DataType.FLOAT)) for value in converted.outputs]
        widened.update(zip(results, converted.outputs, strict=True))
        return results

    count = edit(model, {ANY: convert})
    fold_for_export(model)
    merge_duplicates(model)
    return count, [str(node.name) for node in candidates if node in unfit]


def _floats(values: Sequence[ir.Value | None]) -> list[ir.Value]:
    return [value for value in values if value is not None and is_float32(value)]


def _is_layer(node: ir.Node) -> bool:
    if node.op_type == "Gather":  # An embedding.
        table = operands(node)[0].const_value
        return table is not None and table.size >= _SMALLEST_TABLE and len(table.shape) == 2
    return node.op_type in (_FUSED if node.domain == CONTRIB else _LAYERS)


def _attention_mask(node: ir.Node) -> ir.Value | None:
    """The bias that `fuse_..._attention` gave it: 0, or so far below that a key has no weight."""
    return node.inputs[5] if node.op_type == "MultiHeadAttention" and node.inputs[5:] else None


def _candidates(model: ir.Model) -> dict[ir.Node, None]:
    """The nodes up to the last layers. Later ones, such as decoding boxes, need float32."""
    infer_shapes(model)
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


def _fits(value: ir.Value | None, ranges: Mapping[ir.Value, Range]) -> bool:
    if value is None or not is_float32(value):
        return True
    if value in ranges:
        low, high = ranges[value]
        peak, limit = float(np.maximum(-low, high)), _LARGEST / _HEADROOM
    else:
        peak, limit = float(np.abs(np.asarray(constant(value))).max(initial=0)), _LARGEST
    return peak == 0 or _SMALLEST <= peak <= limit

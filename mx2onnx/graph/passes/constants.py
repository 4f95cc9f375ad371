"""Computing ahead what depends on no input."""

import logging
import math
import sys

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes import common as passes

# These only move a weight's numbers, so they are folded at any size.
_REARRANGING = {
    "Concat",
    "Identity",
    "Pad",
    "Reshape",
    "Slice",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
}
_GROWING = {"ConstantOfShape", "Expand", "Tile"}
_SMALL, _LARGEST_COMPUTED = 32, 2**18  # Numbers in a tensor.

# It would warn of each constant that is an output.
logging.getLogger("onnx_ir.passes.common.initializer_deduplication").setLevel(logging.ERROR)


def count_nodes(model: ir.Model) -> int:
    """Those that compute something."""
    return sum(node.op_type != "Constant" for node in model.graph.all_nodes())


def fold_constants(model: ir.Model) -> int:
    """Also drops Dropout, Identity, and a Cast or an Expand that changes nothing."""
    before = count_nodes(model)
    _slice_instead_of_splitting(model.graph)
    onnxscript.optimizer.fold_constants(
        model, should_fold=_should_fold, output_size_limit=sys.maxsize
    )
    passes.RemoveUnusedNodesPass()(model)
    for value in model.graph.initializers.values():
        if isinstance(tensor := value.const_value, ir.Tensor):  # A folded Transpose is a view.
            value.const_value = ir.Tensor(np.asarray(tensor.numpy(), order="C"), name=value.name)
    return before - count_nodes(model)


def merge_duplicates(model: ir.Model) -> int:
    """Compute once what several nodes compute alike, such as each layer's attention mask."""
    before = count_nodes(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    return before - count_nodes(model)


def inline_small_constants(model: ir.Model) -> None:
    """Initializers go to the weights file, where no shape inference looks for axes and sizes."""
    graph = model.graph
    for name, value in list(graph.initializers.items()):
        if value.const_value is not None and value.const_value.size <= _SMALL:
            node = ir.node("Constant", [], {"value": ir.Tensor(value.const_value.numpy().copy())})
            graph.append(node)
            value.replace_all_uses_with(node.outputs[0], replace_graph_outputs=True)
            del graph.initializers[name]
    graph.sort()


def _should_fold(node: ir.Node) -> bool:
    if node.op_type in _REARRANGING:
        return True
    shape = node.outputs[0].shape
    if node.op_type in _GROWING or len(node.outputs) > 1 or shape is None or not shape.is_static():
        return False
    return math.prod(shape.numpy()) <= _LARGEST_COMPUTED


def _slice_instead_of_splitting(graph: ir.Graph) -> None:
    """onnxscript folds no node with several outputs, and an RNN's weights pass through Splits."""
    fixed: set[ir.Value | None] = set(graph.initializers.values())
    for node in graph:
        if node.op_type not in (*_REARRANGING, "Constant", "Split") or set(node.inputs) - fixed:
            continue
        fixed.update(node.outputs)
        if node.op_type != "Split" or not all(
            v.shape and v.shape.is_static() for v in node.outputs
        ):
            continue
        axis, start = node.attributes.get_int("axis", 0), 0
        for part in node.outputs:
            assert part.shape is not None
            end = start + part.shape.numpy()[axis]
            bounds = [ir.node("Constant", [], {"value_ints": [n]}) for n in (start, end, axis)]
            piece = ir.node("Slice", [node.inputs[0], *(bound.outputs[0] for bound in bounds)])
            node.prepend([*bounds, piece])
            part.replace_all_uses_with(piece.outputs[0], replace_graph_outputs=True)
            fixed.add(piece.outputs[0])
            start = end

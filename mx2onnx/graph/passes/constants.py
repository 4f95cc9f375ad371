"""Constant folding, and dropping the nodes that then do nothing.

onnxruntime computes each constant, so it is exactly what the unfolded graph would have computed.
"""

import functools
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from mx2onnx.arrays import Array
from mx2onnx.graph.builder import IR_VERSION, OPSET
from mx2onnx.graph.load_runtime import load_onnxruntime, runtime_errors
from mx2onnx.graph.passes.editing import (
    ANY,
    Editor,
    NodeRule,
    Replacement,
    drop_output_identities,
    edit,
    fixed_shape,
    operands,
    type_of,
)
from mx2onnx.graph.passes.matching import constant, dims, made_by
from mx2onnx.graph.random_nodes import is_draw

_NEVER = ("DequantizeLinear", "Identity", "If", "Loop", "Scan")
# These only move a weight's numbers, so they are folded at any size.
_REARRANGING = ("Concat", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_GROWING = ("ConstantOfShape", "Expand", "Tile")
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_SMALL, _LARGEST_COMPUTED = 32, 2**18  # Numbers in a tensor.
_MOST_GROWTH = 2**24  # Numbers that one folded node may add to an exported file.

# It would warn of each constant that is an output.
logging.getLogger("onnx_ir.passes.common.initializer_deduplication").setLevel(logging.ERROR)


def count_nodes(model: ir.Model) -> int:
    """The number of nodes, not counting constants."""
    return sum(node.op_type != "Constant" for node in model.graph.all_nodes())


def fold_constants(model: ir.Model) -> int:
    """For onnxruntime: fold rearranged weights and small results. Returns how many nodes went."""
    before = count_nodes(model)
    _fold(model, _is_rearranged_or_small, _IDLE)
    for graph in (model.graph, *model.graph.subgraphs()):
        drop_output_identities(graph)
    return before - count_nodes(model)


def fold_for_export(model: ir.Model) -> None:
    """For other runtimes, which may lack an operator: fold all that can be, into initializers."""
    _fold(model, _fits_file, _IDLE | {"Reshape": _reshape, "Slice": _slice})


def merge_duplicates(model: ir.Model) -> int:
    """Compute once what several nodes compute alike, such as each layer's attention mask."""
    before = count_nodes(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    return before - count_nodes(model)


def inline_small_constants(model: ir.Model) -> None:
    """Make Constant nodes of them: shape inference cannot read axes from the weights file."""
    graph = model.graph
    for name, value in list(graph.initializers.items()):
        if value.const_value is not None and value.const_value.size <= _SMALL:
            node = ir.node("Constant", [], {"value": ir.Tensor(value.const_value.numpy().copy())})
            graph.append(node)
            value.replace_all_uses_with(node.outputs[0], replace_graph_outputs=True)
            del graph.initializers[name]
    graph.sort()


def _fold(
    model: ir.Model, should_fold: Callable[[ir.Node], bool], idle: Mapping[str, NodeRule]
) -> None:
    open_session = functools.cache(_open_session)  # Many nodes differ only in their inputs.

    def compute(e: Editor, node: ir.Node) -> Replacement:
        if node.op_type in _NEVER or node.domain or is_draw(node.op_type):
            return None
        if any(ir.convenience.get_const_tensor(value) is None for value in operands(node)):
            return None
        if not should_fold(node):
            return None
        if node.op_type == "Constant":
            return e.constant(np.array(constant(node.outputs[0])))
        arrays = {f"x{i}": np.asarray(constant(value)) for i, value in enumerate(operands(node))}
        try:
            results = open_session(_model_of(node, arrays)).run(None, arrays)
        except runtime_errors():  # It may be in a branch that is never taken.
            return None
        return [e.constant(array) for array in results]

    edit(model, {"Shape": _shape, "Size": _size}, {ANY: compute}, idle)


def _is_rearranged_or_small(node: ir.Node) -> bool:
    if node.op_type in _REARRANGING:
        return True
    shape = fixed_shape(node.outputs[0])
    if node.op_type in ("Constant", *_GROWING) or len(node.outputs) > 1 or shape is None:
        return False
    return math.prod(shape) <= _LARGEST_COMPUTED


def _fits_file(node: ir.Node) -> bool:
    read, made = (
        sum(math.prod(fixed_shape(value) or ()) for value in values)
        for values in (operands(node), node.outputs)
    )
    return node.op_type == "Constant" or made <= read + _MOST_GROWTH


def _model_of(node: ir.Node, arrays: Mapping[str, Array]) -> bytes:
    """A model of this node alone, with an input for each array."""
    inputs = [ir.val(name, ir.DataType.from_numpy(array.dtype)) for name, array in arrays.items()]
    supply = iter(inputs)
    copy = ir.node(
        node.op_type,
        [None if value is None else next(supply) for value in node.inputs],
        dict(node.attributes),
        num_outputs=len(node.outputs),
    )
    graph = ir.Graph(inputs, copy.outputs, nodes=[copy], opset_imports={"": OPSET}, name="fold")
    return ir.to_proto(ir.Model(graph, ir_version=IR_VERSION)).SerializeToString()


def _open_session(model: bytes) -> Any:
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # An arena would keep the memory of each large result.
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _shape(e: Editor, node: ir.Node) -> Replacement:
    (data,) = operands(node)
    sizes = dims(data)[node.attributes.get_int("start", 0) : node.attributes.get_int("end")]
    if data.shape is None or not all(isinstance(size, int) for size in sizes):
        return None
    return e.constant(np.array(sizes, np.int64))


def _size(e: Editor, node: ir.Node) -> Replacement:
    shape = fixed_shape(node.inputs[0])
    return None if shape is None else e.constant(math.prod(shape), np.int64)


def _first_input(e: Editor, node: ir.Node) -> Replacement:
    is_needed = node.op_type == "Identity" and node.outputs[0].is_graph_output()
    return None if is_needed else node.inputs[0]


def _cast(e: Editor, node: ir.Node) -> Replacement:
    (data,) = operands(node)
    return data if data.dtype == node.attributes.get_int("to") else None


def _cast_like(e: Editor, node: ir.Node) -> Replacement:
    data, like = operands(node)
    return e.cast(data, type_of(like))


def _same_shape(e: Editor, node: ir.Node) -> Replacement:
    """For the operators that do nothing unless they change the shape."""
    data = operands(node)[0]
    is_same = fixed_shape(data) is not None and fixed_shape(data) == fixed_shape(node.outputs[0])
    return data if is_same else None


def _slice(e: Editor, node: ir.Node) -> Replacement:
    """Clamp the bounds to the axis. Some runtimes misread a huge one that means "to the end"."""
    data, *bounds = operands(node)
    starts, ends, axes, steps = (*map(constant, bounds), None, None)[:4]
    shape = fixed_shape(data)
    if shape is None or starts is None or ends is None or axes is None:
        return None
    if len(bounds) > 3 and (steps is None or (steps != 1).any()):
        return None
    wanted = zip(starts.tolist(), ends.tolist(), axes.tolist(), strict=True)
    spans = {axis % len(shape): range(shape[axis])[start:end] for start, end, axis in wanted}
    cut = sorted((axis, s.start, s.stop) for axis, s in spans.items() if len(s) < shape[axis])
    if not cut:
        return data
    axes, starts, ends = np.array(cut, np.int64).T
    return e.Slice(data, starts, ends, axes)


def _reshape(e: Editor, node: ir.Node) -> Replacement:
    """Merge a run of reshapes into one with a constant shape, where -1 is the one free size."""
    data, result = operands(node)[0], node.outputs[0]
    sizes = [dim if isinstance(dim, int) else -1 for dim in dims(result)]
    if not sizes or sizes.count(-1) > 1 or 0 in sizes:
        return None
    while earlier := made_by(data, *_RESHAPING):
        data = operands(earlier)[0]
    return data if dims(data) == dims(result) else e.Reshape(data, np.array(sizes, np.int64))


def _transpose(e: Editor, node: ir.Node) -> Replacement:
    order = list(node.attributes.get_ints("perm", ()))
    return node.inputs[0] if order and order == sorted(order) else None


def _concat(e: Editor, node: ir.Node) -> Replacement:
    axis = node.attributes.get_int("axis", 0)
    parts = [value for value in operands(node) if not dims(value) or dims(value)[axis] != 0]
    return parts[0] if len(parts) == 1 else None


def _sum(e: Editor, node: ir.Node) -> Replacement:
    return node.inputs[0] if len(node.inputs) == 1 else None


# The rules for nodes that may turn out to do nothing.
_IDLE: dict[str, NodeRule] = {
    "Cast": _cast,
    "CastLike": _cast_like,
    "Concat": _concat,
    "Dropout": _first_input,
    "Expand": _same_shape,
    "Identity": _first_input,
    "Sum": _sum,
    "Tile": _same_shape,
    "Transpose": _transpose,
}

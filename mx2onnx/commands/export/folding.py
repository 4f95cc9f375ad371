"""Computing ahead all that fixed sizes make constant, and dropping what then does nothing.

onnxruntime does the computing, so each constant is the very one that the bundle would have had.
"""

import functools
import math
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.graph.builder import IR_VERSION, OPSET
from mx2onnx.graph.passes.editing import (
    ANY,
    Editor,
    NodeRule,
    Replacement,
    edit,
    fixed_shape,
    operands,
    type_of,
)
from mx2onnx.graph.passes.matching import constant, dims, made_by
from mx2onnx.graph.random_nodes import is_draw
from mx2onnx.runtime.backend import open_graph, run_graph

_MOST_GROWTH = 2**24  # Numbers that one folded node may add to the file.
_NEVER = ("DequantizeLinear", "If", "Loop", "Scan")
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def fold(model: ir.Model) -> None:
    edit(model, _SIZES, {ANY: _computed}, _IDLE)
    _evaluator.cache_clear()
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)


def _shape(e: Editor, node: ir.Node) -> Replacement:
    (data,) = operands(node)
    sizes = dims(data)[node.attributes.get_int("start", 0) : node.attributes.get_int("end")]
    if data.shape is None or not all(isinstance(size, int) for size in sizes):
        return None
    return e.constant(np.array(sizes, np.int64))


def _size(e: Editor, node: ir.Node) -> Replacement:
    shape = fixed_shape(node.inputs[0])
    return None if shape is None else e.constant(math.prod(shape), np.int64)


def _computed(e: Editor, node: ir.Node) -> Replacement:
    given = operands(node)
    if node.op_type in _NEVER or node.domain or is_draw(node.op_type):
        return None
    if any(value.const_value is None for value in given):
        return None
    if node.op_type == "Identity":
        return None
    if node.op_type == "Constant":
        return e.constant(np.array(constant(node.outputs[0])))
    arrays = [np.asarray(constant(value)) for value in given]
    made = sum(math.prod(fixed_shape(value) or ()) for value in node.outputs)
    if made > _MOST_GROWTH + sum(array.size for array in arrays):
        return None
    try:
        return [e.constant(array) for array in _evaluate(node, arrays)]
    except InputError:  # It may be in a branch that is never taken. If not, the check will tell.
        return None


def _evaluate(node: ir.Node, arrays: list[Array]) -> list[Array]:
    inputs = [ir.val(f"x{i}", ir.DataType.from_numpy(a.dtype)) for i, a in enumerate(arrays)]
    supply = iter(inputs)
    copy = ir.node(
        node.op_type,
        [None if value is None else next(supply) for value in node.inputs],
        dict(node.attributes),
        num_outputs=len(node.outputs),
    )
    graph = ir.Graph(inputs, copy.outputs, nodes=[copy], opset_imports={"": OPSET}, name="fold")
    session = _evaluator(ir.to_proto(ir.Model(graph, ir_version=IR_VERSION)).SerializeToString())
    return run_graph(session, {f"x{index}": array for index, array in enumerate(arrays)})


@functools.cache
def _evaluator(graph: bytes) -> Any:
    return open_graph(graph, threads=1, attributes={"enable_cpu_mem_arena": False})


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
    """Of the operators that do nothing unless they change the shape."""
    data = node.inputs[0]
    is_same = fixed_shape(data) is not None and fixed_shape(data) == fixed_shape(node.outputs[0])
    return data if is_same else None


def _slice(e: Editor, node: ir.Node) -> Replacement:
    """With bounds inside the axis: some runtimes mistake those that only mean "to the end"."""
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
    """One step to a constant shape, in which -1 can stand for one free size."""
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


def _alone(e: Editor, node: ir.Node) -> Replacement:
    return node.inputs[0] if len(node.inputs) == len(node.outputs) == 1 else None


_SIZES: dict[str, NodeRule] = {"Shape": _shape, "Size": _size}
_IDLE: dict[str, NodeRule] = {
    "Cast": _cast,
    "CastLike": _cast_like,
    "Concat": _alone,
    "Dropout": _first_input,
    "Expand": _same_shape,
    "Identity": _first_input,
    "Reshape": _reshape,
    "Slice": _slice,
    "Sum": _alone,
    "Tile": _same_shape,
    "Transpose": _transpose,
}

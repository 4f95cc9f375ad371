"""Removing transposes of activations, such as those around a time-major encoder's attention."""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from mx2onnx.graph.passes.matching import Op, Term, dims, made_by, rewrite, var

_SWAP = (1, 0, 2)  # Between [time, batch, channels] and [batch, time, channels].
_ELEMENTWISE = {"Add", "Div", "Erf", "Mul", "Pow", "Relu", "Sigmoid", "Sub", "Tanh", "Where"}
_ELEMENTWISE |= {"FastGelu", "Gelu"}


def merge_transposes(model: ir.Model) -> int:
    """Replace two Transposes in a row with one, or with none if they cancel."""

    def pattern(op: Op, x: Term) -> Term:
        return op.Transpose(op.Transpose(x, perm=var("first")), perm=var("second"))

    def merged(op: Op, x: ir.Value, first: ir.Attr, second: ir.Attr) -> Term:
        order = [first.as_ints()[axis] for axis in second.as_ints()]
        return op.Identity(x) if order == sorted(order) else op.Transpose(x, perm=order)

    return rewrite(model, pattern, merged, shared=True)


def cancel_axis_swaps(model: ir.Model) -> int:
    """Run position-wise nodes in the other layout, if that leaves fewer Transposes."""
    graph = model.graph
    swapped: set[ir.Value] = set()
    moved: list[ir.Node] = []
    for node in graph:
        reads_swapped = not swapped.isdisjoint(node.inputs)
        if _is_swap(node) and not reads_swapped:
            swapped.add(node.outputs[0])
        elif reads_swapped and _operands(node):
            swapped.add(node.outputs[0])
            moved.append(node)
    before = sum(map(_is_swap, graph))
    if not moved or _swaps_needed(swapped, moved) >= before:
        return 0
    for node in moved:
        _move(node)
    RemoveUnusedNodesPass()(model)
    return before - sum(map(_is_swap, graph))


def _is_swap(node: ir.Node) -> bool:
    return node.op_type == "Transpose" and tuple(node.attributes.get_ints("perm", ())) == _SWAP


def _operands(node: ir.Node) -> Sequence[ir.Value]:
    """The inputs that have both swapped axes. Empty if the node can tell the layouts apart."""
    inputs = [value for value in node.inputs if value is not None]
    if len(node.outputs) != 1 or any(value.shape is None for value in inputs):
        return ()
    ranks = [len(dims(value)) for value in inputs]
    if node.op_type == "MatMul":
        return inputs[:1] if ranks == [3, 2] else ()
    if node.op_type == "LayerNormalization":
        fits = node.attributes.get_int("axis", -1) in (-1, 2)
    else:
        fits = node.op_type in _ELEMENTWISE
    if not fits or not set(ranks) <= {0, 1, 3}:
        return ()
    return [value for value, rank in zip(inputs, ranks, strict=True) if rank == 3]


def _swaps_needed(swapped: set[ir.Value], moved: Sequence[ir.Node]) -> int:
    inside = set(moved)
    entering = {value for node in moved for value in _operands(node)} - swapped
    leaving = [
        value
        for value in swapped
        if value.is_graph_output()
        or any(node not in inside and not _is_swap(node) for node in value.consumers())
    ]
    return len(entering) + len(leaving)


def _move(node: ir.Node) -> None:
    """Turn f(x) into swap(f(swap(x))), without two swaps in a row."""
    assert node.graph is not None
    operands = _operands(node)
    inputs = [_swap(value, node) if value in operands else value for value in node.inputs]
    copy = ir.Node(node.domain, node.op_type, inputs, node.attributes.values(), name=node.name)
    node.prepend(copy)
    result, back = node.outputs[0], _swap(copy.outputs[0], node)
    for reader in result.consumers():
        if _is_swap(reader):
            _replace(reader.outputs[0], copy.outputs[0])
    _replace(result, back)
    node.graph.remove(node, safe=True)


def _swap(value: ir.Value | None, reader: ir.Node) -> ir.Value:
    if (earlier := made_by(value, "Transpose")) and _is_swap(earlier) and earlier.inputs[0]:
        return earlier.inputs[0]
    swap = ir.node("Transpose", [value], {"perm": _SWAP})
    reader.prepend(swap)
    return swap.outputs[0]


def _replace(old: ir.Value, new: ir.Value) -> None:
    new.shape, new.type = old.shape, old.type
    old.replace_all_uses_with(new, replace_graph_outputs=True)

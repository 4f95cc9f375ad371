"""Where a graph must allow for faults of onnxruntime's CUDA kernels."""

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.editing import Editor, Replacement, attributes_of, edit, operands, tidy


def has_masked_cross_attention(model: ir.Model) -> bool:
    """The memory-efficient kernel checks a mask's alignment by the queries, and steps by the keys.

    In self-attention those are as many, and both come from one Split.
    """
    attentions = (node for node in model.graph.all_nodes() if node.op_type == "MultiHeadAttention")
    masked = (operands(node) for node in attentions if any(node.inputs[5:6]))
    return any(query.producer() is not key.producer() for query, key, *_ in masked)


def rank_finitely(model: ir.Model) -> None:
    """TopK pads a row with the lowest finite number, which outranks -inf and has a stray index."""
    edit(model, {"TopK": _above_the_padding})
    tidy(model)


def _above_the_padding(e: Editor, node: ir.Node) -> Replacement:
    (data, count), attributes = operands(node), attributes_of(node)
    dtype = np.dtype(np.float64) if data.dtype is None else data.dtype.numpy()
    if dtype.kind != "f":
        return None
    keys, bound = e.cast(data, dtype), np.nextafter(np.finfo(dtype).max, 0, dtype=dtype)
    keys = e.Max(keys, -bound) if attributes.get("largest", 1) else e.Min(keys, bound)
    indices = e.add("TopK", [keys, count], attributes, outputs=2).outputs[1]
    return [e.GatherElements(data, indices, axis=attributes.get("axis", -1)), indices]

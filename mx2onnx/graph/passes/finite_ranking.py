"""Ranking without infinities, for onnxruntime's TopK on CUDA.

That kernel pads a row with the lowest finite number. The padding outranks -inf, and comes back with
an index that is not the row's.
"""

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.editing import Editor, Replacement, attributes_of, edit, operands, tidy


def rank_finitely(model: ir.Model) -> None:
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

"""Attention in either of GluonNLP's forms, as onnxruntime's MultiHeadAttention.

A pattern leaves the target of each Reshape open: the inferred shapes say what it does.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.masks import attention_weights, bias_and_row_factor, key_mask
from mx2onnx.graph.passes.matching import (
    CONTRIB,
    Dims,
    Op,
    Term,
    any_of,
    dims,
    is_float32,
    literal,
    number,
    rewrite,
    var,
)

_ROLES = ("query", "key", "value")


def fuse_batch_dot_attention(model: ir.Model) -> int:
    """MultiHeadAttentionCell: the heads are folded into the batch for two `batch_dot`s."""

    def pattern(op: Op) -> Term:
        def by_head(role: str) -> Term:
            apart = _reshape(op, var(role), f"{role}_apart")
            return _reshape(op, op.Transpose(apart, perm=[0, 2, 1, 3]), f"{role}_folded")

        query, key, value = map(by_head, _ROLES)
        context = _context(op, query, op.Transpose(key, perm=[0, 2, 1]), value)
        unfolded = _reshape(op, context, "unfolded")
        return _reshape(op, op.Transpose(unfolded, perm=[0, 2, 1, 3]), "result")

    return rewrite(model, pattern, _from_batch_dot)


def _from_batch_dot(op: Op, **found: Any) -> Term:
    shapes = [dims(found[f"{role}_apart"]) for role in _ROLES]
    if any(len(shape) != 4 for shape in shapes) or len({shape[2] for shape in shapes}) != 1:
        return None
    if not all(isinstance(size, int) for shape in shapes for size in shape[2:]):
        return None
    (_, queries, heads, _), _, (*_, value_size) = shapes
    assert isinstance(heads, int)
    for role, (batch, length, _, size) in zip(_ROLES, shapes, strict=True):
        if dims(found[role]) != (batch, length, heads * size):
            return None
        if dims(found[f"{role}_folded"])[1:] != (length, size):
            return None
    if dims(found["unfolded"])[1:] != (heads, queries, value_size):
        return None
    if dims(found["result"])[1:] != (queries, heads * value_size):
        return None
    inputs = [found[role] for role in _ROLES]
    return _attend(op, found, inputs, [shape[:2] for shape in shapes], heads)


def fuse_interleaved_attention(model: ir.Model) -> int:
    """The interleaved operators, for self- or cross-attention on [length, batch * heads, size]."""

    def pattern(op: Op) -> Term:
        query, key, value = map(var, _ROLES)
        context = _context(
            op,
            op.Transpose(query, perm=[1, 0, 2]),
            op.Transpose(key, perm=[1, 2, 0]),
            op.Transpose(value, perm=[1, 0, 2]),
        )
        return _reshape(op, op.Transpose(context, perm=[1, 0, 2]), "result")

    return rewrite(model, pattern, _from_interleaved)


def _from_interleaved(op: Op, **found: Any) -> Term:
    shapes, result = [dims(found[role]) for role in _ROLES], dims(found["result"])
    if any(len(shape) != 3 for shape in (*shapes, result)) or result[0] != shapes[0][0]:
        return None
    size, width = shapes[0][2], result[2]
    if not isinstance(size, int) or not isinstance(width, int) or width % size:
        return None
    if any(shape[1:] != shapes[0][1:] for shape in shapes):
        return None
    target = literal(op, [0, -1, width], np.int64)
    inputs = [op.Transpose(op.Reshape(found[role], target), perm=[1, 0, 2]) for role in _ROLES]
    context = _attend(op, found, inputs, [(result[1], shape[0]) for shape in shapes], width // size)
    return context and op.Transpose(context, perm=[1, 0, 2])


def _reshape(op: Op, data: Term, name: str) -> Term:
    return op.Reshape(data, var(f"{name}_target"), _outputs=[name])


def _context(op: Op, query: Term, key: Term, value: Term) -> Term:
    def scaled(data: Term) -> Term:
        return any_of(op.Div(data, var("divisor")), op.Mul(data, var("multiplier")))

    product = op.MatMul(query, key)
    scores = any_of(op.MatMul(scaled(query), key), scaled(product), product)
    return op.MatMul(attention_weights(op, scores), value)


def _attend(
    op: Op, found: dict[str, Any], inputs: list[ir.Value], sizes: list[Dims], heads: int
) -> Term:
    """`inputs` are [batch, length, width], and `sizes` has the batch and the length of each."""
    (batch, queries), (key_batch, keys), value_sizes = sizes
    if key_batch != batch or value_sizes != (batch, keys) or not is_float32(found["query"]):
        return None
    if found["axis"].as_int() not in (-1, 2) or not (scale := _scale(found)):
        return None
    attributes = {"num_heads": heads, "scale": scale, "_domain": CONTRIB}
    if "valid" not in found:
        return op.MultiHeadAttention(*inputs, **attributes)
    if (mask := key_mask(op, found, (batch, queries, keys), heads)) is None:
        return None
    bias, row_factor = bias_and_row_factor(op, mask)
    return op.Mul(op.MultiHeadAttention(*inputs, None, None, bias, **attributes), row_factor)


def _scale(found: dict[str, Any]) -> float | None:
    """The factor on the scores. None and 0 cannot be fused: the kernel reads 0 as its default."""
    if "divisor" in found:
        divisor = number(found["divisor"])
        return divisor and 1 / divisor
    return number(found["multiplier"]) if "multiplier" in found else 1.0

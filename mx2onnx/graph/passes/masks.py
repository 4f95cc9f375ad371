"""GluonNLP's masked softmaxes, as a bias and a row factor for a fused attention."""

from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.matching import (
    Dims,
    Op,
    Term,
    any_of,
    constant,
    dims,
    literal,
    made_by,
    match,
    number,
    var,
)

_NO_WEIGHT = -1e15  # A score from here down gets a weight of exactly 0.
_MASKED = -1e30  # Finite, so that a row without any key is not NaN.
_REARRANGING = ("Cast", "Expand", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def attention_weights(op: Op, scores: Term) -> Term:
    """The softmax of `scores`: with lengths, between a mask's where and product, or plain."""

    def softmax(logits: Term) -> Term:
        return op.Softmax(logits, axis=var("axis"))

    valid, filled = var("valid"), softmax(op.Where(var("valid"), scores, var("fill")))
    return any_of(op.Where(valid, filled, 0), op.Mul(filled, var("factor")), softmax(scores))


def key_mask(op: Op, found: dict[str, Any], shape: Dims, heads: int) -> Term:
    """Booleans of the `shape` [batch, queries, keys], or None if the mask does more than that."""
    fill, factor = number(found["fill"]), found.get("factor")
    if fill is None or not fill <= _NO_WEIGHT:
        return None
    if factor is None:
        return _from_lengths(op, found["valid"], shape, heads)
    cast = made_by(found["valid"], "Cast")
    # With a fill of -inf, a row without any key is NaN, and stays so in the product.
    if cast is None or cast.inputs[0] is not factor or np.isinf(fill):
        return None
    mask = _for_every_head(found["factor"], shape, heads)
    if mask is None or not _is_binary(mask):
        return None
    return op.Cast(mask, to=ir.DataType.BOOL)


def bias_and_row_factor(op: Op, mask: ir.Value) -> tuple[ir.Value, ir.Value]:
    """What to add to the scores, and a factor that zeroes the result of a query without any key."""
    bias = op.Where(mask, literal(op, 0, np.float32), literal(op, _MASKED, np.float32))
    factor = op.ReduceMax(op.Cast(mask, to=ir.DataType.FLOAT), literal(op, [2], np.int64))
    return op.Unsqueeze(bias, literal(op, [1], np.int64)), factor


def _from_lengths(op: Op, valid: ir.Value, shape: Dims, heads: int) -> Term:
    def pattern(op: Op, positions: Term, lengths: Term) -> Term:
        return op.Less(positions, op.Unsqueeze(any_of(op.Cast(lengths, to=7), lengths), [2]))

    found = match(valid, pattern)
    if found is None or dims(found["positions"]) != shape[2:]:
        return None
    lengths = _for_every_head(found["lengths"], shape[:2], heads)
    if lengths is None or found["positions"].dtype != ir.DataType.INT64:
        return None
    column = op.Unsqueeze(op.Cast(lengths, to=ir.DataType.INT64), literal(op, [2], np.int64))
    return op.Less(found["positions"], column)


def _for_every_head(repeated: ir.Value, shape: Dims, heads: int) -> ir.Value | None:
    """The value of this `shape`, [batch, ...], that was repeated into [batch * heads, ...]."""

    def pattern(op: Op, original: Term, target: Term) -> Term:
        repeats = [1, heads, *[1] * (len(shape) - 1)]
        return op.Reshape(op.Expand(op.Unsqueeze(original, [1]), repeats), target)

    found = {"original": repeated} if heads == 1 else match(repeated, pattern)
    if found is None or dims(found["original"]) != shape or dims(repeated)[1:] != shape[1:]:
        return None
    return found["original"]


def _is_binary(value: ir.Value | None) -> bool:
    """Whether it can hold nothing but 0 and 1. Any other number would scale the weights."""
    if (array := constant(value)) is not None:
        return bool(np.isin(array, (0, 1)).all())
    if node := made_by(value, "Mul"):
        return all(map(_is_binary, node.inputs))
    if value is not None and value.dtype == ir.DataType.BOOL:
        return True
    return (node := made_by(value, *_REARRANGING)) is not None and _is_binary(node.inputs[0])

"""The dense layers that give attention its queries, keys and values."""

from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.graph.passes.editing import attributes_of
from mx2onnx.graph.passes.matching import (
    CONTRIB,
    Op,
    Term,
    any_of,
    constant,
    dims,
    literal,
    number,
    rewrite,
    var,
)

_ROLES = ("query", "key", "value")


def separate_interleaved(model: ir.Model) -> int:
    """Split a product that interleaves query, key and value into one product for each."""

    def pattern(op: Op, x: Term, apart_target: Term, index: Term, target: Term) -> Term:
        apart = op.Reshape(_dense(op, x, "packed"), apart_target, _outputs=["apart"])
        share = op.Reshape(op.Gather(apart, index, axis=2), target, _outputs=["share"])
        return op.Transpose(share, perm=[1, 0, 2])

    def separate(op: Op, x: ir.Value, index: ir.Value, **found: Any) -> Term:
        layer, role = _layer(found, "packed"), number(index)
        apart, share = dims(found["apart"]), dims(found["share"])
        if layer is None or role is None or len(apart) != 4 or len(dims(x)) != 3:
            return None
        (weight, bias), (*_, roles, size) = layer, apart
        if not isinstance(roles, int) or not isinstance(size, int) or len(bias) % (roles * size):
            return None
        if share != (*dims(x)[:2], len(bias) // roles):
            return None
        columns = np.arange(len(bias)).reshape(-1, roles, size)[:, int(role)].reshape(-1)
        batch_first = op.Transpose(x, perm=[1, 0, 2])
        return _apply(op, batch_first, weight.take(columns, axis=1), bias[columns])

    return rewrite(model, pattern, separate, shared=True)


def fuse_qkv(model: ir.Model) -> int:
    """One product for the three projections of a self-attention."""

    def pattern(op: Op, x: Term) -> Term:
        projections = (_dense(op, x, role) for role in _ROLES)
        return op.MultiHeadAttention(
            *projections, _allow_other_inputs=True, _outputs=["result"], _domain=CONTRIB
        )

    def fused(op: Op, x: ir.Value, result: ir.Value, **found: Any) -> Term:
        layers = [layer for role in _ROLES if (layer := _layer(found, role))]
        if len(layers) != len(_ROLES) or (attention := result.producer()) is None:
            return None
        weights, biases = zip(*layers, strict=True)
        packed = _apply(op, x, np.hstack(weights), np.hstack(biases))
        widths = literal(op, list(map(len, biases)), np.int64)
        return op.MultiHeadAttention(
            *op.Split(packed, widths, axis=-1, _outputs=len(_ROLES)),
            *attention.inputs[len(_ROLES) :],
            **attributes_of(attention),
            _domain=CONTRIB,
        )

    return rewrite(model, pattern, fused)


def _dense(op: Op, x: Term, name: str) -> Term:
    product = op.MatMul(x, var(f"{name}_weight"))
    return any_of(op.Add(product, var(f"{name}_bias")), product)


def _layer(found: dict[str, Any], name: str) -> tuple[Array, Array] | None:
    """The weight and the bias, if they are constants."""
    weight = constant(found[f"{name}_weight"])
    if weight is None or weight.ndim != 2:
        return None
    given = found.get(f"{name}_bias")
    bias = np.zeros(weight.shape[1], weight.dtype) if given is None else constant(given)
    return (weight, bias) if bias is not None and bias.shape == weight.shape[1:] else None


def _apply(op: Op, x: ir.Value, weight: Array, bias: Array) -> Term:
    product = op.MatMul(x, literal(op, weight))
    return op.Add(product, literal(op, bias)) if bias.any() else product

"""Products with int8 weights, whose activations are quantized as they arrive.

onnxruntime takes one scale for a whole activation tensor, which a few large numbers make too
coarse for the rest. So each input is first evened out, in a way that the product then undoes.
"""

from functools import partial

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.graph.passes.editing import attributes_of
from mx2onnx.graph.passes.int8 import quantize_pairs
from mx2onnx.graph.passes.matching import (
    CONTRIB,
    Op,
    Term,
    channel_vector,
    constant,
    literal,
    made_by,
    rewrite,
)

_NARROWEST = 16  # A narrower product is an output layer: sensitive, and cheap anyway.
_ACTIVATIONS = ("BiasGelu", "FastGelu", "Gelu", "Relu")
_SMALLEST_ROW_SCALE = 1.0
_GAIN_POWER = 1.5  # In trained BERT, a channel with a large gain is large before the gain too.
# Scaling a channel down scales its weights up, which makes them coarser. So it is bounded.
_OUTSTANDING, _LARGEST_CHANNEL_SIZE = 1.5, 16


def quantize_products(model: ir.Model, even_out: bool = True, gemms: bool = True) -> int:
    """Each MatMul and Gemm of a float32 activation with a constant matrix."""
    quantized = partial(_quantized, even_out)

    def biased(op: Op, x: Term, weight: Term, bias: Term) -> Term:
        return op.Add(op.MatMul(x, weight), bias)

    def plain(op: Op, x: Term, weight: Term) -> Term:
        return op.MatMul(x, weight)

    def gemm(op: Op, x: Term, weight: Term) -> Term:
        return op.Gemm(x, weight, _allow_other_inputs=True, _outputs=["result"])

    count = rewrite(model, biased, quantized) + rewrite(model, plain, quantized)
    return count + (rewrite(model, gemm, partial(_quantized_gemm, even_out)) if gemms else 0)


def _quantized_gemm(
    even_out: bool, op: Op, x: ir.Value, weight: ir.Value, result: ir.Value
) -> Term:
    node = result.producer()
    assert node is not None
    given = attributes_of(node)
    if given.get("transA") or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
        return None
    bias = node.inputs[2] if len(node.inputs) > 2 else None
    return _quantized(even_out, op, x, weight, bias, transposed=bool(given.get("transB")))


def _quantized(
    even_out: bool,
    op: Op,
    x: ir.Value,
    weight: ir.Value,
    bias: ir.Value | None = None,
    transposed: bool = False,
) -> Term:
    matrix, offsets = constant(weight), constant(bias)
    if matrix is None or matrix.ndim != 2 or matrix.dtype != np.float32:
        return None
    matrix = matrix.T if transposed else matrix
    if matrix.shape[1] < _NARROWEST or not np.isfinite(matrix).all():
        return None
    if bias is not None and (offsets is None or offsets.shape != matrix.shape[1:]):
        return None
    if even_out and made_by(x, *_ACTIVATIONS):
        # A few tokens, such as [SEP], have activations far above those of the others.
        largest = op.ReduceMax(x, literal(op, [-1], np.int64))
        scales = op.Max(largest, literal(op, _SMALLEST_ROW_SCALE, np.float32))
        product = op.Mul(_product(op, op.Div(x, scales), matrix), scales)
        return product if bias is None else op.Add(product, bias)
    if even_out and (sizes := _channel_sizes(x)) is not None:
        x, matrix = op.Mul(x, literal(op, 1 / sizes)), matrix * sizes[:, None]
    return _product(op, x, matrix, bias)


def _channel_sizes(x: ir.Value) -> Array | None:
    """What to divide the channels of a LayerNorm's result by, if some stand out."""
    if not (norm := made_by(x, "LayerNormalization")):
        return None
    gains = _relative_gains(x)
    # The residual path hands on the large channels of the LayerNorm before this one.
    if total := made_by(norm.inputs[0], "Add"):
        for earlier in total.inputs:
            gains = gains * np.maximum(_relative_gains(earlier), 1)
    sizes: Array = np.clip(gains**_GAIN_POWER, 1, _LARGEST_CHANNEL_SIZE).astype(np.float32)
    return sizes if sizes.max() > _OUTSTANDING else None


def _relative_gains(x: ir.Value | None) -> Array:
    """The gains of the LayerNorm that gave `x`, divided by their median, or 1 without one."""
    norm = made_by(x, "LayerNormalization")
    gains = channel_vector(norm.inputs[1], x) if norm and x else None
    typical = 0 if gains is None else np.median(np.abs(gains))
    return np.abs(gains) / typical if gains is not None and typical else np.ones(1)


def _product(op: Op, x: ir.Value, matrix: Array, bias: ir.Value | None = None) -> Term:
    weights, scales = (literal(op, array) for array in quantize_pairs(matrix))
    return op.DynamicQuantizeMatMul(x, weights, scales, None, bias, _domain=CONTRIB)

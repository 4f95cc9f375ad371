"""LayerNorm: recognising it written out, and fusing the residual sum before it."""

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.matching import (
    CONTRIB,
    Op,
    Term,
    any_of,
    channel_vector,
    constant,
    dims,
    either_order,
    is_float32,
    literal,
    made_by,
    number,
    rewrite,
    rewrite_either_order,
    var,
)


def recognise_layer_norm(model: ir.Model) -> int:
    """(x - mean) / sqrt(variance + epsilon) over the last axis, then any scale and shift."""
    count = rewrite(model, lambda op: op.Div(*_centred_and_deviation(op)), _layer_norm)
    count += rewrite_either_order(model, "Mul", _centred_and_inverse, _layer_norm)
    if count:
        rewrite_either_order(model, "Mul", _norm_and_vector, _absorb_scale)
        rewrite_either_order(model, "Add", _norm_and_vector, _absorb_shift)
    return count


def _centred_and_deviation(op: Op) -> tuple[Term, Term]:
    def mean(data: Term, name: str) -> Term:
        return op.ReduceMean(data, var(f"{name}_axes"), _outputs=[name])

    x = var("x")
    centred = op.Sub(x, mean(x, "mean"))
    variance = mean(any_of(op.Mul(centred, centred), op.Pow(centred, 2)), "variance")
    return centred, op.Sqrt(either_order(op.Add, variance, var("epsilon")))


def _centred_and_inverse(op: Op) -> tuple[Term, Term]:
    centred, deviation = _centred_and_deviation(op)
    return centred, any_of(op.Reciprocal(deviation), op.Div(1, deviation))


def _layer_norm(op: Op, x: ir.Value, epsilon: ir.Value, **found: ir.Value) -> Term:
    shape, small = dims(x), number(epsilon)
    if not shape or not isinstance(shape[-1], int) or small is None or not is_float32(x):
        return None
    for name in ("mean", "variance"):
        axes = constant(found[f"{name}_axes"])
        if axes is None or axes.tolist() not in ([-1], [len(shape) - 1]):
            return None
        if len(dims(found[name])) != len(shape):
            return None
    scale, shift = (literal(op, np.full(shape[-1], fill, np.float32)) for fill in (1, 0))
    return op.LayerNormalization(x, scale, shift, axis=-1, epsilon=small)


def _norm(op: Op, x: Term) -> Term:
    return op.LayerNormalization(x, var("scale"), var("shift"), axis=-1, epsilon=var("epsilon"))


def _norm_and_vector(op: Op) -> tuple[Term, Term]:
    return _norm(op, var("x")), var("vector")


def _absorb_scale(op: Op, x: ir.Value, vector: ir.Value, epsilon: ir.Attr, **own: ir.Value) -> Term:
    factor, scale, shift = (channel_vector(v, x) for v in (vector, own["scale"], own["shift"]))
    if factor is None or scale is None or shift is None:
        return None
    vectors = literal(op, scale * factor), literal(op, shift * factor)
    return op.LayerNormalization(x, *vectors, axis=-1, epsilon=epsilon.as_float())


def _absorb_shift(op: Op, x: ir.Value, vector: ir.Value, epsilon: ir.Attr, **own: ir.Value) -> Term:
    offset, shift = (channel_vector(value, x) for value in (vector, own["shift"]))
    if offset is None or shift is None:
        return None
    vectors = own["scale"], literal(op, shift + offset)
    return op.LayerNormalization(x, *vectors, axis=-1, epsilon=epsilon.as_float())


def fuse_residual_layer_norm(model: ir.Model) -> int:
    """LayerNorm(x + residual), and the bias of the dense layer that gave x."""

    def pattern(op: Op, first: Term, second: Term) -> Term:
        return _norm(op, op.Add(first, second))

    return rewrite(model, pattern, _skip_layer_norm)


def _skip_layer_norm(
    op: Op, first: ir.Value, second: ir.Value, scale: ir.Value, shift: ir.Value, epsilon: ir.Attr
) -> Term:
    shape = dims(first)
    if len(shape) not in (2, 3) or dims(second) != shape or not is_float32(first):
        return None
    if not dims(scale) == dims(shift) == shape[-1:]:
        return None
    inputs: list[ir.Value | None] = [first, second, scale, shift]
    for x, residual in ((first, second), (second, first)):
        biased = made_by(x, "Add") if len(x.uses()) == 1 else None
        if biased and [dims(value) for value in biased.inputs] == [shape, shape[-1:]]:
            inputs = [biased.inputs[0], residual, scale, shift, biased.inputs[1]]
    return op.SkipLayerNormalization(*inputs, epsilon=epsilon.as_float(), _domain=CONTRIB)

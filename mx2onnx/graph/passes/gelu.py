"""GELU: recognising it written out, and fusing the bias before it."""

import math
from collections.abc import Callable
from functools import partial

import onnx_ir as ir

from mx2onnx.graph.passes.matching import (
    CONTRIB,
    Op,
    Term,
    any_of,
    channel_vector,
    either_order,
    is_float32,
    literal,
    rewrite,
    rewrite_either_order,
    var,
)

_WITH_BIAS = {"Gelu": "BiasGelu", "FastGelu": "FastGelu"}


def recognise_gelu(model: ir.Model) -> int:
    """x/2 * (1 + erf(x / sqrt 2)), or its approximation with tanh, multiplied in any order."""
    return sum(
        rewrite_either_order(model, "Mul", partial(_factors, curve, last), partial(_gelu, kernel))
        for kernel, curve in (("Gelu", _erf), ("FastGelu", _tanh))
        for last in range(3)
    )


def _erf(op: Op, x: Term) -> Term:
    return op.Erf(any_of(op.Div(x, math.sqrt(2)), either_order(op.Mul, x, math.sqrt(0.5))))


def _tanh(op: Op, x: Term) -> Term:
    cube = any_of(op.Pow(x, 3), either_order(op.Mul, op.Mul(x, x), x))
    polynomial = either_order(op.Add, x, either_order(op.Mul, cube, 0.044715))
    return op.Tanh(either_order(op.Mul, polynomial, math.sqrt(2 / math.pi)))


def _factors(curve: Callable[[Op, Term], Term], last: int, op: Op) -> tuple[Term, Term]:
    """The product of two of the three factors, and the one that is multiplied last."""
    x = var("x")
    factors = [either_order(op.Add, curve(op, x), 1), 0.5, x]
    alone = factors.pop(last)
    return either_order(op.Mul, *factors), alone


def _gelu(kernel: str, op: Op, x: ir.Value) -> Term:
    return getattr(op, kernel)(x, _domain=CONTRIB) if is_float32(x) else None


def fuse_bias_gelu(model: ir.Model) -> int:
    def pattern(kernel: str, op: Op) -> Term:
        return getattr(op, kernel)(op.Add(var("first"), var("second")), _domain=CONTRIB)

    def fused(kernel: str, op: Op, first: ir.Value, second: ir.Value) -> Term:
        for x, other in ((first, second), (second, first)):
            if (bias := channel_vector(other, x)) is not None:
                return getattr(op, kernel)(x, literal(op, bias), _domain=CONTRIB)
        return None

    return sum(
        rewrite(model, partial(pattern, plain), partial(fused, biased))
        for plain, biased in _WITH_BIAS.items()
    )

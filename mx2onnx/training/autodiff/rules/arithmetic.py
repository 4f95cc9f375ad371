"""Functions of several tensors that broadcast against each other."""

from collections.abc import Sequence

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import gated, unbroadcast


def _unbroadcast_each(g: Builder, gradients: Sequence[Value], *inputs: Value) -> list[Value]:
    return [unbroadcast(g, dx, x, *inputs) for dx, x in zip(gradients, inputs, strict=True)]


@differentiates("Add", "Sum")
def add(g: Builder, dy: Value, y: Value, *terms: Value) -> list[Value]:
    return _unbroadcast_each(g, [dy] * len(terms), *terms)


@differentiates("Mean")
def mean(g: Builder, dy: Value, y: Value, *terms: Value) -> list[Value]:
    return add(g, dy / len(terms), y, *terms)


@differentiates("Sub")
def subtract(g: Builder, dy: Value, y: Value, a: Value, b: Value) -> list[Value]:
    da, db = add(g, dy, y, a, b)
    return [da, -db]


@differentiates("Mul")
def multiply(g: Builder, dy: Value, y: Value, a: Value, b: Value) -> list[Value]:
    return _unbroadcast_each(g, [dy * b, dy * a], a, b)


@differentiates("Div")
def divide(g: Builder, dy: Value, y: Value, a: Value, b: Value) -> list[Value]:
    share = dy / b
    da, db = _unbroadcast_each(g, [share, share * y], a, b)
    return [da, -db]


@differentiates("Pow")
def power(g: Builder, dy: Value, y: Value, base: Value, exponent: Value) -> list[Value]:
    n = g.cast(exponent, base.np_type)
    # Where the exponent or the base is 0, the plain forms would give 0 * inf.
    slope = n * g.Pow(base, gated(g, n - 1, g.Not(g.Equal(n, 0))))
    growth = y * g.Log(base + g.cast(g.Equal(base, 0), base.np_type))
    d_base, d_exponent = _unbroadcast_each(g, [dy * slope, dy * growth], base, exponent)
    return [d_base, g.cast(d_exponent, exponent.np_type)]


@differentiates("Mod")
def remainder(g: Builder, dy: Value, y: Value, a: Value, b: Value, *, fmod: int = 0) -> list[Value]:
    return _unbroadcast_each(g, [dy, dy * g.Round((y - a) / b)], a, b)


@differentiates("Max", "Min")
def extreme(g: Builder, dy: Value, y: Value, *inputs: Value) -> list[Value]:
    """As in MXNet, a tie goes to the first input."""
    gradients = []
    for x in inputs[:-1]:
        gradients.append(gated(g, dy, g.Equal(x, y)))
        dy = dy - gradients[-1]
    return _unbroadcast_each(g, [*gradients, dy], *inputs)


@differentiates("Where")
def where(
    g: Builder, dy: Value, y: Value, condition: Value, a: Value, b: Value
) -> list[Value | None]:
    # Not a product with the condition: a row that is masked whole has a gradient of NaN.
    da, db = g.Where(condition, dy, 0), g.Where(condition, 0, dy)
    return [None, unbroadcast(g, da, a, b, condition), unbroadcast(g, db, b, a, condition)]

"""Elementary functions that ONNX lacks, or that onnxruntime lacks for float64.

Each is accurate to a few units in the last place, also near zero and at the infinities.
Where differentiating the steps would be wrong, as at 0, `differentiate_as` names the derivative.
"""

import math

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import differentiate_as
from mx2onnx.graph.value import Value


def expm1(g: Builder, x: Value) -> Value:
    return differentiate_as(g, "expm1", x, g.Tanh(x * 0.5) * (g.Exp(x) + 1))


def log1p(g: Builder, x: Value) -> Value:
    # The second term restores what rounding 1 + x loses. It is 0 at both ends of the clip.
    near = g.Clip(x, -0.5, 1)
    rounded = near + 1
    return differentiate_as(g, "log1p", x, g.Log(x + 1) + (near - (rounded - 1)) / rounded)


def cbrt(g: Builder, x: Value) -> Value:
    root = g.Pow(g.Abs(x), 1 / 3)
    # Pow can miss a whole root by a rounding error, which truncation would make a whole 1.
    whole = g.Round(root)
    root = g.Where(g.Equal(whole * whole * whole, g.Abs(x)), whole, root)
    return differentiate_as(g, "cbrt", x, g.Sign(x) * root)


def logarithm(g: Builder, x: Value, base: int) -> Value:
    exponent = g.Log(x) / math.log(base)
    # As in `cbrt`. Feature pyramids take floor(log2(size)).
    whole = g.Round(exponent)
    exact = g.Equal(g.Pow(g.constant(base, x.np_type), whole), x)
    return differentiate_as(g, f"log{base}", x, g.Where(exact, whole, exponent))


def sigmoid(g: Builder, x: Value) -> Value:
    return differentiate_as(g, "sigmoid", x, g.Reciprocal(g.Exp(-x) + 1))


def softplus(g: Builder, x: Value) -> Value:
    # From 20 on MXNet returns x itself, which differs by 2e-9.
    return g.Where(g.Greater(x, 20), x, log1p(g, g.Exp(g.Min(x, 20))))


def tan(g: Builder, x: Value) -> Value:
    return g.Sin(x) / g.Cos(x)


def cosh(g: Builder, x: Value) -> Value:
    return (g.Exp(x) + g.Exp(-x)) * 0.5


def sinh(g: Builder, x: Value) -> Value:
    return g.Tanh(x) * cosh(g, x)


def arctan(g: Builder, x: Value) -> Value:
    """The float32 angle, plus the tangent of what it misses."""
    x = g.Clip(x, -1e30, 1e30)
    angle = g.cast(g.Atan(g.cast(x, np.float32)), x.np_type)
    sine, cosine = g.Sin(angle), g.Cos(angle)
    return angle + (x * cosine - sine) / (cosine + x * sine)


def arcsin(g: Builder, x: Value) -> Value:
    return differentiate_as(g, "arcsin", x, arctan(g, x / g.Sqrt((1 - x) * (1 + x))))


def arccos(g: Builder, x: Value) -> Value:
    return differentiate_as(g, "arccos", x, arctan(g, g.Sqrt((1 - x) / (1 + x))) * 2)


def arcsinh(g: Builder, x: Value) -> Value:
    size = g.Abs(x)
    inverse = g.Reciprocal(size)
    result = log1p(g, size + size / (inverse + g.Sqrt(inverse * inverse + 1)))
    return differentiate_as(g, "arcsinh", x, g.Sign(x) * result)


def arccosh(g: Builder, x: Value) -> Value:
    excess = x - 1
    return differentiate_as(g, "arccosh", x, log1p(g, excess + g.Sqrt(excess) * g.Sqrt(x + 1)))


def arctanh(g: Builder, x: Value) -> Value:
    return (log1p(g, x) - log1p(g, -x)) * 0.5


def hypot(g: Builder, a: Value, b: Value) -> Value:
    """For float64. Scaling by a power of two is exact, and keeps the squares in range."""
    largest = g.Max(g.Abs(a), g.Abs(b))
    up, one = g.constant(2.0**600, np.float64), g.constant(1, np.float64)
    scale = g.Where(g.Greater(largest, 1e150), 2.0**-600, g.Where(g.Less(largest, 1e-150), up, one))
    x, y = a * scale, b * scale
    return g.Where(g.Or(g.IsInf(a), g.IsInf(b)), math.inf, g.Sqrt(x * x + y * y) / scale)

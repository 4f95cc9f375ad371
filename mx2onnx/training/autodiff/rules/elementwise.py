"""Functions of one tensor, element by element."""

import math
from collections.abc import Callable
from typing import Any

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import differentiated_as, gradient_scale
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import gated, known, other_outputs, unbroadcast

Slope = Callable[[Builder, Value, Value, Value], Value]

_UNARY: dict[str, Slope] = {
    "Abs": lambda g, dy, y, x: dy * g.Sign(x),
    "Acos": lambda g, dy, y, x: -dy / g.Sqrt(1 - x * x),
    "Acosh": lambda g, dy, y, x: dy / g.Sqrt(x * x - 1),
    "Asin": lambda g, dy, y, x: dy / g.Sqrt(1 - x * x),
    "Asinh": lambda g, dy, y, x: dy / g.Sqrt(x * x + 1),
    "Atan": lambda g, dy, y, x: dy / (x * x + 1),
    "Atanh": lambda g, dy, y, x: dy / (1 - x * x),
    "Cos": lambda g, dy, y, x: -dy * g.Sin(x),
    "Cosh": lambda g, dy, y, x: dy * g.Sinh(x),
    "Erf": lambda g, dy, y, x: dy * (g.Exp(math.log(2 / math.sqrt(math.pi)) - x * x)),
    "Exp": lambda g, dy, y, x: dy * y,
    "Log": lambda g, dy, y, x: dy / x,
    "Neg": lambda g, dy, y, x: -dy,
    "Reciprocal": lambda g, dy, y, x: -dy * y * y,
    "Relu": lambda g, dy, y, x: gated(g, dy, g.Greater(y, 0)),
    "Sigmoid": lambda g, dy, y, x: dy * y * (1 - y),
    "Sin": lambda g, dy, y, x: dy * g.Cos(x),
    "Sinh": lambda g, dy, y, x: dy * g.Cosh(x),
    "Softplus": lambda g, dy, y, x: dy / (g.Exp(-x) + 1),  # Sigmoid is 0 too early.
    "Softsign": lambda g, dy, y, x: dy * g.Pow(1 - g.Abs(y), 2),
    "Sqrt": lambda g, dy, y, x: dy / (y + y),
    "Tan": lambda g, dy, y, x: dy * (y * y + 1),
    "Tanh": lambda g, dy, y, x: dy * (1 - y * y),
}
for _operator, _rule in _UNARY.items():
    differentiates(_operator)(_rule)

# The functions that a translation can name with `differentiate_as`.
_NAMED: dict[str, Slope] = {
    "identity": lambda g, dy, y, x: dy,
    "sigmoid": _UNARY["Sigmoid"],
    "log2": lambda g, dy, y, x: dy / (x * math.log(2)),
    "log10": lambda g, dy, y, x: dy / (x * math.log(10)),
    "cbrt": lambda g, dy, y, x: dy / (y * y * 3),
    # The roots of Lp pooling, through which a window of zeros passes nothing.
    "l2_pool": lambda g, dy, y, x: g.Where(g.Equal(y, 0), 0, dy / (y + y)),
    "l3_pool": lambda g, dy, y, x: g.Where(g.Equal(y, 0), 0, dy / (y * y * 3)),
    "expm1": lambda g, dy, y, x: dy * g.Exp(x),
    "log1p": lambda g, dy, y, x: dy / (x + 1),
    "arcsin": _UNARY["Asin"],
    "arccos": _UNARY["Acos"],
    "arcsinh": _UNARY["Asinh"],
    "arccosh": _UNARY["Acosh"],
}


@differentiates("Ceil", "Floor", "Round", "Sign", "EyeLike", "Hardmax")
@differentiates("Bernoulli", "RandomNormalLike", "RandomUniformLike")
def no_gradient(g: Builder, dy: Value, y: Value, x: Value, **_: Any) -> list[Value]:
    return []


@differentiates("Identity")
def identity(g: Builder, dy: Value, y: Value, x: Value) -> list[Value]:
    scale = gradient_scale(y)
    return [dy if scale == 1 else dy * scale] if scale else []


@differentiates("Cast")
def cast(g: Builder, dy: Value, y: Value, x: Value, **_: Any) -> Value:
    return g.cast(dy, x.np_type)


@differentiates("CastLike")
def cast_like(
    g: Builder, dy: Value, y: Value, x: Value, like: Value, **_: Any
) -> list[Value | None]:
    if (function := differentiated_as(y)) is None:
        return [g.cast(dy, x.np_type)]
    if function not in _NAMED:
        raise UnsupportedError(f"it stands for {function}")
    return [None, _NAMED[function](g, dy, y, like)]


@differentiates("Dropout", outputs=2)
def dropout(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    ratio: Value | None = None,
    training_mode: Value | None = None,
    *,
    seed: int | None = None,
) -> Value:
    if training_mode is None or known(training_mode) == False:  # noqa: E712
        return dy
    rate = g.cast(training_mode, x.np_type) * (g.cast(ratio, x.np_type) if ratio else 0.5)
    return gated(g, dy, other_outputs(y)[0]) / (1 - rate)


@differentiates("Clip")
def clip(
    g: Builder, dy: Value, y: Value, x: Value, low: Value | None = None, high: Value | None = None
) -> list[Value | None]:
    bounds = [
        bound and unbroadcast(g, gated(g, dy, beyond(x, bound)), bound, x)
        for bound, beyond in ((low, g.Less), (high, g.Greater))
    ]
    return [gated(g, dy, g.Equal(x, y)), *bounds]


@differentiates("LeakyRelu")
def leaky_relu(g: Builder, dy: Value, y: Value, x: Value, *, alpha: float = 0.01) -> Value:
    return dy * (g.cast(g.Greater(x, 0), x.np_type) * (1 - alpha) + alpha)


@differentiates("PRelu")
def prelu(g: Builder, dy: Value, y: Value, x: Value, slope: Value) -> list[Value]:
    leaked = gated(g, dy, g.LessOrEqual(x, 0))
    return [dy - leaked + leaked * slope, unbroadcast(g, leaked * x, slope, x)]


@differentiates("Elu")
def elu(g: Builder, dy: Value, y: Value, x: Value, *, alpha: float = 1.0) -> Value:
    return dy * g.Where(g.Greater(x, 0), 1, y + alpha)


@differentiates("Selu")
def selu(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    *,
    alpha: float = 1.6732632423543772,
    gamma: float = 1.0507009873554805,
) -> Value:
    return dy * g.Where(g.Greater(x, 0), gamma, y + alpha * gamma)


@differentiates("HardSigmoid")
def hard_sigmoid(
    g: Builder, dy: Value, y: Value, x: Value, *, alpha: float = 0.2, beta: float = 0.5
) -> Value:
    return gated(g, dy * alpha, g.And(g.Greater(y, 0), g.Less(y, 1)))


@differentiates("HardSwish")
def hard_swish(g: Builder, dy: Value, y: Value, x: Value) -> Value:
    return dy * g.Where(g.Less(x, 3), gated(g, x / 3 + 0.5, g.Greater(x, -3)), 1)


@differentiates("Gelu")
def gelu(g: Builder, dy: Value, y: Value, x: Value, *, approximate: str = "none") -> Value:
    if approximate == "none":
        density = g.Exp(x * x * -0.5) / math.sqrt(2 * math.pi)
        return dy * (g.Erf(x / math.sqrt(2)) * 0.5 + 0.5 + x * density)
    linear, cubic = math.sqrt(2 / math.pi) * x, 0.044715 * x * x
    tanh = g.Tanh(linear * (1 + cubic))
    return dy * 0.5 * (1 + tanh + (1 - tanh * tanh) * linear * (1 + 3 * cubic))

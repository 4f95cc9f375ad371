"""Elementwise operators of one tensor."""

import functools
import math

import numpy as np

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import differentiate_as
from mx2onnx.graph.value import Value
from mx2onnx.ops import elementary
from mx2onnx.ops.attributes import Number
from mx2onnx.ops.precision import (
    Elementwise,
    computed_in,
    integers_through_float32,
    is_float,
    single,
)
from mx2onnx.ops.registry import translates

_PI = np.float32(math.pi)  # MXNet's, in every type.


def _node(op: str) -> Elementwise:
    return lambda g, x: g.node(op, x)[0]


def _real(narrow: Elementwise, wide: Elementwise | None = None) -> Elementwise:
    """A real function, with its own form for float64. MXNet sends integers through float64."""
    in_float64 = computed_in(np.float64, wide or narrow)
    return lambda g, x: (narrow if x.np_type in (np.float16, np.float32) else in_float64)(g, x)


def _rounding(function: Elementwise) -> Elementwise:
    return lambda g, x: function(g, x) if is_float(x) else x


def _round_half_away(g: Builder, x: Value) -> Value:
    even = g.Round(x)
    # Rounding the whole number again gives it a gradient of 0.
    return g.Where(g.Equal(g.Abs(even - x), 0.5), g.Round(x + g.Sign(x) * 0.5), even)


def _round_half_down(g: Builder, x: Value) -> Value:
    even = g.Round(x)
    return g.Where(g.Equal(even - x, 0.5), even - 1, even)


def _truncate(g: Builder, x: Value) -> Value:
    return g.Where(g.Less(x, 0), g.Ceil(x), g.Floor(x))


def _sign(g: Builder, x: Value) -> Value:
    return g.Where(g.IsNaN(x), 0, g.Sign(x)) if is_float(x) else g.Sign(x)


def _relu(g: Builder, x: Value) -> Value:
    # In other types, onnxruntime fails to load a Relu that is followed by a Clip.
    # The 0 comes first, because the first of a tie gets the gradient.
    return g.Relu(x) if x.np_type in (np.float16, np.float32) else g.Max(0, x)


def _saturating(op: str, limit: int) -> Elementwise:
    """As an integer, the result is 0 until float64 rounds it to 1, which is from `limit` on."""
    return lambda g, x: g.node(op, x)[0] if is_float(x) else g.Sign(x / limit)


def _logarithm(base: int) -> Elementwise:
    return computed_in(np.float64, functools.partial(elementary.logarithm, base=base))


def _scaled(factor: np.float32) -> Elementwise:
    return computed_in(np.float32, lambda g, x: x * float(factor))


# Each takes (g, x) and returns a value of the same type.
UNARY: dict[str, Elementwise] = {
    "abs": _node("Abs"),
    "negative": lambda g, x: 0 - x if x.np_type.kind == "u" else -x,
    "sign": _sign,
    "logical_not": lambda g, x: g.cast(g.Not(g.cast(x, bool)), x.np_type),
    "ceil": _rounding(_node("Ceil")),
    "floor": _rounding(_node("Floor")),
    "round": _rounding(_round_half_away),
    "rint": _rounding(_round_half_down),
    "trunc": _rounding(_truncate),
    "fix": _rounding(_truncate),
    "square": integers_through_float32(lambda g, x: x * x),
    "reciprocal": _real(_node("Reciprocal")),
    "sqrt": _real(_node("Sqrt")),
    "rsqrt": _real(lambda g, x: g.Reciprocal(g.Sqrt(x))),
    "cbrt": computed_in(np.float64, elementary.cbrt),
    "rcbrt": computed_in(np.float64, lambda g, x: g.Reciprocal(elementary.cbrt(g, x))),
    "exp": _real(_node("Exp")),
    "expm1": _real(computed_in(np.float32, elementary.expm1)),
    "log": _real(_node("Log")),
    "log1p": _real(computed_in(np.float32, elementary.log1p)),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "degrees": _scaled(np.float32(180) / _PI),
    "radians": _scaled(_PI / np.float32(180)),
    "sin": _real(_node("Sin")),
    "cos": _real(_node("Cos")),
    "tan": _real(_node("Tan"), elementary.tan),
    "arcsin": _real(_node("Asin"), elementary.arcsin),
    "arccos": _real(_node("Acos"), elementary.arccos),
    "arctan": _real(_node("Atan"), elementary.arctan),
    "sinh": _real(_node("Sinh"), elementary.sinh),
    "cosh": _real(_node("Cosh"), elementary.cosh),
    "tanh": _saturating("Tanh", 20),
    "arcsinh": _real(_node("Asinh"), elementary.arcsinh),
    "arccosh": _real(_node("Acosh"), elementary.arccosh),
    "arctanh": _real(_node("Atanh"), elementary.arctanh),
    "erf": _saturating("Erf", 6),
    "relu": _relu,
    # `tails.py` takes ONNX's own Sigmoid where that is exact enough.
    "sigmoid": _real(computed_in(np.float32, elementary.sigmoid)),
    "softsign": _real(_node("Softsign"), lambda g, x: x / (g.Abs(x) + 1)),
}

_DENSE_ONLY = ("logical_not", "reciprocal", "rcbrt", "erf", "softsign")
_ALIASES = {"erf": ["_npx_erf"]}


def _register(name: str) -> None:
    sparse = [] if name in _DENSE_ONLY else [f"_sparse_{name}"]

    @translates(name, *sparse, *_ALIASES.get(name, []))
    def translation(g: Builder, data: Value) -> Value:
        return UNARY[name](g, data)


for _name in UNARY:
    _register(_name)


@translates("_contrib_round_ste", "_sparse__contrib_round_ste")
def round_straight_through(g: Builder, data: Value) -> Value:
    return differentiate_as(g, "identity", data, UNARY["round"](g, data))


@translates("_contrib_sign_ste", "_sparse__contrib_sign_ste")
def sign_straight_through(g: Builder, data: Value) -> Value:
    return differentiate_as(g, "identity", data, UNARY["sign"](g, data))


@translates("clip", "_npi_clip", "_sparse_clip")
def clip(g: Builder, data: Value, *, a_min: Number, a_max: Number) -> Value:
    if isinstance(a_min, Value) or isinstance(a_max, Value):
        least, most = (g.scalar(bound, data.np_type) for bound in (a_min, a_max))
        return g.Where(g.Greater(data, most), most, g.Max(data, least))
    low, high = single(a_min), single(a_max)
    if not is_float(data):
        limits = np.iinfo(data.np_type)
        if low > limits.max or high < limits.min:  # MXNet's result is then undefined.
            raise UnsupportedError(f"no {data.np_type} is within a_min={a_min} and a_max={a_max}")
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    if low > high:  # Clip would give `high` everywhere.
        return g.Where(g.Greater(data, high), high, g.Max(data, low))
    return g.Clip(data, low, high)


@translates("smooth_l1", "_npx_smooth_l1")
def smooth_l1(g: Builder, data: Value, *, scalar: float = 1) -> Value:
    curvature = float(np.asarray(scalar).astype(data.np_type)) ** 2
    knee = 1 / curvature if curvature else math.inf

    def loss(g: Builder, x: Value) -> Value:
        size = g.Abs(x)
        return g.Where(g.Greater(size, knee), size - knee / 2, x * x * (curvature / 2))

    return computed_in(np.float32, loss)(g, data)


@translates("_contrib_quadratic")
def quadratic(g: Builder, data: Value, *, a: float = 0, b: float = 0, c: float = 0) -> Value:
    def polynomial(g: Builder, x: Value) -> Value:
        return x * (x * single(a) + single(b)) + single(c)

    return computed_in(np.float32, polynomial)(g, data)

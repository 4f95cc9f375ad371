"""Elementwise operators of one tensor."""

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.precision import Elementwise, is_float
from mx2onnx.ops.registry import translates
from mx2onnx.ops.unary import UNARY

_WHOLE = "negative", "sign", "ceil", "floor", "rint", "trunc", "fix", "square", "reciprocal"
_REAL = """sqrt cbrt exp expm1 log log1p log2 log10 degrees radians sin cos tan arcsin arccos arctan
    sinh cosh tanh arcsinh arccosh arctanh"""


def _float_test(test: Elementwise, otherwise: bool = False) -> Elementwise:
    return lambda g, x: test(g, x) if is_float(x) else g.full(g.dims(x), otherwise, np.bool_)


_FUNCTIONS: dict[str, Elementwise] = {
    **{f"_npi_{name}": UNARY[name] for name in (*_WHOLE, *_REAL.split())},
    "_npi_absolute": UNARY["abs"],
    "_npx_relu": UNARY["relu"],
    "_npx_sigmoid": UNARY["sigmoid"],
    "_npi_logical_not": lambda g, x: g.Not(g.cast(x, np.bool_)),
    "_npi_bitwise_not": lambda g, x: g.Not(x) if x.np_type == np.bool_ else g.BitwiseNot(x),
    "_npi_isnan": _float_test(lambda g, x: g.IsNaN(x)),
    "_npi_isinf": _float_test(lambda g, x: g.IsInf(x)),
    "_npi_isposinf": _float_test(lambda g, x: g.IsInf(x, detect_negative=0)),
    "_npi_isneginf": _float_test(lambda g, x: g.IsInf(x, detect_positive=0)),
    "_npi_isfinite": _float_test(lambda g, x: g.Less(g.Abs(x), np.inf), otherwise=True),
}


def _register(name: str, function: Elementwise) -> None:
    aliases = ["_npi_abs"] if name == "_npi_absolute" else []

    @translates(name, *aliases)
    def translation(g: Builder, data: Value) -> Value:
        return function(g, data)


for _name, _function in _FUNCTIONS.items():
    _register(_name, _function)


@translates("_npi_around")
def around(g: Builder, x: Value, *, decimals: int = 0) -> Value:
    if not is_float(x):  # MXNet truncates an integer.
        if decimals >= 0:
            return x
        unit = 10 ** min(-decimals, 18)
        return g.cast(g.cast(x, np.int64) / unit * unit, x.np_type)
    # MXNet shifts one digit at a time, and the rounding on the way decides near a tie.
    digits = range(min(abs(decimals), 400))
    for _ in digits:
        x = x * 10 if decimals > 0 else x / 10
    x = g.Round(x)
    for _ in digits:
        x = x / 10 if decimals > 0 else x * 10
    return x


@translates("_npi_nan_to_num")
def nan_to_num(
    g: Builder,
    data: Value,
    *,
    copy: bool = True,
    nan: float = 0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Value:
    if not is_float(data):
        return data
    largest = float(np.finfo(data.np_type).max)
    result = g.Where(g.IsNaN(data), nan, data)
    result = g.Where(g.Equal(data, np.inf), largest if posinf is None else posinf, result)
    return g.Where(g.Equal(data, -np.inf), -largest if neginf is None else neginf, result)

"""The gamma function and the inverse of erf, computed in float64 to about 13 digits."""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.registry import translates

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
# As x goes from 0 to the last float64 below 1, log(4 - log(1 - x * x)) stays in this range.
_LOW, _HIGH = math.log(4), math.log(41)
_TERMS = 38


def in_float64(g: Builder, data: Value) -> Value:
    if data.np_type.kind != "f":
        raise UnsupportedError(f"only floating-point inputs can be translated, not {data.np_type}")
    return g.cast(data, np.float64)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def log_gamma(g: Builder, x: Value) -> Value:
    """For a float64 that is not negative: Stirling's series, which is exact enough from 8 on."""
    is_small = g.Less(x, 8)
    far = g.Where(is_small, x + 8, x)
    near = g.Where(is_small, x, 1)  # An infinity in a branch not taken would spoil the gradient.
    pair = near * (near + 7)  # The factors x, ..., x + 7 pair up from both ends.
    skipped = g.Where(is_small, pair * (pair + 6) * (pair + 10) * (pair + 12), 1)
    series = _polynomial(g.Reciprocal(far * far), _STIRLING) / far + (math.log(math.tau) - 1) / 2
    return (far - 0.5) * (g.Log(far) - 1) + series - g.Log(skipped)


@translates("gammaln", "_npx_gammaln", "_sparse_gammaln")
def gammaln(g: Builder, data: Value) -> Value:
    x = in_float64(g, data)
    size = g.Abs(x)
    direct = log_gamma(g, size)
    is_negative = g.And(g.Less(x, 0), g.Greater(x, -math.inf))
    # Euler's reflection. The whole part goes first, since pi times it would be rounded.
    sine = g.Sin(g.Where(is_negative, g.Abs(x - g.Round(x)), 0.5) * math.pi)
    reflected = math.log(math.pi) - g.Log(sine) - g.Log(size) - direct
    result = g.Where(is_negative, reflected, direct)
    # At 1 and 2, the tangent is exactly 0 and keeps the slope.
    result = g.Where(g.Equal(x, 1), (1 - x) * np.euler_gamma, result)
    return g.cast(g.Where(g.Equal(x, 2), (x - 2) * (1 - np.euler_gamma), result), data.np_type)


@translates("gamma", "_npx_gamma", "_sparse_gamma")
def gamma(g: Builder, data: Value) -> Value:
    x = in_float64(g, data)
    size, whole = g.Exp(gammaln(g, x)), g.Floor(x)
    # Below zero, the sign changes at each whole number, where there is no value.
    sign = g.Where(g.Equal(whole, x), math.nan, g.Mod(whole, 2, fmod=1) * 2 + 1)
    result = g.Where(g.Less(x, 0), sign, 1) * size
    return g.cast(g.Where(g.Equal(x, 0), g.Reciprocal(x), result), data.np_type)


@translates("erfinv", "_npx_erfinv")
def erfinv(g: Builder, data: Value) -> Value:
    x = in_float64(g, data)
    depth = g.Log(4 - g.Log((1 - x) * (1 + x)))
    ratio = _polynomial((depth - _LOW) * (2 / (_HIGH - _LOW)) - 1, _erfinv_coefficients())
    return g.cast(x * g.Where(g.Equal(g.Abs(x), 1), math.inf, ratio), data.np_type)


@functools.cache
def _erfinv_coefficients() -> list[float]:
    """erfinv(x) / x is smooth enough in that double logarithm for one polynomial to fit it."""

    def ratio(place: float) -> float:
        exponent = 4 - math.exp(_LOW + (place + 1) * (_HIGH - _LOW) / 2)
        x = math.sqrt(-math.expm1(exponent))
        return -NormalDist().inv_cdf(math.exp(exponent) / (1 + x) / 2) / math.sqrt(2) / x

    # Chebyshev nodes spread the error evenly.
    places = np.cos((np.arange(_TERMS) + 0.5) * np.pi / _TERMS)
    powers = np.vander(places, increasing=True)
    return list(map(float, np.linalg.solve(powers, [ratio(place) for place in places])))

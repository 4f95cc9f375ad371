"""Probability densities. Like MXNet, none checks that a sample lies in its support."""

import math
from collections.abc import Callable

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.precision import single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along
from mx2onnx.ops.special import gammaln, in_float64


def _normal(g: Builder, x: Value, mu: Value, sigma: Value) -> Value:
    deviation = (x - mu) / sigma
    two_pi = 2 * single(math.pi)  # MXNet keeps pi in float32.
    return deviation * deviation * -0.5 - g.Log(sigma * math.sqrt(two_pi))


def _gamma(g: Builder, x: Value, alpha: Value, beta: Value) -> Value:
    """`beta` is a rate here, though it is a scale to the samplers."""
    return alpha * g.Log(beta) + (alpha - 1) * g.Log(x) - beta * x - gammaln(g, alpha)


def _negative_binomial(g: Builder, x: Value, k: Value, p: Value) -> Value:
    ways = gammaln(g, x + k) - gammaln(g, x + 1) - gammaln(g, k)
    return ways + k * g.Log(p) + x * g.Log(1 - p)


def _dirichlet(g: Builder, x: Value, alpha: Value) -> Value:
    last = [x.rank - 1]
    if alpha.rank < x.rank:
        alpha = g.Unsqueeze(alpha, [alpha.rank - 1])
    terms = g.ReduceSum((alpha - 1) * g.Log(x) - gammaln(g, alpha), last, keepdims=0)
    return terms + gammaln(g, g.ReduceSum(alpha, last, keepdims=0))


_LOGARITHMS: dict[str, Callable[..., Value]] = {
    "uniform": lambda g, x, low, high: g.Expand(-g.Log(high - low), g.dims(x)),
    "normal": _normal,
    "gamma": _gamma,
    "exponential": lambda g, x, lam: g.Log(lam) - lam * x,
    "poisson": lambda g, x, lam: x * g.Log(lam) - gammaln(g, x + 1) - lam,
    "negative_binomial": _negative_binomial,
    "generalized_negative_binomial": lambda g, x, mu, alpha: _negative_binomial(
        g, x, 1 / alpha, 1 / (mu * alpha + 1)
    ),
    "dirichlet": _dirichlet,
}


def _register(name: str) -> None:
    @translates(f"_random_pdf_{name}", f"random_pdf_{name}")
    def density(
        g: Builder, sample: Value, first: Value, *others: Value, is_log: bool = False
    ) -> Value:
        parameters = [in_float64(g, parameter) for parameter in (first, *others)]
        if name != "dirichlet":
            parameters = [along(g, parameter, 0, sample.rank) for parameter in parameters]
        logarithm = _LOGARITHMS[name](g, in_float64(g, sample), *parameters)
        return g.cast(logarithm if is_log else g.Exp(logarithm), sample.np_type)


for _name in _LOGARITHMS:
    _register(_name)

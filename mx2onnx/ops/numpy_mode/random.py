"""Random numbers whose parameters are each a tensor or a number."""

from collections.abc import Sequence

import numpy as np

from mx2onnx.arrays import FLOAT32, DType
from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops import distributions
from mx2onnx.ops.attributes import Dims
from mx2onnx.ops.distributions import exponential
from mx2onnx.ops.elementary import expm1, sigmoid
from mx2onnx.ops.random import SAMPLERS, Sampler
from mx2onnx.ops.registry import translates

_BY_LOCATION: dict[str, Sampler] = {
    "gumbel": lambda g, dims, loc, scale: loc - scale * g.Log(exponential(g, dims)),
    "logistic": lambda g, dims, loc, scale: loc + scale * g.Log(expm1(g, exponential(g, dims))),
}
_BY_SCALE: dict[str, Sampler] = {
    "exponential": lambda g, dims, scale: scale * exponential(g, dims),
    "rayleigh": lambda g, dims, scale: scale * g.Sqrt(exponential(g, dims) * 2),
}
_BY_SHAPE: dict[str, Sampler] = {
    "pareto": lambda g, dims, a: expm1(g, exponential(g, dims) / a),
    "powerd": lambda g, dims, a: g.Exp(-exponential(g, dims) / a),
    "weibull": lambda g, dims, a: g.Pow(exponential(g, dims), 1 / a),
}


def _draw(
    g: Builder,
    sampler: Sampler,
    tensors: Sequence[Value],
    numbers: Sequence[float | None],
    size: Dims | None,
    dtype: DType = FLOAT32,
    prepends_size: bool = False,
) -> Value:
    """The tensors stand in for the numbers that are None."""
    if len(tensors) != numbers.count(None):
        raise InputError(f"{numbers.count(None)} of its parameters must be inputs")
    rest = (g.cast(tensor, np.float64) for tensor in tensors)
    parameters = [next(rest) if n is None else g.constant(n, np.float64) for n in numbers]
    own = g.dims(g.Sum(*parameters)) if size is None or prepends_size else []
    return g.cast(sampler(g, [*(size or ()), *own], *parameters), dtype)


def _register(suffix: str, prepends_size: bool) -> None:
    @translates(f"_npi_normal{suffix}", random=True)
    def normal(
        g: Builder,
        *tensors: Value,
        loc: float | None,
        scale: float | None,
        size: Dims | None = None,
        dtype: DType = FLOAT32,
    ) -> Value:
        return _draw(g, SAMPLERS["normal"], tensors, [loc, scale], size, dtype, prepends_size)

    @translates(f"_npi_uniform{suffix}", random=True)
    def uniform(
        g: Builder,
        *tensors: Value,
        low: float | None,
        high: float | None,
        size: Dims | None = None,
        dtype: DType = FLOAT32,
    ) -> Value:
        return _draw(g, SAMPLERS["uniform"], tensors, [low, high], size, dtype, prepends_size)


_register("", prepends_size=False)
_register("_n", prepends_size=True)


def _register_family(name: str) -> None:
    def by_location(
        g: Builder,
        *tensors: Value,
        loc: float | None,
        scale: float | None,
        size: Dims | None = None,
    ) -> Value:
        return _draw(g, _BY_LOCATION[name], tensors, [loc, scale], size)

    def by_scale(
        g: Builder, *tensors: Value, scale: float | None = 1, size: Dims | None = None
    ) -> Value:
        return _draw(g, _BY_SCALE[name], tensors, [scale], size)

    def by_shape(
        g: Builder, *tensors: Value, a: float | None = None, size: Dims | None = None
    ) -> Value:
        return _draw(g, _BY_SHAPE[name], tensors, [a], size)

    function = by_location if name in _BY_LOCATION else by_scale if name in _BY_SCALE else by_shape
    translates(f"_npi_{name}", random=True)(function)


for _name in (*_BY_LOCATION, *_BY_SCALE, *_BY_SHAPE):
    _register_family(_name)


@translates("_npi_gamma", random=True)
def gamma(
    g: Builder,
    *tensors: Value,
    shape: float | None,
    scale: float | None,
    size: Dims | None = None,
    dtype: DType = FLOAT32,
) -> Value:
    return _draw(g, distributions.gamma, tensors, [shape, scale], size, dtype)


@translates("_npi_bernoulli", random=True)
def bernoulli(
    g: Builder,
    *tensors: Value,
    prob: float | None,
    logit: float | None,
    is_logit: bool,
    size: Dims | None = None,
    dtype: DType = FLOAT32,
) -> Value:
    def sampler(g: Builder, dims: Sequence[Dim], given: Value) -> Value:
        return g.Less(distributions.uniform(g, dims), sigmoid(g, given) if is_logit else given)

    return _draw(g, sampler, tensors, [logit if is_logit else prob], size, dtype)

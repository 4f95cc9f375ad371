"""Random numbers. They follow MXNet's distributions, but not its generator."""

import inspect
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from mx2onnx.arrays import FLOAT32, DType
from mx2onnx.errors import InputError, UnsupportedError, plural
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops import distributions
from mx2onnx.ops.attributes import Dims
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along, least, product

_INT32 = np.dtype(np.int32)

# (g, dims, *parameters) to draws, all in float64.
Sampler: TypeAlias = Callable[..., Value]
SAMPLERS: dict[str, Sampler] = {
    "normal": lambda g, dims, mean, scale: mean + scale * distributions.normal(g, dims),
    "uniform": lambda g, dims, low, high: low + (high - low) * distributions.uniform(g, dims),
    "exponential": lambda g, dims, rate: distributions.exponential(g, dims) / rate,
    "gamma": distributions.gamma,
    "poisson": distributions.poisson,
    "negative_binomial": distributions.negative_binomial,
    "generalized_negative_binomial": distributions.generalized_negative_binomial,
}


def draw(
    g: Builder,
    sampler: Sampler,
    dims: Sequence[Dim],
    dtype: DType | None,
    *parameters: Value | float,
) -> Value:
    dtype = dtype or FLOAT32
    if dtype.kind != "f":
        raise InputError(f"it draws floating-point numbers, not {dtype}")
    values = [each if isinstance(each, Value) else g.constant(each) for each in parameters]
    try:
        inspect.signature(sampler).bind(g, dims, *values)
    except TypeError:
        raise InputError(f"it cannot take {plural(len(values), 'parameter')}") from None
    return g.cast(sampler(g, dims, *(g.cast(value, np.float64) for value in values)), dtype)


def _given(shape: Dims | None) -> Dims:
    if not shape or least(shape) < 1:
        raise UnsupportedError(f"shape={shape} leaves a size for MXNet to infer")
    return shape


def _register_sample(name: str) -> None:
    @translates(f"_sample_{name}", f"sample_{name}", random=True)
    def sample(
        g: Builder, first: Value, *others: Value, shape: Dims = (), dtype: DType | None = None
    ) -> Value:
        """Each element of the parameters governs `shape` draws."""
        dims = [*g.dims(first), *shape]
        parameters = [along(g, parameter, 0, len(dims)) for parameter in (first, *others)]
        return draw(g, SAMPLERS[name], dims, dtype, *parameters)


for _name in SAMPLERS:
    _register_sample(_name)


@translates("_random_normal", "random_normal", "normal", random=True)
def normal(
    g: Builder,
    *,
    loc: float = 0,
    scale: float = 1,
    shape: Dims | None = None,
    dtype: DType | None = None,
) -> Value:
    return draw(g, SAMPLERS["normal"], _given(shape), dtype, loc, scale)


@translates("_random_normal_like", random=True)
def normal_like(g: Builder, data: Value, *, loc: float = 0, scale: float = 1) -> Value:
    return draw(g, SAMPLERS["normal"], g.dims(data), data.np_type, loc, scale)


@translates("_random_uniform", "random_uniform", "uniform", random=True)
def uniform(
    g: Builder,
    *,
    low: float = 0,
    high: float = 1,
    shape: Dims | None = None,
    dtype: DType | None = None,
) -> Value:
    return draw(g, SAMPLERS["uniform"], _given(shape), dtype, low, high)


@translates("_random_uniform_like", random=True)
def uniform_like(g: Builder, data: Value, *, low: float = 0, high: float = 1) -> Value:
    return draw(g, SAMPLERS["uniform"], g.dims(data), data.np_type, low, high)


@translates("_random_exponential", "random_exponential", random=True)
def exponential(
    g: Builder, *, lam: float = 1, shape: Dims | None = None, dtype: DType | None = None
) -> Value:
    return draw(g, SAMPLERS["exponential"], _given(shape), dtype, lam)


@translates("_random_exponential_like", random=True)
def exponential_like(g: Builder, data: Value, *, lam: float = 1) -> Value:
    return draw(g, SAMPLERS["exponential"], g.dims(data), data.np_type, lam)


@translates("_random_gamma", "random_gamma", random=True)
def gamma(
    g: Builder,
    *,
    alpha: float = 1,
    beta: float = 1,
    shape: Dims | None = None,
    dtype: DType | None = None,
) -> Value:
    return draw(g, SAMPLERS["gamma"], _given(shape), dtype, alpha, beta)


@translates("_random_gamma_like", random=True)
def gamma_like(g: Builder, data: Value, *, alpha: float = 1, beta: float = 1) -> Value:
    return draw(g, SAMPLERS["gamma"], g.dims(data), data.np_type, alpha, beta)


@translates("_random_poisson", "random_poisson", random=True)
def poisson(
    g: Builder, *, lam: float = 1, shape: Dims | None = None, dtype: DType | None = None
) -> Value:
    return draw(g, SAMPLERS["poisson"], _given(shape), dtype, lam)


@translates("_random_poisson_like", random=True)
def poisson_like(g: Builder, data: Value, *, lam: float = 1) -> Value:
    return draw(g, SAMPLERS["poisson"], g.dims(data), data.np_type, lam)


@translates("_random_negative_binomial", "random_negative_binomial", random=True)
def negative_binomial(
    g: Builder, *, k: int = 1, p: float = 1, shape: Dims | None = None, dtype: DType | None = None
) -> Value:
    return draw(g, SAMPLERS["negative_binomial"], _given(shape), dtype, k, p)


@translates("_random_negative_binomial_like", random=True)
def negative_binomial_like(g: Builder, data: Value, *, k: int = 1, p: float = 1) -> Value:
    return draw(g, SAMPLERS["negative_binomial"], g.dims(data), data.np_type, k, p)


@translates(
    "_random_generalized_negative_binomial", "random_generalized_negative_binomial", random=True
)
def generalized_negative_binomial(
    g: Builder,
    *,
    mu: float = 1,
    alpha: float = 1,
    shape: Dims | None = None,
    dtype: DType | None = None,
) -> Value:
    return draw(g, SAMPLERS["generalized_negative_binomial"], _given(shape), dtype, mu, alpha)


@translates("_random_generalized_negative_binomial_like", random=True)
def generalized_negative_binomial_like(
    g: Builder, data: Value, *, mu: float = 1, alpha: float = 1
) -> Value:
    return draw(g, SAMPLERS["generalized_negative_binomial"], g.dims(data), data.np_type, mu, alpha)


@translates("_random_randint", "random_randint", "_npi_random_randint", random=True)
def randint(
    g: Builder,
    *,
    low: int,
    high: int,
    shape: Dims | None = None,
    dtype: DType | None = None,
    numpy_shapes: bool,
) -> Value:
    if not 0 < high - low <= 2**32:
        raise UnsupportedError(f"low={low} and high={high} must span from 1 to 2^32 numbers")
    dims = () if numpy_shapes and shape == () else _given(shape)
    steps = g.Floor(distributions.uniform(g, dims) * (high - low))
    return g.cast(g.cast(steps, np.int64) + low, dtype or _INT32)


@translates("_sample_multinomial", "sample_multinomial", random=True)
def sample_multinomial(
    g: Builder,
    data: Value,
    *,
    shape: Dims = (),
    get_prob: bool = False,
    dtype: DType = _INT32,
) -> list[Value]:
    *leading, classes = g.dims(data)
    rows = g.reshape(data, [product(leading), classes])
    # MXNet does not normalise: it takes the first class whose running sum passes a uniform draw.
    # If none does, its index is out of range, and ours is the last.
    sums = g.CumSum(g.cast(rows, np.float64), 1)
    noise = distributions.uniform(g, [g.dim(rows, 0), product(shape), 1])
    passed = g.cast(g.LessOrEqual(g.Unsqueeze(sums, [1]), noise), np.int64)
    chosen = g.Min(g.ReduceSum(passed, [2], keepdims=0), g.scalar(classes - 1))
    results = [g.cast(chosen, dtype)]
    if get_prob:
        results.append(g.Log(g.GatherElements(rows, chosen, axis=1)))
    return [g.reshape(result, [*leading, *shape]) for result in results]

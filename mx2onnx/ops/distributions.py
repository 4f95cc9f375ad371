"""Drawing from distributions, in float64. Each parameter must broadcast to `dims`.

Rejection tries a fixed number of candidates at once, so that it needs no Loop.
"""

import math
from collections.abc import Sequence

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.special import log_gamma

# With these, fewer than one draw in ten million finds no candidate.
_GAMMA_CANDIDATES = 6
_POISSON_CANDIDATES = 12
# Below this rate, a Poisson count reaches that limit less than once in a billion draws.
_SMALL_RATE, _SMALL_COUNTS = 10, 36


def normal(g: Builder, dims: Sequence[Dim]) -> Value:
    return g.RandomNormalLike(g.full(dims, 0, np.float64))


def uniform(g: Builder, dims: Sequence[Dim]) -> Value:
    """The fractional part of a wide normal draw.

    onnxruntime's RandomUniform nodes are linear generators with neighbouring seeds, so that the
    draws of any two determine those of all the others.
    """
    wide = normal(g, dims) * 16
    return wide - g.Floor(wide)


def exponential(g: Builder, dims: Sequence[Dim]) -> Value:
    return -g.Log(1 - uniform(g, dims))


def gamma(g: Builder, dims: Sequence[Dim], alpha: Value, scale: Value) -> Value:
    """Marsaglia and Tsang's method. A shape below 1 is raised by 1, and the draw shrunk."""
    tries = [_GAMMA_CANDIDATES, *dims]
    is_small = g.Less(alpha, 1)
    centre = g.Where(is_small, alpha + 1, alpha) - 1 / 3
    noise = normal(g, tries)
    root = g.Max(noise / g.Sqrt(centre * 9) + 1, 0)
    cube = root * root * root
    log_chance = noise * noise * 0.5 + centre * (1 - cube + g.Log(cube))
    drawn = _first_accepted(g, cube, log_chance, uniform(g, tries)) * centre
    return drawn * g.Where(is_small, g.Exp(-exponential(g, dims) / alpha), 1) * scale


def poisson(g: Builder, dims: Sequence[Dim], rate: Value) -> Value:
    small = _poisson_by_inversion(g, dims, g.Clip(rate, 1e-300, _SMALL_RATE))
    large = _poisson_by_rejection(g, dims, g.Max(rate, _SMALL_RATE))
    return g.Where(g.Less(rate, _SMALL_RATE), small, large)


def _poisson_by_inversion(g: Builder, dims: Sequence[Dim], rate: Value) -> Value:
    counts = np.arange(_SMALL_COUNTS)
    log_factorials = np.array([math.lgamma(count + 1) for count in counts])
    rate = g.Unsqueeze(rate, [-1])
    masses = g.Exp(g.Sub(g.Mul(g.Log(rate), counts) - rate, log_factorials))
    passed = g.Less(g.CumSum(masses, rate.rank - 1), uniform(g, [*dims, 1]))
    return g.ReduceSum(g.cast(passed, np.float64), [len(dims)], keepdims=0)


def _poisson_by_rejection(g: Builder, dims: Sequence[Dim], rate: Value) -> Value:
    """Hörmann's transformed rejection (PTRS), with its constants, for rates from 10 on."""
    tries = [_POISSON_CANDIDATES, *dims]
    b = g.Sqrt(rate) * 2.53 + 0.931
    a = b * 0.02483 - 0.059
    place = uniform(g, tries) - 0.5
    margin = 0.5 - g.Abs(place)
    count = g.Floor((a * 2 / margin + b) * place + (rate + 0.43))
    # A negative count has an infinite factorial, and so no chance.
    log_mass = count * g.Log(rate) - rate - log_gamma(g, g.Max(count + 1, 0))
    log_chance = log_mass + g.Log((a / (margin * margin) + b) / (1.1328 / (b - 3.4) + 1.1239))
    return g.Max(_first_accepted(g, count, log_chance, uniform(g, tries)), 0)


def negative_binomial(g: Builder, dims: Sequence[Dim], k: Value, p: Value) -> Value:
    return poisson(g, dims, gamma(g, dims, k, (1 - p) / p))


def generalized_negative_binomial(
    g: Builder, dims: Sequence[Dim], mu: Value, alpha: Value
) -> Value:
    rate = g.Where(g.Equal(alpha, 0), mu, gamma(g, dims, 1 / alpha, alpha * mu))
    return poisson(g, dims, rate)


def _first_accepted(g: Builder, candidates: Value, log_chance: Value, luck: Value) -> Value:
    accepted = g.cast(g.Less(luck, g.Exp(log_chance)), np.int32)
    return g.Squeeze(g.GatherElements(candidates, g.ArgMax(accepted, axis=0), axis=0), [0])

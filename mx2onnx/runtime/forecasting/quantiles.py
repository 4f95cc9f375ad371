"""Quantiles from what a network gives. Each function returns [rows, quantiles, steps, ...]."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from gluonts.model.forecast import QuantileForecast

from mx2onnx.arrays import Array


def of_samples(samples: Array, levels: Sequence[float]) -> Array:
    """The nearest sample, as in GluonTS, so that counts stay whole."""
    return np.moveaxis(np.quantile(samples, levels, axis=1, method="nearest"), 0, 1)


def of_quantiles(known: Array, known_levels: list[str], levels: Sequence[float]) -> Array:
    """GluonTS interpolates between the levels that the model was trained for."""
    any_date = pd.Period("2000-01-01", "D")
    forecasts = (QuantileForecast(row, any_date, known_levels) for row in known)
    return np.array([[each.quantile(level) for level in levels] for each in forecasts])


def of_distribution(name: str, outputs: Sequence[Array], levels: Sequence[float]) -> Array:
    """The outputs are the distribution's arguments, then its location and its scale."""
    from scipy import stats  # Slow to import.

    *arguments, location, scale = (output.astype(np.float64) for output in outputs)
    location, scale = (each.reshape(len(each), -1) for each in (location, scale))
    level = np.reshape(levels, (-1, 1, 1))
    if name in _COUNTS:  # The scale goes into the mean, so that counts stay whole.
        found = _COUNTS[name](stats, arguments[0] * scale, *arguments[1:]).ppf(level)
    elif name in _CONTINUOUS:
        found = location + scale * _CONTINUOUS[name](stats, *arguments).ppf(level)
    else:
        found = location + scale * _piecewise_linear(level, *arguments)
    return np.moveaxis(found, 0, 1)


def _piecewise_linear(level: Array, start: Array, slopes: Array, widths: Array) -> Array:
    covered = np.clip(level[..., None] - (widths.cumsum(-1) - widths), 0, widths)
    return np.asarray(start + (slopes * covered).sum(-1))


_COUNTS: dict[str, Callable[..., Any]] = {
    "NegativeBinomial": lambda stats, mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + alpha * mu)),
    "Poisson": lambda stats, rate: stats.poisson(rate),
}
_CONTINUOUS: dict[str, Callable[..., Any]] = {
    "Beta": lambda stats, alpha, beta: stats.beta(alpha, beta),
    "Gamma": lambda stats, alpha, beta: stats.gamma(alpha, scale=1 / beta),
    "Gaussian": lambda stats, mu, sigma: stats.norm(mu, sigma),
    "Laplace": lambda stats, mu, b: stats.laplace(mu, b),
    "StudentT": lambda stats, mu, sigma, nu: stats.t(nu, mu, sigma),
    "Uniform": lambda stats, low, high: stats.uniform(low, high - low),
}
DISTRIBUTIONS = sorted([*_COUNTS, *_CONTINUOUS, "PiecewiseLinear"])

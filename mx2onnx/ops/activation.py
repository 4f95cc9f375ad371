"""Activation functions. Those that are also operators of their own are in `unary`."""

import math
from typing import Literal

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops import elementary
from mx2onnx.ops.precision import computed_in, single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along
from mx2onnx.ops.unary import UNARY

_SELU_ALPHA, _SELU_SCALE = single(1.6732632423543772), single(1.0507009873554805)


@translates("Activation", "_npx_activation")
def activation(
    g: Builder,
    data: Value,
    *,
    act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh", "log_sigmoid", "mish"],
) -> Value:
    if act_type in ("log_sigmoid", "mish"):  # From MXNet 2.
        return mish(g, data) if act_type == "mish" else log_sigmoid(g, data)
    if act_type != "softrelu":
        return UNARY[act_type](g, data)
    if data.np_type == np.float64:
        return elementary.softplus(g, data)
    # In float16, onnxruntime spells it out as log(1 + exp(x)), which overflows.
    return g.cast(g.Softplus(g.cast(data, np.float32)), data.np_type)


@translates("log_sigmoid", "_npx_log_sigmoid")
def log_sigmoid(g: Builder, data: Value) -> Value:
    return g.Min(data, 0) - activation(g, -g.Abs(data), act_type="softrelu")


@translates("mish", "_npx_mish")
def mish(g: Builder, data: Value) -> Value:
    return data * g.Tanh(activation(g, data, act_type="softrelu"))


@translates("LeakyReLU", "_npx_leaky_relu")
def leaky_relu(
    g: Builder,
    data: Value,
    gamma: Value | None = None,
    *,
    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> Value:
    wide = data.np_type == np.float64
    match act_type:
        case "gelu":
            return data * (g.Erf(data / math.sqrt(2)) + 1) * 0.5
        case "elu":
            return _elu(g, data, single(slope)) if wide else g.Elu(data, alpha=slope)
        case "selu":  # `tails.py` takes ONNX's own Selu where that is exact enough.
            return computed_in(np.float32, _selu)(g, data)
        case "prelu":
            slopes = _slopes(g, data, gamma)
            return _wide_leaky(g, data, slopes) if wide else g.PRelu(data, slopes)
        case "rrelu":  # Its slope is random only in training.
            slope = (single(lower_bound) + single(upper_bound)) / 2
    if wide:
        return _wide_leaky(g, data, g.constant(slope, np.float32))
    return g.LeakyRelu(data, alpha=slope)


def _slopes(g: Builder, data: Value, gamma: Value | None) -> Value:
    """One slope a channel. MXNet also takes one a sample, or one for each of both."""
    if gamma is None:
        raise InputError("act_type=prelu needs a gamma input")
    for first in reversed(range(min(data.rank, 2) - gamma.rank + 1)):
        pairs = zip(gamma.sizes, data.sizes[first:], strict=False)
        if all(slopes in (1, None, size) or size is None for slopes, size in pairs):
            return along(g, gamma, 0, data.rank - first)
    raise InputError(f"its gamma {gamma.shape} does not fit the data {data.shape}")


def _selu(g: Builder, data: Value) -> Value:
    return _elu(g, data, _SELU_ALPHA) * _SELU_SCALE


def _elu(g: Builder, data: Value, alpha: float) -> Value:
    return g.Where(g.Greater(data, 0), data, elementary.expm1(g, g.Min(data, 0)) * alpha)


def _wide_leaky(g: Builder, data: Value, slopes: Value) -> Value:
    # MXNet multiplies in float32, and only the negative side.
    leaked = g.cast(data, np.float32) * g.cast(slopes, np.float32)
    return g.Where(g.Greater(data, 0), data, g.cast(leaked, data.np_type))


@translates("hard_sigmoid")
def hard_sigmoid(g: Builder, data: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    if data.np_type == np.float64:
        return g.Clip(data * single(alpha) + single(beta), 0, 1)
    return g.HardSigmoid(data, alpha=alpha, beta=beta)

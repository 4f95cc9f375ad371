"""What a graph shows of the pixels that it takes: by scaling them, or by its first BatchNorm."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.source.recipes import CENTRED, IMAGENET, RAW, SIGNED, UNIT, Normalization


class Evidence(NamedTuple):
    """The likeliest normalization of the pixels, and the reason for it in words."""

    likeliest: Normalization
    reason: str
    is_clear: bool = False
    bgr: bool = False


class _Scaling(NamedTuple):
    """The range of means and of spreads that photos have under one normalization."""

    normalization: Normalization
    means: tuple[float, float]
    spreads: tuple[float, float]


# Photos from 0 to 1 have a mean near 0.45 and a spread near 0.26. No two of these ranges touch.
_SCALINGS = (
    _Scaling(RAW, (51, 220), (25, 100)),
    _Scaling(CENTRED, (-30, 30), (25, 100)),
    _Scaling(UNIT, (0.2, 0.8), (0.16, 0.38)),
    _Scaling(SIGNED, (-0.45, 0.15), (0.42, 0.66)),
    _Scaling(IMAGENET, (-0.6, 0.6), (0.8, 1.6)),
)
# The usual correlation between a photo's neighbouring pixels, and between its channels.
_NEIGHBOUR_CORRELATION, _COLOUR_CORRELATION = 0.94, 0.85
_LEAST_FILTERS, _LEAST_CORRELATION, _MOST_MEAN_ERROR = 6, 0.7, 0.1
_VALUE_PRESERVING = ("Cast", "Identity", "Pad", "Reshape", "Transpose", "Unsqueeze")


def pixel_evidence(graph: ir.Graph) -> Evidence | None:
    end, gain, shift = _follow_scaling(graph.inputs[0])
    return _from_scaling(gain, shift) or _from_batch_norm(end, gain, shift)


def first_layer(graph: ir.Graph) -> str:
    """The name of the first convolution's weight."""
    weights = (node.inputs[1] for node in graph if node.op_type == "Conv")
    return next((weight.name or "" for weight in weights if weight is not None), "")


def _follow_scaling(value: ir.Value) -> tuple[ir.Node | None, Array, Array]:
    """Follow arithmetic with constants. The first other node gets `gain * value + shift`."""
    gain, shift = np.ones(1), np.zeros(1)
    while True:
        readers = [node for node in value.consumers() if node.op_type != "Shape"]
        if len(readers) != 1:
            return None, gain, shift
        (node,) = readers
        if node.op_type not in _VALUE_PRESERVING:
            others = [_constant(each) for each in node.inputs if each is not value]
            if len(others) != 1 or others[0] is None or not others[0].size:
                return node, gain, shift
            other = others[0].ravel() if others[0].size == 3 else others[0].mean(keepdims=True)
            other, is_left = other.ravel(), node.inputs[0] is value
            if node.op_type == "Add" or (node.op_type == "Sub" and is_left):
                shift = shift + other if node.op_type == "Add" else shift - other
            elif other.all() and (node.op_type == "Mul" or (node.op_type == "Div" and is_left)):
                factor = other if node.op_type == "Mul" else 1 / other
                gain, shift = gain * factor, shift * factor
            else:
                return node, gain, shift
        value = node.outputs[0]


def _constant(value: ir.Value | None) -> Array | None:
    if value is None:
        return None
    if (node := value.producer()) and node.op_type in ("Cast", "Expand", "Identity", "Reshape"):
        return _constant(node.inputs[0])
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy().astype(np.float64)


def _from_scaling(gain: Array, shift: Array) -> Evidence | None:
    zero, divisor = -shift / gain, float(np.mean(1 / gain))
    reason = f"the graph itself subtracts {zero.mean() + 0:.4g} and divides by {divisor:.4g}"
    if 30 < zero.mean() < 200 or 254 < divisor < 257:
        bgr = len(zero) == 3 and np.allclose(zero[::-1], CENTRED.mean, atol=3)
        return Evidence(RAW, reason, is_clear=True, bgr=bgr)
    if 0.1 < zero.mean() < 0.7 and 0.1 < divisor < 0.6:
        return Evidence(UNIT, reason, is_clear=True)
    return None


def _from_batch_norm(first: ir.Node | None, gain: Array, shift: Array) -> Evidence | None:
    if first is None or (seen := _seen_in_training(first)) is None:
        return None
    if len(seen[0]) not in (len(shift), len(gain)) and max(len(shift), len(gain)) > 1:
        return None
    means, spread = (seen[0] - shift) / gain, seen[1] / float(abs(gain).mean())
    mean = float(means.mean())

    def distance(scaling: _Scaling) -> float:
        off_centre = abs(mean - np.clip(mean, *scaling.means)) / spread
        return float(abs(np.log(spread / np.clip(spread, *scaling.spreads))) + off_centre)

    nearest = min(_SCALINGS, key=distance)
    # Photos have more red than blue, unless they are of the sea or the sky.
    bgr = nearest.normalization in (RAW, UNIT, SIGNED) and means[-1] - means[0] > spread / 6
    reason = f"the first BatchNorm saw a mean of {mean:.3g} and a spread of {spread:.3g}"
    reason += ", with the last channel the brightest" if bgr else ""
    # Pictures of low contrast look as if they had the next narrower scale: under ImageNet's, from
    # -1 to 1, and bright ones such as stained slides, from -1 to 1, as if from 0 to 1.
    has_twin = nearest.normalization == SIGNED or (nearest.normalization == UNIT and len(means) > 1)
    is_clear = distance(nearest) == 0 and not bgr and not has_twin
    return Evidence(nearest.normalization, reason, is_clear, bool(bgr))


def _seen_in_training(first: ir.Node) -> tuple[Array, float] | None:
    """The mean of each of `first`'s input channels, and their standard deviation."""
    norm: ir.Node | None = first
    if first.op_type == "Conv":
        norm, gain, shift = _follow_scaling(first.outputs[0])
        if shift.any() or (gain != 1).any():
            return None
    if norm is None or norm.op_type != "BatchNormalization":
        return None
    mean, variance = map(_constant, norm.inputs[3:5])
    if mean is None or variance is None or not np.isfinite([mean, variance]).all():
        return None
    if norm is first:
        return (mean, float(np.sqrt(variance.mean()))) if variance.mean() > 0 else None
    filters, bias, *_ = map(_constant, (*first.inputs[1:], None))
    if filters is None or filters.ndim != 4 or not np.isfinite(filters).all():
        return None
    return _statistics_before_filters(filters, mean if bias is None else mean - bias, variance)


def _statistics_before_filters(
    filters: Array, mean: Array, variance: Array
) -> tuple[Array, float] | None:
    """Estimate the pixels' means and spread from a BatchNorm's statistics after a convolution.

    None if photos cannot explain those statistics, as in an untrained model.
    """
    count, channels, *kernel = filters.shape
    rows, columns = np.indices(kernel).reshape(2, -1)
    near = _NEIGHBOUR_CORRELATION ** np.hypot(rows - rows[:, None], columns - columns[:, None])
    colours = _COLOUR_CORRELATION + (1 - _COLOUR_CORRELATION) * np.eye(channels)
    flat = filters.reshape(count, channels, -1)
    expected = (flat * (colours @ flat @ near)).sum((1, 2))  # For photos with a spread of 1.
    alive = (variance > max(float(np.median(variance)), 0) / 1000) & (expected > 0)
    if alive.sum() < _LEAST_FILTERS:
        return None
    stored, expected = np.log(variance[alive]), np.log(expected[alive])
    spreads = np.sqrt(variance[alive])
    sums, target = flat[alive].sum(2) / spreads[:, None], mean[alive] / spreads
    means = np.linalg.lstsq(sums, target, rcond=None)[0]
    follows = stored.std() and expected.std() and np.corrcoef(stored, expected)[0, 1]
    if follows < _LEAST_CORRELATION or np.std(sums @ means - target) > _MOST_MEAN_ERROR:
        return None
    return means, float(np.exp(np.median(stored - expected) / 2))

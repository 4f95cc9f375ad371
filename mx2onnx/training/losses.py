"""Losses. Each is a mean, and adds its sum and that sum's gradient to a graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from mx2onnx.errors import InputError
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.rules.common import gated, made_by, product
from mx2onnx.training.autodiff.tape import Tape, by_name

STRAY_LABEL = -np.inf  # In place of the number of labels, if one of them names no class.
_ONLY_RESHAPING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class Objective(NamedTuple):
    total: Value
    unsmoothed: Value  # The total without label smoothing, from which perplexity follows.
    labels: Value  # The number of labels, which turns the totals into means.
    seeds: dict[Value, Value]  # The gradient of the total.


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    output: str | None = None  # By default the graph's first.

    @abstractmethod
    def build(self, g: Tape) -> Objective: ...

    def _output(self, g: Tape) -> Value:
        return by_name(g.outputs, [self.output or next(iter(g.outputs))], "output")[0]


@dataclass(frozen=True, kw_only=True)
class CrossEntropy(Loss):
    """Of logits, or of the probabilities that a final Softmax gives, against class numbers."""

    labels: str = "labels"  # The batch's entry. It has the output's shape, less `axis`.
    mask: str | None = None  # An entry that weighs each label: 0 for padding, otherwise 1.
    ignore: int | None = None  # A label that marks padding.
    smoothing: float = 0.0  # The share of probability that is spread over all classes.
    axis: int | None = None  # Of the classes; by default the final Softmax's, or the last.

    def __post_init__(self) -> None:
        if not 0 <= self.smoothing < 1:
            raise InputError(f"label smoothing must be from 0 to below 1, not {self.smoothing}.")

    def build(self, g: Tape) -> Objective:
        source, logits, axis = self._logits(g)
        rows = [other for other in range(logits.rank) if other != axis]
        labels = g.Unsqueeze(_batch_input(g, self.labels, np.int64, logits, rows), [axis])
        weights = self._weights(g, labels, logits, rows, axis)
        if weights is not None:
            labels = gated(g, labels, g.Greater(weights, 0))
        # onnxruntime would wrap a negative label, and on CUDA skip one that is too large.
        is_stray = g.Or(g.Less(labels, 0), g.GreaterOrEqual(labels, g.scalar(g.dim(logits, axis))))
        labels = g.Where(is_stray, 0, labels)
        shares = g.Softmax(logits, axis=axis)
        # The largest share cannot underflow, so it gives the normaliser without a LogSoftmax.
        normaliser = g.ReduceMax(logits, [axis]) - g.Log(g.ReduceMax(shares, [axis]))
        losses = unsmoothed = normaliser - g.GatherElements(logits, labels, axis=axis)
        hits = g.full(g.dims(labels), self.smoothing - 1, logits.np_type)
        gradient = g.ScatterElements(shares, labels, hits, axis=axis, reduction="add")
        if self.smoothing:
            spread = normaliser - g.ReduceMean(logits, [axis])
            losses = unsmoothed * (1 - self.smoothing) + spread * self.smoothing
            gradient -= self.smoothing / g.scalar(g.dim(logits, axis), logits.np_type)
        count = _size(g, losses)
        if weights is not None:
            losses, unsmoothed, gradient = (
                value * weights for value in (losses, unsmoothed, gradient)
            )
            count = _sum(g, weights)
        count = g.Where(g.Greater(_sum(g, is_stray), 0), STRAY_LABEL, count)
        if source is not logits:
            gradient /= made_by(logits, "Log")[0]
        return Objective(_sum(g, losses), _sum(g, unsmoothed), count, {source: gradient})

    def _logits(self, g: Tape) -> tuple[Value, Value, int]:
        """The value to seed, the logits, and their axis of classes."""
        output = self._output(g)
        axis = output.axis(-1 if self.axis is None else self.axis)
        value = output
        while (node := value.producer()) is not None and node.op_type in _ONLY_RESHAPING:
            value = made_by(value, node.op_type)[0]
        if node is None or node.op_type not in ("Softmax", "LogSoftmax"):
            return output, output, axis
        if value is output:
            logits = made_by(value, node.op_type)[0]
            return logits, logits, output.axis(node.attributes.get_int("axis", -1))
        if node.op_type == "LogSoftmax":
            return output, output, axis
        return output, g.Log(g.Max(output, float(np.finfo(output.np_type).tiny))), axis

    def _weights(
        self, g: Tape, labels: Value, logits: Value, rows: Sequence[int], axis: int
    ) -> Value | None:
        weights = None
        if self.mask is not None:
            weights = g.Unsqueeze(_batch_input(g, self.mask, logits.np_type, logits, rows), [axis])
        if self.ignore is not None:
            counted = g.cast(g.Not(g.Equal(labels, self.ignore)), logits.np_type)
            weights = counted if weights is None else weights * counted
        return weights


@dataclass(frozen=True, kw_only=True)
class MeanSquaredError(Loss):
    """Twice Gluon's L2Loss."""

    labels: str = "labels"  # The batch's entry. It has the output's shape.

    def build(self, g: Tape) -> Objective:
        output = self._output(g)
        error = output - _batch_input(g, self.labels, output.np_type, output, range(output.rank))
        total = _sum(g, error * error)
        return Objective(total, total, _size(g, output), {output: error + error})


@dataclass(frozen=True, kw_only=True)
class GraphLoss(Loss):
    """The mean of an output in which the graph computes its own loss."""

    def build(self, g: Tape) -> Objective:
        output = self._output(g)
        total, ones = _sum(g, output), g.full(g.dims(output), 1, output.np_type)
        return Objective(total, total, _size(g, output), {output: ones})


def _batch_input(
    g: Tape, name: str, dtype: npt.DTypeLike, like: Value, axes: Sequence[int]
) -> Value:
    """An array of the batch with these axes of `like`, which the graph may take already."""
    shape = [list(like.shape or ())[axis] for axis in axes]
    if name not in g.inputs:
        g.inputs[name] = g.rename(g.input(f"{g.prefix}/entry", dtype, shape), name)
    # A Reshape fails on the wrong size, where broadcasting or gathering might not.
    fitted = g.reshape(g.cast(g.inputs[name], dtype), [g.dim(like, axis) for axis in axes])
    return g.declare(fitted, shape)


def _sum(g: Tape, value: Value) -> Value:
    return g.ReduceSum(g.cast(value, np.float64), keepdims=0)


def _size(g: Tape, value: Value) -> Value:
    return g.scalar(product(g.dims(value)), np.float64)

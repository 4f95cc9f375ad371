"""Measuring the least and the greatest number in a graph's inner tensors."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.graph.passes.editing import Editor, tidy

Range: TypeAlias = tuple[float, float]
# Runs a model, and gives its outputs for each sample.
Runner: TypeAlias = Callable[[ir.Model], Sequence[Sequence[Array]]]


def measure_ranges(
    model: ir.Model, values: Sequence[ir.Value], run: Runner
) -> dict[ir.Value, Range]:
    """For float32 values. They are reduced inside the graph, so that few are in memory at once."""
    if not values:
        return {}
    graph, outputs, e = model.graph, list(model.graph.outputs), Editor(model)
    ends = [reduce(value, keepdims=0) for value in values for reduce in (e.ReduceMin, e.ReduceMax)]
    for end in ends:
        end.dtype, end.shape = ir.DataType.FLOAT, ir.Shape([])
    graph.outputs[:] = ends
    probe = model.clone()
    graph.outputs[:] = outputs
    graph.remove(graph[-len(ends) :], safe=True)
    tidy(probe)
    found: Array = np.array(run(probe))
    lows, highs = found[:, ::2].min(axis=0).tolist(), found[:, 1::2].max(axis=0).tolist()
    return dict(zip(values, zip(lows, highs, strict=True), strict=True))

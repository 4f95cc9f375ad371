"""int8 for convolutions: finding each tensor's range on the user's data, and the error it costs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from mx2onnx.arrays import Array
from mx2onnx.commands.optimize.report import Calibration
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.passes.batch_norm import fold_batch_norm
from mx2onnx.graph.passes.pipeline import SIMPLIFYING, Rule, transform
from mx2onnx.graph.passes.qdq import Region, after_ranking, last_layers, quantize_region
from mx2onnx.graph.passes.ranges import measure_ranges
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.progress import track
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.runtime.dataset import Batch, Data

_MOST_ROWS, _LEAST_TO_SPLIT, _HELD_OUT_EVERY = 400, 12, 4
_MOST_OUTPUT_BYTES = 2**26  # A segmenter gives megabytes for each image.
_BEFORE_RANKING = ", before ranking"


class Calibrated(NamedTuple):
    model: ir.Model
    rewrites: Counter[str]
    report: Calibration


def quantize_calibrated(
    original: ir.Model, data: Data, rules: Sequence[Rule] = SIMPLIFYING
) -> Calibrated:
    """A copy with its convolutions in int8, and how far that is from the original.

    The `rules` run first. The weights are quantized last, so that nothing folds them back.
    """
    rows = data.spread(_MOST_ROWS)
    held_out = rows[1::_HELD_OUT_EVERY] if len(rows) >= _LEAST_TO_SPLIT else []
    seen = [row for row in rows if row not in held_out]

    def run(probe: ir.Model) -> list[list[Array]]:
        session = _open(probe)
        return [_finite_outputs(session, batch) for batch in _batches(data, seen, "calibrating")]

    def quantize(model: ir.Model) -> int:
        region = Region.of(model.graph)
        quantize_region(model, region, measure_ranges(model, region.tensors(), run))
        return len(region.layers)

    watched, judged = with_comparable_outputs(original)
    folding: Rule = "BatchNorm folded", partial(fold_batch_norm, layers=["Conv"])
    steps = (folding, *rules, ("layers calibrated", quantize))
    model, rewrites = transform(watched, steps)
    report = Calibration(len(seen), bool(held_out))
    _compare(report, watched, model, judged, data, held_out or seen)
    for _ in watched.graph.outputs[len(original.graph.outputs) :]:
        model.graph.outputs.pop()
    passes.RemoveUnusedNodesPass()(model)
    return Calibrated(model, rewrites, report)


def with_comparable_outputs(original: ir.Model) -> tuple[ir.Model, dict[int, str]]:
    """A copy, and the names of the outputs to compare, by index.

    Any noise reorders ranked outputs, such as boxes, so the last layers' are added in their place.
    """
    model = original.clone()
    graph, unsteady = model.graph, after_ranking(model.graph)
    outputs = enumerate(graph.outputs)
    judged = {i: str(value.name) for i, value in outputs if value.producer() not in unsteady}
    for layer in last_layers(graph) if len(judged) < len(graph.outputs) else ():
        if (value := layer.outputs[0]) not in graph.outputs:
            judged[len(graph.outputs)] = f"{value.name}{_BEFORE_RANKING}"
            value.dtype = ir.DataType.FLOAT
            graph.outputs.append(value)
    return model, judged


def _batches(data: Data, rows: Sequence[int], label: str) -> Iterator[Batch]:
    return data.batches(1, track(rows, data.unit, label=label))


def _open(model: ir.Model) -> Any:
    return open_graph(ir.to_proto(model).SerializeToString())


def _finite_outputs(session: Any, batch: Batch) -> list[Array]:
    ends = run_graph(session, batch.inputs)
    # ReduceMin and ReduceMax may pass over a NaN, so the inputs are looked at too.
    if not all(np.isfinite(array).all() for array in (*batch.inputs.values(), np.array(ends))):
        raise InputError(
            f"{argument('data')} has NaN or infinity, or leads to it, and so cannot calibrate."
        )
    return ends


def _compare(
    report: Calibration,
    exact: ir.Model,
    quantized: ir.Model,
    judged: dict[int, str],
    data: Data,
    rows: Sequence[int],
) -> None:
    sessions, size = [_open(quantized), _open(exact)], 0
    results: list[list[Array]] = []
    expected: list[list[Array]] = []
    for batch in _batches(data, rows, "comparing"):
        for session, outputs in zip(sessions, (results, expected), strict=True):
            arrays = run_graph(session, batch.inputs)
            outputs.append([_without_padding(arrays[index], batch) for index in judged])
        report.compared += batch.rows
        if (size := size + sum(array.nbytes for array in expected[-1])) > _MOST_OUTPUT_BYTES:
            break
    names = list(judged.values())
    report.errors, report.problem = Tolerance("int8").agreement(names, results, expected)
    for index, name in enumerate(names):
        got, want = ([outputs[index] for outputs in side] for side in (results, expected))
        is_classifier = all(map(_are_class_scores, want)) and not name.endswith(_BEFORE_RANKING)
        if is_classifier and sum(map(len, want)) == report.compared:
            same = (a.argmax(1) == b.argmax(1) for a, b in zip(got, want, strict=True))
            report.same_top_class[name] = sum(int(each.sum()) for each in same)


def _without_padding(array: Array, batch: Batch) -> Array:
    return array[: batch.rows] if array.shape[:1] == (batch.padded,) else array


def _are_class_scores(array: Array) -> bool:
    return array.dtype.kind == "f" and array.ndim > 1 and 1 < array.shape[1] == array[0].size

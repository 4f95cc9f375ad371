"""int8 for convolutions: finding each tensor's range on the user's data, and the error it costs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxscript.rewriter import RewriteRuleSet
from onnxscript.rewriter.rules.common import fuse_batchnorm_into_conv_rule

from mx2onnx.arrays import Array
from mx2onnx.commands.optimize.report import Calibration
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.passes.pipeline import SIMPLIFYING, Rule, transform
from mx2onnx.graph.passes.qdq import Range, Region, after_ranking, heads, quantize_region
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

    The `rules` run first. None that folds constants may follow, or the weights are float32 again.
    """
    rows = data.spread(_MOST_ROWS)
    held_out = rows[1::_HELD_OUT_EVERY] if len(rows) >= _LEAST_TO_SPLIT else []
    seen = [row for row in rows if row not in held_out]

    def quantize(model: ir.Model) -> int:
        region = Region.of(model.graph)
        ranges = _ranges(model, region.tensors(), _batches(data, seen, "calibrating"))
        quantize_region(model.graph, region, ranges)
        return len(region.layers)

    watched, judged = with_steady_outputs(original)
    steps = (("BatchNorm folded", _fold_batch_norm), *rules, ("layers calibrated", quantize))
    model, rewrites = transform(watched, steps)
    report = Calibration(len(seen), bool(held_out))
    _measure(report, watched, model, judged, data, held_out or seen)
    for _ in watched.graph.outputs[len(original.graph.outputs) :]:
        model.graph.outputs.pop()
    passes.RemoveUnusedNodesPass()(model)
    return Calibrated(model, rewrites, report)


def _fold_batch_norm(model: ir.Model) -> int:
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    return RewriteRuleSet([fuse_batchnorm_into_conv_rule]).apply_to_model(model)


def with_steady_outputs(original: ir.Model) -> tuple[ir.Model, dict[int, str]]:
    """A copy, and the outputs to judge it by. For ranked ones, the last layers' are added."""
    model = original.clone()
    graph, unsteady = model.graph, after_ranking(model.graph)
    outputs = enumerate(graph.outputs)
    judged = {i: str(value.name) for i, value in outputs if value.producer() not in unsteady}
    for layer in heads(graph) if len(judged) < len(graph.outputs) else ():
        if (value := layer.outputs[0]) not in graph.outputs:
            judged[len(graph.outputs)] = f"{value.name}{_BEFORE_RANKING}"
            value.dtype = ir.DataType.FLOAT
            graph.outputs.append(value)
    return model, judged


def _batches(data: Data, rows: Sequence[int], label: str) -> Iterator[Batch]:
    return data.batches(1, track(rows, data.unit, label=label))


def _open(model: ir.Model) -> Any:
    return open_graph(ir.to_proto(model).SerializeToString())


def _ranges(
    model: ir.Model, tensors: Sequence[ir.Value], batches: Iterator[Batch]
) -> dict[ir.Value, Range]:
    graph, outputs = model.graph, list(model.graph.outputs)
    # Reduced in the graph, so that only the tensors in use take memory.
    ends = [
        ir.node(operator, [value], {"keepdims": 0})
        for value in tensors
        for operator in ("ReduceMin", "ReduceMax")
    ]
    graph.extend(ends)
    graph.outputs[:] = [node.outputs[0] for node in ends]
    passes.NameFixPass()(model)
    session = _open(model)
    graph.outputs[:] = outputs
    graph.remove(ends, safe=True)
    found = np.array([_finite_ends(session, batch) for batch in batches])
    lows, highs = found[:, ::2].min(axis=0).tolist(), found[:, 1::2].max(axis=0).tolist()
    return dict(zip(tensors, zip(lows, highs, strict=True), strict=True))


def _finite_ends(session: Any, batch: Batch) -> list[Array]:
    ends = run_graph(session, batch.inputs)
    # ReduceMin and ReduceMax may pass over a NaN, so the inputs are looked at too.
    if not all(np.isfinite(array).all() for array in (*batch.inputs.values(), np.array(ends))):
        raise InputError(
            f"{argument('data')} has NaN or infinity, or leads to it, and so cannot calibrate."
        )
    return ends


def _measure(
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
            outputs.append([_without_repeats(arrays[index], batch) for index in judged])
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


def _without_repeats(array: Array, batch: Batch) -> Array:
    return array[: batch.rows] if array.shape[:1] == (batch.padded,) else array


def _are_class_scores(array: Array) -> bool:
    return array.dtype.kind == "f" and array.ndim > 1 and 1 < array.shape[1] == array[0].size

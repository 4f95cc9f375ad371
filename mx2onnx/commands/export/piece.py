"""Exporting one piece of a bundle as one file."""

from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from mx2onnx.commands.export.photo_check import PhotoCheck
from mx2onnx.commands.export.photo_graph import PHOTO_BOXES, join, photo_graph
from mx2onnx.commands.export.piece_check import Baseline, seed_draws
from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.saving import save_if_check_passes
from mx2onnx.commands.optimize.calibration import quantize_calibrated, with_comparable_outputs
from mx2onnx.errors import InputError, argument, first_few, plural
from mx2onnx.graph.passes.editing import tidy
from mx2onnx.graph.passes.float16 import to_float16
from mx2onnx.graph.passes.lowering import write_in_opset
from mx2onnx.graph.passes.pipeline import QUANTIZING, transform
from mx2onnx.graph.passes.plain_operators import make_plain, use_resize
from mx2onnx.graph.passes.qdq import after_ranking, has_convolutions
from mx2onnx.graph.random_nodes import random_nodes
from mx2onnx.graph.reader import spec_of
from mx2onnx.graph.shapes import infer_shapes
from mx2onnx.runtime.dataset import Data
from mx2onnx.runtime.pixels import ImageInput

_PER_CHANNEL_FROM = 13


def export_graph(
    graph: ir.Model,
    report: Export,
    scratch: Path,
    examples: Mapping[str, int],
    data: Data | None,
    steps: ImageInput | None,
    beside: Mapping[Path, str],
) -> None:
    """float32 is always checked, so that a fault cannot hide in another precision's error.

    The `steps` for photos go in front of the finished network, so no precision changes them.
    """
    count, is_exact = len(graph.graph.outputs), report.precision == "float32"
    if report.precision == "int8":
        _require_calibration(graph, report.opset, data)
    seed_draws(graph.graph)
    front = photo_graph(steps, list(map(spec_of, graph.graph.outputs))) if steps else None
    if not is_exact and after_ranking(graph.graph):
        graph = _with_last_layers(graph)
    baseline = Baseline(graph, scratch, examples, data)

    def lower_and_compare(model: ir.Model, precision: str) -> ir.Model:
        write_in_opset(lowered := model.clone(), report.opset)
        report.errors, report.problem = baseline.compare(baseline.save(lowered), precision)
        return lowered

    plain = graph.clone()
    resized = use_resize(plain)
    make_plain(plain)
    model = lower_and_compare(plain, "float32")
    if resized and report.problem:
        make_plain(plain := graph.clone())
        model = lower_and_compare(plain, "float32")
        report.notes.append("Resize was too inexact at these sizes, so resizing is spelt out.")
    if not is_exact and not report.problem:
        reduced = _reduce_precision(plain, report, baseline, data)
        if not report.problem:
            model = lower_and_compare(reduced, report.precision)
    if len(model.graph.outputs) > count:
        report.notes.append("Any noise reorders ranked results, so the last layers were compared.")
        model.graph.outputs[:] = model.graph.outputs[:count]
        for node in reversed(model.graph):  # The library's pass would add newer attributes.
            if not any(value.uses() or value.is_graph_output() for value in node.outputs):
                model.graph.remove(node, safe=True)
        tidy(model)
    photos = PhotoCheck(steps, data) if steps else None
    if photos and front and not report.problem:
        model = _with_photo_steps(model, front, photos, report, baseline)
    for node in random_nodes(model.graph):
        del node.attributes["seed"]

    def check(path: Path) -> None:
        if not report.problem:
            (photos or baseline).run(path)

    save_if_check_passes(model, report, check, beside)


def _with_photo_steps(
    network: ir.Model, front: ir.Model, photos: PhotoCheck, report: Export, baseline: Baseline
) -> ir.Model:
    photos.require_size(alone := baseline.save(network))
    write_in_opset(front, report.opset)
    whole = join(front, network)
    report.problem = photos.pixels_problem(front) or photos.outputs_problem(
        baseline.save(whole), alone, report.precision
    )
    if not report.problem:
        report.notes.append(f"It prepared {photos.count} trial photos exactly as `run` does.")
    if len(whole.graph.outputs) > len(network.graph.outputs):
        report.notes.append(f"{PHOTO_BOXES} has the boxes in the photo's own pixels.")
    return whole


def _require_calibration(model: ir.Model, opset: int, data: Data | None) -> None:
    if has_convolutions(model.graph) and data is None:
        raise InputError(
            f"convolutions need {argument('data')} for int8, such as a folder of typical images."
        )
    if has_convolutions(model.graph) and opset < _PER_CHANNEL_FROM:
        raise InputError(
            f"int8 has a scale for each filter, which opset {opset} cannot express. "
            f"The lowest that can is {argument('opset', _PER_CHANNEL_FROM)}."
        )


def _with_last_layers(model: ir.Model) -> ir.Model:
    watched, _ = with_comparable_outputs(model)
    infer_shapes(watched)  # An output needs its rank.
    tidy(watched)
    return watched


def _reduce_precision(
    model: ir.Model, report: Export, baseline: Baseline, data: Data | None
) -> ir.Model:
    if report.precision == "float16":
        count, unfit = to_float16(model, lambda probe: baseline.run(baseline.save(probe)))
        report.notes.append(f"{plural(count, 'node')} in float16.")
        if unfit:
            kept = f"{plural(len(unfit), 'node')} kept in float32, for the range of the numbers"
            report.notes.append(f"{kept}: {first_few(unfit)}")
        if data is None:
            report.notes.append(
                f"Ranges were measured on generated inputs. Give yours in {argument('data')}."
            )
        return model
    tidy(model)
    if data is not None and has_convolutions(model.graph):
        model, _, calibration = quantize_calibrated(model, data, rules=())
        report.notes += calibration.notes()
        report.errors, report.problem = calibration.errors, calibration.problem
        return model
    model, rewrites = transform(model, QUANTIZING)
    if not rewrites["products quantized"]:
        raise InputError(
            f"the graph has no float32 layer to quantize. Leave out {argument('precision')}."
        )
    report.notes.append("Its int8 products are onnxruntime's own operators, which others lack.")
    return model

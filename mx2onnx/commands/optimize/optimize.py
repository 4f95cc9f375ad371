"""From a bundle's portable graphs to its fused and quantized ones."""

import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER, Bundle, PathArg
from mx2onnx.bundle.added_files import DERIVED
from mx2onnx.bundle.family import example_sizes
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.commands.optimize.calibration import quantize_calibrated
from mx2onnx.commands.optimize.report import Optimization, VariantReport
from mx2onnx.errors import InputError, argument, first_few, plural
from mx2onnx.graph.digest import seal
from mx2onnx.graph.passes.constants import count_nodes, inline_small_constants
from mx2onnx.graph.passes.editing import tidy
from mx2onnx.graph.passes.float16 import to_float16
from mx2onnx.graph.passes.pipeline import (
    FUSING,
    FUSING_RESIDUALS,
    QUANTIZING,
    QUANTIZING_MATMULS,
    transform,
)
from mx2onnx.graph.passes.qdq import has_convolutions
from mx2onnx.graph.reader import load_graph
from mx2onnx.graph.writer import write_graphs
from mx2onnx.parity.inputs.from_graph import draws_random_numbers, generated_samples
from mx2onnx.parity.reference import Sample
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.runtime.backend import run_graph
from mx2onnx.runtime.data import Arrays, arrays_or_path, piece_data, require_no_pixels
from mx2onnx.runtime.dataset import Data
from mx2onnx.runtime.pixels import Numbers, Pixels, Size
from mx2onnx.runtime.variants import (
    FLOAT16,
    FUSED,
    FUSED_RESIDUAL,
    INT8,
    PRECISION_OF,
    OptimizedGraphs,
    file_name,
    open_variant,
    require_precision,
)

_GIVEN = "given inputs"
_WHY_MISSING = {
    FUSED: "has nothing to fuse.",
    FLOAT16: "has no float32 layer whose numbers fit float16, so it gets no float16 variant.",
    INT8: "has no float32 dense layer to quantize, so it gets no int8 variant.",
}


class Candidate(NamedTuple):
    report: VariantReport
    model: ir.Model
    samples: Sequence[Sample]


def optimize(
    bundle: PathArg | Bundle,
    *,
    precision: str = "float32",
    data: PathArg | Arrays | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool | None = None,
    size: Size = None,
    resize: str | None = None,
    filter: str | None = None,
    ignore_verdict: bool = False,
) -> Optimization:
    """Add fused graphs to a bundle, and float16 or int8 ones if asked. `Session` then runs them.

    Each is kept only if it agrees with the portable graph, on `data` and on generated inputs.
    `data` are arrays by name, their `.npz`, an `.npy`, or images, for which the keywords after
    it override the bundle's. Convolutions are quantized only with `data`, which calibrates them.
    """
    require_precision(precision, "cpu")
    opened = open_unless_failed(bundle, ignore_verdict)
    opened.warn_if_random()
    if not is_writable(opened):
        raise InputError(f"{opened.folder} is read-only. Optimize a copy, or run it as it is.")
    given = _data_by_piece(opened, data, Pixels(mean, std, bgr, size, resize, filter), precision)
    result = Optimization()
    candidates: list[Candidate] = []
    for piece in opened.manifest.pieces:
        if piece in (ENCODER, DECODER):
            result.notes.append(f"{piece} is the translator's, which fuses its graphs itself.")
        else:
            candidates += _candidates(opened, piece, precision, given.get(piece), result.notes)
    result.notes += dict.fromkeys(note for each in given.values() for note in each.notes())
    graphs = OptimizedGraphs(opened)
    for kind in dict.fromkeys(("float32", precision)):
        chosen = [one for one in candidates if PRECISION_OF[one.report.variant] == kind]
        _keep_those_that_agree(graphs, kind, chosen)
        result.folders.append(graphs.entry(kind).path)
    result.variants = [candidate.report for candidate in candidates]
    return result


def is_writable(bundle: Bundle) -> bool:
    folder = bundle.folder / DERIVED
    return os.access(folder if folder.exists() else bundle.folder, os.W_OK)


def _data_by_piece(
    bundle: Bundle, data: PathArg | Arrays | None, pixels: Pixels, precision: str
) -> dict[str, Data]:
    if data is None:
        require_no_pixels(pixels)
        return {}
    found = arrays_or_path(data)
    if not isinstance(found, Path):
        taking = bundle.pieces_taking(found)
    elif len(bundle.manifest.pieces) == 1 or "model" in bundle.manifest.pieces:
        taking = [bundle.piece_name()]
    else:
        raise InputError(
            f"{bundle.folder} has several pieces, and {found} does not say which it is for. Give "
            f"{argument('data', 'X.npz')}, with arrays that are named as one piece's inputs."
        )
    may_guess = precision == "float32"
    return {
        piece: piece_data(bundle, piece, found, pixels, may_guess=may_guess) for piece in taking
    }


def _candidates(
    bundle: Bundle, piece: str, precision: str, given: Data | None, notes: list[str]
) -> Iterator[Candidate]:
    portable = load_graph(bundle.path(bundle.piece(piece).file))
    if draws_random_numbers(portable.graph):
        notes.append(f"{piece} draws random numbers, so no variant of it could be compared.")
        return
    fused, rewrites = transform(portable, FUSING)
    made = {FUSED: (fused, rewrites), FUSED_RESIDUAL: transform(fused, FUSING_RESIDUALS)}
    needs_data, calibration = precision == "int8" and has_convolutions(fused.graph), None
    if needs_data and given:
        model, all_rewrites, calibration = quantize_calibrated(
            portable, given, (*FUSING, *QUANTIZING_MATMULS)
        )
        made[INT8] = model, all_rewrites - rewrites
        notes += calibration.notes()
    elif precision == "int8":
        made[INT8] = transform(fused, QUANTIZING)
        if needs_data:
            notes.append(
                f"{piece} keeps its convolutions in float32. Calibrate them on real inputs with "
                f"{argument('data')}."
            )
    samples = functools.cache(lambda: _samples(bundle, piece, portable, given))
    if precision == "float16" and samples():
        made[FLOAT16] = _in_float16(made[FUSED_RESIDUAL][0], samples(), piece, notes)
    notes += [
        f"{piece} {_WHY_MISSING[name]}"
        for name in _WHY_MISSING
        if name in made and not made[name][1]
    ]
    changed = {name: (model, rewrites) for name, (model, rewrites) in made.items() if rewrites}
    if given:  # It must run, even if no variant is compared on it.
        samples()
    if (changed or precision == "float16") and not samples():
        notes.append(
            f"{piece} runs on no generated inputs. Give it yours with {argument('data', 'X.npz')}."
        )
        return
    for name, (model, rewrites) in changed.items():
        report = VariantReport(piece, name, count_nodes(portable), count_nodes(model), rewrites)
        report.calibration = calibration if name == INT8 else None
        yield Candidate(report, model, samples())


def _in_float16(
    fused: ir.Model, samples: Sequence[Sample], piece: str, notes: list[str]
) -> tuple[ir.Model, Counter[str]]:
    def run(probe: ir.Model) -> list[list[Array]]:
        with TemporaryDirectory(prefix="mx2onnx-") as scratch:
            write_graphs(Path(scratch), {"probe.onnx": probe})
            session = open_variant(Path(scratch, "probe.onnx"))
            results = [run_graph(session, sample.inputs) for sample in samples]
            del session  # Windows cannot remove a mapped file.
        return results

    model = fused.clone()
    count, unfit = to_float16(model, run)
    inline_small_constants(model)
    tidy(model)
    if unfit:
        nodes = plural(len(unfit), "node")
        notes.append(f"{piece} keeps {nodes} in float32, for their range: {first_few(unfit)}")
    return model, +Counter({"nodes cast to float16": count})


def _samples(bundle: Bundle, piece: str, portable: ir.Model, given: Data | None) -> list[Sample]:
    described = bundle.piece(piece)
    session = open_variant(bundle.path(described.file))
    samples = generated_samples(portable.graph, described.inputs, example_sizes(bundle), session)
    trials = given.trials() if given else []
    return samples + [Sample(_GIVEN, inputs, run_graph(session, inputs)) for inputs in trials]


def _keep_those_that_agree(
    graphs: OptimizedGraphs, precision: str, candidates: Sequence[Candidate]
) -> None:
    """Compares the files as written, before their folder is put in place."""
    bundle = graphs.bundle
    files = {file_name(bundle, one.report.piece, one.report.variant): one for one in candidates}
    with graphs.entry(precision).writing() as folder:
        folder.mkdir()
        for candidate in candidates:
            seal(candidate.model)
        write_graphs(folder, {name: candidate.model for name, candidate in files.items()})
        for name, candidate in files.items():
            _compare(bundle, candidate, folder / name, precision)
            if candidate.report.problem:
                (folder / name).unlink()


def _compare(bundle: Bundle, candidate: Candidate, path: Path, precision: str) -> None:
    report, samples = candidate.report, candidate.samples
    if precision != "float32":  # Its error depends on the inputs, so prefer the user's own.
        samples = [sample for sample in samples if sample.name == _GIVEN] or samples
    try:
        session = open_variant(path)
        results = [run_graph(session, sample.inputs) for sample in samples]
    except InputError as error:
        report.problem = str(error).splitlines()[0]
        return
    if report.calibration:  # Calibration has measured the error on rows that it held out.
        report.errors, report.problem = report.calibration.errors, report.calibration.problem
        return
    expected = [sample.known_outputs for sample in samples]
    names = [spec.name for spec in bundle.piece(report.piece).outputs]
    tolerance = Tolerance(precision, is_cast=True)
    report.errors, report.problem = tolerance.agreement(names, results, expected)

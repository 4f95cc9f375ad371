"""`verify`: choosing what a bundle is compared with."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.verdict import Check, has_verdict_file
from mx2onnx.errors import InputError, NoReferenceError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.parity import fixed_sizes
from mx2onnx.parity.bundle_comparison import Arrays, BundleComparison, Given
from mx2onnx.parity.derived_files import check_files
from mx2onnx.parity.evidence import add_evidence
from mx2onnx.parity.expected_translations import compare_translations
from mx2onnx.parity.report import Report
from mx2onnx.parity.stored_samples import FILE as SAMPLES
from mx2onnx.parity.update_verdict import update_verdict
from mx2onnx.runtime.data import arrays_or_path, piece_data, require_no_pixels
from mx2onnx.runtime.feeds import read_arrays
from mx2onnx.runtime.pixels import Numbers, Pixels, Size
from mx2onnx.translation.translator import Translator


def verify(
    bundle: PathArg | Bundle,
    *,
    source: PathArg | None = None,
    inputs: PathArg | Arrays | None = None,
    outputs: PathArg | Arrays | None = None,
    piece: str | None = None,
    rtol: float | None = None,
    fix_sizes: bool | None = None,
    device: str = "cpu",
    replay: bool = False,
    layers: bool = False,
    expect: tuple[PathArg, PathArg] | None = None,
    beam: int | None = None,
    alpha: float | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    pretokenized: bool = False,
    encoding: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool | None = None,
    size: Size = None,
    resize: str | None = None,
    filter: str | None = None,
) -> Report:
    """Compare each piece with MXNet, by its outputs and node by node.

    `source` is the original model, if it has moved. `inputs` are arrays by name, their `.npz`,
    an `.npy`, or images, for which `mean` and the keywords after it override the bundle's.
    `outputs` are what the old system made of them, and then take MXNet's place.
    Without MXNet or the original, or with `replay`, it replays the samples stored in the bundle.
    If there is nothing to compare with, it raises NoReferenceError, whose `report` says so.

    `rtol` replaces the tolerance of outputs, and no difference beyond it is excused as rounding.
    `fix_sizes` changes the bundle: a free dimension that runs at one size only is fixed at that.
    By default only a bundle's first verification does so.
    `layers` keeps every node's errors in the report.
    `expect` is a text and its translation by the old system; the keywords after it say how.
    """
    opened, recorded = Bundle.open(bundle), _arrays(outputs)
    pixels = Pixels(mean, std, bgr, size, resize, filter)
    given, piece, input_notes = _read_inputs(
        opened, piece, inputs, pixels, at_once=recorded is not None
    )
    is_custom = replay or source is not None or given is not None
    if replay and (source is not None or given is not None):
        raise InputError(
            f"{argument('replay', True)} uses the stored samples alone: give no source or inputs."
        )
    if recorded is not None and (given is None or source is not None):
        raise InputError(
            f"{argument('outputs', to='verify')} needs the {argument('inputs', to='verify')} that "
            f"they came from, and no {argument('source', to='verify')}."
        )
    if rtol is not None and not 0 <= rtol < math.inf:
        raise InputError(f"{argument('rtol', to='verify')} must be a number from 0 up, not {rtol}.")
    if fix_sizes is None:  # A bundle that may be in use already is not changed.
        is_new = opened.manifest.format_version > 1 and not (opened.folder / SAMPLES).exists()
        fix_sizes = is_new and os.access(opened.folder, os.W_OK) and not has_verdict_file(opened)
    files = check_files(opened, device)  # First, since opening a translator repairs its cache.
    expected = []
    if expect is not None and not files.pieces:
        translator = Translator(
            opened,
            src_lang=src_lang,
            tgt_lang=tgt_lang,
            pretokenized=pretokenized,
            device=device,
            ignore_verdict=True,
        )
        expected = [
            compare_translations(translator, *expect, beam=beam, alpha=alpha, encoding=encoding)
        ]

    def compare(bundle: Bundle, replay: bool = replay) -> Report:
        comparison = BundleComparison(
            bundle, source=source, device=device, replay=replay, recorded=recorded, rtol=rtol
        )
        with closing(comparison.reference):
            return comparison.report(given, layers=layers, piece=piece)

    failure = None
    try:
        report = compare(opened) if is_custom else _live_or_replayed(opened, compare)
        if all(each.verdict == "not compared" for each in report.pieces):
            raise NoReferenceError(
                f"every output of {opened.folder} is random, or was not stored. Convert the part "
                f"before its random operators with {argument('cut_at', to='convert')}, or verify "
                "it where MXNet is."
            )
        if fix_sizes and not (is_custom or report.replayed):
            opened, report = _with_sizes_fixed(opened, report, compare)
    except NoReferenceError as error:
        report = Report.of(opened, unproved=str(error), remedies=list(error.remedies))
        if files.pieces or (expected and not is_custom):
            report.reference = "the expected translations only" if expected else "its own records"
            report.notes, report.unproved = [f"The pieces were not compared: {error}"], None
        else:
            failure = error
    except InputError:
        if not files.pieces:
            raise
        report = Report.of(opened, "its own records")  # The damaged files are the cause.
    report.pieces += files.pieces + expected
    report.notes, report.files = input_notes + files.notes + report.notes, files.files
    if rtol is not None:
        report.reference += f", at rtol {rtol:g}"
    add_evidence(report, opened, _repeating_arguments(inputs, outputs, pixels, piece, rtol))
    update_verdict(opened, report, _kind_of_check(report, given, recorded), rtol, device)
    if failure is not None:
        failure.report = report
        raise failure
    return report


def _kind_of_check(report: Report, given: Given | None, recorded: Arrays | None) -> Check:
    if given is not None:
        return "inputs" if recorded is None else "outputs"
    return "replayed" if report.replayed else "generated"


def _repeating_arguments(
    inputs: object, outputs: object, pixels: Pixels, piece: str | None, rtol: float | None
) -> dict[str, object]:
    """The arguments that repeat a comparison with recorded outputs, if those are files."""
    if not (isinstance(inputs, str | os.PathLike) and isinstance(outputs, str | os.PathLike)):
        return {}
    given: dict[str, Any] = {
        "inputs": user_path(inputs).absolute(),
        "outputs": user_path(outputs).absolute(),
        "piece": piece,
        "rtol": rtol,
        **vars(pixels),
    }
    return {name: value for name, value in given.items() if value is not None}


def _read_inputs(
    bundle: Bundle, piece: str | None, given: PathArg | Arrays | None, pixels: Pixels, at_once: bool
) -> tuple[Given | None, str | None, list[str]]:
    """The inputs, the piece that takes them, and notes on how images were prepared."""
    found = None if given is None else arrays_or_path(given)
    if not isinstance(found, Path):
        require_no_pixels(pixels)
        return found, piece, []
    data = piece_data(bundle, piece, found, pixels, may_guess=not at_once)
    return [data.whole()] if at_once else data.trials(), bundle.piece_name(piece), data.notes()


def _arrays(given: PathArg | Arrays | None) -> Arrays | None:
    return given if given is None or isinstance(given, Mapping) else read_arrays(user_path(given))


def _live_or_replayed(bundle: Bundle, compare: Callable[..., Report]) -> Report:
    try:
        return compare(bundle)
    except NoReferenceError as error:
        if not (bundle.folder / SAMPLES).exists():
            raise
        report = compare(bundle, replay=True)
        report.notes.insert(0, f"Replayed, since otherwise there is {error}")
        return report


def _with_sizes_fixed(
    bundle: Bundle, report: Report, compare: Callable[[Bundle], Report]
) -> tuple[Bundle, Report]:
    pieces = (piece for piece in report.pieces if piece.name in bundle.manifest.pieces)
    single = {piece.name: piece.single_sizes for piece in pieces if piece.single_sizes}
    if report.verdict == "failed" or not single:
        return bundle, report
    for name, sizes in single.items():
        bundle = fixed_sizes.fix_sizes(bundle, name, sizes)
    report = compare(bundle)
    report.notes += [
        f"{word} cannot be free, since MXNet ran it at no other size. It is now fixed at {size}."
        for sizes in single.values()
        for word, size in sizes.items()
    ]
    return bundle, report

"""What a worker does with one model: convert it, and then prove it."""

import errno
import gc
import importlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mx2onnx.bundle import Bundle
from mx2onnx.errors import (
    InputError,
    Mx2onnxWarning,
    NoReferenceError,
    UnsupportedOperatorError,
    naming_flags_of,
)
from mx2onnx.families.catalog import folder_claims

if TYPE_CHECKING:
    from mx2onnx.parity.report import PieceReport, Report

_OF_A_ROW = ("name", "verdict", "cases", "worst_error", "tolerance")
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Outcome:
    verdict: str  # "passed", "failed", "not proved" or "refused".
    reason: str | None = None
    family: str | None = None  # Once there is a bundle.
    reference: str | None = None
    inputs: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing_operators: list[str] = field(default_factory=list)
    remedies: list[dict[str, Any]] = field(default_factory=list)  # The fields of each `Give`.
    by_own_arrays: bool = False  # Whether the verdict rests on those that the user gave.
    stopped: str | None = None  # By the limit on "time" or "memory", a full "disk" or a "crash".
    settings: list[dict[str, Any]] = field(default_factory=list)
    pieces: list[dict[str, Any]] = field(default_factory=list)  # The graphs, as they compared.
    checks: list[dict[str, Any]] = field(default_factory=list)  # The report's other rows.
    outputs: dict[str, str] = field(default_factory=dict)  # The SHA-256 of the bundle's files.
    versions: dict[str, str] = field(default_factory=dict)
    check_again: str | None = None  # A command that needs no MXNet.


def prepare() -> None:
    """onnxruntime is left to each worker: it starts a thread, and is quick to import."""
    from mx2onnx.gluon import loader

    for module in ("commands.convert.convert", "parity.verify", "gluon.runner", "ops.translate"):
        importlib.import_module(f"mx2onnx.{module}")
    importlib.import_module("filelock")
    folder_claims()
    with suppress(InputError):
        loader.load_mxnet()
    gc.freeze()  # A collection in a worker would copy every page.


def convert_and_prove(
    model: str | Path, bundle: Path, options: Mapping[str, Any], proof: Outcome | None = None
) -> Iterator[Outcome]:
    """Yields the outcome so far, since the process may be killed.

    `proof` is an earlier outcome of the same model. It stays if MXNet has stopped working.
    """
    from mx2onnx.commands.convert.convert import convert
    from mx2onnx.gluon import loader
    from mx2onnx.gluon.child import fork_ahead
    from mx2onnx.ops.plugins import load_plugin

    if proof and not proof.by_own_arrays and not loader.available("mxnet"):
        yield proof
        return
    gc.set_threshold(100_000)
    keywords = dict(options)
    checks, outcome = keywords.pop("verify", {}), Outcome("refused")
    # The report is read beside the flags file, which holds flags of `convert`.
    with naming_flags_of("convert"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Mx2onnxWarning)

        def noted(outcome: Outcome) -> Outcome:
            said = [str(each.message) for each in caught if each.category is Mx2onnxWarning]
            return replace(outcome, notes=list(dict.fromkeys(said + outcome.notes)))

        try:
            fork_ahead()
            for plugin in keywords.pop("plugins", ()):
                load_plugin(str(plugin))
            convert(model, bundle, force=True, **keywords)
            outcome = _of_bundle(bundle)
            yield noted(outcome)
            outcome = _proved(bundle, checks)
        except Exception as error:
            outcome = _after_error(outcome, error)
        yield noted(outcome)


def _after_error(outcome: Outcome, error: Exception) -> Outcome:
    if _is_disk_full(error):
        return replace(outcome, reason=str(error), stopped="disk")
    if not isinstance(error, InputError):
        return replace(outcome, reason=f"{type(error).__name__}: {error}", stopped="crash")
    operators = list(error.operators) if isinstance(error, UnsupportedOperatorError) else []
    remedies = list(map(asdict, error.remedies))
    return replace(outcome, reason=str(error), remedies=remedies, missing_operators=operators)


def _is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, OSError) and error.errno in _DISK_IS_FULL:
        return True
    return error is not None and _is_disk_full(error.__context__)


def _of_bundle(folder: Path) -> Outcome:
    manifest = Bundle.open(folder).manifest
    pieces = list(manifest.pieces.values())
    inputs = [str(spec) for spec in pieces[0].inputs] if len(pieces) == 1 else []
    words, settings = manifest.settings_in_words(), [each.to_json() for each in manifest.stated()]
    return Outcome("not proved", None, manifest.family, None, inputs, words, settings=settings)


def _proved(bundle: Path, checks: Mapping[str, Any]) -> Outcome:
    """The user's arrays may prove what generated ones could not. They never excuse a failure."""
    report = generated = _verified(bundle, fix_sizes=True, rtol=checks.get("rtol"))
    if checks.keys() - {"rtol"} and report.verdict != "failed":
        own = _verified(bundle, **checks)
        proved = {piece.name for piece in (*report.pieces, *own.pieces) if piece.verdict == "ok"}
        if not own.passed or proved >= Bundle.open(bundle).manifest.pieces.keys():
            report = report if report.passed and own.passed else own
    remarks = [remark for piece in report.pieces for remark in piece.remarks()]
    return replace(
        _of_bundle(bundle),  # Verification may have fixed a size.
        verdict=report.verdict,
        reason=report.reason,
        reference=None if report.unproved else report.reference,
        notes=report.remarks + remarks,
        remedies=list(map(asdict, report.remedies)),
        by_own_arrays=report is not generated,
        pieces=[_row(row) for row in report.pieces if row.graph],
        checks=[_row(row) for row in report.pieces if not row.graph],
        **{name: report.evidence[name] for name in ("outputs", "versions", "check_again")},
    )


def _row(row: "PieceReport") -> dict[str, Any]:
    whole = row.to_json()
    return {name: whole[name] for name in _OF_A_ROW} | row.graph


def _verified(bundle: Path, **keywords: Any) -> "Report":
    from mx2onnx.parity.verify import verify

    try:
        return verify(bundle, **keywords)
    except NoReferenceError as error:
        report: Report = error.report
        return report

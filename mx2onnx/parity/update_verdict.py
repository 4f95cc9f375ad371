"""What a report does to the verdict that its bundle keeps. A check settles only what it covers."""

from datetime import UTC, datetime

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.verdict import FILE, Check, Failure, Verdict, last_verdict, store_verdict
from mx2onnx.parity import derived_files, expected_translations
from mx2onnx.parity.compare import RELATIVE_TOLERANCE
from mx2onnx.parity.report import Report


def update_verdict(bundle: Bundle, report: Report, check: Check, rtol: float | None) -> None:
    """The report gets a note if a failure stands that it does not show."""
    last = last_verdict(bundle)
    last = None if last is None or last.changed else last
    own = [
        Failure(
            row=row.name,
            check=check,
            rtol=rtol,
            reason=f"{row.name}: {row.problems[0]}",
            reference=report.reference,
        )
        for row in report.pieces
        if row.problems
    ]
    renewed = {(each.row, each.check) for each in own}
    standing = [
        each
        for each in (last.failures if last else ())
        if (each.row, each.check) not in renewed and not _is_settled(each, report, check, rtol)
    ]
    verdict, reason, reference = report.verdict, report.reason, report.reference
    compared = {row.name for row in report.pieces}
    if failures := own + standing:
        verdict, reason, reference = "failed", failures[0].reason, failures[0].reference
    elif others := [name for name in bundle.manifest.pieces if name not in compared]:
        if last and last.verdict != "failed":
            return
        verdict, reason = "not proved", reason or f"{', '.join(others)} had no comparison."
    if standing and not own:
        report.notes.append(
            f"The bundle's verdict stays FAILED, since this does not repeat the comparison with "
            f"{reference}, which found: {reason}. If that one was a mistake, delete {FILE}."
        )
    kept = Verdict(
        verdict=verdict,
        reason=reason,
        reference=reference,
        time=datetime.now(UTC).replace(microsecond=0),
        failures=failures,
        files=report.evidence["outputs"],
    )
    store_verdict(bundle, kept)


def _is_settled(failure: Failure, report: Report, check: Check, rtol: float | None) -> bool:
    if (
        failure.row in derived_files.ROWS
    ):  # Every verification checks them, and has a row only for a fault.
        return True
    if not any(row.name == failure.row and row.verdict == "ok" for row in report.pieces):
        return False
    if failure.row == expected_translations.NAME:
        return True
    is_as_strict = rtol is None or rtol <= max(failure.rtol or 0, RELATIVE_TOLERANCE["float32"])
    covered = (check, "replayed") if check == "generated" else (check,)
    return is_as_strict and failure.check in covered

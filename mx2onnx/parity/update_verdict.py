"""Updating a bundle's verdict from a report. A check settles only the failures that it repeats."""

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.added_files import DERIVED
from mx2onnx.bundle.verdict import (
    FILE,
    Check,
    Failure,
    has_verdict_file,
    last_verdict,
    write_verdict,
)
from mx2onnx.errors import InputError
from mx2onnx.parity import derived_files, expected_translations
from mx2onnx.parity.compare import RELATIVE_TOLERANCE
from mx2onnx.parity.report import Report


def update_verdict(
    bundle: Bundle, report: Report, check: Check, rtol: float | None, device: str
) -> None:
    """The report gets a note if the bundle's verdict is worse than its own."""
    hashes = report.evidence["outputs"]
    last = last_verdict(bundle, hashes)
    is_unreadable = last is None and has_verdict_file(bundle)
    if last and last.changed:
        last = None
    found = [
        Failure(
            row=row.name,
            check=check,
            device=device,
            rtol=rtol,
            reason=f"{row.name}: {row.problems[0]}",
            reference=report.reference,
        )
        for row in report.pieces
        if row.problems
    ]
    found_again = {(each.row, each.check, each.device) for each in found}
    standing = [
        each
        for each in (last.failures if last else ())
        if (each.row, each.check, each.device) not in found_again
        and not _is_settled(each, report, check, rtol, device)
    ]
    verdict, reason, reference = report.verdict, report.reason, report.reference
    compared = {row.name for row in report.pieces}
    if failures := found + standing:
        verdict, reason, reference = "failed", failures[0].reason, failures[0].reference
    elif others := [name for name in bundle.manifest.pieces if name not in compared]:
        if is_unreadable:
            report.notes.append(
                f"{FILE} cannot be read. Only a comparison of every piece replaces it."
            )
            return
        if last and last.verdict != "failed":
            return
        verdict, reason = "not proved", reason or f"{', '.join(others)} had no comparison."
    if standing and not found:
        report.notes.append(_why_it_stays_failed(standing[0], device))
    if any(each.row not in derived_files.ROWS for each in failures):
        # A failed piece stays failed when `optimize` or a translator rewrites the cache.
        hashes = {name: each for name, each in hashes.items() if not name.startswith(f"{DERIVED}/")}
    try:
        write_verdict(bundle, verdict, reason, reference, failures, hashes)
    except InputError as error:  # A read-only bundle can still be verified.
        if found:
            report.notes.append(f"The bundle does not record this failure: {error}")


def _is_settled(
    failure: Failure, report: Report, check: Check, rtol: float | None, device: str
) -> bool:
    # Every verification checks these files, and has a row for them only if they are wrong.
    if failure.row in derived_files.ROWS:
        return failure.device in ("cpu", device)
    is_ok = any(row.name == failure.row and row.verdict == "ok" for row in report.pieces)
    if not is_ok or failure.device != device:
        return False
    if failure.row == expected_translations.NAME:
        return True
    is_as_strict = rtol is None or rtol <= max(failure.rtol or 0, RELATIVE_TOLERANCE["float32"])
    covered = (check, "replayed") if check == "generated" else (check,)
    return is_as_strict and failure.check in covered


def _why_it_stays_failed(failure: Failure, device: str) -> str:
    where = "" if failure.device == device else f" on {failure.device}"
    cause = (
        f"this does not repeat the comparison{where} with {failure.reference}, which found: "
        f"{failure.reason}"
    )
    if failure.check == "training":
        cause = failure.reason
    return (
        f"The bundle's verdict stays FAILED, since {cause}. "
        f"If that comparison was a mistake, delete {FILE}."
    )

"""The verdict that a bundle keeps. One that failed keeps the bundle from being used."""

from contextlib import suppress
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import BaseModel, ValidationError

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.errors import InputError, argument, first_few, warn
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import staged

FILE = "verdict.json"
FORMAT_VERSION = 2

# MXNet on generated inputs, its stored outputs, MXNet on the user's inputs, the user's outputs.
Check: TypeAlias = Literal["generated", "replayed", "inputs", "outputs"]


class Failure(BaseModel):
    """A row of a report that differed, and has not passed the same check since."""

    row: str
    check: Check
    rtol: float | None = None  # The user's own.
    reason: str
    reference: str


class Verdict(BaseModel):
    """What `verify` has shown of a bundle."""

    format_version: int = FORMAT_VERSION
    verdict: str
    reason: str | None
    reference: str
    time: datetime
    failures: list[Failure] = []
    files: dict[str, str]  # The SHA-256 of what it is about.
    changed: list[str] = []  # Those of them that have changed since.


def store_verdict(bundle: Bundle, verdict: Verdict) -> None:
    """A read-only bundle keeps no verdict."""
    with suppress(InputError, OSError), staged(bundle.folder / FILE) as new:
        new.write_text(verdict.model_dump_json(indent=2, exclude={"changed"}) + "\n", "utf-8")


def last_verdict(bundle: Bundle) -> Verdict | None:
    if (found := _stored(bundle)) is None:
        return None
    present = {p.relative_to(bundle.folder).as_posix(): p for p in bundle.folder.rglob("*")}
    found.changed = [
        name
        for name, digest in found.files.items()
        if name in present and present[name].is_file() and file_hash(present[name]) != digest
    ]
    return found


def failed_verdict(bundle: Bundle) -> Verdict | None:
    """Only a bundle that failed has its files hashed, to see whether the verdict is about them."""
    stored = _stored(bundle)
    return last_verdict(bundle) if stored and stored.verdict == "failed" else None


def open_unless_failed(bundle: PathArg | Bundle, ignore_verdict: bool) -> Bundle:
    opened = Bundle.open(bundle)
    if ignore_verdict or (last := failed_verdict(opened)) is None:
        return opened
    if last.changed:
        warn(
            f"{opened.folder} FAILED its last verification, and {first_few(last.changed)} changed "
            "after it. Run `verify` again."
        )
        return opened
    raise InputError(
        f"{opened.folder} FAILED a comparison with {last.reference}, so its answers may be wrong."
        f"\n  {last.reason}\n"
        "Remove the cause and `verify` it in the same way again, or use it anyway with "
        f"{argument('ignore_verdict', True)}."
    )


def _stored(bundle: Bundle) -> Verdict | None:
    try:
        found = Verdict.model_validate_json((bundle.folder / FILE).read_bytes())
    except (OSError, ValidationError):
        return None
    if found.format_version == 1 and found.verdict == "failed":
        found.failures = _failures_of_version_1(found, bundle)
    found.format_version = FORMAT_VERSION
    return found


def _failures_of_version_1(found: Verdict, bundle: Bundle) -> list[Failure]:
    """It has the first failure alone, in words, so the other pieces may have failed too."""
    reason, reference, pieces = found.reason or "", found.reference, bundle.manifest.pieces
    first = reason.partition(": ")[0]
    check: Check = "replayed" if reference.startswith("the stored outputs") else "generated"
    rows = list(pieces) if first in pieces else [first]
    if reference.startswith("the recorded outputs"):
        check, rows = "outputs", [first]
    return [Failure(row=row, check=check, reason=reason, reference=reference) for row in rows]

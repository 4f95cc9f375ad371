"""The verdict that a bundle keeps. A bundle that failed is refused."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field, ValidationError

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.errors import Give, InputError, first_few, warn
from mx2onnx.files.reading import file_hash, read_json
from mx2onnx.files.staging import staged

FILE = "verdict.json"
FORMAT_VERSION = 2

# What a bundle was compared with: MXNet on generated inputs, its stored outputs, MXNet on the
# user's inputs, or the user's outputs. "training" is inherited from the bundle that was trained.
Check: TypeAlias = Literal["generated", "replayed", "inputs", "outputs", "training"]


class Failure(BaseModel):
    """A row of a report that differed, and has not passed the same check since."""

    row: str
    check: Check
    device: str = "cpu"
    rtol: float | None = None  # Set if the user chose the tolerance.
    reason: str
    reference: str


class Verdict(BaseModel):
    """What `verify` has shown of a bundle."""

    format_version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    verdict: str = Field(pattern="^(passed|failed|not proved)$")
    reason: str | None
    reference: str
    time: datetime
    failures: list[Failure] = []
    files: dict[str, str]  # The SHA-256 of each file that the verdict is about.
    changed: list[str] = []  # Those of them that have changed since.


class _UnreadableError(Exception):
    """There is a verdict, and it cannot be read. The message says why."""


def write_verdict(
    bundle: Bundle,
    verdict: str,
    reason: str | None,
    reference: str,
    failures: list[Failure],
    files: dict[str, str],
) -> None:
    dated = Verdict(
        verdict=verdict,
        reason=reason,
        reference=reference,
        time=datetime.now(UTC).replace(microsecond=0),
        failures=failures,
        files=files,
    )
    with staged(bundle.folder / FILE) as new:
        new.write_text(dated.model_dump_json(indent=2, exclude={"changed"}) + "\n", "utf-8")


def has_verdict_file(bundle: Bundle) -> bool:
    return os.path.lexists(bundle.folder / FILE)


def last_verdict(bundle: Bundle, hashes: Mapping[str, str] | None = None) -> Verdict | None:
    """None if there is no verdict that can be read. `hashes` saves hashing those files again."""
    with suppress(_UnreadableError):
        if stored := _read(bundle):
            return _with_changes(stored, bundle, hashes or {})
    return None


def failed_verdict(bundle: Bundle) -> Verdict | None:
    """The last verdict if it is FAILED. No other bundle has its files hashed."""
    with suppress(_UnreadableError):
        return _read_if_failed(bundle)
    return None


def open_unless_failed(bundle: PathArg | Bundle, ignore_verdict: bool) -> Bundle:
    """A verdict that cannot be read is refused too, since it may be a failure."""
    opened = Bundle.open(bundle)
    if ignore_verdict:
        return opened
    anyway = Give("ignore_verdict", True)
    try:
        last = _read_if_failed(opened)
    except _UnreadableError as error:
        raise InputError(
            f"cannot tell whether {opened.folder} failed its verification: {error}\n"
            f"Run `verify` on it again, or use it anyway with {anyway}.",
            anyway,
        ) from None
    if last is None:
        return opened
    if last.changed:
        warn(
            f"{opened.folder} FAILED its last verification, and {first_few(last.changed)} changed "
            "after it. Run `verify` again."
        )
        return opened
    advice = "Remove the cause and `verify` it in the same way again"
    if any(failure.check == "training" for failure in last.failures):
        advice = "Train it again from a bundle that passes `verify`"
    raise InputError(
        f"{opened.folder} FAILED a comparison with {last.reference}, so its answers may be wrong."
        f"\n  {last.reason}\n{advice}, or use it anyway with {anyway}.",
        anyway,
    )


def failure_to_inherit(bundle: Bundle) -> Failure | None:
    """What a bundle that is trained from this one must keep, if this one would be refused.

    `verify` compares a trained bundle on its new weights, so it cannot show that they are sound.
    """
    try:
        last = _read_if_failed(bundle)
    except _UnreadableError:
        reference, problem = "an unknown reference", "whose verdict could not be read"
    else:
        if last is None or last.changed:
            return None
        reference, problem = last.reference, f"which had FAILED: {last.reason}"
    reason = f"it was trained from {bundle.folder}, {problem}"
    return Failure(row="training", check="training", reason=reason, reference=reference)


def _read_if_failed(bundle: Bundle) -> Verdict | None:
    stored = _read(bundle)
    return _with_changes(stored, bundle, {}) if stored and stored.verdict == "failed" else None


def _with_changes(verdict: Verdict, bundle: Bundle, hashes: Mapping[str, str]) -> Verdict:
    # Only files that are in the bundle are read, whatever the verdict names.
    present = {p.relative_to(bundle.folder).as_posix(): p for p in bundle.folder.rglob("*")}
    verdict.changed = [
        name
        for name, digest in verdict.files.items()
        if name in present and present[name].is_file()
        if (hashes.get(name) or file_hash(present[name])) != digest
    ]
    return verdict


def _read(bundle: Bundle) -> Verdict | None:
    if not has_verdict_file(bundle):
        return None
    try:
        found = Verdict.model_validate(read_json(bundle.folder / FILE, "a verdict in JSON"))
    except InputError as error:
        raise _UnreadableError(error) from None
    except ValidationError as error:
        is_newer = any(each["type"] == "less_than_equal" for each in error.errors())
        cause = "was written by a newer release of mx2onnx" if is_newer else "is damaged"
        raise _UnreadableError(f"{FILE} {cause}.") from None
    if found.format_version == 1 and found.verdict == "failed":
        found.failures = _failures_of_version_1(found, bundle)
    found.format_version = FORMAT_VERSION
    return found


def _failures_of_version_1(found: Verdict, bundle: Bundle) -> list[Failure]:
    """Version 1 kept only the first failure, as text, so the other pieces may have failed too."""
    reason, reference, pieces = found.reason or "", found.reference, bundle.manifest.pieces
    first = reason.partition(": ")[0]
    check: Check = "replayed" if reference.startswith("the stored outputs") else "generated"
    rows = list(pieces) if first in pieces else [first]
    if reference.startswith("the recorded outputs"):
        check, rows = "outputs", [first]
    return [Failure(row=row, check=check, reason=reason, reference=reference) for row in rows]

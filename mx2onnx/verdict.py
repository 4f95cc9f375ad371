"""The last verdict, kept in the bundle. One that failed keeps the bundle from being used."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.errors import InputError, first_few, warn
from mx2onnx.source.files import file_hash
from mx2onnx.staging import staged

FILE = "verdict.json"


class Verdict(BaseModel):
    """How the last `verify` of a bundle ended."""

    format_version: int = 1
    verdict: str
    reason: str | None
    reference: str
    time: datetime
    files: dict[str, str]  # The SHA-256 of what it is about.
    changed: list[str] = []  # Those of them that have changed since.


def store_verdict(
    bundle: Bundle, verdict: str, reason: str | None, reference: str, checked: list[str]
) -> None:
    """`checked` are files beside the bundle's own. A read-only bundle keeps no verdict."""
    with suppress(InputError, OSError), staged(bundle.folder / FILE) as new:
        names = dict.fromkeys([*(path.name for path in bundle.own_files()), *checked])
        found = Verdict(
            verdict=verdict,
            reason=reason,
            reference=reference,
            time=datetime.now(UTC).replace(microsecond=0),
            files={name: file_hash(bundle.folder / name) for name in names},
        )
        new.write_text(found.model_dump_json(indent=2, exclude={"changed"}) + "\n", "utf-8")


def open_unless_failed(bundle: PathArg | Bundle, ignore_verdict: bool) -> Bundle:
    """Only a bundle that failed has its files hashed, to see whether the verdict is about them."""
    opened = Bundle.open(bundle)
    stored = None if ignore_verdict else _stored(opened)
    if not (stored and stored.verdict == "failed" and (last := last_verdict(opened))):
        return opened
    if last.changed:
        warn(
            f"{opened.folder} FAILED its last verification, and {first_few(last.changed)} changed "
            "after it. Run `verify` again."
        )
        return opened
    raise InputError(
        f"{opened.folder} FAILED its last verification, so its answers may be wrong.\n"
        f"  {last.reason}\n"
        "Remove the cause and run `verify` again, or use it anyway with `ignore_verdict=True`."
    )


def _stored(bundle: Bundle) -> Verdict | None:
    try:
        return Verdict.model_validate_json((bundle.folder / FILE).read_bytes())
    except (OSError, ValidationError):
        return None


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

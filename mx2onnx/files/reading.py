"""Reading a user's file as bytes, text or JSON, and saying what it is if it is the wrong kind."""

import codecs
import hashlib
import io
import json
from pathlib import Path
from typing import Any

from mx2onnx.errors import Give, InputError

PARAMS_MAGIC = (0x112).to_bytes(8, "little")
LFS_POINTER = b"version https://git-lfs"
MAX_TEXT_BYTES = 256 * 2**20

_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")  # The second starts an empty archive.
# How other kinds of file start, in lower case.
_OTHER_KINDS = {
    LFS_POINTER: "is a Git LFS pointer. Fetch the real file with `git lfs pull`",
    b"<!doctype html": "is an HTML page. Download the raw file instead of the page that shows it",
    b"<html": "is an HTML page. Download the raw file instead of the page that shows it",
    b"<?xml": "is XML, such as a server's error page. Download it again",
    b"\x1f\x8b": "is a gzip archive. Unpack it first",
    PARAMS_MAGIC: "holds MXNet weights. Check the order of the files that you gave",
}


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        if path.is_fifo() or path.is_char_device():  # Files are read twice, and these may not end.
            raise InputError(f"{path} is a pipe or a device. Save it as a file, and name that.")
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def read_whole(path: Path, expected: str, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Read a file that is parsed in memory, unless it has more than `limit` bytes."""
    if path.exists() and path.stat().st_size > limit:
        cause = f"is larger than the limit of {limit / 2**20:g} MiB. Check the path"
        raise wrong_kind(path, expected, cause)
    return read_bytes(path)


def open_text(
    stream: io.BufferedReader, encoding: str | None = None, errors: str = "strict"
) -> io.TextIOWrapper:
    """Decode as UTF-8, or as a byte order mark says. CR LF and CR are read as LF."""
    # Three bytes hold the mark. Given more, the function would guess at unmarked text.
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(3)[:3]), errors)


def read_text(path: Path, expected: str, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a whole text file. `expected` says what it should be, such as "a list of labels"."""
    raw = io.BytesIO(read_whole(path, expected, limit))
    try:
        text = open_text(io.BufferedReader(raw)).read()
    except UnicodeError as error:
        raise wrong_kind(path, expected, f"is not UTF-8 text ({error}). Save it as UTF-8") from None
    if "\0" in text:
        raise wrong_kind(path, expected, "has NUL characters. Save it as UTF-8 text")
    return text


def read_json(path: Path, expected: str) -> Any:
    """Parse a JSON file. JSON's syntax shows its encoding, so it needs no byte order mark."""
    raw = read_whole(path, expected)
    try:
        return json.loads(raw, strict=False)  # MXNet does not escape control characters.
    except RecursionError:
        raise wrong_kind(path, expected, "is nested too deeply") from None
    except ValueError as error:
        cause = f"does not parse ({error}). If it was cut short, copy it again"
        raise wrong_kind(path, expected, cause) from None


def starts_zip(start: bytes) -> bool:
    """Whether a file with these first bytes is a zip archive, whole or cut short."""
    return start.startswith(_ZIP_MAGIC)


def is_zip(path: Path) -> bool:
    return starts_zip(read_bytes(path, 4))


def is_npz(path: Path) -> bool:
    """Whether this is a zip whose first member is an array, which is how MXNet 2 saves weights."""
    start = read_bytes(path, 1024)
    name = start[30 : 30 + int.from_bytes(start[26:28], "little")]
    return starts_zip(start) and name.endswith(b".npy")


def wrong_kind(path: Path, expected: str, cause: str, *remedies: Give) -> InputError:
    """The error for a file that is not what was `expected`.

    If its first bytes show what it is, the error says that, in place of the cause and its remedies.
    """
    if found := _actual_kind(read_bytes(path, 256), expected):
        return InputError(f"{path} is not {expected}: it {found}.")
    return InputError(f"{path} is not {expected}: it {cause}.", *remedies)


def _actual_kind(start: bytes, expected: str) -> str | None:
    if starts_zip(start):
        return "is a zip archive. Unpack it first"
    start = start.removeprefix(codecs.BOM_UTF8).lstrip().lower()
    if not start:
        return "is empty. Copy or download it again"
    if start.startswith(b"{") and "JSON" not in expected:
        return "holds JSON. Check the order of the files that you gave"
    return next((kind for magic, kind in _OTHER_KINDS.items() if start.startswith(magic)), None)


def require_unicode(path: Path) -> None:
    """Refuse a path that is not valid text, which neither a manifest nor onnxruntime can take."""
    try:
        str(path.absolute()).encode()
    except UnicodeEncodeError:
        raise InputError(
            f"the path {path.absolute()} is not in this system's encoding. "
            "Rename it, or set a UTF-8 locale."
        ) from None


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()

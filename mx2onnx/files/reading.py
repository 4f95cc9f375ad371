"""Opening a user's file, and saying what it is when it is not what was asked for."""

import codecs
import hashlib
import io
import json
from pathlib import Path
from typing import Any

from mx2onnx.errors import InputError

PARAMS_MAGIC = (0x112).to_bytes(8, "little")
MAX_TEXT_BYTES = 256 * 2**20

_SIGNATURES = {
    b"version https://git-lfs": "is a Git LFS pointer. Fetch the real file with `git lfs pull`",
    b"<!doctype html": "is an HTML page. Download the raw file instead of the page that shows it",
    b"<html": "is an HTML page. Download the raw file instead of the page that shows it",
    b"pk\x03\x04": "is a zip archive. Unpack it first",
    b"<?xml": "is XML, such as a server's error page. Download it again",
    b"\x1f\x8b": "is a gzip archive. Unpack it first",
    PARAMS_MAGIC: "holds MXNet weights. Check the order of the files that you gave",
    b"{": "holds JSON. Check the order of the files that you gave",
}


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        if path.is_fifo() or path.is_char_device():  # Files are read twice, and these may not end.
            raise InputError(f"{path} is a pipe or a device. Save it as a file, and name that.")
        with path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def is_npz(path: Path) -> bool:
    """Whether this is a zip that starts with an array. MXNet 2 saves weights so."""
    start = read_bytes(path, 1024)
    name = start[30 : 30 + int.from_bytes(start[26:28], "little")]
    return start.startswith(b"PK\x03\x04") and name.endswith(b".npy")


def require_unicode(path: Path) -> None:
    """Neither a manifest nor onnxruntime takes a path that is not text."""
    try:
        str(path.absolute()).encode()
    except UnicodeEncodeError:
        raise InputError(
            f"the path {path.absolute()} is not in this system's encoding. "
            "Rename it, or set a UTF-8 locale."
        ) from None


def wrong_kind(path: Path, expected: str, cause: str) -> InputError:
    """The error for a file that is not `expected`, naming what it is where its start tells."""
    start = read_bytes(path, 256).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    found = "is empty. Copy or download it again" if not start else None
    for signature, description in _SIGNATURES.items():
        if start.startswith(signature) and not (signature == b"{" and "JSON" in expected):
            found = description
    return InputError(f"{path} is not {expected}: it {found or cause}.")


def read_whole(path: Path, expected: str) -> bytes:
    """A file that is parsed in memory."""
    if path.exists() and path.stat().st_size > MAX_TEXT_BYTES:
        cause = f"is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB. Check the path"
        raise wrong_kind(path, expected, cause)
    return read_bytes(path)


def read_json(path: Path, expected: str) -> Any:
    """Parse JSON in any of the encodings that editors save it in."""
    raw = read_whole(path, expected)
    try:
        return json.loads(raw, strict=False)  # MXNet does not escape control characters.
    except RecursionError:
        raise wrong_kind(path, expected, "is nested too deeply") from None
    except ValueError as error:
        cause = f"does not parse ({error}). If it was cut short, copy it again"
        raise wrong_kind(path, expected, cause) from None


def open_text(
    stream: io.BufferedReader, encoding: str | None = None, errors: str = "strict"
) -> io.TextIOWrapper:
    """Text whose lines end in LF, CR LF or CR. It is UTF-8 unless it is marked as UTF-16."""
    if encoding is None:
        marked = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        encoding = "utf-16" if marked else "utf-8-sig"
    return io.TextIOWrapper(stream, encoding, errors)


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()

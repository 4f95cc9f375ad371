"""subword-nmt's BPE codes."""

import io
import re
from pathlib import Path

from mx2onnx.errors import InputError, argument
from mx2onnx.files.reading import open_text, read_bytes, read_whole, wrong_kind

_EXPECTED = "a file of BPE codes"
# A SentencePiece model is a protobuf that opens with a list of pieces, each a string and a score.
_SENTENCEPIECE = re.compile(rb"\n.\n.[^\n]{1,40}\x15", re.DOTALL)


def read_bpe_codes(path: Path) -> str:
    """The codes as subword-nmt writes them: an optional version line, then one merge a line."""
    raw = read_whole(path, _EXPECTED)
    if _SENTENCEPIECE.match(raw):
        raise InputError(
            f"{path} is a SentencePiece model, not BPE codes. Segment the text with "
            f"SentencePiece yourself, and translate it with {argument('pretokenized', True)}."
        )
    try:
        lines = [line.strip(" \t\r\n") for line in open_text(io.BufferedReader(io.BytesIO(raw)))]
    except UnicodeError:
        raise wrong_kind(path, _EXPECTED, "is not UTF-8 text. Check the path") from None
    for number, line in enumerate(lines, 1):
        if line and len(line.split(" ")) != 2:
            cause = f"has {line[:40]!r} on line {number}, where subword-nmt writes two symbols"
            raise wrong_kind(path, _EXPECTED, cause)
    lines = [line for line in lines if line]
    header = lines[0] if lines and lines[0].startswith("#version:") else None
    if header not in (None, "#version: 0.1", "#version: 0.2") or lines in ([], [header]):
        raise wrong_kind(path, _EXPECTED, "has no merges of version 0.1 or 0.2")
    return "\n".join(lines) + "\n"


def is_bpe_codes(path: Path) -> bool:
    """Only with the version line: any text of two words a line would pass for version 0.1."""
    return read_bytes(path, 16).startswith(b"#version: 0.")

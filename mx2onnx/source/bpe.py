"""subword-nmt's BPE codes."""

import re
from pathlib import Path

from mx2onnx.errors import Give, InputError, argument
from mx2onnx.files.reading import read_bytes, read_text, wrong_kind

_EXPECTED = "a file of BPE codes"
# A SentencePiece model is a protobuf that opens with a list of pieces, each a string and a score.
_SENTENCEPIECE = re.compile(rb"\n.\n.[^\n]{1,40}\x15", re.DOTALL)


def read_bpe_codes(path: Path) -> str:
    """The codes as subword-nmt writes them: an optional version line, then one merge a line."""
    if _SENTENCEPIECE.match(read_bytes(path, 64)):
        raise InputError(
            f"{path} is a SentencePiece model, not BPE codes. Leave it out, and move it away if "
            "it lies beside the weights. Segment the text with SentencePiece yourself, and give "
            f"it with {argument('pretokenized', True, to='translate')}."
        )
    lines = [line.strip(" \t") for line in read_text(path, _EXPECTED).split("\n")]
    for number, line in enumerate(lines, 1):
        if line and len(line.split(" ")) != 2:
            cause = f"has {line[:40]!r} on line {number}, where subword-nmt writes two symbols"
            raise wrong_kind(path, _EXPECTED, cause, Give("bpe"))
    lines = [line for line in lines if line]
    header = lines[0] if lines and lines[0].startswith("#version:") else None
    if header not in (None, "#version: 0.1", "#version: 0.2") or lines in ([], [header]):
        raise wrong_kind(path, _EXPECTED, "has no merges of version 0.1 or 0.2", Give("bpe"))
    return "\n".join(lines) + "\n"


def is_bpe_codes(path: Path) -> bool:
    """This asks for the version line, since any text of two words a line passes for version 0.1."""
    return read_bytes(path, 16).startswith(b"#version: 0.")

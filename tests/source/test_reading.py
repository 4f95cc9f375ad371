"""The readers that all files go through, and the advice in their refusals."""

import re

import numpy as np
import pytest

from mx2onnx.errors import Give, InputError, naming_flags_of
from mx2onnx.files.reading import LFS_POINTER, read_text
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.input_specs import parse_inputs
from mx2onnx.source.labels import read_labels
from mx2onnx.source.matching import match_weights
from mx2onnx.source.training_log import Shown, find_log
from mx2onnx.text.languages import given_language
from mx2onnx.text.lines import read_lines

RUN = b"Namespace(heads=8)\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_with_a_byte_order_mark(tmp_path, encoding, end):
    (path := tmp_path / "text").write_bytes(f"\ufeffGröße{end}b{end}".encode(encoding))
    assert read_text(path, "text") == "Größe\nb\n"
    assert list(read_lines(path)) == ["Größe", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Größe".encode("cp1252"), "is not UTF-8"),
        ("size".encode("utf-16-le"), "has NUL characters"),
        (b"PK\x03\x04\0", "is a zip archive"),
        (b"a" * 1025, "larger than the limit"),
    ],
)
def test_no_encoding_is_guessed(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "text", "text", limit=1024)


def test_an_encoding_is_suggested_only_where_one_can_be_given(tmp_path):
    (path := tmp_path / "text").write_bytes("Größe".encode("cp1252"))
    with pytest.raises(InputError, match="`encoding=`") as refused:
        list(read_lines(path))
    assert refused.value.remedies == (Give("encoding"),)
    with pytest.raises(InputError, match=r"Save it as UTF-8\.$") as refused:
        list(read_lines(path, suggest_encoding=False))
    assert refused.value.remedies == ()


def log(path):
    return find_log(path, None, [], ["heads"])


def ambiguous_weights(_):
    match_weights({"a_weight": [1]}, {"x.weight": np.zeros(1), "y.weight": np.ones(1)}, "net")


@pytest.mark.parametrize(
    ("content", "read", "remedies"),
    [
        (b"a b c\n", read_bpe_codes, ["bpe"]),
        (LFS_POINTER + b".github.com/spec/v1\noid sha256:0\nsize 1 0\n", read_bpe_codes, []),
        (b"a\nb\n", lambda path: read_labels(path, 3), ["labels"]),
        (b"no arguments", log, ["log"]),
        (b"Namespace(heads=8", log, ["log"]),
        (RUN + RUN.replace(b"8", b"4"), lambda path: log(path).value("heads", int), ["log"]),
        (RUN, lambda path: log(path).value("heads", str), ["log"]),
        (RUN, lambda path: log(path).fitting({"heads": Shown.exactly(4)}, "net"), ["log"]),
        (b"", lambda _: parse_inputs(["data:real[1]"]), ["inputs"]),
        (b"", lambda _: parse_inputs(["data", "data"]), ["inputs"]),
        (b"", lambda _: given_language("Elvish", "tgt_lang"), ["tgt_lang"]),
        (b"", ambiguous_weights, ["block"]),
    ],
)
def test_a_refusal_carries_the_argument_that_settles_it(tmp_path, content, read, remedies):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError) as refused:
        read(tmp_path / "file")
    assert [remedy.name for remedy in refused.value.remedies] == remedies


@pytest.mark.parametrize(
    ("command", "read", "advice"),
    [
        ("convert", read_bpe_codes, "`translate --pretokenized`"),
        ("inspect", ambiguous_weights, "`convert --block FILE.py:FUNCTION`"),
    ],
)
def test_a_flag_of_another_command_is_named_with_it(tmp_path, command, read, advice):
    (tmp_path / "file").write_bytes(b"\n\x0e\n\x05<unk>\x15")  # A SentencePiece model's start.
    with naming_flags_of(command), pytest.raises(InputError, match=re.escape(advice)):
        read(tmp_path / "file")

"""Whatever a user's file holds, a reader gives a result or an InputError. The seed is fixed."""

import io
import json
import os
import shutil
import struct
import tarfile
import zipfile
from contextlib import suppress
from typing import Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mx2onnx.arrays import DType
from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError
from mx2onnx.families.transformer.translation_model import stored_vocabs
from mx2onnx.files.reading import MAX_TEXT_BYTES, PARAMS_MAGIC
from mx2onnx.ops.attributes import Floats, Ints, parse
from mx2onnx.runtime.feeds import read_arrays
from mx2onnx.source.archives import Archives
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.input_specs import parse_inputs
from mx2onnx.source.params import read_params
from mx2onnx.source.symbol import read_symbol
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.text.lines import MAX_LINE, read_lines
from mx2onnx.text.subwords import by_bpe_codes
from tests.checkpoints import small_cnn

often = settings(max_examples=4 * settings.default.max_examples)
EDGES = [0, 1, 2, -1, 33, 2**31, -(2**31), 2**62]
JSON = st.recursive(
    st.sampled_from([None, True, 0.5, float("nan"), "", "null", "..", "\ud800", "\0", *EDGES]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a_token"), inner),
    max_leaves=3,
)


def words(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=10).map("".join)


def damaged_bytes(data, raw):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(raw)))
        number = st.sampled_from(EDGES).map(lambda edge: struct.pack("<q", edge))
        patch = data.draw(st.binary(max_size=4) | number)
        replaced = data.draw(st.sampled_from([len(patch)] * 4 + [0, len(raw)]))
        raw = raw[:start] + patch + raw[start + replaced :]
    return raw


def damaged_json(data, text):
    """One entry at any depth is replaced or dropped."""

    def places(parent):
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            if isinstance(parent[key], dict | list):
                yield from places(parent[key])

    document = json.loads(text)
    found = list(places(document))
    parent, key = found[data.draw(st.integers(0, len(found) - 1))]
    if data.draw(st.integers(0, 3)):
        parent[key] = data.draw(JSON)
    else:
        del parent[key]
    return json.dumps(document).encode()


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzzing") / "file"

    def run(read, content):
        path.unlink(missing_ok=True)  # Arrays of the last example may still map it.
        path.write_bytes(content)
        try:
            return read(path)
        except InputError as error:
            assert str(path) in str(error)

    return run


@pytest.fixture(scope="module")
def params(mx, tmp_path_factory):
    path, ones = tmp_path_factory.mktemp("params") / "file", mx.nd.ones((2, 2))
    mx.nd.save(str(path), {kind: ones.tostype(kind) for kind in ("default", "csr", "row_sparse")})
    return path.read_bytes()


@often
@given(st.data())
def test_params(attempt, params, data):
    attempt(read_params, damaged_bytes(data, params))


@often
@given(st.data())
def test_symbol(attempt, data):
    if symbol := attempt(read_symbol, damaged_json(data, small_cnn().tojson())):
        assert "".join(node.name + node.op for node in symbol.nodes()).encode()


@often
@given(st.data())
def test_vocabulary(attempt, data):
    text = Vocab.of(["<unk>", "<eos>", "a"], {"unknown_token": "<unk>", "eos_token": "<eos>"})
    if vocab := attempt(read_vocab, damaged_json(data, text.to_json())):
        assert all(vocab.tokens[index] == token for token, index in vocab.ids.items())
        assert attempt(read_vocab, vocab.to_json().encode()) == vocab


@often
@given(words("#version: 0.2\n", "#version:", "a b\n", "a", "</w>", " ", "\n", "\r", "\x85", "\t"))
def test_codes(attempt, text):
    if codes := attempt(read_bpe_codes, text.encode()):
        assert "".join(by_bpe_codes(codes)("aba")).replace("@@", "") == "aba"


@often
@given(st.data())
def test_arrays(attempt, data):
    array, archive = io.BytesIO(), io.BytesIO()
    np.save(array, np.ones((2, 2)))
    inside = data.draw(st.booleans())
    with zipfile.ZipFile(archive, "w") as npz:
        content = damaged_bytes(data, array.getvalue()) if inside else array.getvalue()
        npz.writestr(zipfile.ZipInfo("x.npy"), content)
    attempt(read_arrays, archive.getvalue() if inside else damaged_bytes(data, archive.getvalue()))


@often
@given(st.data(), st.booleans())
def test_archives(attempt, data, zipped):
    def unpack(path):
        with Archives().in_use() as archives:
            assert archives.file(path).is_file()

    archive = io.BytesIO(b"" if zipped else tarfile.TarInfo("a/é").tobuf())
    if zipped:
        with zipfile.ZipFile(archive, "w") as file:
            file.writestr(zipfile.ZipInfo("a/b"), b"x" * 50, zipfile.ZIP_DEFLATED)
    attempt(unpack, damaged_bytes(data, archive.getvalue()))


@pytest.fixture(scope="module")
def bundle(demo_bundle, tmp_path_factory):
    return shutil.copytree(demo_bundle, tmp_path_factory.mktemp("manifest") / "bundle")


@often
@given(st.data())
def test_manifest(demo_bundle, bundle, data):
    text = (demo_bundle / "manifest.json").read_text()
    (bundle / "manifest.json").write_bytes(damaged_json(data, text))
    with suppress(InputError):
        opened = Bundle.open(bundle)
        stored_vocabs(opened)
        assert all(np.dtype(s.dtype) for p in opened.manifest.pieces.values() for s in p.inputs)


@often
@given(words("data", ":", "float32", "[", "]", "(", ",", "3", "-1", "9" * 30, "²", "é", " ", "\n"))
def test_input_flag(text):
    with suppress(InputError):
        (spec,) = parse_inputs([text])
        assert text.strip().startswith(spec.name)


@often
@given(
    words("(", ")", "[", "]", ",", " ", "1", "L", "-", ".", "e", "None", "True", "int8", "²"),
    st.sampled_from(
        [int, float, bool, DType, Ints, Floats, tuple[Ints, ...], int | None, Literal[1]]
    ),
)
def test_attribute(text, annotation):
    with suppress(ValueError):  # Its caller adds the node, and makes it an InputError.
        assert parse(text, annotation) == parse(f" {text} ", annotation)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_params, PARAMS_MAGIC + struct.pack("<QQ", 0, 2**40), "limit is 100,000"),
        (read_symbol, b"[" * 200_000, "nested too deeply"),
        (read_symbol, b'{"heads": [], "nodes": [' + b"0," * 10**6 + b"0]}", "more nodes"),
        (lambda path: list(read_lines(path)), b"a" * (MAX_LINE + 1), "line 1 of"),
    ],
    ids=["arrays", "nesting", "nodes", "line"],
)
def test_limits(tmp_path, read, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "file")


@pytest.mark.parametrize("read", [read_symbol, read_vocab, read_bpe_codes])
def test_huge_file_and_pipe_are_not_read(tmp_path, read):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path / "huge")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="is a pipe"):
        read(tmp_path / "pipe")

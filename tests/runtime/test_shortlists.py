import io
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mx2onnx
from models.number_words import english, german, held_out
from mx2onnx.errors import InputError, Mx2onnxWarning
from mx2onnx.source.vocab import Vocab
from mx2onnx.translation import in_place
from mx2onnx.translation.derived import stored_graphs
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.shortlist import Shortlist, read_shortlist
from tests.sockeyes import save_sockeye

VOCAB = Vocab.of(["<pad>", "</s>", "a", "b", "c", "x", "y", "z\xa0z"], {"eos_token": "</s>"})
MAP = "\tx\na\tc\na\ty\na b\tz\xa0z c\nc\t\n"


def saved(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def allowed(path, *sources):
    tokens = np.array([[VOCAB.ids[token] for token in each.ljust(2, "b")] for each in sources])
    rows = read_shortlist(path, VOCAB, VOCAB).allowed(
        tokens, map(len, sources), [()] * len(sources)
    )
    return [" ".join(np.array(VOCAB.tokens)[row]) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        MAP.encode(),
        MAP.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        MAP.replace("\n", "\t\n").encode("utf-16"),
    ],
)
def test_a_map_has_n_grams_and_tokens_that_are_always_allowed(tmp_path, content):
    (tmp_path / "map").write_bytes(content)
    expected = ["</s> x y", "</s> c x y z\xa0z", "</s> x y", "</s> x"]
    assert allowed(tmp_path / "map", "a", "ab", "ba", "c") == expected


_RUNS = st.lists(st.integers(2, 4), min_size=1, max_size=4).map(tuple)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(_RUNS, max_size=12, unique=True), st.lists(st.integers(2, 4), min_size=1))
def test_every_run_in_a_source_counts_and_no_other(runs, ids):
    vocab = Vocab.of(list("abcdefghijkl"), {})
    shortlist = Shortlist({run: np.array([index]) for index, run in enumerate(runs)}, vocab)
    (row,) = shortlist.allowed(np.array([[*ids, 2]]), [len(ids)], [()])
    assert list(row[: len(runs)]) == [bytes(run) in bytes(ids) for run in runs]


def test_keys_of_many_lengths_take_memory_in_proportion_to_the_file(tmp_path):
    size = (tmp_path / "map").write_text("".join(f"{'a ' * n}\tx\n" for n in range(1, 300)))
    source = np.random.default_rng(0).integers(2, 5, (1, 300))
    tracemalloc.start()
    try:
        read_shortlist(tmp_path / "map", VOCAB, VOCAB).allowed(source, [300], [()])
        assert tracemalloc.get_traced_memory()[1] < 30 * size
    finally:
        tracemalloc.stop()


def test_a_few_foreign_tokens_are_left_out(tmp_path):
    (tmp_path / "map").write_text("a\tx q y\n")
    with pytest.warns(Mx2onnxWarning, match="target vocabulary lacks 1 of the 3 tokens.*'q'"):
        assert allowed(tmp_path / "map", "a") == ["</s> x y"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a\tx\nb y\n", "no tab in line 2"),
        (b"a\tx\t-0.5\n", "several tabs in line 1"),
        (b"a\t\xfc\n", "not UTF-8"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (b"p\tx\nq\tx\n", "source vocabulary lacks 2 of the 2"),
        (saved(np.zeros((8, 2))), "matrix of ids"),
        (saved(np.zeros((9, 2), int)), "another model's"),
        (saved(np.full((8, 2), 8)), "another model's"),
        (saved(np.full((8, 2), -1)), "another model's"),
        (saved(np.zeros((8, 2), int))[:-1], "damaged"),
        (saved(np.array([[None]])), "damaged"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_shortlist(tmp_path / "file", VOCAB, VOCAB)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([MAP.encode(), saved(np.ones((8, 2), "i4"))]),
    st.integers(0, 80),
    st.binary(max_size=3),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, content, place, noise):
    path = tmp_path_factory.getbasetemp() / "damaged-shortlist"
    place %= len(content)
    path.write_bytes(content[:place] + noise + content[place + 1 :])
    try:
        with warnings.catch_warnings(action="ignore"):
            assert "</s>" in allowed(path, "ab")[0]
    except InputError as error:
        assert str(path) in str(error)


def test_learning_counts_lines(cli, tmp_path):
    bundle = mx2onnx.convert(save_sockeye(tmp_path / "model", factors=True), tmp_path / "bundle")
    source, target, output = (tmp_path / name for name in ("source", "target", "map"))
    source.write_text("a|x\na|y b|x\n\na|x\nb|x\n")
    target.write_text("c ab\nc ü ü ü\nb\nc ab\nc\n", "utf-8")
    command = "shortlist", bundle, "--source", source, "--target", target, "--always", 1, "-o"
    assert "from 4 lines" in cli(*command, output, "--per-token", 1).out
    lines = dict(line.split("\t") for line in output.read_text("utf-8").splitlines())
    assert [lines[key] for key in ("", "a", "b", "ab")] == ["c", "ab a", "ü b", "ab"]
    assert "--force" in cli(*command, output).err
    assert cli(*command, output, "--force").status == 0
    assert "a\tab ü a\n" in output.read_text("utf-8")
    assert cli(*command, target, "--force").status == 2


@pytest.fixture(scope="module")
def learnt(demo_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shortlist")
    (folder / "text").write_text("".join(f"{english(n)}\n" for n in held_out()[20:]))
    return mx2onnx.shortlist(
        demo_bundle, folder / "text", folder / "map", per_token=40, always=10
    ).path


def test_a_shortlist_from_the_models_own_translations(cli, demo_copy, learnt):
    numbers = held_out()[:20]
    lines = [english(number) for number in numbers]
    outcome = cli("translate", demo_copy, "--shortlist", learnt, stdin="\n".join(lines).encode())
    assert outcome.out.splitlines() == [german(number) for number in numbers]
    short, full = (
        mx2onnx.Translator(demo_copy, shortlist=s).translate(lines) for s in (learnt, None)
    )
    assert all(ours.score > plain.score for ours, plain in zip(short, full, strict=True))
    verified = stored_graphs(TranslationModel.of(mx2onnx.Bundle.open(demo_copy)))
    assert {"columns-float32", "short_decoder-float32"} < set(verified)


def test_int8_is_the_same_whether_sentences_share_columns_or_not(demo_copy, learnt, monkeypatch):
    lines = [english(number) for number in (7, 123456, 20, *held_out()[:9])]
    prefixes = ["", "drei", *[""] * 10]

    def results(precision):
        translator = mx2onnx.Translator(demo_copy, precision, 1, shortlist=learnt)
        found = translator.translate(lines, prefixes=prefixes, no_repeat_ngram=2)
        return [each.ids for each in found], np.array([each.score for each in found])

    monkeypatch.setattr(in_place, "_SHARING_COST", 0)
    apart = results("int8")
    monkeypatch.setattr(in_place, "_SHARING_COST", 1000)
    shared, exact = results("int8"), results("float32")
    assert apart[0] == shared[0]
    np.testing.assert_allclose(apart[1], shared[1], atol=1e-4)
    assert 0 < np.median(np.abs(apart[1] - exact[1])) < 0.02

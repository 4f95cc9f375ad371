import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt.learn_bpe import learn_bpe as subword_nmt

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning, OutputExistsError
from mx2onnx.errors import naming_flags_of
from mx2onnx.families.transformer.files import text_files
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.subwords import by_bpe_codes


def true_codes(lines, merges):
    codes = io.StringIO()
    subword_nmt(io.StringIO("\n".join(lines)), codes, merges)
    return codes.getvalue()


def write_segmented(path, lines, codes):
    segment = by_bpe_codes(codes)
    pieces = ((piece for word in line.split() for piece in segment(word)) for line in lines)
    path.write_text("".join(" ".join(line) + "\n" for line in pieces), encoding="utf-8")
    return path


def test_on_the_text_that_they_were_learnt_from_the_codes_come_back(shared, tmp_path):
    sides = [(shared / f"multi30k/val.{side}").read_text("utf-8") for side in ("en", "de")]
    sides = [[" ".join(line.split()) for line in text.splitlines()] for text in sides]
    codes = true_codes(sides[0] + sides[1], 600)
    files = [write_segmented(tmp_path / str(n), lines, codes) for n, lines in enumerate(sides)]
    learnt = mx2onnx.learn_bpe(files, tmp_path / "bpe.codes")
    assert (read_bpe_codes(learnt.path), learnt.merges, learnt.agreement) == (codes, 600, 1)


@given(st.lists(st.text("ab0é", min_size=2, max_size=7), min_size=8, max_size=40))
def test_any_text_is_segmented_alike(tmp_path_factory, words):
    folder, lines = tmp_path_factory.mktemp("bpe"), [" ".join(words)] * 2 + ["xyz"]
    text = write_segmented(folder / "text", lines, true_codes(lines, 3))
    again = read_bpe_codes(mx2onnx.learn_bpe(text, folder / "codes").path)
    assert write_segmented(folder / "again", lines, again).read_bytes() == text.read_bytes()


def test_a_part_of_the_text_comes_close(shared, tmp_path):
    """The true codes are from both languages, and only English is at hand."""
    codes = read_bpe_codes(shared / "multi30k/model/bpe.codes")
    train, test = (
        (shared / f"multi30k/{name}.en").read_text("utf-8").replace(".", " .").splitlines()
        for name in ("train", "test2016")
    )
    learnt = mx2onnx.learn_bpe(write_segmented(tmp_path / "text", train, codes), tmp_path / "codes")
    true, ours = by_bpe_codes(codes), by_bpe_codes(read_bpe_codes(learnt.path))
    alike = Counter(true(word) == ours(word) for line in test for word in line.split())
    assert alike[False] < 0.005 * alike.total()


def test_the_command_replaces_only_codes_and_only_on_request(cli, tmp_path):
    text, codes, notes = tmp_path / "text", tmp_path / "bpe.codes", tmp_path / "notes"
    text.write_bytes("\ufefflo@@ w lo@@ wer\r\n".encode())
    notes.write_text("two words\n")
    outcome = cli("learn-bpe", text, "-o", codes)
    assert "3 merges" in outcome.out and "100.00% of 2 distinct words" in outcome.out
    assert by_bpe_codes(read_bpe_codes(codes))("lower") == ("lo@@", "wer")
    assert "--force" in cli("learn-bpe", text, "-o", codes).err
    assert cli("learn-bpe", text, "-o", codes, "--force").status == 0
    for kept in (text, notes):
        with pytest.raises(OutputExistsError):
            mx2onnx.learn_bpe(text, kept, force=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "is not segmented"), ("plain words", "is not segmented"), ("a@@ b", "no piece of two")],
)
def test_text_that_tells_nothing(content, message, tmp_path):
    (tmp_path / "text").write_text(content)
    with pytest.raises(InputError, match=message):
        mx2onnx.learn_bpe(tmp_path / "text", tmp_path / "codes")
    assert not (tmp_path / "codes").exists()


def test_text_that_contradicts_itself_warns(tmp_path):
    (tmp_path / "text").write_text("ab@@ c a@@ bc abc @@ @@")
    with pytest.warns(Mx2onnxWarning, match="segment only"):
        mx2onnx.learn_bpe(tmp_path / "text", tmp_path / "codes")


def test_a_vocabulary_without_counts_gets_the_command_as_advice():
    vocab = Vocab.of(["a", "a@@", "ab", "b"], {})
    with (
        naming_flags_of("convert"),
        pytest.warns(Mx2onnxWarning, match="alphabetical order") as caught,
    ):
        assert text_files(vocab, vocab, None)["bpe"][1] == "#version: 0.2\na b</w>\n"
    assert "`mx2onnx learn-bpe TEXT -o bpe.codes`" in str(caught[0].message)

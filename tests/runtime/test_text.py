"""From raw text to tokens, as the model's training text was."""

import json

import pytest

from mx2onnx import Bundle, InputError
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.codec import MosesCodec, PretokenizedCodec, line_tokens, split_to_fit
from mx2onnx.text.codes_from_vocab import recover_codes
from mx2onnx.text.conventions import Conventions, other_tokeniser
from mx2onnx.text.subwords import MAX_WORD
from mx2onnx.translation.model import TranslationModel


def vocab_of(*tokens):
    return Vocab.of(["<UNK>", *tokens], {"unknown_token": "<UNK>"})


def codec(*tokens):
    vocab = vocab_of(*tokens)
    return MosesCodec(vocab, "en", Conventions.of(vocab), lambda: recover_codes(vocab))


def test_source_ids_are_gluonnlps(shared, multi30k_bundle):
    source, _ = TranslationModel.of(Bundle.open(multi30k_bundle)).codecs()
    with (
        (shared / "multi30k/test2016.en").open() as lines,
        (shared / "multi30k/test2016.gluonnlp.jsonl").open() as records,
    ):
        ours = [source.ids(source.tokens(line)) for line in lines]
        assert ours == [json.loads(record)["source"][:-1] for record in records]


@pytest.mark.parametrize(
    ("tokens", "line", "read"),
    [
        (["&quot;"], '"a-b"', "&quot; a-b &quot;"),
        (['"'], '"a-b"', '" a-b "'),
        (["@-@"], "a well-known T-shirt", "a well @-@ known T @-@ shirt"),
        (["a", "dog"], "Mr. Ärger runs. The END", "mr. ärger runs . the end"),
        (["A", "dog"], "A Dog", "A Dog"),
        ([*"ABCDEFGHIJKL", *(f"w{n}" for n in range(5000))], "A Dog", "A Dog"),
        (["URL", *(f"w{n}" for n in range(5000))], "A Dog", "a dog"),
        (["\u201e", "\u201c", "&quot;"], "\u201eso\u201c \u201d", "\u201e so \u201c &quot;"),
        (["&quot;"], "\u201eso\u201c \u00abso\u00bb", "&quot; so &quot; &quot; so &quot;"),
    ],
)
def test_the_vocabulary_shows_the_tokenisers_habits(tokens, line, read):
    assert codec(*tokens).tokens(line) == read.split()


def test_escapes_and_split_hyphens_are_undone():
    assert codec("&quot;", "a@@", "b", "@-@").text([1, 2, 3, 4, 3, 1, 2]) == '"ab-b" a'


def test_typography_makes_no_difference():
    typed = "\ufeff\u201cCafe\u0301\u201d\u00a0isn\u2019t\u2028open"
    assert codec().tokens(typed) == codec().tokens('"Café" isn\'t open')


def test_pretokenized_text_is_left_alone():
    plain = PretokenizedCodec(vocab_of("a@@", "b,"))
    assert plain.ids(plain.tokens("a@@ b, c")) == [1, 2, 0]
    assert plain.text([1, 2]) == "a@@ b,"
    assert plain.sentences("A b . C d .") == ["A b . C d ."]


def test_another_tokenisers_vocabulary_is_recognised():
    assert other_tokeniser(vocab_of("\u2581the", "s", "\u2581dog")) == "SentencePiece"
    assert other_tokeniser(vocab_of("##", *map(str, range(30)))) is None


def test_a_word_past_the_limit_is_refused_with_its_line():
    subwords = codec("b", "a@@", "a")
    assert len(subwords.tokens("a" * MAX_WORD)) == MAX_WORD
    with pytest.raises(InputError, match=r"line 7: .* 100,000 characters, and the limit is 1,000"):
        line_tokens(subwords, 7, "b " + "ab" * 50_000)


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("a . b .", ["a . b ."]),
        ("a . b c ? d", ["a .", "b c ?", "d"]),
        ("a b c d@@ e f", ["a b c", "d@@ e f"]),
        ("a@@ b@@ c@@ d@@ e", ["a@@ b@@ c@@ d@@", "e"]),
    ],
)
def test_long_lines_are_split_and_lose_nothing(line, parts):
    assert [" ".join(part) for part in split_to_fit(line.split(), 4)] == parts

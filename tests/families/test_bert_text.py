"""Answers, tags and classes from text."""

import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.families.bert.spans import read_questions
from mx2onnx.families.bert.tags import read_sentences
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.families.bert.windows import windows
from mx2onnx.families.bert.words import word_spans
from mx2onnx.gluon.loader import load_gluonnlp
from tests.families.berts import POSITIONS, save_small_bert, small_bert_bundle

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary lacks")
LABELS = ["O", "B-PER", "Größe"]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    saved = save_small_bert(tmp_path_factory.mktemp("reader"), "questions")
    return saved, saved.convert(saved.params.with_name("bundle"), squad_version=1)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    saved = save_small_bert(tmp_path_factory.mktemp("tagger"), "tagger")
    labels = saved.params.with_name("labels.txt")
    labels.write_text("\n".join(LABELS), encoding="utf-8")
    return saved, saved.convert(saved.params.with_name("bundle"), labels=labels)


@pytest.fixture(scope="module")
def tokenizer(reader):
    return WordPiece(reader[1])


def in_gluonnlp(saved, mx, *sentences):
    """The block's logits on GluonNLP's own tokens, and its tokeniser."""
    nlp = load_gluonnlp()
    vocab = nlp.vocab.BERTVocab.from_json(saved.params.with_suffix(".vocab").read_text())
    pieces = nlp.data.BERTTokenizer(vocab)
    transform = nlp.data.BERTSentenceTransform(
        pieces, POSITIONS, pad=False, pair=bool(sentences[1:])
    )
    tokens, length, types = transform(sentences)
    return saved.net(*(mx.nd.array([each]) for each in (tokens, types, length)))[
        0
    ].asnumpy(), pieces


@pytest.mark.parametrize("context", ["a b c d e f g", " Q , r . s 1 2 3 é t", "z", "k j i h 9 8 7"])
def test_the_answer_is_the_blocks_best_span(reader, mx, context):
    logits = in_gluonnlp(reader[0], mx, "a ?", context)[0][4:-1]
    places = [index for index, character in enumerate(context) if character != " "]
    spans = [(first, last) for last in range(len(places)) for first in range(last + 1)]
    first, last = max(spans, key=lambda span: logits[span[0], 0] + logits[span[1], 1])
    start, end = places[first], places[last] + 1
    assert mx2onnx.answer(reader[1], f"a ?\t{context}") == [
        {"answer": context[start:end], "start": start, "end": end}
    ]


def test_a_tag_is_that_of_a_words_first_token(tagger, mx):
    line = "Zoë's  cat ran U.S. 3,5 km"
    logits, pieces = in_gluonnlp(tagger[0], mx, line)
    firsts = np.cumsum([1, *(len(pieces(word)) for word in line.split())])[:-1]
    tags = [LABELS[index] for index in logits[firsts].argmax(axis=-1)]
    assert len(set(tags)) > 1
    assert mx2onnx.answer(tagger[1], [line, ""]) == [
        {"words": [{"word": w, "tag": t} for w, t in zip(line.split(), tags, strict=True)]},
        {"words": []},
    ]


def pointing(rows, token, outputs):
    """Logits that are high, in the last output or in both, wherever `token` is."""
    return [np.outer(np.array(first + second) == token, outputs) for first, second in rows]


@pytest.mark.parametrize("before", range(0, 130, 7))
def test_any_place_of_a_long_text_can_be_answered_and_tagged(tokenizer, before):
    text, (seven,) = "a " * before + "7" + " b" * (130 - before), tokenizer.ids("7")
    (question,) = read_questions(tokenizer, [f"q r\t{text}"])
    (sentence,) = read_sentences(tokenizer, [text], str)
    for rows in (question.rows, sentence.rows):
        assert len(rows) > 2 and max(len(a) + len(b) for a, b in rows) == POSITIONS
    assert question.record(pointing(question.rows, seven, [1, 1])) == {
        "answer": "7",
        "start": 2 * before,
        "end": 2 * before + 1,
    }
    words = sentence.record(pointing(sentence.rows, seven, [0, 1]))["words"]
    assert [each["word"] for each in words if each["tag"] == "1"] == ["7"]


def test_an_answer_is_made_of_whole_words_as_typed(tokenizer):
    context = "😀 (Cafe\u03017Zoë\u0301), b"
    (question,) = read_questions(tokenizer, [f"q\t{context}"])
    logits = pointing(question.rows, tokenizer.vocab.ids["##7"], [1, 1])
    assert question.record(logits)["answer"] == "Cafe\u03017Zoë\u0301"


def test_an_opening_bracket_does_not_carry_the_tag(tokenizer):
    (sentence,) = read_sentences(tokenizer, ['("a") \'s (( \u200b b'], str)
    assert sentence.firsts == [2, 5, 7, 9, 10]


@given(st.integers(1, 700), st.integers(1, 400), st.integers(1, 200))
@example(700, 370, 128)
@example(499, 370, 128)
def test_windows_are_the_squad_scripts(length, room, stride):
    load_gluonnlp()
    from gluonnlp.data.bert import squad

    parts = windows(length, room, stride)
    spans = squad.get_doc_spans(range(length), room, stride)[1]
    assert [part.tokens for part in parts] == [range(*span) for span in spans]
    assert [index for part in parts for index in part.own] == list(range(length))
    for index, part in enumerate(parts):
        ends = [*part.own[:1], *part.own[-1:]]
        assert all(squad.check_is_max_context(spans, index, place) for place in ends)


@given(st.text())
@example("a\x1cb\x85c\xa0d\u2028e\u200bf 東京 한국 İ ≠ a\u0301,\ufffd`\u1fef")
def test_words_have_the_tokens_of_the_whole_text(tokenizer, text):
    pieces = [id_ for start, end in word_spans(text) for id_ in tokenizer.ids(text[start:end])]
    assert pieces == tokenizer.ids(text)


def test_the_command_prints_json_alone(reader, cli, tmp_path):
    long = "a b c " * 30
    (tmp_path / "q.tsv").write_bytes(f"\ufeffq\tb\r\n\r\nq\t{long}\r\n".encode())
    flags = ["--text", tmp_path / "q.tsv", "-o", tmp_path / "y.npz", "--repeat", 1]
    outcome = cli("run", reader[1], *flags, "--json")
    short, blank, windowed = map(json.loads, outcome.out.splitlines())
    assert short == {"answer": "b", "start": 0, "end": 1}
    assert blank == {"answer": "", "start": 0, "end": 0}
    assert windowed["answer"] == long[windowed["start"] : windowed["end"]] != ""
    assert "Latency" in outcome.err
    assert np.load(tmp_path / "y.npz")["line"].tolist() == [1, 2, 3, 3, 3, 3]
    assert cli("run", reader[1], *flags).out.startswith("line 1: b\nline 2: \n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("q", "no question or no"),
        ("q\t ", "no question"),
        ("\tc", "no question"),
        ("q\tc\ta", "more"),
    ],
)
def test_a_line_that_is_no_question_is_named(reader, line, message):
    with pytest.raises(InputError, match=f"line 2 has {message}"):
        mx2onnx.answer(reader[1], ["q\tc", line])


def test_a_long_question_is_cut_with_a_warning(reader):
    with pytest.warns(Mx2onnxWarning, match="Cut 1 question to 22 tokens, from line 1"):
        assert mx2onnx.answer(reader[1], "q " * 60 + "\tc")[0]["answer"] == "c"


def test_no_lines(reader, tagger):
    for _, bundle in (reader, tagger):
        with pytest.raises(InputError, match="has no lines"):
            mx2onnx.answer(bundle, [])


def test_a_classifiers_labels(tagger, cli, tmp_path):
    saved = save_small_bert(tmp_path, "classifier")
    bundle, labels = tmp_path / "out", tagger[0].params.with_name("labels.txt")
    cli("convert", saved.params, "--heads", 4, "--labels", labels, "-o", bundle, "--no-verify")
    logits = mx2onnx.Session(bundle).run(WordPiece(bundle).encode(["a b"]))[-1][0]
    likeliest = pytest.approx(np.exp(logits).max() / np.exp(logits).sum())
    assert mx2onnx.answer(bundle, "a b") == [
        {"class": LABELS[logits.argmax()], "probability": likeliest}
    ]


def test_a_bare_encoder_has_no_answers(tmp_path):
    with pytest.raises(InputError, match="no head that answers in words"):
        mx2onnx.answer(small_bert_bundle(tmp_path, "no heads"), "a")


@pytest.mark.parametrize(("name", "key"), [("bert-squad", "answer"), ("bert-tagger", "words")])
def test_models_as_the_scripts_saved_them(shared, name, key, cli, tmp_path):
    bundle = tmp_path / "out"
    assert "PASSED" in cli("convert", shared / "as-saved" / name, "--heads", 4, "-o", bundle).out
    line = "Who is playing?\tTwo young men are playing in the street."
    portable = mx2onnx.answer(bundle, line)
    fused = mx2onnx.optimize(bundle).variants[0]
    assert fused.problem is None and fused.rewrites["attention fused"] == 2
    assert mx2onnx.answer(bundle, line) == portable and portable[0][key]
    assert "_logits:float32[batch,seq," in cli("inspect", bundle).out

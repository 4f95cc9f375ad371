"""Settings from logs and flags, and the answers that depend on them."""

import argparse
import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert import spans, tokenizer
from mx2onnx.families.bert.checkpoint import Classifier
from mx2onnx.families.bert.logs import training_log
from mx2onnx.families.bert.reference import BertReference
from mx2onnx.families.bert.text_probe import text_probe
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.families.bert.vocabulary import made_up_vocab
from mx2onnx.families.bert.zoo import zoo_settings
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.source.vocab import Vocab
from tests.families.berts import HEADS, VOCAB, as_released, save_small_bert

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary lacks", "ignore:Cut ")
DEFAULTS = {"bert_model": "bert_12_768_12", "bert_dataset": "book_corpus_wiki_en_uncased"}
MNLI = DEFAULTS | {"task_name": "MNLI", "max_len": 128, "epsilon": 1e-6}
SQUAD = DEFAULTS | {
    "uncased": True,
    "version_2": True,
    "null_score_diff_threshold": -2.0,
    "max_seq_length": 40,
    "doc_stride": 9,
    "max_query_length": 5,
    "max_answer_length": 3,
    "n_best_size": 10,
}


def write_log(path, *runs):
    lines = (f"INFO:root:04:17:33 {argparse.Namespace(**run)}\nINFO:root:loss=1\n" for run in runs)
    path.write_text("".join(lines))
    return path


def letters(count, seed=0):
    return " ".join(np.random.default_rng(seed).choice(list("abcdefghij"), count))


def stated(bundle):
    return {each.name: (each.value, each.origin) for each in Bundle.open(bundle).manifest.stated()}


def gluonnlp_tokenizer(saved):
    nlp = load_gluonnlp()
    vocab = nlp.vocab.BERTVocab.from_json(saved.params.with_suffix(".vocab").read_text())
    return nlp.data.BERTTokenizer(vocab, lower=True)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return save_small_bert(tmp_path_factory.mktemp("classifier"), "classifier", max_length=512)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Its vocabulary has a capital, as when the script's --uncased was forgotten."""
    saved = save_small_bert(tmp_path_factory.mktemp("reader"), "questions", max_length=512)
    vocab = Vocab.of([*made_up_vocab(VOCAB - 1).tokens, "A"], made_up_vocab(VOCAB).special)
    saved.params.with_suffix(".vocab").write_text(vocab.to_json())
    return saved


@pytest.fixture(scope="module")
def logged_reader(reader, tmp_path_factory):
    folder = shutil.copytree(reader.params.parent, tmp_path_factory.mktemp("logged") / "model")
    write_log(folder / "finetune_squad.log", SQUAD)
    with pytest.warns(Mx2onnxWarning, match="Taking lowercase = yes .* the vocabulary"):
        return mx2onnx.convert(folder, folder.with_name("bundle"), heads=HEADS)


def test_a_classifier_reads_at_the_length_of_its_log(classifier, tmp_path, mx):
    folder = shutil.copytree(classifier.params.parent, tmp_path / "model")
    write_log(folder / "log_MNLI.txt", MNLI)
    bundle = mx2onnx.convert(folder, tmp_path / "bundle", heads=HEADS)
    pair = letters(150), letters(90, seed=1)
    transform = load_gluonnlp().data.BERTSentenceTransform(gluonnlp_tokenizer(classifier), 128)
    tokens, length, types = (mx.nd.array([each]) for each in transform(pair))
    odds = classifier.net(tokens, types, length).softmax().asnumpy()[0]
    assert mx2onnx.answer(bundle, "\t".join(pair)) == [
        {
            "class": ["neutral", "entailment", "contradiction"][odds.argmax()],
            "probability": pytest.approx(odds.max(), abs=1e-5),
        }
    ]
    assert stated(bundle)["max_length"] == (128, "config")
    assert stated(bundle)["epsilon"] == (1e-12, "config")  # The log's own epsilon is Adam's.
    assert Bundle.open(bundle).manifest.sources["log"].path.endswith("log_MNLI.txt")
    assert mx2onnx.verify(bundle).pieces[-1].name == "raw text"


def test_an_unknown_length_refuses_only_a_line_that_would_be_cut(classifier, tmp_path):
    bundle = classifier.convert(tmp_path / "bundle")
    assert "max_length" not in stated(bundle)
    assert mx2onnx.answer(bundle, letters(126))
    with pytest.raises(InputError, match=r"line 2 has 129 tokens.*`max_length=`"):
        mx2onnx.answer(bundle, ["a", letters(127)])
    as_released(bundle)
    assert WordPiece(bundle).encode([letters(600)])["tokens"].shape == (1, 512)


def test_flags_outweigh_the_log(classifier, tmp_path):
    log, labels = write_log(tmp_path / "run.txt", MNLI), tmp_path / "labels.txt"
    labels.write_text("maybe\nyes\nno")
    with pytest.warns(Mx2onnxWarning, match="Taking max_length = 20 .* run.txt: 128") as caught:
        bundle = classifier.convert(tmp_path / "bundle", log=log, labels=labels, max_length=20)
    assert not any("labels" in str(each.message) for each in caught)
    assert stated(bundle)["labels"] == (["maybe", "yes", "no"], "given")
    assert WordPiece(bundle).encode([letters(30)])["tokens"].shape == (1, 20)


def test_squad_reads_in_lower_case_if_its_log_says_so(reader, logged_reader):
    theirs = gluonnlp_tokenizer(reader)
    assert WordPiece(logged_reader).ids("A É [MASK]") == theirs.vocab[theirs("A É [MASK]")]
    assert stated(logged_reader)["lowercase"] == (True, "config")


def test_squad_2_answers_by_the_scripts_rule(logged_reader):
    """Against GluonNLP's own windows and model, on more lines than `verify` tries."""
    bundle = Bundle.open(logged_reader)
    params = logged_reader.with_name("model") / "model.params"
    lines = [f"{letters(1 + n % 7, n)}\t{letters(1 + 3 * n, n + 50)}" for n in range(24)]
    want = [each.text for each in BertReference(bundle, {"params": params}).read_text(lines)]
    assert [record["answer"] for record in mx2onnx.answer(bundle, lines)] == want
    assert "" in want and any(want)


@pytest.mark.parametrize(("nulls", "answer"), [((9, 3.1), ""), ((9, 2.9), "7"), ((2.9, 9), "7")])
def test_no_answer_needs_every_window_to_pass_the_threshold(logged_reader, nulls, answer):
    """The best span scores 5, and the threshold is -2."""
    reading = WordPiece(logged_reader)
    (question,) = spans.read_questions(reading, ["q\t7" + " b" * 40])
    logits = [np.zeros((40, 2)) for _ in question.rows]
    logits[0][3] = 2.5
    for window, null in zip(logits, nulls, strict=True):
        window[0] = null / 2
    assert question.record(logits) == {"answer": answer, "start": 0, "end": len(answer)}


def test_squad_without_a_log_refuses_only_what_depends_on_it(reader, tmp_path):
    bundle = reader.convert(tmp_path / "bundle")
    report = mx2onnx.verify(bundle)
    assert report.passed and sum("No log or flag gave" in note for note in report.notes) == 2
    logits = np.zeros((6, 2))
    logits[4] = 1
    (question,) = spans.read_questions(WordPiece(bundle), ["q\ta b"])
    assert question.record([logits])["answer"] == "b"
    logits[0] = 2
    with pytest.raises(InputError, match=r"line 1 has no answer if .*`squad_version=`"):
        question.record([logits])
    with pytest.raises(InputError, match=r"line 1 has 385 tokens.*`max_length=`"):
        mx2onnx.answer(bundle, f"q\t{letters(381)}")
    as_released(bundle)
    short, long = spans.read_questions(WordPiece(bundle), ["q\ta b", f"q\t{letters(381)}"])
    assert short.record([logits])["answer"] == "b"
    assert [window.tokens for window in long.windows] == [range(380), range(128, 381)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"squad_version": 3}, "`squad_version=` must be 1 or 2, not 3"),
        ({"null_threshold": float("nan")}, "`null_threshold=` must be a finite number"),
        ({"squad_version": 1, "null_threshold": -1}, "`null_threshold=` is for SQuAD 2"),
        ({"doc_stride": 0}, "`doc_stride=` must be a whole number of at least 1"),
        ({"max_length": 20, "max_query_length": 17}, "leaves no room for a context"),
    ],
)
def test_bad_squad_flags_are_refused(reader, flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reader.convert(tmp_path / "bundle", **flags)


def classifier_settings(name="bert_12_768_12", vocab=30522, **sizes):
    head = Classifier(wraps="bert", classes=3, dropout=True)
    return zoo_settings(name, vocab, sizes | {"classifier": head})


TINY = {"layers": 2, "width": 24, "positions": 48, "vocab": 200}


@pytest.mark.parametrize(
    ("model", "logged", "conflict"),
    [
        ({}, {}, None),
        (TINY, {}, None),
        (TINY, {"bert_dataset": "wiki_multilingual_cased", "task_name": "Mine"}, None),
        (TINY, {"bert_model": "bert_24_1024_16"}, "bert_model .* 2 layers of width 24"),
        (TINY, {"bert_model": "roberta_12_768_12"}, "bert_model .* 2 token types"),
        (TINY, {"max_len": 64}, "max_len is 64 .* 48 positions"),
        (TINY | {"positions": 513}, {}, "bert_model .* 513 positions"),
        ({"name": "bert_24_1024_16"}, {}, "bert_model .* 24 layers"),
        ({}, {"bert_model": "ernie_12_768_12"}, "bert_model .* 512 positions"),
        ({"vocab": 28996}, {}, "bert_dataset .* 28,996 tokens"),
        ({}, {"task_name": "SST"}, "task_name is 'SST' .* 3 classes"),
        ({}, {"task_name": "STS-B"}, "task_name is 'STS-B' .* 3 classes"),
        ({}, {"version_2": False}, "version_2"),
    ],
)
def test_another_models_log_is_refused(model, logged, conflict, tmp_path):
    log = write_log(tmp_path / "log_MNLI.txt", MNLI | logged)
    arguments = None, tmp_path / "model.params", classifier_settings(**model)
    if conflict is None:
        assert training_log(*arguments).path == log
    else:
        with pytest.raises(InputError, match=f"(?s)log of another model.*{conflict}"):
            training_log(*arguments)


def test_the_weights_name_their_task(tmp_path):
    params, model = tmp_path / "model_bert_XNLI_2.params", classifier_settings()
    write_log(tmp_path / "log_MNLI.txt", MNLI)
    with pytest.raises(InputError, match="3 classes for XNLI"):
        training_log(None, params, model)
    own = write_log(tmp_path / "log_XNLI.txt", {"task_name": "XNLI"})
    assert training_log(None, params, model).path == own


@pytest.mark.parametrize("kind", ["tagger", "roberta classifier", "distilbert questions"])
def test_raw_text_is_proved_with_a_vocabulary_from_before_bertvocab(kind, tmp_path):
    saved, tokens = save_small_bert(tmp_path, kind), made_up_vocab(VOCAB - 1).tokens
    old = Vocab.of([*tokens, "[PAD]"], {"unknown_token": "[UNK]"})
    (tmp_path / "model.vocab").write_text(old.to_json())
    bundle = saved.convert(tmp_path / "bundle")
    report = mx2onnx.verify(bundle)
    assert report.passed and report.pieces[-1].name == "raw text"
    longest = max(text_probe(Bundle.open(bundle), "cpu").lines, key=len)
    assert len(WordPiece(bundle).ids(longest)) > WordPiece(bundle).length


def test_a_fault_in_the_tokeniser_fails_verification(logged_reader, monkeypatch):
    build = tokenizer.wordpiece_document
    assert mx2onnx.verify(logged_reader).passed
    monkeypatch.setattr(
        tokenizer,
        "wordpiece_document",
        lambda vocab, **flags: build(vocab, **flags | {"strip_accents": False}),
    )
    report = mx2onnx.verify(logged_reader)
    assert [piece.name for piece in report.pieces if piece.problems] == ["raw text"]

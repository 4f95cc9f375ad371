import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.families.bert.vocabulary import made_up_vocab
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.parity.compare import compare
from mx2onnx.source.vocab import Vocab
from tests.families.berts import POSITIONS, VOCAB, as_released, save_small_bert, small_bert_bundle

LINES = [
    "A dog's ball, in the Café.",
    "",
    "  naïve\u00a0中文 x\u200by\x07z ☃ ",
    "ab cd\tEf, gh",
    "second is empty\t",
    "a" * 201,
    "a " * 60,
    "a " * 60 + "\t" + "b " * 5,
    "a " * 30 + "\t" + "b " * 30,
    "a " * 30 + "\t" + "b " * 40,
    "a " * 40 + "\t" + "b " * 30,
    "ΦΩΣ",
    "a\u061db\u2e43c\u166dd",  # Unicode made two of these punctuation lately, and one a symbol.
]


def with_vocab(folder, tokens, kind="bert", **flags):
    saved = save_small_bert(folder, kind)
    vocab = Vocab.of(tokens, made_up_vocab(VOCAB).special)
    (folder / "model.vocab").write_text(vocab.to_json())
    return saved.convert(folder / "bundle", **flags)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return small_bert_bundle(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def text(tmp_path):
    def write(*lines):
        (tmp_path / "text.txt").write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / "text.txt"

    return write


@pytest.mark.filterwarnings("ignore:The vocabulary lacks")
@pytest.mark.parametrize("capitals", [[], ["A", "Cafe", "Café", "##B"]])
def test_ids_are_gluonnlps(capitals, tmp_path):
    nlp = load_gluonnlp()
    tokens = [*capitals, "中", "φ", "##ω", "##ς"]
    flags = {"strip_accents": True} if capitals else {}  # As GluonNLP 0.10 does.
    bundle = with_vocab(tmp_path, [*made_up_vocab(VOCAB - len(tokens)).tokens, *tokens], **flags)
    with pytest.warns(Mx2onnxWarning, match=f"Cut 5 lines to the model's {POSITIONS} .* line 7"):
        got = WordPiece(bundle).encode(LINES)
    vocab = nlp.vocab.BERTVocab.from_json((bundle / "model.vocab").read_text())
    tokenizer = nlp.data.BERTTokenizer(vocab, lower=not capitals)
    for row, line in enumerate(LINES):
        transform = nlp.data.BERTSentenceTransform(tokenizer, POSITIONS, pair="\t" in line)
        ours = [got[name][row].tolist() for name in ("tokens", "valid_length", "token_types")]
        assert ours == [array.tolist() for array in transform(line.split("\t"))], line


def test_a_cased_model_keeps_accents_and_korean_syllables(tmp_path):
    """The tokens are those of GluonNLP 0.8.3, and of BERT's own pretraining."""
    words = ["Zürich", "Zurich", "서", "##울"]
    bundle = with_vocab(tmp_path, [*made_up_vocab(VOCAB - len(words)).tokens, *words])

    def read():
        tokenizer = WordPiece(bundle)
        return [tokenizer.vocab.tokens[each] for each in tokenizer.ids("Zürich 서울")]

    assert read() == ["Zürich", "서", "##울"]
    assert mx2onnx.verify(bundle).passed
    as_released(bundle)
    assert read() == ["Zürich", "서", "##울"]


def test_batches_give_what_one_run_does(bert, cli, text, tmp_path):
    lines = [" ".join("abcdefg"[: 1 + row * 5 % 7]) + "\tx" * (row % 2) for row in range(37)]
    outcome = cli("run", bert, "--text", text(*lines), "-o", tmp_path / "y.npz")
    assert outcome.status == 0 and "pooled:float32[37,24]" in outcome.out
    session, saved = mx2onnx.Session(bert), np.load(tmp_path / "y.npz")
    wanted = session.run({spec.name: saved[spec.name] for spec in session.inputs})
    for spec, want in zip(session.outputs, wanted, strict=True):
        assert compare(saved[spec.name], want).problem is None


def test_masks_are_filled_with_mxnets_words(cli, text, tmp_path, mx):
    saved, vocab = save_small_bert(tmp_path), made_up_vocab(VOCAB)
    outcome = cli("run", saved.convert(tmp_path / "b"), "--text", text("a", "[MASK] b [MASK]."))
    ids = [[vocab.ids[token] for token in "[CLS] [MASK] b [MASK] . [SEP]".split()]]  # noqa: SIM905
    logits = saved.net(*map(mx.nd.array, (ids, [[0] * 6], [6], [[1, 3]])))[-1].asnumpy()
    words = " ".join(vocab.tokens[best] for best in logits[0].argmax(axis=-1))
    assert [line for line in outcome.out.splitlines() if "line" in line] == [f"line 2: {words}"]


def test_a_classifier_without_token_types_names_each_lines_class(cli, text, tmp_path):
    bundle = small_bert_bundle(tmp_path, "roberta classifier")
    outcome = cli("run", bundle, "--text", text("a b", "c"), "-o", tmp_path / "y.npz")
    first, second = np.load(tmp_path / "y.npz")["class_logits"].argmax(axis=1)
    assert outcome.out.startswith(f"line 1: class {first}\nline 2: class {second}\n")


def test_other_tokenisations_are_refused(tmp_path, demo_bundle):
    numbered = made_up_vocab(5).tokens + list(map(str, range(VOCAB - 5)))
    with pytest.raises(InputError, match="is not WordPiece's"):
        WordPiece(with_vocab(tmp_path, numbered, "roberta"))
    (tmp_path / "model.vocab").unlink()
    with pytest.raises(InputError, match="has no vocabulary"):
        WordPiece(mx2onnx.convert(tmp_path, tmp_path / "bare", heads=4))
    with pytest.raises(InputError, match="WordPiece is for BERT"):
        WordPiece(demo_bundle)


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ([], [], "has no lines"),
        (["a", "a\tb\tc"], [], "line 2 has more than two tab-separated columns"),
        (["a"], ["--data", "x.npz"], "either --data or --text"),
        (["a"], ["--piece", "masked_words"], "--text runs the piece model"),
    ],
)
def test_bad_input_is_refused(bert, cli, text, lines, flags, message):
    outcome = cli("run", bert, "--text", text(*lines), *flags)
    assert outcome.status == 2 and message in outcome.err

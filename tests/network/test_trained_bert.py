import numpy as np
import pytest

import mx2onnx
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.parity.tolerance import Tolerance

pytestmark = pytest.mark.network

LINES = [
    "The man went to the store.\tHe bought a gallon of milk.",
    "The man went to the store.\tPenguins are flightless birds of the southern hemisphere.",
    "Yes.",
    "Zoë's café in São Paulo re-opened on 3/14, serving ¥500 crêpes (unbelievably good!).",
    "東京 is written with two characters, and Seoul as 서울.",
]


def test_padded_sentences_agree_with_gluonnlp(trained_bert, trained_bert_bundle, mx):
    nlp = load_gluonnlp()
    inputs = WordPiece(trained_bert_bundle).encode(LINES)
    vocab = nlp.vocab.BERTVocab.from_json(trained_bert.params.with_suffix(".vocab").read_text())
    tokenizer, length = nlp.data.BERTTokenizer(vocab), inputs["tokens"].shape[1]
    rows = [
        nlp.data.BERTSentenceTransform(tokenizer, length, pair="\t" in line)(line.split("\t"))
        for line in LINES
    ]
    tokens, lengths, types = map(np.array, zip(*rows, strict=True))
    assert [array.tolist() for array in inputs.values()] == [
        array.tolist() for array in (tokens, types, lengths)
    ]

    positions = np.tile([1, 2], (len(LINES), 1))
    got = mx2onnx.Session(trained_bert_bundle).run(inputs)
    head = mx2onnx.Session(trained_bert_bundle, "masked_words")
    got += head.run({"sequence": got[0], "masked_positions": positions})
    want = trained_bert.net(*map(mx.nd.array, (tokens, types, lengths, positions)))
    assert [
        Tolerance().difference(a, b.asnumpy()).problem for a, b in zip(got, want, strict=True)
    ] == [None] * 4
    assert got[2][:2].argmax(axis=1).tolist() == [0, 1]  # 0 means that the second follows.


def test_the_capital_of_france(trained_bert_bundle, cli, tmp_path):
    (tmp_path / "text.txt").write_text(f"{LINES[3]}\nThe capital of France is [MASK].\n")
    outcome = cli("run", trained_bert_bundle, "--text", tmp_path / "text.txt")
    assert (outcome.status, outcome.out.splitlines()[0]) == (0, "line 2: paris")


def test_verifies(trained_bert_bundle):
    report = mx2onnx.verify(trained_bert_bundle)
    assert [piece.problems for piece in report.pieces] == [[], [], []] and report.passed

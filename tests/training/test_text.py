"""`train --text`: BERT and language models."""

import numpy as np
import pytest

import mx2onnx
from examples import language_model
from mx2onnx.bundle import Bundle
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.catalog import task_for
from tests.families.berts import save_small_bert, small_bert_bundle
from tests.families.gpt2 import SMALL, seeded_gpt2

WORDS = "a b c d e f g"


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(f"{WORDS}\n" * 40)
    return path


@pytest.mark.parametrize("kind", ["bert", "roberta"])
@pytest.mark.slow
def test_bert_learns_masked_words(tmp_path, text, train, logged, kind):
    saved, out = save_small_bert(tmp_path / "source", kind), tmp_path / "out"
    bundle = saved.convert(tmp_path / "bundle")
    flags = ["--text", text, "--valid-text", text, "--steps", 60, "--lr", 0.01]
    assert train(bundle, "-o", out, *flags)[0] == 0
    first, last = logged(out, "valid_perplexity")
    assert first > 100 > 10 > last
    saved.params.unlink()
    assert mx2onnx.verify(out).passed
    saved.net.load_parameters(str(out / "model.params"))
    assert "samples/s" in train(out, "--perf", 1)[1]


def test_bert_masks_words_as_it_was_trained(tmp_path):
    task = task_for(Bundle.open(small_bert_bundle(tmp_path)), Recipe(batch_size=999))
    (make,) = task.corpus(["a " * 20 + "\t" + "b " * 20, "", "c"] * 200)
    batch = make(np.random.default_rng(0))
    vocab, chosen = read_vocab(tmp_path / "source/model.vocab"), batch["label_mask"] == 1
    assert sorted(set(chosen.sum(axis=1))) == [1, 6]
    assert {vocab.tokens[label] for label in batch["labels"][chosen]} == set("abc")
    shown = np.take_along_axis(batch["tokens"], batch["masked_positions"], axis=1)[chosen]
    assert np.mean(shown == vocab.required_id("mask")) == pytest.approx(0.8, abs=0.03)
    assert np.mean(shown == batch["labels"][chosen]) == pytest.approx(0.1, abs=0.03)


def test_bert_without_its_head_is_refused(tmp_path, text, train):
    code, said = train(
        small_bert_bundle(tmp_path, "no heads"), "-o", tmp_path / "o", "--text", text
    )
    assert (code, "no masked-word head" in said) == (2, True)


def test_gluon_language_model_learns_and_loads_back(tmp_path, text, train, logged, mx):
    model, out = language_model.new_model(12), tmp_path / "out"
    bundle = language_model.convert(model, tmp_path / "bundle")
    flags = ["--text", text, "--steps", 30, "--lr", 0.002, "--bptt", 7, "--batch-size", 3]
    code, said = train(bundle, "-o", out, *flags)
    assert (code, "made from the text" in said) == (0, True)
    assert logged(out, "perplexity")[-1] < 1.5
    assert mx2onnx.verify(out.rename(tmp_path / "moved")).passed
    model.load_parameters(str(tmp_path / "moved/model.params"))
    ids = [read_vocab(tmp_path / "moved/model.vocab").ids[word] for word in WORDS.split()]
    assert model(mx.nd.array([ids[:-1]])).argmax(axis=-1).asnumpy().tolist() == [ids[1:]]
    assert "made from" not in train(tmp_path / "moved", "-o", out, "--text", text, "--steps", 1)[1]


def test_gpt2_trains_with_an_empty_cache_and_its_own_vocabulary(tmp_path, text, train, logged):
    bundle, out = seeded_gpt2(SMALL).convert_exported(tmp_path), tmp_path / "out"
    (tmp_path / "words.json").write_text(Vocab.of(WORDS.split()[::-1], {}).to_json())
    flags = ["--vocab", tmp_path / "words.json", "--steps", 60, "--lr", 0.02, "--batch-size", 4]
    assert train(bundle, "-o", out, "--text", text, *flags)[0] == 0
    first, *_, last = logged(out, "perplexity")
    assert first > 30 > 7 > last
    assert mx2onnx.verify(out).passed


def summing_model(tmp_path, mx, combine, shape):
    words = mx.sym.Embedding(mx.sym.var("tokens"), input_dim=9, output_dim=9, name="words")
    combine(words).save(str(tmp_path / "m-symbol.json"))
    mx.nd.save(str(tmp_path / "m-0000.params"), {"arg:words_weight": mx.nd.eye(9)})
    return mx2onnx.convert(tmp_path / "m", tmp_path / "bundle", inputs=[f"tokens:float32[{shape}]"])


@pytest.mark.filterwarnings("ignore:The bundle has no vocabulary")
@pytest.mark.parametrize(("axis", "shape"), [(0, "n,m"), (1, "n,m"), (0, "3,2")])
def test_the_axis_of_time_is_found(tmp_path, mx, axis, shape):
    bundle = summing_model(tmp_path, mx, lambda x: mx.sym.cumsum(x, axis).reshape((-1, 9)), shape)
    task = task_for(Bundle.open(bundle), Recipe(bptt=3, batch_size=2))
    corpus = task.corpus(["a b c d", "e f g"])
    batch, rows = corpus[0](None), np.array([[2, 3, 4, 5], [1, 6, 7, 8]])
    assert len(corpus) == (2 if shape == "n,m" else 1)
    assert (batch["tokens"] == np.moveaxis(rows[:, :-1], 1, axis)).all()
    assert (batch["labels"] == np.moveaxis(rows[:, 1:], 1, axis).ravel()).all()
    assert task.trainer().train_step(batch) > 0


def test_a_model_that_sees_the_future_is_refused(tmp_path, text, train, mx):
    bundle = summing_model(tmp_path, mx, lambda x: mx.sym.broadcast_add(x, x.sum(1, True)), "n,m")
    code, said = train(bundle, "-o", tmp_path / "out", "--text", text)
    assert (code, "changes the predictions before it" in said) == (2, True)

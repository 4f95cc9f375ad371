"""Codes learnt again for Multi30k, against the true ones. `-s` shows the figures."""

import warnings

import pytest
from sacremoses import MosesTokenizer

import mx2onnx
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.text.codes_from_vocab import recover_codes
from mx2onnx.text.subwords import by_bpe_codes


@pytest.fixture(scope="module")
def measure(shared, tmp_path_factory):
    """The words of test2016 that are segmented otherwise, and the translations that change."""
    data, moses = shared / "multi30k", MosesTokenizer("en")
    bundle = mx2onnx.convert(data / "model", tmp_path_factory.mktemp("multi30k"))
    translator = mx2onnx.Translator(bundle, pretokenized=True)
    true = by_bpe_codes(read_bpe_codes(data / "model/bpe.codes"))
    lines = [moses.tokenize(line) for line in (data / "test2016.en").read_text().splitlines()]

    def translations(segment, lines):
        with warnings.catch_warnings(action="ignore"):
            found = translator.translate([segmented(segment, line) for line in lines])
        return [each.ids for each in found]

    def run(name, segment):
        words = [tuple(segment(word)) != true(word) for line in lines for word in line]
        differing = [line for line in lines if segmented(segment, line) != segmented(true, line)]
        pairs = zip(translations(segment, differing), translations(true, differing), strict=True)
        changed = sum(ours != theirs for ours, theirs in pairs)
        print(f"\n{name}: {sum(words)} of {len(words)} words, {changed} of {len(lines)} lines")
        return sum(words), changed

    return run


def segmented(segment, words):
    return " ".join(piece for word in words for piece in segment(word))


def test_codes_learnt_from_segmented_text(measure, shared, tmp_path):
    data, moses = shared / "multi30k", MosesTokenizer("en")
    true = by_bpe_codes(read_bpe_codes(data / "model/bpe.codes"))
    lines = map(moses.tokenize, (data / "train.en").read_text("utf-8").splitlines())
    (tmp_path / "text").write_text("\n".join(segmented(true, line) for line in lines), "utf-8")
    learnt = mx2onnx.learn_bpe(tmp_path / "text", tmp_path / "codes")
    _, changed = measure(str(learnt), by_bpe_codes(read_bpe_codes(learnt.path)))
    assert learnt.agreement > 0.99 and changed <= 30


@pytest.mark.parametrize(("order", "most"), [(list, 30), (sorted, 160)])
def test_codes_learnt_from_the_vocabulary(measure, shared, order, most):
    vocab = Vocab.of(order(read_vocab(shared / "multi30k/model/model.vocab").pieces), {})
    _, changed = measure(f"vocabulary, {order.__name__}", by_bpe_codes(recover_codes(vocab)))
    assert changed <= most

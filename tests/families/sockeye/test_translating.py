import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.commands.tune import sentences, trials
from mx2onnx.errors import InputError
from mx2onnx.runtime.plans import Plan
from mx2onnx.translation.batches import search_all
from mx2onnx.translation.in_place import InPlaceEngine
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.portable import PortableEngine
from tests.sockeyes import save_sockeye

pytestmark = pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
TRAINED = ["1.18-default", "1.18-factors", "2.3-default", "2.3-ssru"]
CODES = "#version: 0.2\na b</w>\n"


def bundle_of(factory, **settings):
    folder = factory.mktemp("sockeye")
    return mx2onnx.convert(save_sockeye(folder / "model", **settings), folder / "bundle")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return bundle_of(tmp_path_factory)


@pytest.fixture(scope="module")
def factored(tmp_path_factory):
    return bundle_of(tmp_path_factory, factors=True, decoder="ssru_transformer")


@pytest.mark.parametrize("name", [*TRAINED, "2.1-digits", "2.2-digits", "2.3-digits"])
def test_the_translations_and_scores_are_sockeyes(cli, shared, tmp_path, name):
    folder = shared / "sockeye" / name
    bundle = mx2onnx.convert(folder / "model", tmp_path / "bundle")
    rows = [row.split("\t") for row in (folder / "sockeye.tsv").read_text("utf-8").splitlines()]
    outcome = cli("translate", bundle, "--json", "-i", folder / "source.txt")
    found = list(map(json.loads, outcome.out.splitlines()))
    assert [each["text"] for each in found] == [text for _, text in rows]
    costs = [float(cost) for cost, _ in rows]
    assert [-each["score"] for each in found] == pytest.approx(costs, abs=2e-3)
    if name.endswith("digits"):  # Their limit falls just where they end by themselves.
        assert outcome.err == ""
    if name == "2.3-ssru":
        (tmp_path / "old").write_text("".join(f"{text}\n" for _, text in rows), "utf-8")
        expect = folder / "source.txt", tmp_path / "old"
        assert not mx2onnx.verify(bundle, expect=expect).pieces[-1].problems
        lines = expect[0].read_text("utf-8").splitlines()
        quantized = [-each.score for each in mx2onnx.Translator(bundle, "int8").translate(lines)]
        assert 1e-5 < np.median(np.abs(np.subtract(quantized, costs))) < 0.05
        assert mx2onnx.verify(bundle, expect=expect, beam=1).pieces[-1].problems


@pytest.mark.parametrize("name", ["plain", "factored"])
def test_fused_and_portable_agree_as_sentences_end_one_by_one(request, name):
    model = TranslationModel.of(Bundle.open(request.getfixturevalue(name)))
    rng, shape = np.random.default_rng(0), (2,) * len(model.factor_vocabs)
    sources = [rng.integers(1, 6, (length, *shape)).tolist() for length in (1, 7, 3, 30, 5)]
    plan = Plan(variant="any", threads=1, batch_size=8)
    fused, portable = (
        search_all(engine, plan, sources, mx2onnx.SearchOptions(), model.rules, bos=2, eos=3)
        for engine in (InPlaceEngine(model, 1, "float32"), PortableEngine(model, 1))
    )
    assert [best.ids for best in fused] == [best.ids for best in portable]
    assert [best.score for best in fused] == pytest.approx([b.score for b in portable], abs=1e-4)
    assert len({len(best.ids) for best in fused}) > 2


def test_options_that_are_not_given_are_the_models(plain):
    translator, lines = mx2onnx.Translator(plain), ["a b c", "c c a b a"]
    own = translator.translate(lines)
    assert own == translator.translate(lines, 5, alpha=1.0) == list(translator.stream(lines))
    unset = pickle.loads(pickle.dumps(mx2onnx.SearchOptions()))
    assert (unset.beam, unset.alpha, unset.max_length) == (None, None, None)
    assert own == list(translator.stream(lines, unset)) != translator.translate(lines, alpha=0.6)
    assert [len(r.ids) for r in translator.translate(lines, min_length=30)] == [30, 30]


def test_equal_options_search_alike(plain):
    translator, lines = mx2onnx.Translator(plain), ["a b c", "c c a b a"]
    unset, gluonnlps = mx2onnx.SearchOptions(), mx2onnx.SearchOptions(4, 0.6, max_length=200)
    assert list(translator.stream(lines, unset)) != list(translator.stream(lines, gluonnlps))
    assert unset != gluonnlps
    for options in (unset, gluonnlps):
        copy = mx2onnx.SearchOptions(**json.loads(json.dumps(vars(options))))
        assert copy == options
        assert list(translator.stream(lines, copy)) == list(translator.stream(lines, options))
    assert (unset.candidates, unset.penalty(7)) == (gluonnlps.candidates, gluonnlps.penalty(7))


@pytest.mark.parametrize(
    ("token", "problem"), [("b", "0 factors"), ("b|x|y", "2 factors"), ("b|", "an empty part")]
)
def test_wrong_factors_are_named_by_their_line(cli, factored, token, problem):
    outcome = cli("translate", factored, stdin=f"a|x\n\na|y {token}\n".encode())
    assert outcome.status == 2
    assert f"line 3: {token!r} has {problem}" in outcome.err


def test_factors_as_text_and_as_ids(factored):
    translator = mx2onnx.Translator(factored)
    by_text = translator.translate(["a|x b|y", "a|y b|y"])
    assert by_text[0].score != by_text[1].score
    assert translator.translate_ids([[[4, 4], [5, 5], [3, 3]]])[0].ids == by_text[0].ids
    for wrong in ([4, 5, 3], [[4, 4], [3]], [[4, 6], [3, 3]]):
        with pytest.raises(InputError, match="source 1"):
            translator.translate_ids([wrong])


def test_text_is_tokens_and_nothing_else(plain):
    translator = mx2onnx.Translator(plain)
    (result,) = translator.translate(["a. | ü\ta@@"])
    assert result == translator.translate_ids([[1, 9, 10, 7, 3]])[0]
    with pytest.raises(InputError, match="for a tokeniser"):
        mx2onnx.Translator(plain, src_lang="en")


def test_bpe_codes_split_words_and_repeat_their_factors(cli, factored, tmp_path):
    (tmp_path / "codes").write_text(CODES)
    model = factored.parent / "model"
    stored = mx2onnx.convert(model, tmp_path / "bundle", bpe=tmp_path / "codes")
    keywords = {"min_length": 20}
    (pieces,) = mx2onnx.Translator(factored).translate(["a@@|y ab|y c|x"], **keywords)
    assert mx2onnx.Translator(stored, pretokenized=True).translate(
        ["a@@|y ab|y c|x"], **keywords
    ) == [pieces]
    for translator in (
        mx2onnx.Translator(stored),
        mx2onnx.Translator(factored, bpe=tmp_path / "codes"),
    ):
        (words,) = pickle.loads(pickle.dumps(translator)).translate(["aab|y c|x"], **keywords)
        assert (words.ids, words.score) == (pieces.ids, pieces.score)
    target = TranslationModel.of(Bundle.open(stored)).codecs()[1]
    assert target.text([7, 5, 8]) == "ab c"


@pytest.mark.parametrize("text", [None, "a|x b|y\nc|x\nb|y a|x c|y\n"])
def test_tune(factored, tmp_path, monkeypatch, text):
    monkeypatch.setattr(sentences, "_MOST_SENTENCES", 8)
    monkeypatch.setattr(trials, "_REPEATS", 1)
    (tmp_path / "text").write_text(text or "")
    tuning = mx2onnx.tune(factored, text and tmp_path / "text", threads=1, tuning_dir=tmp_path)
    assert [trial.problem for trial in tuning.trials] == [None, None]
    assert mx2onnx.Translator(factored, threads=1, tuning_dir=tmp_path).plan == tuning.best.plan


def test_without_sockeye_the_verdict_says_how_to_install_it(cli, plain, tmp_path):
    outcome = cli("convert", plain.parent / "model", "-o", tmp_path / "bundle")
    said = " ".join((outcome.out + outcome.err).split())
    assert outcome.status == 0 and "PASSED" not in said
    assert "pip install --no-deps sockeye==2.3.24" in said


def test_converting_and_translating_import_no_mxnet(plain, tmp_path):
    program = (
        "import sys, mx2onnx; sys.modules['mxnet'] = None;"
        "print(mx2onnx.Translator(mx2onnx.convert(*sys.argv[1:])).translate(['a b'])[0].ids)"
    )
    command = [sys.executable, "-c", program, plain.parent / "model", tmp_path / "bundle"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert json.loads(printed) == mx2onnx.Translator(plain).translate(["a b"])[0].ids

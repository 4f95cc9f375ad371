"""n-best lists, constraints, shortlists and scores, against GluonNLP's own sampler."""

import json
import pickle
import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx.errors import InputError, Mx2onnxWarning
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.translation_model import stored_settings
from mx2onnx.gluon.blocks import load_weights
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet
from mx2onnx.runtime.plans import Plan, PlanStore
from mx2onnx.translation.model import TranslationModel
from tests.sockeyes import save_sockeye

pytestmark = pytest.mark.filterwarnings("ignore:.*truncated")
UNK, BOS, EOS, VOCAB, STEPS = 0, 2, 3, 120, 12
NEVER = -1e9
# Nonsense, on which the model is unsure and so the beams really compete.
_RNG = np.random.default_rng(0)
SOURCES = [[*_RNG.integers(4, VOCAB, length).tolist(), EOS] for length in (3, 7, 1, 5, 2, 6, 4)]
PREFIXES = [_RNG.integers(4, VOCAB, length).tolist() for length in (2, 0, 5, 1, 0, 3, 1)]
LEXICON = _RNG.integers(VOCAB, size=(VOCAB, 9))


@pytest.fixture(scope="module")
def reference(demo_model, demo_bundle):
    model = GluonTransformer(stored_settings(mx2onnx.Bundle.open(demo_bundle)))
    load_weights(model.block, demo_model / "model.params")
    return model.block


@pytest.fixture(scope="module")
def translator(demo_bundle):
    return mx2onnx.Translator(demo_bundle)


@pytest.fixture(scope="module")
def openers(demo_bundle, tmp_path_factory):
    """One for each engine, on a copy, since a shortlist adds to the derived files."""

    def opener(variant):
        copy = shutil.copytree(demo_bundle, tmp_path_factory.mktemp(variant) / "bundle")
        store = PlanStore(mx2onnx.Bundle.open(copy), "translator", "float32")
        store.save(Plan(variant=variant, threads=1, batch_size=5))
        assert mx2onnx.Translator(copy).plan.variant == variant
        return lambda **more: mx2onnx.Translator(copy, **more)

    return [opener("fused-float32"), opener("portable")]


def gluonnlps_beam(block, source, prefix=(), allowed=None, ngram=0):
    mx, nlp = load_mxnet(), load_gluonnlp()

    def step(tokens, states):
        history = mx.nd.concat(states[0], tokens.astype("float32").reshape(-1, 1), dim=1)
        logits, inner, _ = block.decode_step(tokens, states[1])
        if allowed:
            logits += mx.nd.array(NEVER * ~np.isin(range(VOCAB), allowed))
        log_probs = logits.log_softmax().asnumpy()
        for row, (_, _, *ids) in zip(
            log_probs, history.asnumpy().astype(int).tolist(), strict=True
        ):
            if len(ids) < len(prefix):
                row[np.arange(VOCAB) != prefix[len(ids)]] = NEVER
            for end in range(ngram, len(ids) + 1) if ngram and len(ids) >= len(prefix) else ():
                if ids[end - ngram : end - 1] == ids[len(ids) - ngram + 1 :]:
                    row[ids[end - 1]] = NEVER
        return mx.nd.array(log_probs), [history, inner]

    length = mx.nd.array([len(source)])
    memory, _ = block.encode(mx.nd.array([source]), valid_length=length)
    states = [mx.nd.zeros((1, 1)), block.decoder.init_state_from_encoder(memory, length)]
    sampler = nlp.model.BeamSearchSampler(4, step, EOS, nlp.model.BeamSearchScorer(0.6, 5), STEPS)
    beam = (each.asnumpy()[0] for each in sampler(mx.nd.array([BOS]), states))
    return [
        (ids[1 : end - 1].tolist(), pytest.approx(score, abs=1e-3))
        for ids, score, end in zip(*beam, strict=True)
    ]


def beams(translator, n_best=4, **options):
    results = translator.translate_ids(SOURCES, max_length=STEPS, n_best=n_best, **options)
    return [[(each.ids, each.score) for each in result.alternatives] for result in results]


def test_n_best_is_gluonnlps_last_beam(reference, openers):
    expected = [gluonnlps_beam(reference, source) for source in SOURCES]
    for translator in (opened() for opened in openers):
        for n in (1, 2, 4):
            assert beams(translator, n) == [beam[:n] for beam in expected]


def test_prefixes_and_repeats(reference, openers):
    pairs = zip(SOURCES, PREFIXES, strict=True)
    expected = [gluonnlps_beam(reference, *pair, ngram=1) for pair in pairs]
    for translator in (opened() for opened in openers):
        assert beams(translator, prefixes=PREFIXES, no_repeat_ngram=1) == expected
        assert beams(translator, prefixes=PREFIXES) != expected


def test_a_shortlist_renormalises_each_sentence_alone(reference, openers, tmp_path):
    np.save(path := tmp_path / "lexicon.npy", LEXICON)
    expected = [
        gluonnlps_beam(
            reference, source, prefix, [UNK, BOS, EOS, *prefix, *LEXICON[source].flat], 2
        )
        for source, prefix in zip(SOURCES, PREFIXES, strict=True)
    ]
    for translator in (opened(shortlist=path) for opened in openers):
        for each in (translator, pickle.loads(pickle.dumps(translator))):
            assert beams(each, prefixes=PREFIXES, no_repeat_ngram=2) == expected


def test_scores_are_gluonnlps(reference, openers, demo_bundle, tmp_path):
    mx, expected = load_mxnet(), []
    targets = [*PREFIXES[:-1], list(range(4, 44))]  # The last outgrows the first cache.
    for source, target in zip(SOURCES, targets, strict=True):
        logits = reference(mx.nd.array([source]), mx.nd.array([[BOS, *target]]))[0][0]
        expected.append(logits.log_softmax().pick(mx.nd.array([*target, EOS])).asnumpy())
    tokens = TranslationModel.of(mx2onnx.Bundle.open(demo_bundle)).target_vocab.tokens
    texts = [
        [" ".join(tokens[index] for index in ids if index != EOS) for ids in side]
        for side in (SOURCES, targets)
    ]
    np.save(path := tmp_path / "lexicon.npy", LEXICON)
    for opened in openers:
        for shortlist in (None, path):
            scores = opened(pretokenized=True, shortlist=shortlist).score(*texts)
            assert [each.ids for each in scores] == [[*ids, EOS] for ids in targets]
            for found, wanted in zip(scores, expected, strict=True):
                assert found.log_probs == pytest.approx(wanted, abs=1e-3)
                assert found.log_prob == pytest.approx(wanted.sum(), abs=1e-2)


def test_a_translation_scores_as_it_was_found(translator):
    (best,) = translator.translate(["twenty-one"], alpha=1.5)
    (scored,) = translator.score(["twenty-one"], [best.text], alpha=1.5)
    assert (scored.ids[:-1], scored.score) == (best.ids, pytest.approx(best.score, abs=1e-4))


@pytest.mark.filterwarnings("ignore:.*(parts|lacks)")
def test_a_recurrent_model_with_factors(tmp_path, cli):
    model = save_sockeye(tmp_path / "model", factors=True, decoder="ssru_transformer", seed=0)
    bundle = mx2onnx.convert(model, tmp_path / "bundle")
    translator, lines = mx2onnx.Translator(bundle), ["a|x b|y c|x", "c|y", "b|x " * 12]
    for no_unk in (False, True):
        results = translator.translate(lines, n_best=5, no_unk=no_unk, min_length=1)
        assert any("<unk>" in each.text for r in results for each in r.alternatives) != no_unk
    assert "<unk>" not in cli("translate", bundle, "--no-unk", "--n-best", 5, stdin=b"c|y\n").out
    assert "<unk>" in cli("translate", bundle, "--n-best", 5, stdin=b"c|y\n").out
    results = translator.translate(lines, prefixes=["ü ab"] * 3, n_best=2)
    assert all(each.text.startswith("ü ab") for r in results for each in r.alternatives)
    assert len(results[2].alternatives) == 2  # Of a line in two parts.
    (tmp_path / "map").write_text("b\tab\n")  # The factor y has the id of the word b.
    first, second, _ = mx2onnx.Translator(bundle, shortlist=tmp_path / "map").translate(
        lines, no_unk=True, min_length=2, n_best=5
    )
    words = [{w for each in r.alternatives for w in each.text.split()} for r in (first, second)]
    assert [each - {"<s>"} for each in words] == [{"ab"}, set()]
    with pytest.raises(InputError, match="source line 1 has 12 tokens"):
        translator.score(lines[2:], ["a"])


def test_prefixes_as_text(translator):
    results = translator.translate(["ten", "ten", "", ""], prefixes=["drei", " ", "drei", ""])
    assert results[0].text.startswith("drei") and results[0].score < results[1].score
    assert [result.text for result in results[1:]] == ["zehn", "drei", ""]
    with pytest.warns(Mx2onnxWarning, match=r"of the prefixes \(line 1\)"):
        translator.translate(["ten"], prefixes=["\u20ac"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_best": 5}, "more than the beam of 4"),
        ({"n_best": 0}, "at least 1"),
        ({"no_repeat_ngram": -1}, "at least 0"),
        ({"prefixes": [[], []]}, "1 line in the sources, and 2 lines in the prefixes"),
        ({"prefixes": iter([])}, "the prefixes end after 0 lines"),
        ({"prefixes": "x"}, "not one string"),
        ({"prefixes": [[VOCAB]]}, "ids from 0 to 119"),
        ({"prefixes": [[5, EOS]]}, "ends a translation"),
        ({"prefixes": [[5, 6]], "max_length": 1}, "has 2 tokens.* only 1"),
        ({"no_repeat_ngram": 1, "min_length": VOCAB}, "too few tokens"),
    ],
)
def test_bad_options(translator, options, message):
    with pytest.raises(InputError, match=message):
        translator.translate_ids(SOURCES[:1], **options)


def test_commands(cli, demo_bundle, translator, tmp_path):
    source, target, short = (tmp_path / name for name in ("source", "target", "short"))
    source.write_text("ten\nseven\n")
    target.write_bytes(b"\xef\xbb\xbfzehn\r\n\r\n")
    short.write_text("zehn\n")
    flags = "--n-best", 3, "--prefixes", target, "--no-repeat-ngram", 1
    records = map(json.loads, cli("translate", demo_bundle, "-i", source, *flags).out.splitlines())
    results = translator.translate(
        ["ten", "seven"], n_best=3, prefixes=["zehn", ""], no_repeat_ngram=1
    )
    for record, result in zip(records, results, strict=True):
        assert [a["ids"] for a in record["alternatives"]] == [a.ids for a in result.alternatives]
    scoring = "score", demo_bundle, "--source", source, "--target"
    right, wrong = map(float, cli(*scoring, target).out.split())
    assert wrong < -3 < right
    record = json.loads(cli(*scoring, target, "--json").out.splitlines()[0])
    assert (record["tokens"][-1], sum(record["log_probs"])) == (
        "<eos>",
        pytest.approx(right, abs=1e-5),
    )
    for command in (scoring, ("translate", demo_bundle, "-i", source, "--prefixes")):
        outcome = cli(*command, short)
        assert (outcome.status, outcome.out) == (2, "")
        assert f"2 lines in {source}, and 1 line in {short}" in outcome.err
        assert cli(*command, target, "-o", target).status == 2
    assert "add --beam 5" in cli("translate", demo_bundle, "--n-best", 5).err

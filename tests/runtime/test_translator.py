import json

import numpy as np
import pytest
import sacrebleu

import mx2onnx
from models.number_words import english, german, held_out
from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError, Mx2onnxWarning
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.translation_model import stored_settings
from mx2onnx.gluon.blocks import load_weights
from mx2onnx.runtime.plans import Plan, PlanStore

BOS, EOS = 2, 3


@pytest.fixture(scope="module")
def translator(demo_bundle):
    return mx2onnx.Translator(demo_bundle)


def test_held_out_numbers(translator):
    numbers = held_out()
    results = translator.translate([english(number) for number in numbers])
    right = sum(r.text == german(number) for r, number in zip(results, numbers, strict=True))
    assert right >= 0.99 * len(numbers)


@pytest.mark.filterwarnings("ignore:.*truncated")
@pytest.mark.parametrize(
    ("beam", "alpha", "max_length"),
    [(1, 0.6, 20), (4, 0.6, 20), (3, 0.0, 20), (5, 2.0, 12), (4, -0.5, 20), (4, 0.6, 3)],
)
@pytest.mark.parametrize("variant", ["fused-float32", "portable"])
def test_search_is_gluonnlps(demo_model, demo_bundle, tmp_path, variant, beam, alpha, max_length):
    """On nonsense, where the model is unsure and so the beams really compete."""
    store = PlanStore(Bundle.open(demo_bundle), "translator", "float32", tuning_dir=tmp_path)
    store.save(Plan(variant=variant, threads=1))
    translator = mx2onnx.Translator(demo_bundle, tuning_dir=tmp_path)
    assert translator.plan.variant == variant
    rng = np.random.default_rng(beam)
    lengths = rng.integers(1, 9, 24)
    padded = rng.integers(4, 120, (24, 8))
    padded[np.arange(24), lengths - 1] = EOS
    reference = GluonTransformer(stored_settings(Bundle.open(demo_bundle)))
    load_weights(reference.block, demo_model / "model.params")
    options = {"beam": beam, "alpha": alpha, "max_length": max_length}
    expected = reference.beam_search(padded, lengths, bos=BOS, eos=EOS, **options)
    sources = [row[:length] for row, length in zip(padded, lengths, strict=True)]
    results = translator.translate_ids(sources, batch_size=5, **options)
    assert [result.ids for result in results] == [ids for ids, _ in expected]
    assert [r.score for r in results] == pytest.approx([score for _, score in expected], abs=1e-4)
    assert [r.truncated for r in results] == [len(ids) == max_length for ids, _ in expected]


def test_multi30k_gives_gluonnlps_translations(shared, multi30k_bundle):
    def lines(name):
        return (shared / "multi30k" / name).read_text("utf-8").splitlines()

    with pytest.warns(Mx2onnxWarning, match="Line 932 reached the length limit"):
        results = mx2onnx.Translator(multi30k_bundle).translate(lines("test2016.en"))
    scores = [json.loads(line)["score"] for line in lines("test2016.gluonnlp.jsonl")]
    rows = list(zip(results, lines("test2016.gluonnlp.de"), scores, strict=True))
    others = [(ours, theirs, score) for ours, theirs, score in rows if ours.text != theirs]
    for ours, theirs, score in others:
        print(f"near-tie: {ours.score:.5f} {ours.text!r} against {score:.5f} {theirs!r}")
    assert len(others) <= 2
    assert max(abs(ours.score - score) for ours, _, score in rows) < 1e-3


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_int8_costs_at_most_0_3_bleu(shared, multi30k_bundle):
    source, target, theirs = (
        (shared / f"multi30k/test2016.{suffix}").read_text("utf-8").splitlines()
        for suffix in ("en", "de", "gluonnlp.de")
    )
    ours = [result.text for result in mx2onnx.Translator(multi30k_bundle, "int8").translate(source)]
    assert ours != theirs  # It really is another precision.
    bleu = [sacrebleu.corpus_bleu(lines, [target]).score for lines in (ours, theirs)]
    assert bleu[0] >= bleu[1] - 0.3


def test_length_bounds(translator):
    with pytest.warns(Mx2onnxWarning, match="truncated"):
        (exact,) = translator.translate_ids([[10, EOS]], min_length=7, max_length=7)
    assert (len(exact.ids), exact.truncated) == (7, True)
    (longer,) = translator.translate(["seven"], min_length=4)
    assert len(longer.ids) >= 4 > len(translator.translate(["seven"])[0].ids)


def test_beam_wider_than_the_vocabulary(translator):
    assert translator.translate(["seven"], beam=150)[0].text == "sieben"


def test_empty_lines_stay_empty(translator):
    assert [r.text for r in translator.translate(["", "ten", " \t"])] == ["", "zehn", ""]
    assert translator.translate([]) == []


@pytest.mark.parametrize("source", [[], [120, EOS], [-1, EOS], [1.5], [5] * 257, 7])
def test_bad_ids(translator, source):
    with pytest.raises(InputError, match="source 2"):
        translator.translate_ids([[5, EOS], source])


def test_a_string_is_not_a_list_of_lines(translator):
    with pytest.raises(InputError, match="list of lines"):
        translator.translate("seven")

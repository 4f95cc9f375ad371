"""The static engine. `make test-gpu` runs these on CUDA."""

import json
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sacrebleu

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning, Translator
from mx2onnx.source.params import read_params, write_params
from mx2onnx.translation import static
from tests.transformers import UNEQUAL, save_transformer

LINES = ["ten", "three hundred and forty-two", "", "nineteen thousand and seven", "six"]
quiet = pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")


def alone(translator):
    """So that no other engine can stand in for it."""
    translator._search_dynamically = None
    return translator


def assert_same(found, wanted):
    assert [(t.ids, t.truncated) for t in found] == [(t.ids, t.truncated) for t in wanted]
    assert [t.score for t in found] == pytest.approx([t.score for t in wanted], abs=2e-3)


@pytest.fixture(scope="module")
def engines(demo_bundle, device):
    return alone(Translator(demo_bundle, engine="static", device=device)), Translator(demo_bundle)


@quiet
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 1.5}, {"max_length": 2}, {"min_length": 6}, {"batch_size": 3}, {"beam": 1}],
)
def test_it_searches_as_the_dynamic_engine_does(engines, options):
    assert_same(*(translator.translate(LINES, **options) for translator in engines))


@pytest.mark.parametrize(
    "options",
    [{"n_best": 3}, {"no_unk": True}, {"beam": 17}, {"prefixes": ["elf", "", "", "", "acht"]}],
)
def test_what_it_lacks_goes_to_another_engine(demo_bundle, engines, device, options):
    found = Translator(demo_bundle, engine="static", device=device).translate(LINES, **options)
    wanted = engines[1].translate(LINES, **options)
    assert_same(*([each for t in side for each in t.alternatives] for side in (found, wanted)))


@quiet
def test_a_translation_that_outgrows_its_bucket_starts_again_in_the_next(tmp_path, device):
    save_transformer(tmp_path, UNEQUAL)
    bundle, sources = mx2onnx.convert(tmp_path, tmp_path / "bundle"), [[4, 3], [*range(4, 24), 3]]
    translators = alone(Translator(bundle, engine="static", device=device)), Translator(bundle)
    found, wanted = (each.translate_ids(sources, max_length=70) for each in translators)
    assert max(len(each.ids) for each in wanted) == 70
    assert [t.score for t in found] == pytest.approx([t.score for t in wanted], abs=2e-3)
    assert [len(t.ids) for t in found] == [len(t.ids) for t in wanted]


def test_buckets_stay_within_the_budget(demo_bundle, engines, device, monkeypatch):
    monkeypatch.setattr(static, "MEMORY_BUDGET", budget := 2**25)
    translator = alone(Translator(demo_bundle, engine="static", device=device))
    assert_same(translator.translate(LINES * 20), engines[1].translate(LINES * 20))
    (rows, _), bucket = max(translator._static._graphs._buckets.items())
    caches = {
        value.data_ptr(): 4 * np.prod(value.shape())
        for buffers in bucket._sets
        for name, value in buffers.items()
        if name.startswith(("past", "memory"))
    }
    assert 1 < rows < 64 and sum(caches.values()) <= budget / 12


def test_threads_share_it_and_it_pickles(engines):
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda line: engines[0].translate([line])[0], LINES * 4)
        assert_same(list(found), wanted := engines[1].translate(LINES * 4))
    assert_same(alone(pickle.loads(pickle.dumps(engines[0]))).translate(LINES * 4), wanted)


def test_a_forked_process_translates(demo_bundle):
    translator = alone(Translator(demo_bundle, engine="static", threads=2))
    translator.translate(["ten"])
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(
        target=lambda: theirs.send([translator.translate(["six"], n)[0].text for n in (4, 2)])
    )
    child.start()
    texts = ours.recv() if ours.poll(60) else None
    child.kill()
    assert texts == ["sechs"] * 2


def test_ctrl_c_ends_the_search_with_its_batch(engines, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    engines[0].translate(["ten"])
    search, batches = static._Bucket.search, []

    def interrupted(bucket, sources, options):
        batches.append(sources)
        if len(batches) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return search(bucket, sources, options)

    monkeypatch.setattr(static._Bucket, "search", interrupted)
    with pytest.raises(KeyboardInterrupt):
        engines[0].translate(["ten"] * 50, batch_size=1)
    assert engines[0].translate(["six"])[0].text == "sechs"
    assert len(batches) == 2


@quiet
@pytest.mark.parametrize("options", [{"beam": 2}, {"n_best": 2}])
def test_it_never_mixes_in_a_model_that_replaced_its_bundle(tmp_path, options):
    save_transformer(tmp_path, UNEQUAL)
    bundle, sources = mx2onnx.convert(tmp_path, tmp_path / "bundle"), [[4, 3]]
    translator = Translator(bundle, engine="static")
    before = translator.translate_ids(sources, max_length=5)
    weights = read_params(tmp_path / "model.params")
    write_params(tmp_path / "model.params", {name: -array for name, array in weights.items()})
    mx2onnx.convert(tmp_path, bundle, force=True)
    with pytest.raises(InputError, match="holds another model"):
        translator.translate_ids(sources, **options)
    assert translator.translate_ids(sources, max_length=5) == before


@pytest.mark.parametrize(
    ("precision", "engine", "message"),
    [
        ("int8", "static", "does not run"),
        ("float16", "dynamic", "does not run"),
        ("float32", "x", "must be"),
    ],
)
def test_what_no_engine_has_is_refused(demo_bundle, precision, engine, message):
    with pytest.raises(InputError, match=message):
        Translator(demo_bundle, precision, engine=engine)


def test_an_overflow_of_float16_is_not_served(demo_model, engines, device, tmp_path):
    """Scaling an attention's keys up and its queries down changes nothing in float32."""
    (params,) = demo_model.glob("*.params")
    weights = {name: array.astype("f4") for name, array in read_params(params).items()}
    for name in weights:
        if "decoder.transformer_cells.0.attention_cell_in.proj_" in name and "value" not in name:
            weights[name] *= 2.0**16 if "key" in name else 2.0**-16
    assert max(np.abs(array).max() for array in weights.values()) < 65504
    write_params(tmp_path / "model.params", weights)
    bundle = mx2onnx.convert(
        demo_model, tmp_path / "b", params=tmp_path / "model.params", scaled=True
    )
    with pytest.warns(Mx2onnxWarning, match="overflows float16"):
        found = Translator(bundle, "float16", device=device).translate(LINES)
    assert_same(found, engines[1].translate(LINES))


@quiet
@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["1.18-default", "1.18-factors", "2.3-default", "2.3-ssru", "2.1-digits"]
)
def test_sockeyes_lines(shared, tmp_path, device, name):
    folder = shared / "sockeye" / name
    bundle = mx2onnx.convert(folder / "model", tmp_path / "bundle")
    lines = (folder / "source.txt").read_text("utf-8").splitlines()
    wanted = [
        row.split("\t")[1] for row in (folder / "sockeye.tsv").read_text("utf-8").splitlines()
    ]
    translators = alone(Translator(bundle, engine="static", device=device)), Translator(bundle)
    assert [each.text for each in translators[0].translate(lines)] == wanted
    assert_same(*(each.translate(lines[:8], max_length=6) for each in translators))


@quiet
@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_multi30k(shared, multi30k_bundle, device, precision):
    def lines(name):
        return (shared / "multi30k" / name).read_text("utf-8").splitlines()

    translator = alone(Translator(multi30k_bundle, precision, engine="static", device=device))
    found, wanted = translator.translate(lines("test2016.en")), lines("test2016.gluonnlp.de")
    texts, references = [each.text for each in found], [lines("test2016.de")]
    if precision == "float32":
        scores = [json.loads(line)["score"] for line in lines("test2016.gluonnlp.jsonl")]
        assert texts == wanted
        assert [each.score for each in found] == pytest.approx(scores, abs=1e-3)
    else:
        bleu, usual = (sacrebleu.corpus_bleu(each, references).score for each in (texts, wanted))
        same = sum(map(str.__eq__, texts, wanted))
        print(f"float16: {same} of 1,000 are the same, with BLEU {bleu:.2f} against {usual:.2f}")
        assert same >= 950 and abs(bleu - usual) <= 0.2

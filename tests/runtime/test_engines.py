import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError
from mx2onnx.graph.passes.int8 import quantize_pairs
from mx2onnx.runtime.backend import thread_limit
from mx2onnx.runtime.plans import Plan
from mx2onnx.translation.batches import padded_batches, search_all
from mx2onnx.translation.in_place import InPlaceEngine
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.portable import PortableEngine
from mx2onnx.translation.rules import SearchOptions
from tests.transformers import UNEQUAL, save_transformer


@pytest.mark.parametrize(("beam", "narrow"), [(1, 256), (3, 0), (20, 256)])
def test_fused_and_portable_agree_as_the_cache_grows(tmp_path, monkeypatch, beam, narrow):
    monkeypatch.setattr("mx2onnx.translation.graphs.fused.NARROW", narrow)
    save_transformer(tmp_path, UNEQUAL)
    bundle = Bundle.open(mx2onnx.convert(tmp_path, tmp_path / "bundle", heads=4, scaled=False))
    model = TranslationModel.of(bundle)
    sources = [list(range(4, 4 + length)) for length in (1, 9, 4, 20)]
    options, plan = SearchOptions(beam, 0.6, 70, 75), Plan(variant="any", threads=1, batch_size=4)
    fused, portable = (
        search_all(engine, plan, sources, options, bos=2, eos=3)
        for engine in (InPlaceEngine(model, 1, "float32"), PortableEngine(model, 1))
    )
    assert [best.score for best in fused] == pytest.approx([b.score for b in portable], abs=1e-3)
    assert min(len(best.ids) for best in fused) >= 70


def test_a_cache_is_reused_only_after_its_batch_and_passes_nothing_on(demo_copy):
    engine = InPlaceEngine(TranslationModel.of(Bundle.open(demo_copy)), 1, "float32")
    sources, plan = (
        [[4, 3], [5, 6, 7, 8, 3], [9, 4, 3]],
        Plan(variant="any", threads=1, batch_size=3),
    )
    want = search_all(engine, plan, sources, SearchOptions(), bos=2, eos=3)
    first, other = (engine.spare_pools.lend((2**20,)) for _ in range(2))
    earlier = first[:]
    assert not np.shares_memory(earlier, other)
    earlier[:] = other[:] = np.nan
    del first
    assert search_all(engine, plan, sources, SearchOptions(), bos=2, eos=3) == want
    assert not np.isnan(earlier).all()
    assert np.isnan(other).all()


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(b"x")])
def test_derived_graphs_are_only_a_cache(demo_copy, spoil):
    for path in list((demo_copy / "derived").glob("*-float32.*")):
        spoil(path)
    assert mx2onnx.Translator(demo_copy).translate(["ten"])[0].text == "zehn"
    assert min(path.stat().st_size for path in (demo_copy / "derived").glob("*-float32.*")) > 1


def test_int8_weights_cannot_saturate_without_vnni():
    matrix = np.random.default_rng(0).standard_normal((50, 7), np.float32)
    matrix[:, 0] = 0
    quantized, scales = quantize_pairs(matrix)
    for side in (quantized, -quantized):
        assert 255 * np.maximum(side, 0).reshape(-1, 2, 7).sum(axis=1).max() < 2**15
    assert (np.abs(quantized * scales - matrix) <= scales * 0.501).all()


def test_long_sentences_get_smaller_batches():
    batches = padded_batches([[1] * 200] * 3 + [[1] * 5] * 9, 8)
    assert [batch.tokens.shape for batch in batches] == [(2, 200), (2, 200), (8, 5)]


def test_environment_limits_threads(monkeypatch):
    monkeypatch.setenv("MX2ONNX_THREADS", "3")
    assert (thread_limit(8), thread_limit(2)) == (3, 2)
    monkeypatch.setenv("MX2ONNX_THREADS", "many")
    with pytest.raises(InputError, match="MX2ONNX_THREADS"):
        thread_limit()


def test_int8_follows_replaced_weights(demo_copy):
    before = mx2onnx.Translator(demo_copy, "int8").translate(["ten"])[0].score
    (np.fromfile(demo_copy / "weights.bin", "f4") * 0.9).tofile(demo_copy / "weights.bin")
    cached = mx2onnx.Translator(demo_copy, "int8").translate(["ten"])[0].score
    shutil.rmtree(demo_copy / "derived")
    assert before != cached == mx2onnx.Translator(demo_copy, "int8").translate(["ten"])[0].score

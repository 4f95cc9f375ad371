"""Chance passes each bound on a correlation far less than once in 1e10 runs."""

import itertools
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import mx2onnx
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.graph import writer
from mx2onnx.graph.builder import Builder
from mx2onnx.runtime.variants import open_variant

STEPS, WIDTH = 4, 5000
FEEDS = {"data": np.zeros((STEPS, WIDTH), np.float32)}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Two loops that are alike, and two draws outside them."""
    mx = load_mxnet()
    data = mx.sym.var("data")

    def loop(name):
        return mx.sym.contrib.foreach(
            lambda row, _: (mx.sym.random.normal_like(data=row), []), data, [], name=name
        )[0]

    plain = [mx.sym.random.normal_like(data=data), mx.sym.random.uniform_like(data=data)]
    folder = tmp_path_factory.mktemp("sampler")
    mx.sym.Group([loop("first"), loop("second"), *plain]).save(str(folder / "model-symbol.json"))
    mx.nd.save(str(folder / "model-0000.params"), {})
    return folder / "model-symbol.json"


def convert(checkpoint, folder):
    return mx2onnx.convert(checkpoint, folder, inputs=[f"data[steps,{WIDTH}]"])


@pytest.fixture(scope="module")
def sampler(checkpoint, tmp_path_factory):
    """As the last release wrote it: the two loops have their draws at the same place."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "separate_draws", lambda graph: None)
        return convert(checkpoint, tmp_path_factory.mktemp("bundle"))


def assert_independent(*runs):
    rows = np.concatenate(list(itertools.chain(*runs)))
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 9 / WIDTH**0.5


def test_nodes_iterations_runs_and_sessions_draw_independently(sampler):
    first, second = mx2onnx.Session(sampler), mx2onnx.Session(sampler)
    assert_independent(first.run(FEEDS), first.run(FEEDS), second.run(FEEDS))


def test_a_seed_repeats_a_series_of_runs(sampler):
    def runs(**options):
        session = mx2onnx.Session(sampler, **options)
        return [session.run(FEEDS), session.run(FEEDS)]

    seeded = runs(seed=0, threads=1)
    np.testing.assert_array_equal(runs(seed=0, threads=3), seeded)
    assert_independent(*seeded, *runs(seed=1), *runs(seed=2**70))


def test_another_process_draws_anew_unless_it_has_the_seed(sampler, tmp_path):
    code = f"""
import sys, numpy, mx2onnx
feeds = {{"data": numpy.zeros(({STEPS}, {WIDTH}), "float32")}}
numpy.save(sys.argv[2], [mx2onnx.Session(sys.argv[1], seed=seed).run(feeds) for seed in (None, 7)])
"""
    subprocess.run([sys.executable, "-c", code, sampler, tmp_path / "runs.npy"], check=True)
    fresh, seeded = np.load(tmp_path / "runs.npy")
    np.testing.assert_array_equal(mx2onnx.Session(sampler, seed=7).run(FEEDS), seeded)
    assert_independent(fresh, seeded, mx2onnx.Session(sampler).run(FEEDS))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_forked_processes_do_not_repeat_each_other(sampler, tmp_path):
    code = f"""
import multiprocessing, sys, numpy, mx2onnx
session = mx2onnx.Session(sys.argv[1])
def run(_):
    return session.run({{"data": numpy.zeros(({STEPS}, {WIDTH}), "float32")}})
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    numpy.save(sys.argv[2], [*pool.map(run, range(2), chunksize=1), run(0)])
"""
    subprocess.run([sys.executable, "-c", code, sampler, tmp_path / "runs.npy"], check=True)
    assert_independent(*np.load(tmp_path / "runs.npy"))


def test_a_seed_repeats_the_digits_that_threads_would_round_otherwise(tmp_path):
    g, rng = Builder(), np.random.default_rng(0)
    noise = g.RandomNormalLike(g.full([1, 33, 100], 0, np.float32))
    result = g.Conv(noise, g.weight("w", rng.normal(size=(3, 33, 9)).astype(np.float32)))
    writer.write_graphs(tmp_path, {"model.onnx": g.model({"y": result})})
    runs = [open_variant(tmp_path / "model.onnx", n, seed=5).run(None, {}) for n in (1, 4)]
    np.testing.assert_array_equal(*runs)


def run_plainly(path):
    return onnxruntime.InferenceSession(str(path)).run(None, FEEDS)


def test_the_nodes_of_a_file_draw_independently_in_plain_onnxruntime(checkpoint, sampler, tmp_path):
    mx2onnx.export(sampler, tmp_path / "exported.onnx")
    assert_independent(run_plainly(tmp_path / "exported.onnx"))
    bundle = convert(checkpoint, tmp_path / "bundle")
    assert_independent(run_plainly(bundle / "model.onnx"))
    assert mx2onnx.verify(bundle).passed


def test_a_graph_that_samples_finds_its_external_weights(tmp_path):
    g, weights = Builder(), np.arange(WIDTH, dtype=np.float32)
    model = g.model({"y": g.RandomUniformLike(g.weight("w", weights)) + g.weight("w", weights)})
    writer.write_graphs(tmp_path, {"model.onnx": model}, external=True)
    (total,) = open_variant(tmp_path / "model.onnx").run(None, {})
    np.testing.assert_allclose(total, weights, atol=2)


@pytest.mark.parametrize("seed", [-1, 1.5, "1"])
def test_a_bad_seed_is_refused(sampler, seed):
    with pytest.raises(mx2onnx.InputError, match="`seed=`"):
        mx2onnx.Session(sampler, seed=seed)

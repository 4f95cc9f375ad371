"""Chance passes each bound on a correlation far less than once in 1e10 runs."""

import itertools

import numpy as np
import pytest

import mx2onnx
from mx2onnx.gluon.loader import load_mxnet

STEPS, WIDTH = 4, 5000
FEEDS = {"data": np.zeros((STEPS, WIDTH), np.float32)}


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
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
    return mx2onnx.convert(folder, folder / "bundle", inputs=[f"data[steps,{WIDTH}]"])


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


@pytest.mark.parametrize("seed", [-1, 1.5, "1"])
def test_a_bad_seed_is_refused(sampler, seed):
    with pytest.raises(mx2onnx.InputError, match="`seed=`"):
        mx2onnx.Session(sampler, seed=seed)

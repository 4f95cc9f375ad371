"""Forecasts from a CSV file against GluonTS's own `predict`, for each estimator in the manual."""

import os
import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError
from verify.gluonts_models import ITEMS, LEVELS, MANUAL, MODELS, SAMPLES, STEPS

pytestmark = pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
ROOT = Path(__file__).parents[1]
OLD_GLUONTS = Path(sys.prefix, "gluonts")


def in_the_old_system(*arguments, folder=ROOT):
    path = os.pathsep.join(map(str, (ROOT, OLD_GLUONTS)))
    command = [sys.executable, "-W", "ignore", *arguments]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, check=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    if not (OLD_GLUONTS.is_dir() and find_spec("gluonts")):
        pytest.skip("needs GluonTS: run `make toolkits`")
    folder = tmp_path_factory.mktemp("gluonts")
    in_the_old_system("-m", "verify.gluonts_models", folder, *MODELS)
    return folder


@pytest.fixture
def fed(monkeypatch):
    """What the network was last given."""
    inputs, run = {}, mx2onnx.Session.run
    monkeypatch.setattr(mx2onnx.Session, "run", lambda *call: inputs.update(call[1]) or run(*call))
    return inputs


def are_quantiles_of(samples, quantiles):
    """Within six standard errors of the share of samples on either side. Counts have ties."""
    levels = np.reshape(LEVELS, (-1, 1))
    error = 6 * np.sqrt(2 * levels * (1 - levels) / SAMPLES)
    samples, quantiles = samples[:, None], quantiles[:, :, None]
    tie = 1e-5 * np.abs(quantiles)
    below, up_to = (samples < quantiles - tie).mean(2), (samples <= quantiles + tie).mean(2)
    return (below < levels + error).all() and (up_to > levels - error).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_forecast_is_that_of_gluonts(trained, tmp_path, fed, name):
    folder, features = trained / name, MODELS[name].features
    bundle = mx2onnx.convert(folder / "with-graph", tmp_path / "bundle")
    forecast = mx2onnx.Forecaster(bundle).forecast(
        folder / "series.csv", LEVELS, seed=1, samples=SAMPLES, columns=features
    )
    theirs = np.load(folder / "gluonts.npz")
    assert fed
    for field, array in fed.items():
        np.testing.assert_allclose(array, theirs[field], rtol=1e-5, atol=1e-5, err_msg=field)
    assert list(forecast.item_id) == list(np.repeat(list(ITEMS), STEPS))
    np.testing.assert_array_equal(forecast.timestamp, theirs["dates"].ravel())
    ours = forecast.iloc[:, 2:].to_numpy().reshape(len(ITEMS), STEPS, -1).swapaxes(1, 2)
    if "samples" in theirs:
        assert are_quantiles_of(theirs["samples"], ours)
        assert not are_quantiles_of(theirs["samples"], ours + 0.5 * np.ptp(ours, 1, keepdims=True))
    else:
        expected = theirs["quantiles"]
        np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


def test_every_estimator_in_the_manual_is_compared():
    table = MANUAL.partition("## Estimators")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)Estimator`", table))
    assert listed == {model.estimator for model in MODELS.values()}


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("deepar-gaussian", ["feat_static_cat", "feat_dynamic_real"]),
        ("deepar-counts", ["feat_static_real"]),
        ("deepfactor", ["feat_static_cat"]),  # GluonTS itself would fill in a zero.
        ("mqcnn", ["feat_dynamic_real", "past_feat_dynamic_real", "feat_static_cat"]),
        ("tft-features", ["shop", "kind", "area", "offer", "price", "visits"]),
    ],
)
def test_features_that_the_file_lacks_are_named(trained, tmp_path, name, lacking):
    import pandas as pd

    forecaster = mx2onnx.Forecaster(mx2onnx.convert(trained / name / "with-graph", tmp_path / "b"))
    with pytest.raises(InputError, match="needs features") as refused:
        forecaster.forecast(pd.read_csv(trained / name / "series.csv").iloc[:, :3])
    assert sorted(re.findall(r"(?m)^  (\w+):", str(refused.value))) == sorted(lacking)


def test_the_default_forecaster_is_proved(trained, tmp_path):
    assert mx2onnx.verify(mx2onnx.convert(trained / "deepar/with-graph", tmp_path / "b")).passed


def test_the_lines_in_the_refusal_export_a_graph(trained, tmp_path):
    with pytest.raises(InputError) as refused:
        mx2onnx.convert(trained / "feedforward/predictor", tmp_path / "b")
    lines = textwrap.dedent("\n".join(str(refused.value).splitlines()[1:-1]))
    start = (
        "from verify.gluonts_models import *; load_mxnet()\n"
        "_, dataset = make_data(MODELS['feedforward'])\n"
    )
    in_the_old_system("-c", start + lines, folder=tmp_path)
    assert mx2onnx.verify(mx2onnx.convert(tmp_path / "with-graph", tmp_path / "b")).passed

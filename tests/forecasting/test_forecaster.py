"""Bundles that forecast. verify/test_gluonts.py compares each estimator with live GluonTS."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError
from tests.predictors import generator, save_predictor, splitter, step

pd = pytest.importorskip("pandas", reason="needs GluonTS: run `make setup`")
pytestmark = pytest.mark.skipif(not find_spec("gluonts"), reason="needs GluonTS: run `make setup`")
SERIES = "item_id,timestamp,target\n007,2021-03-01,1.5\n007,2021-03-02,2\n"


@pytest.fixture
def series(tmp_path):
    (tmp_path / "series.csv").write_text(SERIES)
    return tmp_path / "series.csv"


@pytest.fixture
def bundle_of(mx, tmp_path):
    """By default, of a network whose one path repeats the last two values."""

    def convert(network=lambda past: past.expand_dims(1), steps=(), **parameters):
        parameters = {"forecast_generator": generator()} | parameters
        net, steps = network(mx.sym.var("data")), [*steps, splitter(2, 2)]
        folder = save_predictor(tmp_path / "predictor", net, ["past_target"], steps, **parameters)
        return mx2onnx.convert(folder, tmp_path / "bundle")

    return convert


def as_released(bundle):
    """Format 2 kept the transformation, and none of the settings."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    for name in manifest.pop("origins"):
        del manifest["settings"][name]
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    return bundle


@pytest.mark.parametrize("name", ["deepar", "deepvar"])
def test_a_trained_predictor_gives_the_quantiles_of_gluonts(shared, cli, tmp_path, name):
    """DeepVAR's marginal transformation has to be undone: 0.056 then becomes 1009."""
    folder, output = shared / "forecasts" / name, tmp_path / "forecast.csv"
    bundle = mx2onnx.convert(folder / "predictor", tmp_path / "bundle")
    assert (
        cli("run", bundle, "--data", folder / "series.csv", "-o", output, "--seed", 1).status == 0
    )
    ours, theirs = pd.read_csv(output), pd.read_csv(folder / "gluonts.csv")
    pd.testing.assert_frame_equal(ours.iloc[:, :2], theirs.iloc[:, :2])
    np.testing.assert_allclose(ours.iloc[:, 2:], theirs.iloc[:, 2:], rtol=0.04)
    assert np.abs(ours.iloc[:, 2:] / theirs.iloc[:, 2:] - 1).mean(axis=None) < 0.004
    shuffled = pd.read_csv(folder / "series.csv").sample(frac=1, random_state=0)
    again = mx2onnx.Forecaster(as_released(bundle)).forecast(shuffled, seed=1)
    np.testing.assert_array_equal(again.iloc[:, 2:], ours.iloc[:, 2:].astype("f4"))


def test_ids_stay_text(bundle_of, cli, series):
    series.write_text(SERIES + "=1+1,2021-03-02,3\nNA,2021-03-02,4\n-5,2021-03-02,5\n")
    lines = cli("run", bundle_of(), "--data", series, "--quantiles", "0.5", "--batch-size", 3).out
    assert lines.splitlines()[::2] == [
        "item_id,timestamp,0.5",
        "007,2021-03-04,2.0",
        "'=1+1,2021-03-04,3.0",
        "NA,2021-03-04,4.0",
        "-5,2021-03-04,5.0",
    ]


def test_the_flags_of_a_file(bundle_of, cli, series):
    series.write_text("Büro;Tag;Wert\nb;01/03/2021;1.500\nb;02/03/2021;2\nc;02/03/2021;3", "cp1252")
    flags = "--columns item_id=Büro --columns timestamp=Tag --columns target=Wert --encoding cp1252"
    command = ["run", bundle_of(), "--data", series, *flags.split()]
    assert "--date-format %d/%m/%Y" in cli(*command).err
    command += ["--date-format", "%d/%m/%Y"]
    assert "--decimal ," in cli(*command).err
    assert cli(*command, "--decimal", ",", "--items", "b", "--freq", "D").out.splitlines()[1:] == [
        "b,2021-03-03,1500.0,1500.0,1500.0",
        "b,2021-03-04,2.0,2.0,2.0",
    ]


def test_bad_flags_are_refused_and_lose_nothing(bundle_of, cli, series, demo_bundle):
    bundle = bundle_of()
    for flags, message in [
        (["--quantiles", "10,90"], "between 0 and 1"),
        (["--quantiles", "p50"], "--quantiles as in"),
        (["--columns", "day"], "--columns as in"),
        (["--columns", "price=target"], "the model has no price"),
        (["--items", "7"], "It has 007"),
        (["--samples", "0"], "--samples is from 1"),
        (["--repeat", "2"], "--repeat is not for"),
        (["-o", series.with_suffix(".npz")], "written as CSV"),
        (["-o", series], "series.csv"),
    ]:
        outcome = cli("run", bundle, "--data", series, *flags)
        assert (outcome.status, message in outcome.err) == (2, True), outcome
    assert series.read_text() == SERIES
    assert "no forecaster" in cli("run", demo_bundle, "--data", series).err
    assert "--freq is for" in cli("run", bundle, "--data", "x.npz", "--freq", "D").err


def test_samples_are_drawn_until_there_are_enough_and_a_seed_repeats_them(mx, bundle_of, series):
    def ten_paths(past):
        paths = past.expand_dims(1).repeat(10, axis=1)
        return paths + mx.sym.random.normal_like(paths)

    forecaster = mx2onnx.Forecaster(bundle_of(ten_paths))
    first, same, other = (forecaster.forecast(series, [0.975], n, samples=5000) for n in (1, 1, 2))
    np.testing.assert_allclose(first["0.975"], [1.5 + 1.96, 2 + 1.96], atol=0.25)
    assert first.equals(same) and not first.equals(other)
    assert not forecaster.forecast(series).equals(forecaster.forecast(series))


def test_a_network_of_quantiles(mx, bundle_of, series):
    levels = generator("Quantile", quantiles=["0.25", "0.75"])
    bundle = bundle_of(lambda past: mx.sym.stack(past, past + 2, axis=1), forecast_generator=levels)
    stated = {each.name: each.origin for each in mx2onnx.Bundle.open(bundle).manifest.stated()}
    assert stated == {"forecast": "config", "quantile_levels": "config"}
    forecast = mx2onnx.Forecaster(bundle).forecast(series, [0.25, 0.5])
    assert forecast.iloc[:, 2:].to_numpy().tolist() == [[1.5, 2.5], [2, 3]]
    with pytest.raises(InputError, match="Convert the predictor again"):
        mx2onnx.Forecaster(as_released(bundle))


@pytest.mark.parametrize("package", ["gluonts.mx.distribution", "mine"])
def test_a_network_of_a_distribution(mx, bundle_of, series, package):
    def arguments(past):
        one = mx.sym.ones_like(past.mean(1, True))
        return mx.sym.Group([past + 0, mx.sym.ones_like(past), one * 100, one * 10])

    gaussian = generator("Distribution", distr_output=step("GaussianOutput", package))
    bundle = bundle_of(arguments, forecast_generator=gaussian)
    if package == "mine":
        with pytest.raises(InputError, match=r"mine\.Gaussian are not supported"):
            mx2onnx.Forecaster(bundle)
    else:
        forecast = mx2onnx.Forecaster(bundle).forecast(series, [0.975])
        np.testing.assert_allclose(forecast["0.975"], [134.6, 139.6], rtol=1e-5)


@pytest.mark.parametrize("categories", [1, 3])
def test_a_category_is_needed_if_the_network_knows_several(mx, tmp_path, series, categories):
    past, category = mx.sym.var("data0"), mx.sym.var("data1").squeeze(axis=-1)
    level = mx.sym.Embedding(category, input_dim=categories, output_dim=1, name="level")
    folder = save_predictor(
        tmp_path / "predictor",
        mx.sym.broadcast_add(past, level).expand_dims(1),
        ["past_target", "feat_static_cat"],
        [step("SetFieldIfNotPresent", field="feat_static_cat", value=[0.0]), splitter(2, 2)],
        {"arg:level_weight": np.float32([[10], [20], [30]][:categories])},
        forecast_generator=generator(),
    )
    forecaster = mx2onnx.Forecaster(mx2onnx.convert(folder, tmp_path / "bundle"))
    frame = pd.read_csv(series)
    if categories == 1:
        assert list(forecaster.forecast(frame)["0.5"]) == [11.5, 12]
        return
    assert list(forecaster.forecast(frame.assign(feat_static_cat=2))["0.5"]) == [31.5, 32]
    with pytest.raises(InputError, match=r"lacks\s+feat_static_cat"):
        forecaster.forecast(frame)
    for unknown in (3, -1, 0.5):
        with pytest.raises(InputError, match="0 to 2"):
            forecaster.forecast(frame.assign(feat_static_cat=unknown))


def test_a_missing_value_that_would_reach_the_network_is_refused(bundle_of, series):
    series.write_text(SERIES + "007,2021-03-03,\n")
    with pytest.raises(InputError, match="series 007 has missing values"):
        mx2onnx.Forecaster(bundle_of()).forecast(series)


@pytest.mark.parametrize(
    "name",
    [
        "os.mkdir",
        "gluonts.core.serde.load_json",
        "gluonts.transform._base.AdhocTransform",
        "gluonts.transform.feature.np.save",
        "numpy.save",
        "mine.SetField",
    ],
)
@pytest.mark.parametrize("kind", ["instance", "type"])
def test_only_the_listed_classes_may_be_named(bundle_of, tmp_path, name, kind):
    named = {"__kind__": kind, "class": name, "args": [str(tmp_path / "made")]}
    bundle = bundle_of(steps=[step("SetField", output_field="note", value=named)])
    with pytest.raises(InputError, match=f"names {name}, which is none"):
        mx2onnx.Forecaster(bundle)
    assert not list(tmp_path.glob("made*"))


def test_a_damaged_transformation_is_bad_input(bundle_of):
    with pytest.raises(InputError, match=r"input_transform\.json cannot be read"):
        mx2onnx.Forecaster(bundle_of(steps=[step("RemoveFields", fields=1)]))


def test_without_the_extra_the_message_names_it(bundle_of, monkeypatch):
    bundle = bundle_of()
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(mx2onnx.MissingDependencyError, match=r"pandas.*cpu,forecast"):
        mx2onnx.Forecaster(bundle)


def test_the_steps_that_gluonts_keeps_with_its_estimators_need_no_mxnet(bundle_of, series):
    fourier = step("FourierDateFeatures", "gluonts.mx.model.deepvar._estimator", freq="dayofweek")
    as_a_class = step("DayOfWeek", "gluonts.time_feature._base")  # As before GluonTS 0.11.
    fields = {"start_field": "start", "target_field": "target", "output_field": "time"}
    steps = [
        step("AddTimeFeatures", time_features=[fourier, as_a_class], pred_length=2, **fields),
        step("BroadcastTo", "gluonts.mx.model.tft._transform", field="time", ext_length=2),
    ]
    code = "import sys; sys.modules['mxnet'] = None; from mx2onnx.cli import main; main()"
    command = [sys.executable, "-c", code, "run", bundle_of(steps=steps), "--data", series]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stderr, done.stdout.split()[-1]) == ("", "007,2021-03-04,2.0,2.0,2.0")

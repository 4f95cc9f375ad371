"""GluonTS's folders. verify/test_gluonts.py compares forecasts with GluonTS's own."""

import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mx2onnx
from mx2onnx import InputError
from tests.checkpoints import dense, listed, save, verified, weights_for
from tests.predictors import generator, step

STEPS = [
    step("AddAgeFeature", output_field="age"),
    step("VstackFeatures", output_field="time_feat", input_fields=["age", "feat_dynamic_real"]),
    step(
        "InstanceSplitter",
        target_field="target",
        is_pad_field="is_pad",
        past_length=9,
        future_length=2,
        time_series_fields=["time_feat"],
    ),
]


@pytest.fixture
def folder(mx, tmp_path):
    """The second input is not read, and only the weights tell the width of the third."""
    past, future = mx.sym.var("data0"), mx.sym.var("data2")
    net = mx.sym.broadcast_add(dense(future, 1, "fc", flatten=False).sum(2), past.mean(1, True))
    weights = weights_for(net, {"data0": (1, 9), "data2": (1, 2, 3)})
    folder = save(tmp_path / "predictor", net, weights, "prediction_net").parent
    names = ["past_target", "past_is_pad", "future_time_feat"]
    (folder / "parameters.json").write_text(json.dumps({"input_names": names}))
    (folder / "input_transform.json").write_text(json.dumps(step("Chain", transformations=STEPS)))
    return folder


@pytest.mark.filterwarnings("error::mx2onnx.Mx2onnxWarning")
def test_inputs_get_their_names_and_lengths(folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "model", "gztar", folder)
    inputs = listed(verified(archive, tmp_path / "out").inputs)
    assert inputs == "past_target:float32[batch,9] future_time_feat:float32[batch,2,3]"
    assert mx2onnx.verify(tmp_path / "out", source=folder).passed
    assert (tmp_path / "out/input_transform.json").is_file()


@pytest.mark.parametrize(
    ("inputs", "first"),
    [
        (["past_target[batch,n]"], "past_target:float32[batch,n]"),
        (["data0[n,9]", "data2[n,2,3]"], "data0:float32[n,9]"),
    ],
)
def test_the_user_has_the_last_word(folder, inputs, first):
    assert str(mx2onnx.inspect(folder, inputs=inputs).inputs[0]) == first


def test_two_widths_of_which_the_weights_tell_only_the_sum(mx, folder, tmp_path):
    net = dense(mx.sym.concat(mx.sym.var("data0"), mx.sym.var("data1").sum(1)), 1, "fc")
    save(folder, net, weights_for(net, {"data0": (1, 3), "data1": (1, 2, 4)}), "prediction_net")
    (folder / "parameters.json").write_text(
        '{"input_names": ["feat_static_real", "future_time_feat"]}'
    )
    with pytest.raises(InputError, match="a number in place of feat_static_real_size"):
        mx2onnx.convert(folder, tmp_path / "out")
    bundle = mx2onnx.convert(folder, tmp_path / "out", inputs=["feat_static_real[batch,3]"])
    assert mx2onnx.Bundle.open(bundle).piece().inputs[1].shape == ["batch", 2, 4]


def test_a_folder_without_a_graph_gets_the_lines_that_export_one(folder):
    (folder / "prediction_net-symbol.json").unlink()
    for named in (folder, folder / "prediction_net-0000.params"):
        with pytest.raises(InputError, match="as_symbol_block_predictor"):
            mx2onnx.convert(named)


JSON = st.recursive(
    st.none() | st.integers(-2, 9) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
@settings(max_examples=80, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data(), JSON)
def test_any_value_in_the_files_is_read_or_refused(folder, data, value):
    steps = json.loads(json.dumps(STEPS))
    levels = generator("Quantile", quantiles=["0.5"])
    names = ["past_target", "past_is_pad", "future_time_feat"]
    parameters = {"input_names": names, "forecast_generator": levels, "freq": "D"}
    steps_and_levels = [*steps, levels]
    place = data.draw(
        st.sampled_from(
            [parameters, *steps_and_levels, *(each["kwargs"] for each in steps_and_levels)]
        )
    )
    place[data.draw(st.sampled_from(list(place)))] = value
    (folder / "parameters.json").write_text(json.dumps(parameters))
    (folder / "input_transform.json").write_text(json.dumps(step("Chain", trans=steps)))
    try:
        assert len(mx2onnx.inspect(folder).inputs) == 2
    except InputError as error:
        assert "parameters.json" in str(error) or "does not fit" in str(error)


def test_the_default_forecaster_needs_no_flags(shared, tmp_path):
    bundle = mx2onnx.convert(shared / "as-saved/gluonts-deepar", tmp_path / "out")
    shapes = {spec.name: spec.shape[1:] for spec in mx2onnx.Bundle.open(bundle).piece().inputs}
    assert (shapes["past_time_feat"], shapes["future_time_feat"]) == ([745, 5], [6, 5])

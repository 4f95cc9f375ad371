"""Calibrated int8, on graphs from the builder."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from mx2onnx import InputError
from mx2onnx.bundle import TensorSpec
from mx2onnx.commands.optimize.calibration import quantize_calibrated
from mx2onnx.graph.passes.int8 import quantize_filters
from mx2onnx.graph.passes.matching import constant
from mx2onnx.runtime.backend import open_graph
from mx2onnx.runtime.data import open_data
from tests.transforms.graphs import build, operators, run, weight

ROWS = np.random.default_rng(0).standard_normal((24, 8, 10, 12), np.float32)


def calibrated(body, rows=ROWS, batch="batch"):
    shape = [batch, *rows.shape[1:]]
    model = build(body, x=shape)
    data = open_data([TensorSpec(name="x", dtype="float32", shape=shape)], {"x": rows})
    return model, quantize_calibrated(model, data)


def conv(g, x, outputs=8, group=1):
    filters = weight(g, outputs, x.sizes[1] // group, 3, 3)
    return g.Conv(x, filters, weight(g, outputs), pads=[1] * 4, group=group)


def residual(g, x):
    x = g.MaxPool(g.Relu(conv(g, x)), kernel_shape=[2, 2])
    x = g.Relu(x + conv(g, g.Clip(conv(g, x, group=8), 0, 6)))
    x = g.Concat(g.LeakyRelu(conv(g, x)), x, axis=1)
    x = g.Flatten(g.GlobalAveragePool(conv(g, x)))
    return g.Gemm(x, weight(g, 20, 8), transB=1)


def test_every_layer_but_the_last_runs_on_integers(tmp_path):
    original, (model, _, report) = calibrated(residual)
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} == {""}
    assert "QuantizeLinear" not in operators(original)
    saving = {"optimized_model_filepath": str(tmp_path / "run.onnx")}
    open_graph(proto.SerializeToString(), attributes=saving)
    kernels = Counter(node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node)
    assert (kernels["QLinearConv"], kernels["QuantizeLinear"], kernels["Gemm"]) == (5, 1, 1)
    assert 0 < report.errors["out0"] < 0.05


def test_the_error_is_that_on_rows_that_calibration_did_not_see():
    rows = ROWS.copy()
    rows[1::4] *= 20
    _, (_, _, report) = calibrated(residual, rows)
    assert (report.rows, report.compared, report.held_out) == (18, 6, True)
    assert "out0 is off by" in report.problem


def test_few_rows_are_all_used_and_repeats_in_a_fixed_batch_do_not_count():
    _, (_, _, report) = calibrated(residual, ROWS[:5], batch=4)
    assert (report.rows, report.compared, report.problem) == (5, 5, None)
    assert report.same_top_class["out0"] <= 5
    assert "too few to hold any out" in report.notes()[0]


def test_a_detector_is_judged_before_its_boxes_are_ranked():
    def detector(g, x):
        scores = g.Flatten(conv(g, g.Relu(conv(g, x))))
        return g.node("TopK", scores, [50], outputs=2)[1]

    _, (model, rewrites, report) = calibrated(detector)
    ((name, error),) = report.errors.items()
    assert name.endswith("before ranking") and 0 < error < 0.05
    assert rewrites["layers calibrated"] == 1
    assert [each.shape for each in run(model, {"x": ROWS})] == [(24, 50)]


def test_an_inner_result_may_be_an_output_and_a_large_dense_layer_is_quantized():
    def body(g, x):
        inner = g.Relu(conv(g, x))
        wide = g.Relu(g.Gemm(g.Flatten(inner), weight(g, 512, 960), weight(g, 512), transB=1))
        return [inner, g.Gemm(wide, weight(g, 4, 512), transB=1)]

    _, (model, rewrites, report) = calibrated(body)
    assert rewrites["layers calibrated"] == 2
    assert [value.name for value in model.graph.outputs] == ["out0", "out1"]
    assert max(report.errors.values()) < 0.05 and list(report.same_top_class) == ["out1"]


def test_a_filter_that_is_switched_off_keeps_its_bias():
    filters = np.float32([1, 1e-12, 0]).reshape(3, 1, 1, 1).repeat(8, 1) / 8
    _, (model, _, _) = calibrated(
        lambda g, x: g.Conv(x, g.constant(filters), g.constant([0, 1, 1], "f4"))
    )
    np.testing.assert_allclose(run(model, {"x": ROWS})[0][:, 1:], 1, atol=0.02)


@pytest.mark.parametrize(("channels", "kernel"), [(3, 3), (6, 3), (16, 3), (16, 1)])
def test_the_brightest_image_does_not_saturate(channels, kernel):
    filters = np.random.default_rng(0).uniform(0.5, 1, (16, channels, kernel, kernel)).astype("f4")
    filters[1] *= -1
    filters[2, 1::2] = 0
    steps, _ = quantize_filters(filters, np.zeros(16))
    pairs = np.moveaxis(steps, 1, -1).reshape(16, -1).astype(int)
    pairs = pairs[:, :-1] + pairs[:, 1:]
    assert abs(pairs[:, :: 1 if channels % 2 else 2]).max() * 255 < 2**15
    assert steps.max() == (64 if channels % 2 else 127)
    white = np.ones((1, channels, 8, 8), "f4")
    _, (model, _, report) = calibrated(lambda g, x: g.Conv(x, g.constant(filters)), white)
    assert any(
        np.array_equal(constant(node.inputs[0]), steps) for node in model.graph if node.inputs
    )
    assert report.errors["out0"] < 0.02


def test_nan_cannot_calibrate():
    rows = ROWS.copy()
    rows[4, 3, 2, 5] = np.nan
    with pytest.raises(InputError, match="NaN"):
        calibrated(residual, rows)

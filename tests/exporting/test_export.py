import numpy as np
import onnx
import pytest

import mx2onnx
from mx2onnx.commands.export import piece
from mx2onnx.errors import InputError, UnsupportedError
from tests.checkpoints import CNN_SHAPE, dense, save_seeded, small_cnn

FIXED = ["data[2,3,8,8]"]


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cnn")
    source = save_seeded(folder / "source", small_cnn(), data=CNN_SHAPE)
    return mx2onnx.convert(source, folder / "bundle", inputs=["data[batch,3,height,width]"])


def assert_like_bundle(exported, bundle, within=1e-5, **inputs):
    for got, want in zip(exported(**inputs), mx2onnx.Session(bundle).run(inputs), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, atol=within * np.abs(want).max())


def test_a_piece_becomes_one_file(cli, demo_bundle, tmp_path):
    outcome = cli("export", demo_bundle, "--piece", "encoder", "-o", tmp_path / "out/one.onnx")
    assert outcome.status == 0, outcome
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["one.onnx"]
    onnx.checker.check_model(tmp_path / "out/one.onnx", full_check=True)


@pytest.mark.parametrize(
    ("opset", "ir_version"), [(11, 6), (12, 7), (13, 7), (15, 8), (17, 8), (19, 9), (21, 10)]
)
def test_an_opset_has_the_ir_version_of_its_time(cnn, export, noise, opset, ir_version):
    exported = export(cnn, opset=opset)
    assert [each.version for each in exported.model.opset_import] == [opset]
    assert exported.model.ir_version == ir_version
    assert_like_bundle(exported, cnn, data=noise(3, 3, 9, 7))


@pytest.mark.parametrize("name", ["encoder", "one_step_ahead_decoder", "translator_decoder"])
def test_a_transformer_goes_down_to_opset_11(demo_bundle, export, name):
    exported = export(demo_bundle, piece=name, opset=11)
    assert max(exported.report.errors.values()) < 1e-4


def test_fixed_sizes_fold_all_that_they_decide(mx, bundle_of, export, noise):
    features = mx.sym.Dropout(small_cnn().get_internals()["act_output"])
    steps = mx.sym.contrib.arange_like(features, axis=3).reshape((1, 1, 1, -1))
    symbol = mx.sym.broadcast_add(features, steps).reshape((0, -3, 0))
    bundle = bundle_of(symbol, "data[batch,3,height,width]", data=CNN_SHAPE)
    assert {"Shape", "Range"} <= set(export(bundle).operators)
    exported = export(bundle, inputs=FIXED)
    assert exported.operators == ["Conv", "Relu", "Add", "Reshape"]
    assert exported.report.outputs[0].endswith("float32[2,24,6]")
    assert_like_bundle(exported, bundle, data=noise(*CNN_SHAPE))


@pytest.mark.parametrize("align_corners", [True, False])
def test_a_free_bilinear_resize_is_one_resize(mx, bundle_of, export, noise, align_corners):
    resized = mx.sym.contrib.BilinearResize2D(
        mx.sym.var("data"), height=11, width=5, align_corners=align_corners
    )
    bundle = bundle_of(resized, "data[batch,3,height,width]", data=CNN_SHAPE)
    exported = export(bundle)
    assert exported.operators.count("Resize") == 1 and len(exported.operators) < 5
    assert_like_bundle(exported, bundle, data=noise(2, 3, 4, 9))


def test_a_fixed_volume_is_pooled_with_a_window(mx, bundle_of, export, noise):
    pooled = mx.sym.Pooling(mx.sym.var("data"), global_pool=True, pool_type="avg")
    bundle = bundle_of(pooled, "data[batch,3,frames,h,w]", data=(2, 3, 4, 5, 6))
    assert export(bundle).operators == ["GlobalAveragePool"]
    exported = export(bundle, inputs=["data[2,3,4,5,6]"])
    assert exported.operators == ["AveragePool"]
    assert_like_bundle(exported, bundle, data=noise(2, 3, 4, 5, 6))


def test_what_an_opset_lacks_is_named_with_the_lowest_that_has_it(mx, bundle_of, export, tmp_path):
    sampled = mx.sym.BilinearSampler(mx.sym.var("data"), mx.sym.var("grid"), name="warp")
    bundle = bundle_of(
        sampled, "data[1,3,8,8]", "grid[1,2,4,4]", data=(1, 3, 8, 8), grid=(1, 2, 4, 4)
    )
    with pytest.raises(UnsupportedError, match=r"(?s)GridSample needs opset 16.*warp.*`opset=16`"):
        export(bundle, opset=13)
    assert not (tmp_path / "one.onnx").exists()
    export(bundle, opset=16)


def test_uint8_is_cast_in_the_graph(cnn, export):
    pixels = np.random.default_rng(0).integers(256, size=CNN_SHAPE, dtype=np.uint8)
    exported = export(cnn, inputs=["data:uint8[2,3,8,8]"])
    (wanted,) = mx2onnx.Session(cnn).run({"data": pixels.astype(np.float32)})
    np.testing.assert_allclose(exported(data=pixels)[0], wanted, atol=1e-4)


def test_float16_keeps_float32_at_both_ends(cnn, export, noise):
    exported = export(cnn, precision="float16")
    halves = [w for w in exported.model.graph.initializer if w.data_type == w.FLOAT16]
    assert len(halves) == 4
    assert_like_bundle(exported, cnn, 1e-2, data=noise(*CNN_SHAPE))


def test_float16_leaves_what_would_overflow(mx, bundle_of, export, noise):
    large = dense(dense(mx.sym.var("data"), 8, "first") * 1e6, 8, "large")
    bundle = bundle_of(dense(large * 1e-6, 8, "last"), "data[batch,8]", data=(2, 8))
    exported = export(bundle, precision="float16")
    types = {w.name: w.data_type for w in exported.model.graph.initializer}
    layers = [types[n.input[1]] for n in exported.model.graph.node if n.op_type == "Gemm"]
    assert layers == [onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16]
    assert any("kept in float32" in note and "large" in note for note in exported.report.notes)
    assert_like_bundle(exported, bundle, 1e-2, data=noise(2, 8))


def test_int8_is_calibrated_in_qdq_form(mx, bundle_of, export, noise):
    symbol = mx.sym.var("data")
    for index in range(3):
        symbol = mx.sym.relu(
            mx.sym.Convolution(symbol, kernel=(3, 3), num_filter=8, name=f"c{index}")
        )
    bundle = bundle_of(symbol, "data[batch,3,8,8]", data=CNN_SHAPE)
    data = {"data": noise(40, 3, 8, 8)}
    exported = export(bundle, precision="int8", data=data, opset=13)
    assert {"QuantizeLinear", "DequantizeLinear"} <= set(exported.operators)
    assert_like_bundle(exported, bundle, 0.1, data=data["data"][:4])
    with pytest.raises(InputError, match="need `data=`"):
        export(bundle, precision="int8")
    with pytest.raises(InputError, match="`opset=13`"):
        export(bundle, precision="int8", data=data, opset=11)


def test_a_model_that_samples_is_compared_and_left_unseeded(mx, bundle_of, export, noise):
    data = mx.sym.var("data")
    bundle = bundle_of(data + mx.sym.random.normal_like(data), "data[batch,8]", data=(2, 8))
    nodes = export(bundle, opset=11).model.graph.node
    (draw,) = (node for node in nodes if node.op_type.startswith("Random"))
    assert "seed" not in [attribute.name for attribute in draw.attribute]


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_wrong_export_replaces_nothing(cli, cnn, tmp_path, monkeypatch, precision):
    def without_relu(model):
        next(node for node in model.graph if node.op_type == "Relu").op_type = "Identity"

    monkeypatch.setattr(piece, "make_plain", without_relu)
    (file := tmp_path / "one.onnx").write_bytes(b"older")
    outcome = cli("export", cnn, "-o", file, "--force", "--precision", precision)
    assert outcome.status == 1 and "was not kept" in outcome.out
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == b"older"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--opset", "10"], "from 11 to 21"),
        (["--precision", "int4"], "float16"),
        (["--input", "image[1,3,8,8]"], "not an input"),
        (["--input", "data[1,3,8]"], "has 3 axes, not 4"),
        (["--input", "data[1,4,8,8]"], "changes axis 1"),
        (["--input", "data[1,3,1,1]"], "runs on no generated inputs"),
        (["--beam", "2"], "for a whole translator"),
        (["--mean", "1"], "are for images"),
    ],
)
def test_bad_options_write_nothing(cli, cnn, tmp_path, flags, message):
    outcome = cli("export", cnn, "-o", tmp_path / "one.onnx", *flags)
    assert outcome.status == 2 and message in " ".join(outcome.err.split())
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(cli, cnn, tmp_path):
    (file := tmp_path / "one.onnx").write_bytes(b"older")
    assert cli("export", cnn, "-o", file).status == 2 and file.read_bytes() == b"older"
    graph = (cnn / "model.onnx").read_bytes()
    assert cli("export", cnn, "-o", cnn / "model.onnx", "--force").status == 2
    assert (cnn / "model.onnx").read_bytes() == graph

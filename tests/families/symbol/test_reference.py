"""Verifying a converted checkpoint."""

import shutil

import numpy as np
import onnx
import pytest

import mx2onnx
from mx2onnx import InputError
from mx2onnx.parity.bundle_comparison import BundleComparison
from tests.checkpoints import CNN_SHAPE, dense, save, save_seeded, small_cnn, verified, weights_for


def samples_for(tmp_path, net, inputs, **shapes):
    bundle = mx2onnx.convert(save_seeded(tmp_path, net, **shapes), tmp_path / "out", inputs=inputs)
    assert mx2onnx.verify(bundle).passed
    return [sample.inputs for sample in BundleComparison(bundle).reference.samples("model")]


def change_weight(bundle, name):
    model = onnx.load(bundle / "model.onnx")
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * 1.1, name))
    onnx.save(model, bundle / "model.onnx")


@pytest.fixture
def cnn(tmp_path):
    model = save_seeded(tmp_path / "net", small_cnn(), data=CNN_SHAPE)
    return mx2onnx.convert(model, tmp_path / "out")


@pytest.mark.parametrize("weight", ["conv_bias", "bn_moving_var", "fc_weight"])
def test_a_changed_weight_fails(cnn, cli, weight):
    change_weight(cnn, weight)
    outcome = cli("verify", cnn)
    assert outcome.status == 1 and "MISMATCH" in outcome.out


def test_each_free_size_takes_two_values_that_no_other_has(tmp_path):
    first, second = (
        s["data"].shape for s in samples_for(tmp_path, small_cnn(), (), data=CNN_SHAPE)
    )
    assert [a != b for a, b in zip(first, second, strict=True)] == [True, False, True, True]
    assert first[2] != first[3] and second[2] != second[3]


def test_ids_are_valid_and_lengths_are_ragged(mx, tmp_path):
    ids = mx.sym.var("data").astype("int32").transpose()
    vectors = mx.sym.Embedding(ids, input_dim=1000, output_dim=2)
    net = mx.sym.SequenceLast(vectors, mx.sym.var("length"), use_sequence_length=True)
    for sample in samples_for(tmp_path, net, ["data[batch,seq]"], data=(2, 3), length=(2,)):
        tokens, lengths = sample["data"], sample["length"]
        assert (tokens == tokens.round()).all() and tokens.min() >= 0 and 500 < tokens.max() < 1000
        assert 1 <= lengths.min() < lengths.max() == tokens.shape[1]


def test_berts_valid_length_is_ragged(shared, tmp_path):
    bundle = mx2onnx.convert(shared / "cases/reported/mxnet-20000", tmp_path / "out")
    for sample in BundleComparison(bundle).reference.samples("model"):
        tokens, types, lengths = sample.inputs.values()
        assert set(types.flat) == {0, 1} and 1 <= lengths.min() < lengths.max() == tokens.shape[1]


def test_regions_lie_in_their_images(mx, tmp_path):
    net = mx.sym.ROIPooling(mx.sym.var("data"), mx.sym.var("rois"), (2, 2), spatial_scale=0.5)
    for sample in samples_for(tmp_path, net, ["data[batch,2,8,8]"], data=(1, 2, 8, 8), rois=(1, 5)):
        index, corners = sample["rois"][:, 0], sample["rois"][:, 1:]
        assert set(index) <= set(range(len(sample["data"])))
        assert (corners[:, :2] < corners[:, 2:]).all() and corners.max() <= 16


@pytest.mark.filterwarnings("ignore:Only some sizes")
@pytest.mark.parametrize("sides", [(37, 37), (112, 96)])
def test_sizes_are_found_that_a_flattening_accepts(mx, tmp_path, sides):
    net = dense(mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=1), 2, "fc")
    for sample in samples_for(tmp_path, net, (), data=(1, 1, *sides)):
        assert np.prod(np.subtract(sample["data"].shape[2:], 2)) == np.prod(np.subtract(sides, 2))


@pytest.mark.filterwarnings("ignore:Only some sizes")
def test_two_images_each_get_a_size_of_their_own(mx, tmp_path):
    def features(name, side):
        image = mx.sym.var(name)
        strided = mx.sym.Convolution(image, kernel=(9, 9), stride=(8, 8), num_filter=1)
        return strided.reshape((1, 1, side, side))

    net = mx.sym.broadcast_add(features("template", 3).sum(), features("scene", 10))
    shapes = {"template": (1, 1, 25, 25), "scene": (1, 1, 81, 81)}
    sample, _ = samples_for(tmp_path, net, (), **shapes)
    assert [(sample[name].shape[2] - 1) // 8 for name in shapes] == [3, 10]


@pytest.mark.slow
def test_mxnet_is_never_given_a_size_that_a_reshape_does_not_divide(mx, tmp_path):
    net = mx.sym.exp(mx.sym.var("data").reshape((0, -1, 4), name="groups"))
    sizes = [s["data"].shape[1] for s in samples_for(tmp_path, net, ["data[batch,n]"], data=(1, 4))]
    assert len(set(sizes)) == 2 and not any(size % 4 for size in sizes)
    with pytest.raises(InputError, match=r"node groups cannot reshape \[1, 7\]"):
        mx2onnx.verify(tmp_path / "out", inputs={"data": np.ones((1, 7))})


def test_given_inputs_are_used(cnn, tmp_path, cli):
    np.savez(tmp_path / "x.npz", data=np.ones((1, 3, 5, 6)))
    assert mx2onnx.verify(cnn, inputs=tmp_path / "x.npz").pieces[0].cases == ["given inputs"]
    outcome = cli("run", cnn, "--data", tmp_path / "x.npz", "-o", tmp_path / "y.npz")
    assert outcome.out == "softmax_output:float32[1,5]\n"
    assert np.load(tmp_path / "y.npz")["softmax_output"].sum() == pytest.approx(1)


@pytest.mark.parametrize("source", ["", "net", "net-symbol.json", "net-0000.params"])
def test_moved_files_are_found_at_the_converted_epoch(mx, cnn, tmp_path, source):
    moved = shutil.move(tmp_path / "net", tmp_path / "moved")
    later = {name: 2 * w for name, w in weights_for(small_cnn(), {"data": CNN_SHAPE}).items()}
    save(moved, small_cnn(), later, epoch=7)
    with pytest.raises(InputError, match="`source=`"):
        mx2onnx.verify(cnn)
    assert mx2onnx.verify(cnn, source=moved / source).passed
    assert not mx2onnx.verify(cnn, source=moved / "net-0007.params").passed


def test_float16_is_compared_in_float32_and_says_so(mx, tmp_path):
    net = dense(mx.sym.var("data").astype("float16"), 3, "fc").astype("float32")
    verified(save_seeded(tmp_path, net, "float16", data=(2, 4)), tmp_path / "out")
    assert "ran in float32" in mx2onnx.verify(tmp_path / "out").notes[0]
    change_weight(tmp_path / "out", "fc_weight")
    assert not mx2onnx.verify(tmp_path / "out").passed


def test_float64_is_held_to_float32s_tolerance_only_after_a_warning(mx, tmp_path):
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(2,), num_filter=2)
    with pytest.warns(mx2onnx.Mx2onnxWarning, match="losing precision"):
        verified(save_seeded(tmp_path, net, "float64", data=(1, 2, 5)), tmp_path / "conv")
    net = dense(mx.sym.var("data"), 3, "fc")
    verified(save_seeded(tmp_path, net, "float64", data=(1, 2)), tmp_path / "fc")
    assert BundleComparison(tmp_path / "fc").reference.precision == "float64"

"""Which weights a checkpoint gets, and what happens when they are not its own."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.graph import writer
from tests.checkpoints import CNN_SHAPE, dense, save, save_seeded, small_cnn, verified, weights_for


@pytest.fixture
def weights():
    return weights_for(small_cnn(), {"data": CNN_SHAPE})


def test_every_missing_or_misshapen_weight_is_listed(mx, tmp_path, weights):
    del weights["aux:bn_moving_var"], weights["arg:fc_bias"]
    weights["arg:conv_weight"] = mx.nd.ones((4, 3, 5, 5))
    weights["arg:bn_gamma"] = mx.nd.ones(7)
    weights["arg:fc_weight"] = mx.nd.ones((9, 4))
    with pytest.raises(InputError) as refused:
        mx2onnx.convert(save(tmp_path, small_cnn(), weights), tmp_path / "out")
    assert str(refused.value).splitlines()[:6] == [
        "net-0000.params does not hold the weights of net-symbol.json",
        "  missing     bn_moving_var [4]",
        "  missing     fc_bias [5]",
        "  misshapen   conv_weight is [4,3,5,5], but Convolution node conv needs [4,?,3,3]",
        "  misshapen   bn_gamma is [7], but BatchNorm node bn needs [4]",
        "  misshapen   fc_weight is [9,4], but FullyConnected node fc needs [5,?]",
    ]


def test_a_symbol_without_its_weights_says_so(tmp_path):
    with pytest.raises(InputError, match=r"no \.params file(.|\n)*conv_weight(.|\n)*`params=`"):
        mx2onnx.convert(save(tmp_path, small_cnn()), tmp_path / "out")


def test_a_missing_gluon_parameter_is_not_taken_for_an_input(mx, tmp_path):
    net = dense(mx.sym.var("data"), 3, "fc")
    scale = mx.gluon.Parameter("scale", shape=(1, 3)).var()
    model = save(tmp_path, mx.sym.broadcast_mul(net, scale), weights_for(net, {"data": (2, 4)}))
    with pytest.raises(InputError, match="missing     scale"):
        mx2onnx.convert(model, tmp_path / "out")


def test_unused_weights_stay_out(mx, tmp_path, weights):
    model = save(tmp_path, small_cnn(), weights | {"arg:old_head_weight": mx.nd.ones(3)})
    with pytest.warns(Mx2onnxWarning, match="1 weight .* old_head_weight"):
        verified(model, tmp_path / "out")
    kept = {tensor.name for tensor in onnx.load(tmp_path / "out/model.onnx").graph.initializer}
    assert kept == {key[4:] for key in weights}


def test_the_latest_epoch_is_taken_unless_one_is_named(mx, tmp_path):
    net = dense(mx.sym.var("data"), 1, "fc", no_bias=True)
    for epoch in 2, 10, 9:
        save(tmp_path, net, {"arg:fc_weight": mx.nd.full((1, 1), epoch)}, epoch=epoch)

    def epoch_of(model, **options):
        bundle = mx2onnx.convert(model, tmp_path / "out", force=True, **options)
        return mx2onnx.Session(bundle).run({"data": [[1]]})[0].item()

    with pytest.warns(Mx2onnxWarning, match=r"net-0010\.params, the latest of 3"):
        assert epoch_of(tmp_path / "net") == 10
    assert epoch_of(tmp_path / "net-0002.params") == 2
    assert epoch_of(tmp_path, params=tmp_path / "net-0009.params") == 9


def test_sparse_weights(mx, tmp_path):
    table = mx.sym.var("table_weight", stype="row_sparse")
    net = mx.sym.Embedding(mx.sym.var("data"), table, input_dim=6, output_dim=2, sparse_grad=True)
    rows = mx.nd.array(np.arange(12).reshape(6, 2) * (np.arange(6) % 2)[:, None])
    sparse = rows.tostype("row_sparse")
    sparse.wait_to_read()  # MXNet would write its sizes before it knows them.
    model = save(tmp_path, net, {"arg:table_weight": sparse})
    verified(model, tmp_path / "out", inputs=["data[n,9]"])


def test_weights_beyond_protobufs_limit_go_beside_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_EMBEDDED_LIMIT", 100)
    verified(save_seeded(tmp_path, small_cnn(), data=CNN_SHAPE), tmp_path / "out")
    assert (tmp_path / "out" / writer.WEIGHTS_FILE).stat().st_size > 100


def test_weights_in_an_npz_as_mxnet_2_saves_them(tmp_path, weights):
    model = save(tmp_path, small_cnn())
    with (tmp_path / "net-0000.params").open("wb") as file:
        np.savez(file, **{name: array.asnumpy() for name, array in weights.items()})
    verified(tmp_path / "net-0000.params", tmp_path / "out")
    np.savez(tmp_path / "objects.npz", conv_weight=np.array([None]))
    np.savez(tmp_path / "text.npz", conv_weight=np.array(["a"]))
    np.savez(tmp_path / "brain.npz", conv_weight=np.zeros(2, [("bfloat16", "u2")]))
    for name, cause in (("objects", "cannot read"), ("text", "not one of"), ("brain", "bfloat16")):
        with pytest.raises(InputError, match=cause):
            mx2onnx.convert(model, tmp_path / name, params=tmp_path / f"{name}.npz")


def test_the_advice_for_bfloat16_runs_as_it_is_printed(mx, cli, tmp_path, weights, monkeypatch):
    monkeypatch.chdir(tmp_path)
    narrow = {k: mx.nd.amp_cast(v, np.dtype([("bfloat16", "u2")])) for k, v in weights.items()}
    model = save(tmp_path, small_cnn(), narrow)
    first, *snippet, last = cli("convert", model).err.splitlines()
    assert "holds bfloat16 weights" in first
    assert last == "Then name that file with --params."
    # In a new process, since this one has already made numpy fit for MXNet.
    subprocess.run([sys.executable, "-c", "\n".join(snippet)], check=True)
    verified(model, "out", params="wide.params")


def test_renamed_weights_find_their_symbol(tmp_path, weights):
    save(tmp_path, small_cnn(), weights)
    best = (tmp_path / "net-0000.params").rename(tmp_path / "net-best.params")
    verified(best, tmp_path / "out")

"""The saved cases and the real symbols."""

import json
import subprocess
import sys

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError
from mx2onnx.bundle import Bundle
from tests.checkpoints import listed, save, save_seeded, verified, weights_for

WITHOUT_MXNET = (
    "import runpy, sys; sys.modules['mxnet'] = None; sys.argv.pop(0); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def test_every_saved_case_agrees_without_mxnet(shared):
    folders = [shared / "cases", shared / "open-cases/values", shared / "open-cases/checkpoints"]
    count = sum(len(list(folder.rglob("case.json"))) for folder in folders)
    command = [sys.executable, "-c", WITHOUT_MXNET, shared / "check_cases.py", *folders]
    done = subprocess.run(command, capture_output=True, text=True)
    assert f"{count}/{count} cases agree" in done.stdout, done.stdout + done.stderr
    assert count >= 127


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
@pytest.mark.parametrize(
    ("case", "inputs"),
    [
        ("real/lenet-2015", "data:float32[batch,1,height,width]"),
        ("real/lffd-plate", "data:float32[batch,3,height,width]"),
        ("real/gluoncv-cifar-resnet20", "data:float32[batch,3,height,width]"),
        ("real/sagemaker-mnist-gluon", "data:float32[batch,784]"),
        ("reported/mxnet-18776", "data:float32[batch,seq]"),
    ],
)
@pytest.mark.slow
def test_a_real_checkpoint_needs_no_flags(shared, tmp_path, case, inputs):
    assert listed(verified(shared / "cases" / case, tmp_path / "out").inputs) == inputs


@pytest.mark.slow
def test_a_numpy_mode_checkpoint_verifies(shared, tmp_path):
    verified(shared / "cases/real/djl-deepfm", tmp_path / "out", inputs=["data[batch,34]"])


def seeded_params(mx, symbol_file, folder, **shapes):
    mx.nd.save(str(folder / "seeded.params"), weights_for(mx.sym.load(str(symbol_file)), shapes))
    return folder / "seeded.params"


def test_lstm_ptb_agrees_with_free_length_and_batch(mx, shared, tmp_path):
    model = shared / "symbols/lstm-ptb-symbol.json"
    piece = verified(
        model, tmp_path / "out", params=seeded_params(mx, model, tmp_path, data=(3, 2))
    )
    assert listed(piece.inputs) == "data:float32[seq,batch]"


def test_sockeye_gets_one_message_with_all_its_custom_operators(shared, tmp_path):
    model = shared / "symbols/sockeye-transformer-symbol.json"
    with pytest.raises(InputError, match=r"^3 operators in sockeye") as refused:
        mx2onnx.convert(model, tmp_path / "out")
    for node in json.loads(model.read_text())["nodes"]:
        if node["op"] == "Custom":
            assert f"Custom (op_type={node['attrs']['op_type']})" in str(refused.value)
            assert node["name"] in str(refused.value)


def test_an_unrolled_lstm_has_a_free_batch(mx, tmp_path):
    cells = mx.rnn.SequentialRNNCell()
    cells.add(mx.rnn.BidirectionalCell(mx.rnn.LSTMCell(3, "l_"), mx.rnn.GRUCell(3, "r_")))
    cells.add(mx.rnn.ResidualCell(mx.rnn.RNNCell(6, prefix="top_")))
    vectors = mx.sym.Embedding(mx.sym.var("data"), input_dim=20, output_dim=4)
    net, _ = cells.unroll(5, vectors, merge_outputs=True)
    piece = verified(save_seeded(tmp_path, net, data=(2, 5)), tmp_path / "out")
    assert (listed(piece.inputs), piece.outputs[0].shape) == (
        "data:float32[batch,5]",
        ["batch", 5, 6],
    )


def test_depth_meets_no_recursion_limit(mx, tmp_path):
    net = mx.sym.var("data")
    for _ in range(2 * sys.getrecursionlimit()):
        net = net + 1
    bundle = mx2onnx.convert(save(tmp_path, net), tmp_path / "out", inputs=["data[n]"])
    assert Bundle.open(bundle).piece().outputs[0].shape == ["n"]
    assert mx2onnx.Session(bundle).run({"data": np.zeros(1)})[0] == 2 * sys.getrecursionlimit()

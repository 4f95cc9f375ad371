"""`Trainer.save` for symbols, and for one graph of a bundle that has several."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.source.params import read_params
from mx2onnx.training import SGD, GraphLoss

TRANSLATOR = Path(__file__).parents[1] / "data/format-1/translator"
BATCH = {"data": np.arange(8, dtype="f4").reshape(2, 4), "labels": [0, 2]}


@pytest.fixture
def bundle(tmp_path, mx):
    """From an archive, and with a fixed gamma, which MXNet wants and no node reads."""
    dense = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="dense")
    symbol = mx.sym.BatchNorm(dense, name="norm")
    symbol.save(str(tmp_path / "m-symbol.json"))
    names = ["dense_bias", "norm_gamma", "norm_beta", "norm_moving_mean", "norm_moving_var"]
    arrays = {name: mx.nd.arange(1, 4) / (n + 1) for n, name in enumerate(names)}
    mx.nd.save(str(tmp_path / "m-0000.params"), arrays | {"dense_weight": mx.nd.eye(3, 4)})
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        for name in ("m-symbol.json", "m-0000.params"):
            archive.add(tmp_path / name, name)
    return mx2onnx.convert(tmp_path / "m.tar", tmp_path / "bundle", inputs=["data[batch,4]"])


def test_a_saved_symbol_verifies_without_its_original(bundle, tmp_path):
    trainer = mx2onnx.Trainer(bundle, optimizer=SGD(lr=0.1))
    trainer.train_step(BATCH)
    saved = trainer.save(tmp_path / "saved")
    (tmp_path / "m.tar").unlink()
    report = mx2onnx.verify(saved)
    assert (report.passed, report.replayed, report.notes) == (True, False, [])
    weight = read_params(saved / "model.params")["dense_weight"]
    assert (weight == trainer.weights()["dense_weight"]).all() and (weight != np.eye(3, 4)).any()


def test_saving_needs_the_bundle_that_was_read(bundle, tmp_path):
    alone = mx2onnx.Trainer(shutil.copy(bundle / "model.onnx", tmp_path / "alone.onnx"))
    with pytest.raises(mx2onnx.InputError, match=r"Trainer\.export"):
        alone.save(tmp_path / "saved")
    trainer = mx2onnx.Trainer(bundle)
    mx2onnx.convert(tmp_path / "m.tar", bundle, inputs=["data[2,4]"], force=True)
    with pytest.raises(mx2onnx.InputError, match="has changed since"):
        trainer.save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_a_piece_changes_the_weights_that_are_tied_to_it(tmp_path):
    trainer = mx2onnx.Trainer(TRANSLATOR / "src_embed.onnx", GraphLoss(), SGD(lr=1))
    (before,) = trainer.weights().values()
    trainer.train_step({"tokens": [[4, 5]]})
    (after,) = trainer.weights().values()
    saved = mx2onnx.Session(trainer.save(tmp_path / "saved"), piece="tgt_embed")
    assert (saved.run({"tokens": [[4]]})[0] == after[4]).all() and (after[4] != before[4]).all()


def test_a_recorded_block_is_verified_on_its_new_weights(tmp_path, mx):
    class Scaled(mx.gluon.nn.Block):
        def __init__(self):
            super().__init__()
            self.dense = mx.gluon.nn.Dense(3, in_units=4)

        def forward(self, data):
            return self.dense(data) / data.shape[1]

    (block := Scaled()).initialize(mx.init.Constant(0.5))
    bundle = mx2onnx.convert(block, tmp_path / "bundle", inputs=["data[batch,4]"])
    assert "block_outputs" in mx2onnx.inspect(bundle).sources
    trainer = mx2onnx.Trainer(bundle, optimizer=SGD(lr=1))
    trainer.train_step(BATCH)
    assert mx2onnx.verify(trainer.save(tmp_path / "saved")).passed

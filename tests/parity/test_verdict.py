"""A verdict binds the commands that use a bundle, and says no more than was shown."""

import pickle
import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx import verdict
from mx2onnx.errors import InputError, Mx2onnxWarning
from tests.checkpoints import dense, save_seeded
from tests.faults import becomes, edited


@pytest.fixture(scope="module")
def passed(demo_bundle, tmp_path_factory):
    folder = shutil.copytree(demo_bundle, tmp_path_factory.mktemp("passed") / "bundle")
    assert mx2onnx.verify(folder).passed
    return folder


@pytest.fixture
def translator(passed, tmp_path):
    return shutil.copytree(passed, tmp_path / "translator")


@pytest.fixture
def network(mx, tmp_path):
    symbol = mx.sym.relu(dense(mx.sym.var("data"), 4, "fc"))
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    np.savez(tmp_path / "x.npz", data=np.arange(8, dtype="f4").reshape(2, 4) - 4)
    return mx2onnx.convert(model, tmp_path / "network", inputs="data[batch,4]")


def test_a_translator_that_failed_is_refused(cli, translator, tmp_path):
    (text := tmp_path / "text").write_text("seven\n")
    commands = [
        ("translate", translator, "-i", text),
        ("score", translator, "--source", text, "--target", text),
    ]
    with edited(translator / "encoder.onnx", becomes("Less", "LessOrEqual")):
        for _ in range(2):  # The second opens a bundle that has failed.
            assert mx2onnx.verify(translator).verdict == "failed"
        for command in commands:
            refused = cli(*command)
            assert (refused.status, refused.out) == (2, "")
            assert "FAILED" in refused.err and "--ignore-verdict" in refused.err
            assert cli(*command, "--ignore-verdict").status == 0
        copy = pickle.loads(pickle.dumps(mx2onnx.Translator(translator, ignore_verdict=True)))
        assert copy.translate(["seven"])[0].text


def test_a_network_that_failed_is_refused(cli, network, tmp_path):
    commands = [
        ("run", network, "--data", tmp_path / "x.npz", "-o", tmp_path / "y.npz"),
        ("export", network, "-o", tmp_path / "one.onnx"),
    ]
    with edited(network / "model.onnx", becomes("Relu", "Elu")):
        assert mx2onnx.verify(network).verdict == "failed"
        for command in commands:
            refused = cli(*command)
            assert refused.status == 2 and "--ignore-verdict" in refused.err
            assert not command[-1].exists()
            assert cli(*command, "--ignore-verdict").status == 0 and command[-1].exists()
        for use in (mx2onnx.Forecaster, lambda bundle: mx2onnx.answer(bundle, "A line.")):
            with pytest.raises(InputError, match="FAILED"):
                use(network)
    with pytest.warns(Mx2onnxWarning, match=r"model\.onnx changed after it"):
        mx2onnx.Session(network)


def test_only_a_bundle_that_failed_is_hashed_on_opening(translator, monkeypatch):
    monkeypatch.delattr(verdict, "file_hash")
    assert mx2onnx.Translator(translator).translate(["seven"])[0].text == "sieben"

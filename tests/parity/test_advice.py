"""A bundle that is not proved gets advice that suits it, and following the advice works."""

import numpy as np
import pytest

import mx2onnx
from mx2onnx.errors import Give, NoReferenceError, naming_flags_of
from mx2onnx.gluon import loader
from tests.checkpoints import dense
from tests.sockeyes import save_sockeye


def refusal(bundle):
    """As a user of `convert` reads it."""
    with naming_flags_of("convert"), pytest.raises(NoReferenceError) as caught:
        mx2onnx.verify(bundle)
    return str(caught.value), caught.value.remedies


@pytest.fixture
def without_mxnet(monkeypatch):
    return lambda: monkeypatch.setattr(loader, "installed", lambda *packages: not packages)


def test_a_symbol_is_advised_to_record_outputs(mx, convert, without_mxnet, tmp_path, monkeypatch):
    bundle = convert(mx.sym.tanh(mx.sym.var("data")))
    without_mxnet()
    message, remedies = refusal(bundle)
    assert f"`mx2onnx verify {bundle} --inputs X.npz --outputs Y.npz`" in message
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).standard_normal((3, 4), "f4")
    np.savez("X.npz", x)
    np.savez("Y.npz", np.tanh(x))
    assert mx2onnx.verify(bundle, **{each.name: each.value for each in remedies}).passed


def test_a_model_that_only_samples_is_not_advised_to_record_outputs(mx, convert, without_mxnet):
    x = mx.sym.var("data")
    bundle = convert(x + mx.sym.random.normal_like(x))
    without_mxnet()
    message, remedies = refusal(bundle)
    assert "pip install" in message and "--outputs" not in message and not remedies


def test_sockeye_is_advised_to_expect_translations(tmp_path):
    save_sockeye(tmp_path / "model")
    message, remedies = refusal(mx2onnx.convert(tmp_path / "model", tmp_path / "bundle"))
    assert "pip install --no-deps sockeye" in message and "`verify --expect`" in message
    assert "--inputs" not in message and remedies == (Give("expect", to="verify"),)


def test_a_moved_model_is_asked_for(mx, convert, tmp_path):
    bundle = convert(dense(mx.sym.var("data"), 3, "fc"))
    (moved := tmp_path / "moved").mkdir()
    for file in tmp_path.glob("net-*"):
        file.rename(moved / file.name)
    message, remedies = refusal(bundle)
    assert "`verify --source`" in message and remedies == (Give("source", to="verify"),)
    assert mx2onnx.verify(bundle, source=moved).passed


def test_a_gap_carries_its_remedy(mx, tmp_path):
    repeated = mx.sym.broadcast_to(mx.sym.tanh(mx.sym.var("data")), (0, 777, 0))
    repeated.save(str(model := tmp_path / "net-symbol.json"))
    bundle = mx2onnx.convert(model, tmp_path / "bundle", inputs="data[batch,length,3]")
    report = mx2onnx.verify(bundle, fix_sizes=False)
    assert report.remedies == [Give("fix_sizes", True, to="verify")]
    assert mx2onnx.verify(bundle, **{each.name: each.value for each in report.remedies}).passed

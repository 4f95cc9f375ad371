"""Weights without a graph, with a zoo's name or the user's own block."""

import runpy
import sys

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError
from tests.checkpoints import dense, save, seed_block, weights_for

NETWORK = """
from mxnet.gluon import nn
from sizes import WIDTH

class Pair(nn.HybridBlock):
    def __init__(self, classes):
        super().__init__()
        with self.name_scope():
            self.right, self.left = nn.Dense(WIDTH, in_units=3), nn.Dense(WIDTH, in_units=3)
            self.head = nn.Dense(classes)

    def hybrid_forward(self, F, a, b, scale=2):
        return self.head(self.left(a) - scale * self.right(b))

def build(classes=2):
    return Pair(classes)

def number():
    return 1

if __name__ == "__main__":
    raise SystemExit("training")
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(mx, *shape):
    return mx.nd.array(np.random.default_rng(sum(shape)).normal(size=shape))


def assert_same(bundle, net, **inputs):
    (got,) = mx2onnx.Session(bundle).run({name: x.asnumpy() for name, x in inputs.items()})
    want = net(*inputs.values()).asnumpy()
    np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())


@pytest.fixture
def pair(mx, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/net.py").write_text(NETWORK)
    (tmp_path / "code/sizes.py").write_text("WIDTH = 4")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "code")
        net = runpy.run_path("code/net.py")["build"](5)
    del sys.modules["sizes"]
    seed_block(net, noise(mx, 2, 3), noise(mx, 2, 3)).save_parameters("w.params")
    return net


@pytest.mark.filterwarnings("ignore:save_params")
@pytest.mark.parametrize("saving", ["save_parameters", "save_params"])
def test_a_users_block(mx, cli, pair, saving):
    getattr(pair, saving)("w.params")
    outcome = cli("convert", "w.params", "--block", "code/net.py:build", "--classes", 5)
    assert (outcome.status, "PASSED" in outcome.out) == (0, True)
    assert_same("w-onnx", pair, data0=noise(mx, 2, 3), data1=-noise(mx, 2, 3))


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("code/net.py:build", r"misshapen   head.weight is \[5,4\], should be \[2,\?\]"),
        ("code/net.py", "Write FILE.py:FUNCTION"),
        ("code/gone.py:build", "does not exist"),
        ("code/net.py:other", "has no function other"),
        ("code/net.py:number", "must return a Block, not int"),
        ("code/net.py:Pair", "failed: TypeError"),
        (None, "`block='FILE.py:FUNCTION'`"),
    ],
)
def test_a_block_that_will_not_do(pair, tmp_path, block, message):
    with pytest.raises(InputError, match=message):
        mx2onnx.convert("w.params", "out", block=block)
    assert not (tmp_path / "out").exists()


def test_a_zoo_model_takes_its_classes_from_the_weights(mx, tmp_path, mirror):
    net = mx.gluon.model_zoo.vision.get_model("mobilenet0.25", classes=7)
    (tmp_path / "mobilenet0.25").mkdir()  # As a training run's folder.
    seed_block(net, noise(mx, 1, 3, 32, 32)).save_parameters("mobilenet0.25/best.params")
    bundle = mx2onnx.convert("mobilenet0.25", params="mobilenet0.25/best.params")
    assert_same(bundle, net, data=noise(mx, 2, 3, 40, 32))
    for name, keywords in (("mobilenet0.5", {}), ("mobilenet0.25", {"classes": 8})):
        with pytest.raises(InputError, match="does not hold the weights of Gluon's mobilenet"):
            mx2onnx.convert(name, "out", params="mobilenet0.25/best.params", **keywords)
    assert not mirror.requests


def test_a_checkpoint_goes_before_the_zoo_model_of_its_name(mx, tmp_path):
    net = dense(mx.sym.var("data"), 3, "fc")
    save(tmp_path, net, weights_for(net, {"data": (1, 2)}), prefix="alexnet")
    mx2onnx.convert("alexnet", params="alexnet-0000.params")
    with pytest.raises(InputError, match="`classes=` cannot be used"):
        mx2onnx.convert("alexnet", "out", classes=3)


def test_a_zoo_name_needs_weights_and_a_typo_is_no_zoo_name(pair):
    with pytest.raises(InputError, match="needs its weights as `params=`"):
        mx2onnx.convert("resnet18_v1")
    with pytest.raises(InputError, match="resnet19 is not a file"):
        mx2onnx.convert("resnet19", params="w.params")

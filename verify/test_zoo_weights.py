"""What GluonCV's training scripts save, converted by the model's name."""

import numpy as np
import pytest

import mx2onnx
from mx2onnx.gluon import vision
from mx2onnx.gluon.loader import load_mxnet
from tests.checkpoints import seeded
from verify.runtimes.models import GLUONCV

pytestmark = pytest.mark.filterwarnings("ignore")
BARE = {"pretrained_base": False}


def two_classes(net):
    net.initialize()
    net.reset_class(["cat", "dog"])
    return net


MODELS = {
    "resnet18_v1b": lambda zoo, name: zoo.get_model(name, classes=7),
    # Gluon's zoo has other layers under this name.
    "mobilenetv2_0.25": lambda zoo, name: zoo.get_model(name, classes=7),
    "yolo3_mobilenet0.25_voc": lambda zoo, name: two_classes(zoo.get_model(name, **BARE)),
    "yolo3_mobilenet0.25_custom": lambda zoo, name: zoo.get_model(name, classes=["a"], **BARE),
    "simple_pose_resnet18_v1b": lambda zoo, name: zoo.get_model(name, num_joints=5, **BARE),
    "fastscnn_citys": lambda zoo, _: zoo.FastSCNN(4, aux=False, crop_size=64),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_bundle_computes_what_the_block_does(name, tmp_path, monkeypatch):
    if not GLUONCV.is_dir():
        pytest.skip("needs GluonCV: run `make toolkits`")
    monkeypatch.syspath_prepend(GLUONCV)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
    mx = load_mxnet()
    net = MODELS[name](vision.load_gluoncv().model_zoo, name)
    data = np.random.default_rng(0).normal(size=(2, 3, 64, 64)).astype("f4")
    net.initialize()
    net.infer_shape(mx.nd.array(data))
    for path, parameter in net._collect_params_with_prefix().items():
        if not isinstance(parameter, mx.gluon.Constant):
            parameter._load_init(mx.nd.array(0.8 * seeded(path, parameter.shape)), mx.cpu())
    net.save_parameters(str(tmp_path / "best.params"))
    bundle = mx2onnx.convert(
        name, tmp_path / "out", params=tmp_path / "best.params", inputs=["data[batch,3,64,64]"]
    )
    wanted = net(mx.nd.array(data))
    wanted = [y.asnumpy() for y in (wanted if isinstance(wanted, list | tuple) else [wanted])]
    found = mx2onnx.Session(bundle).run({"data": data})
    assert [y.shape for y in found] == [y.shape for y in wanted]
    place = 1 if "yolo" in name else 0  # The scores, whose order no near tie changes.
    assert np.ptp(wanted[place]) > 0
    np.testing.assert_allclose(found[place], wanted[place], atol=1e-4 * abs(wanted[place]).max())
    assert not (tmp_path / "home").exists()

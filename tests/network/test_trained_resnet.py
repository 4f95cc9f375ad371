"""Photos through really trained convolutions, and in calibrated int8."""

import json
import shutil

import numpy as np
import pytest

import mx2onnx
from tests.network import resnet

pytestmark = pytest.mark.network
CATS, ESPRESSO = range(281, 286), 967  # ImageNet's classes.


@pytest.mark.parametrize("saved_by", ["save_parameters", "export"])
def test_run_gives_the_top_five_of_gluons_own_pipeline(mx, cli, tmp_path, saved_by):
    net, vision = resnet.trained_resnet(), mx.gluon.data.vision.transforms
    net.hybridize()
    steps = [vision.Resize(256, keep_ratio=True), vision.CenterCrop(224), vision.ToTensor()]
    prepare = vision.Compose([*steps, vision.Normalize(**resnet.NORMALIZATION)])
    (photos := tmp_path / "photos").mkdir()
    want = {}
    for name in f"{resnet.CALIBRATION_PHOTOS} {resnet.OTHER_PHOTOS}".split():
        photo = mx.image.imread(str(shutil.copy(resnet.PHOTOS / name, photos)))
        want[name] = net(prepare(photo).expand_dims(0))[0].softmax().asnumpy()
    getattr(net, saved_by)(str(tmp_path / "trained"))
    model = ["resnet18_v1", "--params"] if saved_by == "save_parameters" else []
    assert cli("convert", *model, tmp_path / "trained", "-o", tmp_path / "bundle").status == 0

    outcome = cli("run", tmp_path / "bundle", "--data", photos, "--top", 5, "--json")
    got = {each["file"]: each["top"] for each in map(json.loads, outcome.out.splitlines())}
    assert got.keys() == want.keys()
    for name, scores in want.items():
        best = np.argsort(-scores)[:5]
        assert [each["class"] for each in got[name]] == best.tolist()
        np.testing.assert_allclose([each["score"] for each in got[name]], scores[best], rtol=1e-3)
    assert got["coffee.png"][0]["class"] == ESPRESSO


def test_int8_agrees_with_float32_on_other_photos(tmp_path):
    bundle = mx2onnx.convert(resnet.trained_resnet(), tmp_path / "bundle", inputs=[resnet.INPUT])
    seen = resnet.save_crops(tmp_path / "seen", resnet.CALIBRATION_PHOTOS, 8)
    result = mx2onnx.optimize(bundle, precision="int8", data=seen, **resnet.PIXELS)
    int8 = result.variants[-1]
    assert result.passed and int8.rewrites["layers calibrated"] == 20
    assert int8.calibration.held_out and max(int8.errors.values()) < 0.1

    unseen = resnet.save_crops(tmp_path / "unseen", resnet.OTHER_PHOTOS, 20)
    want, got = (resnet.scores(bundle, precision, unseen) for precision in ("float32", "int8"))
    cat, coffee, _ = want.argmax(1).reshape(3, 20)
    assert np.isin(cat, CATS).mean() > 0.8 and (coffee == ESPRESSO).mean() > 0.8
    assert np.linalg.norm(got - want) / np.linalg.norm(want) < 0.1
    assert (got.argmax(1) == want.argmax(1)).mean() > 0.8

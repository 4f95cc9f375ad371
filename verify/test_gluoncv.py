"""GluonCV's families get PASSED with no flags. `GLUONCV=all` runs all 35, in about 15 minutes."""

import os

import pytest

import mx2onnx
from verify.runtimes.models import GLUONCV, all_names, make

NAMES = ["mobilenetv3_small", "yolo3_mobilenet0.25_voc", "mask_rcnn_resnet18_v1b_coco"]
if os.environ.get("GLUONCV") == "all":
    NAMES = all_names()


@pytest.fixture(scope="module")
def models(shared, tmp_path_factory):
    if not GLUONCV.is_dir():
        pytest.skip("needs GluonCV: run `make toolkits`")
    make(folder := tmp_path_factory.mktemp("gluoncv"), NAMES)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_passes_on_generated_inputs_and_on_a_photo(models, tmp_path, name):
    bundle = mx2onnx.convert(models / name, tmp_path / "out")
    for inputs in (None, models / name / "photo.npz"):
        report = mx2onnx.verify(bundle, inputs=inputs)
        assert report.passed, report.reason
        assert report.pieces[0].nodes.tested > 50
    if "rcnn" in name:
        assert mx2onnx.inspect(bundle).pieces["model"].inputs[0].shape[0] == 1
        assert "ran as a CachedOp" in report.notes[0]

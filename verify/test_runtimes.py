"""A sample of docs/runtimes.md: static exports in OpenCV 4 and onnxruntime 1.15."""

import sys

import pytest

import mx2onnx
from verify.runtimes import models, running

NAMES = [
    "mobilenetv3_small",
    "fastscnn_citys",
    "mobile_pose_mobilenetv3_small",
    "ssd_300_mobilenet0.25_voc",
    "yolo3_mobilenet0.25_voc",
]
RUNTIMES = ["opencv", "onnxruntime"] if sys.version_info < (3, 12) else ["opencv"]


@pytest.fixture(scope="module")
def sources(shared, tmp_path_factory):
    if not (running.PACKAGES.is_dir() and models.GLUONCV.is_dir()):
        pytest.skip("needs GluonCV and the older runtimes: run `make toolkits`")
    models.make(folder := tmp_path_factory.mktemp("gluoncv"), NAMES)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_a_static_export_agrees_elsewhere(sources, tmp_path, name):
    bundle, file = mx2onnx.convert(sources / name, tmp_path / "bundle"), tmp_path / "one.onnx"
    photo, expected = models.photo_and_outputs(sources / name, bundle)
    for opset in (11, 13):
        report = models.export(sources / name, bundle, file, opset)
        assert report.passed, report.problem
        for runtime in RUNTIMES:
            assert running.judge(runtime, file, photo, expected) == ("agrees", "")
    other = {name: array + 1 for name, array in expected.items()}
    assert running.judge("opencv", file, photo, other).verdict == "wrong"

"""A zoo name's recipe gives GluonCV's own input for real photos. `GLUONCV=all` adds large ones."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from verify.gluoncv_recipes import CASES, SLOW_CASES
from verify.runtimes.models import GLUONCV

ROOT = Path(__file__).parents[1]
NAMES = list(CASES | SLOW_CASES if os.environ.get("GLUONCV") == "all" else CASES)
PHOTOS = [
    *(f"skimage/data/{name}" for name in ("chelsea.png", "rocket.jpg", "text.png", "retina.jpg")),
    "matplotlib/mpl-data/sample_data/grace_hopper.jpg",
]
LEVEL = 1 / 255 / 0.199  # One step of a byte, at its largest after normalization.


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    if not GLUONCV.is_dir():
        pytest.skip("needs GluonCV: run `make toolkits`")
    folder = tmp_path_factory.mktemp("recipes")
    (folder / "photos").mkdir()
    for photo in PHOTOS:
        shutil.copy(GLUONCV / photo, folder / "photos")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, GLUONCV)))}
    command = [sys.executable, "-m", "verify.gluoncv_recipes", folder, *NAMES]
    subprocess.run(command, env=environment | {"MXNET_SUBGRAPH_BACKEND": "NONE"}, check=True)
    return folder


@pytest.mark.parametrize("case", NAMES)
def test_photos_reach_the_model_as_in_gluoncv(saved, case):
    session = mx2onnx.Session(saved / case / "bundle")
    for name, want in np.load(saved / case / "inputs.npz").items():
        got = session.read(saved / "photos" / name).whole()["data"]
        np.testing.assert_allclose(got, want, atol=1.5 * LEVEL, err_msg=name)
        assert got.shape == want.shape and abs(got - want).mean() < 0.05 * LEVEL


@pytest.mark.parametrize("case", [name for name in NAMES if name.startswith(("ssd", "yolo"))])
def test_a_detectors_best_box_is_gluoncvs(saved, case):
    want = json.loads((saved / case / "best.json").read_text())
    (record,) = mx2onnx.Session(saved / case / "bundle").predict(saved / "photos/chelsea.png", 20)
    same = [each for each in record["boxes"] if np.allclose(each["box"], want["box"], 0.01, 0.5)]
    assert want["label"] in [each["label"] for each in same]
    assert record["boxes"][0]["score"] == pytest.approx(want["score"], rel=0.01)


def test_the_zoos_labels_come_along(saved):
    labels = {case: (saved / case / "bundle/labels.txt").read_text().splitlines() for case in NAMES}
    assert labels["classifier"][967] == "espresso" and labels["cifar"][3] == "cat"
    assert labels["yolo"][14] == "person" and labels["segmenter"][0] == "road"

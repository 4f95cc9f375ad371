"""timm's trained ResNet-18 in Gluon, and photos for it. For the test here and the benchmark."""

import re
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file

import mx2onnx
from mx2onnx.gluon.blocks import assign_weights
from mx2onnx.gluon.loader import load_mxnet
from tests.network.trained import renamed

RESNET = "timm/resnet18.a1_in1k"
NORMALIZATION = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
PIXELS = NORMALIZATION | {"resize": "stretch", "filter": "pillow-bicubic"}  # For the crops.
INPUT = "data:float32[batch,3,224,224]"
# scikit-image's samples. It comes with GluonCV, which the Makefile installs here.
PHOTOS = Path(sys.prefix, "gluoncv", "skimage", "data")
CALIBRATION_PHOTOS = "astronaut.png motorcycle_left.png ihc.png camera.png coins.png brick.png"
OTHER_PHOTOS = "chelsea.png coffee.png rocket.jpg"

_NAMES = {
    r"^conv1": "features.0",
    r"^bn1": "features.1",
    r"^layer(\d)": lambda found: f"features.{int(found[1]) + 3}",
    r"conv1": "body.0",
    r"bn1": "body.1",
    r"conv2": "body.3",
    r"bn2": "body.4",
    r"^fc": "output",
}


def trained_resnet():
    """The live block."""
    weights = {}
    for name, array in load_file(hf_hub_download(RESNET, "model.safetensors")).items():
        ours = renamed(name, _NAMES)
        if re.search(r"bn\d|downsample\.1", name):
            ours = renamed(ours, {"weight": "gamma", "bias": "beta"})
        if "num_batches_tracked" not in name:
            weights[ours] = array
    net = load_mxnet().gluon.model_zoo.vision.resnet18_v1()
    assign_weights(net, weights)
    return net


def save_crops(folder, photos, count):
    """Seeded squares of at least half of each photo's shorter side."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for name in photos.split():
        with Image.open(PHOTOS / name) as photo:
            for index in range(count):
                side = int(min(photo.size) * rng.uniform(0.5, 1))
                left, top = (rng.integers(whole - side + 1) for whole in photo.size)
                crop = photo.crop((left, top, left + side, top + side))
                crop.save(folder / f"{Path(name).stem}-{index}.jpg", quality=95)
    return folder


def scores(bundle, precision, folder):
    session = mx2onnx.Session(bundle, precision=precision)
    batches = session.read(folder, **PIXELS).batches(8)
    return np.concatenate([session.run(batch.inputs)[0] for batch in batches])

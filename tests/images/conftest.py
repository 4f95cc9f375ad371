import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mx2onnx
from mx2onnx.gluon.loader import load_mxnet


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Smooth and all different. Shared, so do not change it."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for index in range(21):
        patches = Image.fromarray(rng.integers(256, size=(2, 3, 3), dtype=np.uint8))
        patches.resize((30 + index, 24)).save(folder / f"{index:02}.png")
    return folder


@pytest.fixture
def saved(mx, tmp_path):
    """Saves a symbol with seeded weights, or with those given, and returns its prefix."""

    def save(symbol, shapes, **weights):
        rng = np.random.default_rng(0)
        arguments, _, statistics = symbol.infer_shape(**shapes)
        names = symbol.list_arguments() + symbol.list_auxiliary_states()
        arrays = {
            name: mx.nd.array(weights.get(name, rng.uniform(-0.5, 0.5, shape) + ("var" in name)))
            for name, shape in zip(names, arguments + statistics, strict=True)
            if name not in shapes
        }
        symbol.save(str(tmp_path / "net-symbol.json"))
        if arrays:
            mx.nd.save(str(tmp_path / "net-0000.params"), arrays)
        return tmp_path / "net-symbol.json"

    return save


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Overlapping patches of all sizes, which have the statistics of photos."""
    folder, rng = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0)
    for index, (height, width) in enumerate([(240, 331), (333, 250), (120, 90), (300, 300)]):
        scene = np.full((height, width, 3), 110.0)
        for side in np.sort(rng.uniform(0.01, 0.25, 500) ** -1.0)[::-1].astype(int):
            top, left = rng.integers(height), rng.integers(width)
            colour = rng.normal(0, 65) + rng.normal((124, 116, 104), 20)
            scene[max(top - side, 0) : top + side, max(left - side, 0) : left + side] = colour
        Image.fromarray(scene.clip(0, 255).astype(np.uint8)).save(folder / f"{index}.png")
    return folder


@pytest.fixture
def as_released():
    """Takes from a bundle's manifest what format 2 did not have."""

    def strip(bundle):
        manifest = json.loads((bundle / "manifest.json").read_text())
        for name in manifest.pop("origins"):
            del manifest["settings"][name]
        del manifest["pieces"]["model"]["rows"]
        (bundle / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
        return bundle

    return strip


@pytest.fixture(scope="session")
def _classifier(tmp_path_factory):
    mx, rng = load_mxnet(), np.random.default_rng(0)
    x = mx.sym.var("data")
    for index in range(2):
        x = mx.sym.Convolution(x, kernel=(3, 3), num_filter=8, name=f"conv{index}")
        x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=bool(index), name=f"norm{index}"))
    x = mx.sym.Pooling(x, global_pool=True, pool_type="avg")
    x = mx.sym.FullyConnected(x, num_hidden=20, name="scores")
    arguments, _, statistics = x.infer_shape(data=(1, 3, 16, 20))
    names = x.list_arguments() + x.list_auxiliary_states()
    weights = {
        name: mx.nd.array(rng.uniform(0.5 if name.endswith(("var", "gamma")) else -1, 1, shape))
        for name, shape in list(zip(names, arguments + statistics, strict=True))[1:]
    }
    folder = tmp_path_factory.mktemp("classifier")
    x.save(str(folder / "net-symbol.json"))
    mx.nd.save(str(folder / "net-0000.params"), weights)
    return mx2onnx.convert(folder / "net", folder / "bundle", inputs=["data[batch,3,16,20]"])


@pytest.fixture
def classifier(_classifier, tmp_path):
    return Path(shutil.copytree(_classifier, tmp_path / "classifier"))

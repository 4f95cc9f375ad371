"""Vision models in `Session` beside MXNet, and the trained ResNet-18 in int8. Downloads 47 MB."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import mx2onnx
from benchmarks.harness import (
    THREADS,
    Recipes,
    Timing,
    show,
    show_machine,
    start_engines,
    take_turns,
)
from mx2onnx.arrays import Array
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.runtime.backend import PRECISIONS

BATCHES = (1, 8)
SIDES = {"resnet50_v1": 224, "mobilenet1.0": 224, "yolo3_mobilenet1.0_voc": 416}
GLUONCV = Path(sys.prefix, "gluoncv")  # Where the Makefile installs it.
_ROUNDS, _PATIENCE = 15, 5
_TOLERANCE = 1e-3

Run = Callable[[Array], Array]  # From images to the scores of classes or of boxes.


def session(bundle: Path, precision: str) -> Run:
    model = mx2onnx.Session(bundle, precision=precision, threads=THREADS)
    return lambda images: _scores(model.run({"data": images}))


def mxnet(prefix: Path, fused: bool) -> Run:
    """With static allocation and shapes, and perhaps with MKLDNN's fusion of subgraphs."""
    mx = load_mxnet()
    warnings.filterwarnings("ignore", "Cannot decide type")
    symbol = mx.sym.load(f"{prefix}-symbol.json")
    if fused:
        symbol = symbol.get_backend_symbol("MKLDNN")
    nets = {}  # Each is planned for one shape, and holds weights in the layout for that.

    def run(images: Array) -> Array:
        if (net := nets.get(images.shape)) is None:
            net = nets[images.shape] = mx.gluon.SymbolBlock(symbol, mx.sym.var("data"))
            net.collect_params().load(f"{prefix}-0000.params")
            net.hybridize(static_alloc=True, static_shape=True)
        outputs = net(mx.nd.array(images))
        return _scores([y.asnumpy() for y in (outputs if isinstance(outputs, list) else [outputs])])

    return run


def _scores(outputs: list[Array]) -> Array:
    return outputs[1] if len(outputs) == 3 else outputs[0]


def prepare(name: str, folder: Path) -> None:
    """Seeded weights that keep the activations near 1, since tiny numbers would be slow."""
    mx, rng = load_mxnet(), np.random.default_rng(0)
    net = _zoo_model(name)
    net.initialize()
    net.hybridize()
    net(mx.nd.zeros((1, 3, SIDES[name], SIDES[name])))
    net.export(str(folder / name))
    path = str(folder / f"{name}-0000.params")
    weights = mx.nd.load(path)
    for key, array in weights.items():
        if key.endswith("weight"):
            gain = 1 if "resnet" in name else 2  # Residual sums double the variance themselves.
            array[:] = rng.normal(0, np.sqrt(gain / np.prod(array.shape[1:])), array.shape)
        elif "yolooutput" in key and key.endswith("bias"):
            array[:] = -2.5  # As in a trained detector, most boxes are below the threshold.
    mx.nd.save(path, weights)
    inputs = [f"data[batch,3,{SIDES[name]},{SIDES[name]}]"]
    bundle = mx2onnx.convert(folder / name, folder / f"{name}-onnx", inputs=inputs, force=True)
    assert mx2onnx.optimize(bundle).passed


def _zoo_model(name: str) -> Any:
    if not name.startswith("yolo"):
        return load_mxnet().gluon.model_zoo.vision.get_model(name)
    from mx2onnx.gluon.vision import load_gluoncv

    # The folder leaves the path again, since it has a package called `tests` too.
    with mock.patch.object(sys, "path", [*sys.path, str(GLUONCV)]):
        return load_gluoncv().model_zoo.get_model(name, pretrained_base=False)


def _timings(recipes: Recipes, side: int) -> list[dict[str, Timing]]:
    images = np.random.default_rng(0).standard_normal((BATCHES[-1], 3, side, side), np.float32)
    with start_engines(recipes) as engines:
        return [
            take_turns(engines, images[:rows], rounds=_ROUNDS, patience=_PATIENCE)
            for rows in BATCHES
        ]


def _error(got: Array, want: Array) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def float32(names: list[str], folder: Path) -> None:
    rows = []
    for name in names:
        prepare(name, folder)
        recipes = {
            "MXNet": (mxnet, folder / name, False),
            "MXNet, fused": (mxnet, folder / name, True),
            "Session": (session, folder / f"{name}-onnx", "float32"),
        }
        for batch, timings in zip(BATCHES, _timings(recipes, SIDES[name]), strict=True):
            errors = {n: _error(t.result, timings["MXNet"].result) for n, t in timings.items()}
            assert np.ptp(timings["MXNet"].result) > 0, "equal scores would agree with anything"
            fastest = min(timings["MXNet"].median, timings["MXNet, fused"].median)
            cells = [
                f"{t}{'' if errors[n] < _TOLERANCE else ', WRONG'}" for n, t in timings.items()
            ]
            rows.append([name, batch, *cells, f"{fastest / timings['Session'].median:.2f}"])
    header = ["model", "batch", "MXNet", "MXNet, fused", "Session", "over MXNet's faster"]
    show("float32: ms a batch", header, rows)


def int8(folder: Path) -> None:
    from tests.network import resnet

    bundle = folder / "resnet18-onnx"
    mx2onnx.convert(resnet.trained_resnet(), bundle, inputs=[resnet.INPUT], force=True)
    seen = resnet.save_crops(folder / "seen", resnet.CALIBRATION_PHOTOS, 8)
    assert mx2onnx.optimize(bundle, precision="int8", data=seen, **resnet.PIXELS).passed
    results = _timings({name: (session, bundle, name) for name in PRECISIONS}, 224)
    rows = [
        [batch, *t.values(), f"{t['float32'].median / t['int8'].median:.2f}"]
        for batch, t in zip(BATCHES, results, strict=True)
    ]
    show("ResNet-18: ms a batch", ["batch", *PRECISIONS, "int8 over float32"], rows)
    unseen = resnet.save_crops(folder / "unseen", resnet.OTHER_PHOTOS, 20)
    want, got = (resnet.scores(bundle, name, unseen) for name in PRECISIONS)
    print(
        f"\nOn {len(want)} crops of other photos, int8's relative error is {_error(got, want):.3f},"
        f" and it has float32's top class in {(got.argmax(1) == want.argmax(1)).sum()}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*SIDES, "int8"], default=[*SIDES, "int8"])
    arguments = parser.parse_args()
    show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        if names := [name for name in arguments.only if name in SIDES]:
            float32(names, Path(scratch))
        if "int8" in arguments.only:
            int8(Path(scratch))


if __name__ == "__main__":
    main()

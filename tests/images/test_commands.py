"""Images in run, verify, optimize and tune."""

import shutil
import tracemalloc

import numpy as np
import onnx
import pytest
from PIL import Image

import mx2onnx
from mx2onnx import InputError, Session
from mx2onnx.bundle import TensorSpec
from mx2onnx.runtime.batching import run_to_file
from mx2onnx.runtime.data import open_data

FLAGS = ["--mean", "120,110,100", "--std", "60"]
PIXELS = {"mean": (120, 110, 100), "std": 60}


def by_hand(paths):
    pixels = np.float32([Image.open(path).resize((20, 16)) for path in paths])
    return ((pixels - np.float32(PIXELS["mean"])) / 60).transpose(0, 3, 1, 2)


@pytest.mark.parametrize("batch", [[], ["--batch-size", 4]])
def test_run_says_which_row_is_which_file(cli, classifier, photos, tmp_path, batch):
    outcome = cli("run", classifier, "--data", photos, *FLAGS, *batch, "-o", tmp_path / "y.npz")
    assert outcome.status == 0
    assert "Read 21 images: RGB; stretched to a height of 16 and a width of 20" in outcome.out
    saved = np.load(tmp_path / "y.npz")
    assert len(set(saved["files"])) == 21
    (want,) = Session(classifier).run({"data": by_hand(photos / name for name in saved["files"])})
    np.testing.assert_allclose(saved["scores_output"], want, atol=1e-3)


def test_run_takes_an_npy_in_batches(cli, classifier, photos, tmp_path):
    np.save(tmp_path / "x.npy", rows := by_hand(photos.iterdir()))
    files = ["--data", tmp_path / "x.npy", "-o", tmp_path / "y.npz"]
    assert cli("run", classifier, *files, "--batch-size", 8).status == 0
    (want,) = Session(classifier).run({"data": rows})
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["scores_output"], want, atol=1e-3)


def test_a_broken_image_is_named_and_nothing_is_lost(cli, classifier, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "photos")
    (folder / "13.png").write_bytes((folder / "13.png").read_bytes()[:200])
    (tmp_path / "y.npz").write_text("earlier")
    outcome = cli("run", classifier, "--data", folder, *FLAGS, "-o", tmp_path / "y.npz")
    assert outcome.status == 2 and "13.png is a broken image" in outcome.err
    assert (tmp_path / "y.npz").read_text() == "earlier"
    assert (
        "would overwrite"
        in cli("run", classifier, "--data", folder, *FLAGS, "-o", folder / "00.png").err
    )


def spec(name, *shape):
    return TensorSpec(name=name, dtype="float32", shape=shape)


@pytest.mark.parametrize("batch", ["batch", 4])
def test_rows_keep_their_place_whatever_the_batch_and_its_axis(tmp_path, batch):
    rows = np.arange(30, dtype="f4").reshape(10, 3)
    outputs = [spec("same", batch, 3), *[spec("turned", 3, batch)] * (batch == "batch")]
    data = open_data([spec("x", batch, 3)], {"x": rows})
    run_to_file(lambda a: [a["x"], a["x"].T][: len(outputs)], outputs, data, tmp_path / "y.npz", 3)
    for got, want in zip(np.load(tmp_path / "y.npz").values(), (rows, rows.T), strict=False):
        np.testing.assert_array_equal(got, want)


def test_an_output_without_rows_is_refused(tmp_path):
    data = open_data([spec("x", "batch", 3)], {"x": np.ones((6, 3))})
    with pytest.raises(InputError, match="no row for each"):
        run_to_file(lambda a: [a["x"].sum(0)], [spec("y", 3)], data, tmp_path / "y.npz", 3)


def test_memory_does_not_grow_with_the_folder(photos, tmp_path):
    image = spec("x", "batch", 3, 256, 256)
    data = open_data([image], photos)
    tracemalloc.start()
    run_to_file(lambda arrays: [arrays["x"]], [image], data, tmp_path / "y.npz", 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "y.npz").stat().st_size / 2


def test_calibrated_int8_runs_and_the_verdict_covers_it(cli, classifier, photos):
    outcome = cli("optimize", classifier, "--precision", "int8", "--data", photos, *FLAGS)
    assert outcome.status == 0
    assert "layers calibrated: 2" in outcome.out and "BatchNorm folded: 2" in outcome.out
    assert "Calibrated on 16 rows, and compared on 5 that calibration did not see" in outcome.out
    assert "minus 120, 110, 100" in outcome.out
    held_out = {"data": by_hand(sorted(photos.iterdir())[1::4])}
    got, want = (Session(classifier, precision=p).run(held_out)[0] for p in ("int8", "float32"))
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    assert 1e-4 < error < 0.1 and f"{error:.1e} scores_output" in outcome.out
    assert f"top class in {(got.argmax(1) == want.argmax(1)).sum()} of 5" in outcome.out

    (path,) = classifier.glob("derived/*/*int8.onnx")
    report = mx2onnx.verify(classifier, inputs=photos, **PIXELS)
    assert report.passed and report.notes[0].startswith("Read 16 of 21 images")
    assert path.relative_to(classifier).as_posix() in report.files
    model = onnx.load(path)
    weight = next(each for each in model.graph.initializer if each.data_type == each.INT8)
    weight.raw_data = bytes([weight.raw_data[0] ^ 1]) + weight.raw_data[1:]
    onnx.save(model, path)
    outcome = cli("verify", classifier, "--inputs", photos / "00.png")
    assert outcome.status == 1 and "is not what `optimize` wrote" in outcome.out


def test_convolutions_are_never_calibrated_on_generated_inputs(cli, classifier):
    outcome = cli("optimize", classifier, "--precision", "int8")
    assert "keeps its convolutions in float32" in outcome.out and "--data" in outcome.out
    shutil.rmtree(classifier / "derived")
    mx2onnx.tune(classifier, precision="int8", threads=1)
    (path,) = classifier.glob("derived/*/*int8.onnx")
    assert "QuantizeLinear" not in {node.op_type for node in onnx.load(path).graph.node}


def test_tune_calibrates_as_optimize_does(classifier, photos):
    mx2onnx.tune(classifier, photos, precision="int8", threads=1, **PIXELS)
    (path,) = classifier.glob("derived/*/*int8.onnx")
    tuned = onnx.load(path).metadata_props
    mx2onnx.optimize(classifier, precision="int8", data=photos, **PIXELS)
    assert onnx.load(path).metadata_props == tuned
    assert mx2onnx.tune(classifier, precision="int8", threads=1).best.problem is None

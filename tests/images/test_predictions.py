"""`run --top` and `--json`, and `Session.predict`."""

import json

import numpy as np
import pytest
from PIL import Image

import mx2onnx
from mx2onnx import InputError, Session
from mx2onnx.graph.reader import load_graph
from mx2onnx.runtime.predictions import class_count, pooled_class_count

COLOURS = ["red", "green", "blue, as the sky"]


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "names.txt").write_text("\r\n".join(COLOURS), encoding="utf-16")
    return tmp_path / "names.txt"


@pytest.fixture
def convert(saved, labels, tmp_path):
    def bundle(symbol, **flags):
        file = saved(symbol, {"data": (1, 3, 32, 32)})
        flags = {"inputs": ["data[batch,3,h,w]"], "std": 255, "labels": labels} | flags
        return mx2onnx.convert(file, tmp_path / "bundle", **flags)

    return bundle


@pytest.fixture
def photo(tmp_path):
    """A red box from 80, 30 to 140, 70, stored on its side."""
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[..., 2], pixels[30:70, 80:140] = 51, (255, 0, 0)
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "box.png", exif=exif)
    return tmp_path / "box.png"


@pytest.mark.parametrize(
    "head", ["identity", "softmax", "log_softmax", "SoftmaxActivation", "sigmoid"]
)
def test_a_classifier_gives_labels_and_probabilities(mx, cli, convert, photo, tmp_path, head):
    bundle = convert(getattr(mx.sym, head)(mx.sym.mean(mx.sym.var("data"), axis=(2, 3))))
    logits = np.array([0.12, 0, 0.88 * 0.2])
    odds = np.exp(logits)
    want = odds / (1 + odds) if head == "sigmoid" else odds / odds.sum()
    outcome = cli("run", bundle, "--data", photo, "--top", 2, "-o", tmp_path / "y.npz")
    assert outcome.out == f"box.png\n  {want[2]:.3f}  {COLOURS[2]}\n  {want[0]:.3f}  red\n"
    assert np.load(tmp_path / "y.npz")["files"].tolist() == ["box.png"]
    (record,) = map(json.loads, cli("run", bundle, "--data", photo, "--json").out.splitlines())
    assert [record] == list(Session(bundle).predict(photo))
    assert record["top"] == [
        {"class": index, "label": COLOURS[index], "score": pytest.approx(want[index], abs=1e-4)}
        for index in (2, 0, 1)
    ]


def red_box(mx):
    """The edges of all that is red, and two rows to leave out or to rank lower."""
    red = mx.sym.slice_axis(mx.sym.var("data"), axis=1, begin=0, end=1) > 0.5
    lines = [mx.sym.max(red, axis=axis).flatten() for axis in (2, 3)]
    starts = [mx.sym.argmax(line, axis=1, keepdims=True) for line in lines]
    sizes = [mx.sym.sum(line, axis=1, keepdims=True) for line in lines]
    box = mx.sym.concat(*starts, *(a + b for a, b in zip(starts, sizes, strict=True)), dim=1)
    one = mx.sym.ones_like(starts[0])
    ids, scores = (
        mx.sym.stack(*(one * n for n in row), axis=1) for row in ([2, -1, 0], [0.3, -1, 0.9])
    )
    return ids, scores, mx.sym.stack(box * 0, box * 0 - 1, box, axis=1)


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"size": (150, 100), "resize": "stretch"},
        {"size": 112, "resize": "crop"},
        {"size": (240, 300), "resize": "pad"},
        {"resize": "short:200,300"},
    ],
)
def test_a_detector_gives_boxes_in_the_photos_own_coordinates(mx, cli, convert, photo, flags):
    bundle = convert(mx.sym.Group(red_box(mx)), **flags)
    (record,) = Session(bundle).predict(photo)
    assert [each["label"] for each in record["boxes"]] == [COLOURS[0], COLOURS[2]]
    np.testing.assert_allclose(record["boxes"][0]["box"], [80, 30, 140, 70], atol=1)
    if not flags:
        outcome = cli("run", bundle, "--data", photo, "--top", 1)
        assert outcome.out == "box.png\n  0.900  red  [80, 30, 140, 70]\n"


@pytest.mark.parametrize(("text", "message"), [("\n", "no labels"), ("none\na\nb\nc", "4 labels")])
def test_a_detectors_labels_must_fit_its_classes(mx, convert, photo, labels, text, message):
    session = Session(convert(mx.sym.Group(red_box(mx))))
    labels.write_text(text)
    with pytest.raises(InputError, match=message):
        next(session.predict(photo, labels=labels))


def test_boxes_in_fractions_of_the_input_are_scaled_too(mx, convert, photo):
    ids, scores, boxes = red_box(mx)
    bundle = convert(mx.sym.concat(ids, scores, boxes / 100, dim=2), size=100, resize="pad")
    (record,) = Session(bundle).predict(photo, 1)
    np.testing.assert_allclose(record["boxes"][0]["box"], [80, 30, 140, 70], atol=1)


def test_a_segmenter_gives_each_class_its_share_of_the_pixels(mx, convert, photo):
    (record,) = Session(convert(mx.sym.var("data") * 1)).predict(photo, 2)
    assert [(each["class"], each["score"]) for each in record["top"]] == [(2, 0.88), (0, 0.12)]


def test_one_number_for_each_pixel_is_no_class(mx, convert, photo):
    bundle = convert(mx.sym.mean(mx.sym.var("data"), axis=1, keepdims=True), labels=None)
    with pytest.raises(InputError, match="a single number for each pixel"):
        list(Session(bundle).predict(photo))


def test_arrays_have_rows_and_a_flag_overrides_the_labels(mx, cli, convert, tmp_path):
    bundle = convert(mx.sym.mean(mx.sym.var("data"), axis=(2, 3)))
    np.save(tmp_path / "x.npy", np.eye(3, dtype="f4")[[1, 0]].reshape(2, 3, 1, 1))
    (tmp_path / "other.txt").write_text("a\nb\nc\n")
    flags = ["--data", tmp_path / "x.npy", "--top", 1, "--labels", tmp_path / "other.txt"]
    assert cli("run", bundle, *flags).out == "row 0\n  0.576  b\nrow 1\n  0.576  a\n"
    (tmp_path / "other.txt").write_text("a\nb\n")
    assert "has 2 labels" in cli("run", bundle, *flags).err


def test_outputs_that_have_no_classes_are_refused(mx, convert, photo):
    total = mx.sym.sum(mx.sym.var("data"), axis=(1, 2, 3))
    with pytest.raises(InputError, match="this model has none"):
        convert(total)
    with pytest.raises(InputError, match="Save them as arrays"):
        next(Session(convert(total, labels=None)).predict(photo))


def test_the_last_convolution_shows_squeezenets_classes(mx, convert):
    maps = mx.sym.relu(mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=7))
    pooled = mx.sym.Pooling(maps, kernel=(32, 32), stride=(32, 32), pool_type="avg")
    bundle = convert(mx.sym.flatten(pooled), labels=None)
    assert class_count(Session(bundle).outputs) is None
    assert pooled_class_count(load_graph(bundle / "model.onnx").graph) == 7


def test_a_classifier_whose_width_follows_the_size_is_read_at_its_own(mx, convert, photo):
    """SqueezeNet ends so."""
    pooled = mx.sym.Pooling(mx.sym.var("data"), kernel=(32, 32), stride=(32, 32), pool_type="avg")
    session = Session(convert(mx.sym.flatten(pooled), size=32))
    (record,) = session.predict(photo, top=1)
    assert record["top"][0]["label"] == "blue, as the sky"
    with pytest.raises(InputError, match="12 scores at this size, for 3 labels"):
        list(session.predict(session.read(photo, size=64)))

import json

import numpy as np
import onnx_ir as ir
import pytest
from PIL import Image

import mx2onnx
from mx2onnx.bundle import TensorSpec
from mx2onnx.commands.export import photo_graph as module
from mx2onnx.commands.export.photo_graph import photo_graph
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.passes.lowering import write_in_opset
from mx2onnx.runtime.backend import open_graph
from mx2onnx.runtime.filters import FILTERS, scale
from mx2onnx.runtime.pixels import ImageInput, Pixels
from tests.checkpoints import CNN_SHAPE, dense, save_seeded, small_cnn

STEPS = {"mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225", "size": "12,16", "resize": "crop"}
LABELS = ["tench, Tinca tinca", "Größe", '"quoted"', "3", "5"]
FRAMINGS = [("stretch", (24, 40)), ("crop", (33, 28)), ("pad", (31, 48)), ("short:30,70", None)]


def photo(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def metadata(exported):
    return {each.key: each.value for each in exported.model.metadata_props}


def front(shape, pixels, dtype="float32", opset=18):
    steps = ImageInput.of([TensorSpec(name="data", dtype=dtype, shape=shape)], pixels, {})
    model = photo_graph(steps, [TensorSpec(name="scores", dtype="float32", shape=["batch", 5])])
    write_in_opset(model, opset)
    session = open_graph(ir.to_proto(model).SerializeToString(), threads=1)
    return steps, lambda photos: session.run(None, {"data": photos})[0]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photo-cnn")
    (folder / "labels.txt").write_text("\n".join(LABELS), "utf-8")
    return save_seeded(folder, small_cnn(), data=CNN_SHAPE)


@pytest.fixture(scope="module")
def cnn(source):
    options = {"inputs": ["data[batch,3,h,w]"], "labels": source.parent / "labels.txt", "bgr": True}
    return mx2onnx.convert(source, source.parent / "bundle", **options, **STEPS)


@pytest.fixture(scope="module")
def unscaled(source):
    return mx2onnx.convert(source, source.parent / "unscaled", inputs=["data[batch,3,8,8]"])


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for index, size in enumerate([(48, 64), (90, 31), (7, 9), (12, 16)]):
        Image.fromarray(photo(*size, 3)).save(folder / f"{index}.png")
    return folder


def assert_like_run(exported, bundle, photos, within=1e-5, **flags):
    session = mx2onnx.Session(bundle)
    batches = session.read(photos, **flags).batches(1)
    for path, batch in zip(sorted(photos.iterdir()), batches, strict=True):
        (got,) = exported(data=np.asarray(Image.open(path))[None])
        np.testing.assert_allclose(got, session.run(batch.inputs)[0], atol=within)


@pytest.mark.parametrize("filter", FILTERS)
def test_every_filter_gives_the_bytes_of_run_at_any_size(filter):
    rng = np.random.default_rng(0)
    for index, (resize, size) in enumerate(FRAMINGS):
        opset = 11 if index == FILTERS.index(filter) % 4 else 18
        steps, run = front(
            ["n", 3, "h", "w"], Pixels(0, None, True, size, resize, filter), opset=opset
        )
        for sides in [size or (30, 30), (1, 1), *np.exp(rng.uniform(1, 5.5, (12, 2))).astype(int)]:
            image = photo(*sides, 3)
            np.testing.assert_array_equal(run(image[None]), steps.array(image), f"{resize} {sides}")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        (["n", 6, 5, 3], "uint8"),
        (["n", 1, 6, 5], "float64"),
        (["n", 4, 6, 5], "float32"),
        ([6, 5, 3], "float16"),
        ([3, 6, 5], "float32"),
        (["n", 6, 5], "float32"),
    ],
)
def test_every_layout_and_type(shape, dtype):
    steps, run = front(shape, Pixels(resize="pad"), dtype)
    images = photo(2, 9, 17, steps.image.channels)
    want = [steps.array(image).astype(dtype) for image in images]
    got, want = (run(images), np.concatenate(want)) if "n" in shape else (run(images[0]), want[0])
    np.testing.assert_array_equal(got, want, strict=True)


def test_pillow_scales_the_width_first_whatever_its_version():
    image = photo(400, 3, 3)
    wide = scale(image, (400, 9), "pillow-bicubic")
    want = scale(wide, (8, 9), "pillow-bicubic")
    np.testing.assert_array_equal(scale(image, (8, 9), "pillow-bicubic"), want)


def test_transparency_is_refused_where_it_would_be_scaled_otherwise():
    with pytest.raises(UnsupportedError, match="transparency"):
        front(["n", 4, 6, 5], Pixels(0))


@pytest.mark.parametrize("opset", [11, 21])
def test_the_file_takes_photos_of_any_size(cnn, export, photos, opset):
    exported = export(cnn, preprocess=True, opset=opset)
    assert exported.report.inputs == ["data:uint8[batch,photo_height,photo_width,3]"]
    assert metadata(exported)["preprocessed_by"] == "graph"
    assert_like_run(exported, cnn, photos)


@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_a_lower_precision_leaves_the_steps_exact(cnn, export, photos, precision):
    options = {"precision": precision, "data": photos, "filter": "area"}
    batches = mx2onnx.Session(cnn).read(photos, filter="area").batches(1)
    plain = export(cnn, **options)
    want = [plain(**batch.inputs)[0] for batch in batches]
    exported = export(cnn, preprocess=True, **options)
    got = [exported(data=np.asarray(Image.open(p))[None])[0] for p in sorted(photos.iterdir())]
    np.testing.assert_allclose(got, want, atol=1e-3)


def test_flags_override_the_stored_steps(cli, cnn, export, photos):
    flags = {"resize": "short:10,20", "filter": "pillow-lanczos", "bgr": False}
    exported = export(cnn, preprocess=True, **flags)
    assert_like_run(exported, cnn, photos, **flags)
    assert metadata(exported)["resize"] == "short:10,20" and "size" not in metadata(exported)


def test_a_fixed_batch_and_prepared_arrays(cnn, export, noise):
    arrays = {"data": noise(2, 3, 12, 16)}
    exported = export(cnn, preprocess=True, inputs=["data[2,3,?,?]"], data=arrays, mean=0.5)
    assert exported.report.inputs == ["data:uint8[2,photo_height,photo_width,3]"]


def test_the_metadata_alone_prepares_and_labels_a_photo(cnn, export, tmp_path):
    exported = export(cnn)
    facts = metadata(exported)
    assert (facts["preprocessed_by"], facts["bgr"], facts["layout"]) == ("client", "yes", "NCHW")
    assert (facts["resize"], facts["filter"]) == ("crop", "bilinear")
    cover, size, mean, std, divisor, labels = (
        json.loads(facts[name])
        for name in ("size_before_crop", "size", "mean", "std", "divisor", "labels")
    )
    assert labels == LABELS and "mx2onnx.layers" not in facts
    Image.fromarray(image := photo(*cover, 3)).save(tmp_path / "one.png")
    top, left = (np.subtract(cover, size) // 2).tolist()
    pixels = (image[top : top + size[0], left : left + size[1], ::-1] / divisor - mean) / std
    (scores,) = exported(data=pixels.transpose(2, 0, 1)[None].astype(np.float32))[0]
    (record,) = mx2onnx.Session(cnn).predict(tmp_path / "one.png", top=1)
    assert record["top"][0]["label"] == labels[scores.argmax()]
    assert record["top"][0]["score"] == pytest.approx(scores.max(), abs=1e-5)


def test_an_unknown_pixel_scale_is_never_guessed(unscaled, export, photos):
    with pytest.raises(InputError, match="does not show how its pixels were scaled"):
        export(unscaled, preprocess=True, data=photos)
    exported = export(unscaled, data=photos)
    assert not {"mean", "std", "preprocessing"} & set(metadata(exported))
    assert any("cannot say how to prepare" in note for note in exported.report.notes)
    assert_like_run(export(unscaled, preprocess=True, std=255), unscaled, photos, std=255)


@pytest.mark.parametrize("unit", [1, 16])
@pytest.mark.parametrize("parts", [1, 3])
def test_a_detector_gives_boxes_in_the_photo(mx, bundle_of, export, photos, parts, unit):
    corners = mx.sym.sigmoid(dense(mx.sym.var("data"), 8, "fc")).reshape((0, 2, 4)) * unit
    first = mx.sym.slice_axis(corners, axis=2, begin=0, end=1)
    columns = [first * 0, first / unit, corners]
    symbol = mx.sym.Group(columns) if parts == 3 else mx.sym.concat(*columns, dim=2)
    bundle = bundle_of(symbol, "data[batch,3,12,16]", data=(1, 3, 12, 16))
    flags = {"std": 255, "resize": "pad"}
    exported = export(bundle, preprocess=True, opset=11, **flags)
    assert exported.report.outputs[-1] == "photo_boxes:float32[batch,2,4]"
    session = mx2onnx.Session(bundle)
    (record,) = session.predict(session.read(photos / "1.png", **flags))
    (boxes,) = exported(data=photo(90, 31, 3)[None])[-1]
    want = sorted(each["box"] for each in record["boxes"])
    np.testing.assert_allclose(sorted(boxes.tolist()), want, atol=1e-3)


def test_steps_that_differ_from_run_are_not_kept(cnn, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_truncated", lambda g, numbers: g.Floor(numbers))
    report = mx2onnx.export(cnn, tmp_path / "one.onnx", preprocess=True)
    assert "is not prepared as `run` does" in report.problem and not list(tmp_path.iterdir())


def test_what_takes_no_photos_is_refused(cli, cnn, demo_bundle, tmp_path):
    for bundle, flags, message in [
        (demo_bundle, [], "for a model of images"),
        (demo_bundle, ["--piece", "encoder"], "for a model of images"),
        (cnn, ["--input", "data:uint8"], "takes uint8 already"),
        (cnn, ["--size", "2"], "runs on no generated inputs"),
        (cnn, ["--format", "transformers", "--opset", "11"], "Leave out --preprocess, --opset"),
    ]:
        outcome = cli("export", bundle, "-o", tmp_path / "one.onnx", "--preprocess", *flags)
        assert outcome.status == 2 and message in " ".join(outcome.err.split())
    assert not list(tmp_path.iterdir())

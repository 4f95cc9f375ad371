"""From files as people have them to a model's input."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from mx2onnx import InputError
from mx2onnx.bundle import TensorSpec
from mx2onnx.runtime.data import open_data
from mx2onnx.runtime.pixels import Pixels

# Four flat patches, so that JPEG keeps them and any turn or flip shows.
COLOURS = np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [250, 250, 0]]])
PICTURE = COLOURS.repeat(16, 0).repeat(32, 1)
HWC = ["batch", "height", "width", 3]


def data(path, shape=HWC, dtype="float32", **pixels):
    return open_data([TensorSpec(name="x", dtype=dtype, shape=shape)], path, Pixels(**pixels))


def read(*arguments, **keywords):
    return data(*arguments, **keywords).whole()["x"]


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.parametrize(
    ("shape", "want"),
    [
        (["batch", 3, 32, 64], PICTURE.transpose(2, 0, 1)[None]),
        ([1, 32, 64, 3], PICTURE[None]),
        ([3, "h", "w"], PICTURE.transpose(2, 0, 1)),
        ([32, 64, 3], PICTURE),
        (["n", 1, 32, 64], np.rint(PICTURE @ [0.299, 0.587, 0.114])[None, None]),
        (["n", 32, 64], np.rint(PICTURE @ [0.299, 0.587, 0.114])[None]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_input_says_the_layout(picture, shape, want, dtype):
    np.testing.assert_array_equal(read(picture, shape, dtype), want.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("pixels", "want", "said"),
    [
        ({"mean": "10,20,30", "std": 2}, (PICTURE - [10, 20, 30]) / 2, "minus 10, 20, 30"),
        ({"mean": (0.4, 0.5, 0.6), "std": 0.25}, (PICTURE / 255 - [0.4, 0.5, 0.6]) * 4, "by 255"),
        ({"std": "255"}, PICTURE / 255, "from 0 to 255; no mean subtracted; divided by 255"),
        ({"mean": "10,20,30", "bgr": True}, PICTURE[..., ::-1] - [10, 20, 30], "BGR"),
        ({"size": "8,4"}, np.asarray(Image.fromarray(PICTURE).resize((4, 8))), "height of 8"),
    ],
)
def test_the_flags_say_the_rest_and_the_report_repeats_it(picture, pixels, want, said):
    rows = data(picture, **pixels)
    np.testing.assert_allclose(rows.whole()["x"][0], want, atol=1e-5)
    assert said in rows.notes()[0]


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.tif", "CMYK"), ("a.gif", "P"), ("a.png", "RGBA")],
)
def test_any_colour_mode_gives_the_same_picture(tmp_path, name, mode):
    image = Image.fromarray(PICTURE)
    converted = image.quantize(4) if mode == "P" else image.convert(mode)
    converted.save(tmp_path / name, quality=100 if "j" in name.lower() else None, subsampling=0)
    np.testing.assert_allclose(read(tmp_path)[0], PICTURE, atol=6)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_fills_every_channel(tmp_path, dtype):
    grey = PICTURE[..., 0]
    Image.fromarray(grey.astype(dtype) * dtype(np.iinfo(dtype).max // 255)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path)[0], np.stack([grey] * 3, -1))


def test_what_is_transparent_is_white(tmp_path):
    Image.fromarray(np.uint8([[[9, 9, 9, 0], [9, 9, 9, 255]]])).save(tmp_path / "a.png")
    assert read(tmp_path)[0, 0].tolist() == [[255] * 3, [9] * 3]


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, PICTURE[:, ::-1]), (3, np.rot90(PICTURE, 2)), (6, np.rot90(PICTURE))],
)
def test_exif_turns_a_photo_upright(tmp_path, name, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    quality = {"quality": 100, "subsampling": 0} if name == "a.jpg" else {}
    Image.fromarray(stored).save(tmp_path / name, exif=exif, **quality)
    rows = data(tmp_path)
    np.testing.assert_allclose(rows.whole()["x"][0], PICTURE, atol=6)
    assert rows.notes()[1] == f"1 turned upright by EXIF: {name}"


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK", "I;16"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(5, np.transpose), (6, np.rot90), (8, lambda grey: np.rot90(grey, -1))],
)
def test_an_uncompressed_tiff_on_its_side_is_not_scrambled(tmp_path, mode, orientation, stored):
    grey = np.random.default_rng(0).integers(256, size=(5, 9), dtype=np.uint8)
    turned = np.ascontiguousarray(stored(grey))
    deep = Image.fromarray(turned.astype(np.uint16) * np.uint16(257))
    image = deep if mode == "I;16" else Image.fromarray(turned).convert(mode)
    image.save(tmp_path / "a.tif", tiffinfo={ExifTags.Base.Orientation: orientation})
    np.testing.assert_array_equal(read(tmp_path)[0], np.stack([grey] * 3, -1))


def test_a_linked_folder_is_read_once_under_its_own_name(picture, tmp_path):
    root, names = tmp_path / "root", ["b", "c", "d"]
    for folder in (*(root / name for name in names), tmp_path / "outside"):
        folder.mkdir(parents=True)
        (folder / "x.png").write_bytes(picture.read_bytes())
    for name in names:
        for other in names:
            (root / name / f"to-{other}").symlink_to(root / other)
    for link, target in {"a": "root/d", "e": "outside", "f": "outside", "up": "."}.items():
        (root / link).symlink_to(tmp_path / target)
    assert data(root).files == ["b/x.png", "c/x.png", "d/x.png", "e/x.png"]


def test_stray_files_are_skipped_and_named(picture, tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats" / "no-suffix").write_bytes(picture.read_bytes())
    for name in ("Thumbs.db", "._a.png"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    rows = data(tmp_path)
    assert rows.files == ["a.png", "cats/no-suffix"]
    assert rows.notes()[-1] == "Skipped 2 other files: ._a.png, Thumbs.db"


@pytest.mark.parametrize("suffix", ["png", "jpg", "gif", "bmp", "tif", "webp"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_image_is_read_or_named(tmp_path, suffix):
    path, rng = tmp_path / f"broken.{suffix}", np.random.default_rng(0)
    Image.fromarray(PICTURE).save(path)
    whole = path.read_bytes()
    for length in (0, 5, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            read(tmp_path)
    for place in rng.integers(40, len(whole), size=20):  # Past the sizes, which would be allocated.
        path.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        try:
            assert read(tmp_path, [1, 3, 4, 4]).shape == (1, 3, 4, 4)
        except InputError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mean": "1,2"}, "one number, or 3"),
        ({"std": "nan"}, "one number"),
        ({"std": 0}, "above 0"),
        ({"mean": 128, "std": 0.2}, "both be for pixels"),
        ({"mean": 128, "dtype": "uint8"}, "as they are"),
        ({"bgr": True, "shape": [1, 1, 8, 8]}, "one channel"),
        ({"size": 9, "shape": [1, 3, 8, 8]}, "9 by 9"),
        ({"shape": [1, 3, 8, "width"]}, "one free side"),
        ({"resize": "fit", "size": 8}, "stretch, crop, pad"),
        ({"resize": "crop"}, "needs a height and a width"),
        ({"resize": "crop:7", "size": 8}, "too little"),
        ({"resize": "short:8,9", "size": 8}, "size of its own"),
        ({"filter": "linear"}, "one of nearest, bilinear"),
        ({"shape": ["batch", 784]}, "Give it arrays"),
    ],
)
def test_what_cannot_be_meant_is_refused(picture, keywords, message):
    with pytest.raises(InputError, match=message):
        read(picture, **keywords)


def test_a_folder_without_images_and_flags_without_images_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", PICTURE[None])
    with pytest.raises(InputError, match=r"no images, only x\.npy"):
        read(tmp_path)
    with pytest.raises(InputError, match="are for images"):
        read(tmp_path / "x.npy", mean=1)
    np.testing.assert_array_equal(read(tmp_path / "x.npy")[0], PICTURE)

"""What a bundle knows of its photos: from flags, from a zoo's name, and from its weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning, Session
from mx2onnx.runtime.filters import scale
from mx2onnx.runtime.framing import Framing

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
SIDES = st.tuples(st.integers(1, 40), st.integers(1, 40))
SHAPE, INPUT = {"data": (1, 3, 224, 224)}, ["data[batch,3,224,224]"]


def fed(bundle, photos, **flags):
    return Session(bundle).read(photos, **flags).whole()["data"]


def raw(photos, side=224):
    """Scaled as by Pillow in MXNet's time, which always began with the width."""
    opened = map(Image.open, sorted(photos.iterdir()))
    images = [each.resize((side, each.height)).resize((side, side)) for each in opened]
    return np.float32(images).transpose(0, 3, 1, 2)


def by_gluon(mx, photos):
    vision = mx.gluon.data.vision.transforms
    steps = [vision.Resize(256, keep_ratio=True), vision.CenterCrop(224), vision.ToTensor()]
    prepare = vision.Compose([*steps, vision.Normalize(**IMAGENET)])
    return mx.nd.stack(*(prepare(mx.image.imread(str(p))) for p in sorted(photos.iterdir())))


def origins(bundle):
    return {each.name: each.origin for each in mx2onnx.inspect(bundle).stated()}


@pytest.mark.parametrize(
    ("name", "interp"), [("nearest", 0), ("bilinear", 1), ("bicubic", 2), ("area", 3), ("auto", 9)]
)
@given(old=SIDES, new=SIDES)
def test_each_filter_is_mxnets(mx, name, interp, old, new):
    image = np.random.default_rng(0).integers(256, size=(*old, 3), dtype=np.uint8)
    method = mx.image.image._get_interp_method(interp, (*old, *new))
    want = mx.image.imresize(mx.nd.array(image, dtype="uint8"), *new[::-1], interp=method).asnumpy()
    exact = name in (
        "nearest",
        "bilinear",
    )  # OpenCV's others round by the processor's vector width.
    np.testing.assert_allclose(scale(image, new, name), want.astype(int), atol=0 if exact else 1.5)


@pytest.mark.parametrize("resize", ["stretch", "crop", "crop:41", "pad"])
@given(photo=SIDES, size=SIDES)
def test_any_photo_fills_the_input_and_its_corners_are_found_again(resize, photo, size):
    framing = Framing.of(resize, size, None)
    assert framing.apply(np.zeros((*photo, 3), np.uint8)).shape == (*size, 3)
    placement = framing.place(photo)
    corners = np.array([placement.corner[::-1], np.add(placement.corner, placement.scaled)[::-1]])
    np.testing.assert_allclose(placement.in_photo(corners.ravel()), [0, 0, *photo[::-1]])


@given(st.text("cropsht:,0189 -", max_size=12))
def test_any_text_is_a_way_to_resize_or_is_refused(text):
    try:
        assert Framing.of(f"crop{text}", (8, 8), None).place((20, 30)).frame == (8, 8)
    except InputError as error:
        assert "`resize=" in str(error)


def small_mobilenet(mx, photos):
    """Its first BatchNorm has seen the photos."""
    mx.random.seed(0)
    net = mx.gluon.model_zoo.vision.get_model("mobilenet0.25", classes=7)
    net.initialize(mx.init.Xavier(magnitude=6))
    net(photos[:1])
    first = net.features[0](photos).asnumpy()
    net.features[1].running_mean.set_data(first.mean((0, 2, 3)))
    net.features[1].running_var.set_data(first.var((0, 2, 3)))
    return net


def test_a_zoo_name_brings_gluons_recipe(mx, cli, scenes, tmp_path):
    net = small_mobilenet(mx, photos := by_gluon(mx, scenes))
    net.save_parameters(str(tmp_path / "w.params"))
    bundle = mx2onnx.convert("mobilenet0.25", tmp_path / "b", params=tmp_path / "w.params")
    assert {origins(bundle)[name] for name in ("mean", "std", "size", "resize")} == {"zoo"}
    want = net(photos).asnumpy()
    for flags in ([], ["--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]):
        assert cli("run", bundle, "--data", scenes, *flags, "-o", tmp_path / "y.npz").status == 0
        got, _ = np.load(tmp_path / "y.npz").values()
        np.testing.assert_allclose(got, want, atol=1e-3 * np.ptp(want, axis=0).max())
    # A flag replaces both of a recipe's numbers, since it has always meant pixels from 0 to 1.
    got = fed(bundle, scenes, std=255, size=32, resize="stretch", filter="pillow-bicubic")
    np.testing.assert_allclose(got, raw(scenes, 32) / 255, atol=1e-6)


def test_an_exported_block_of_the_zoo_shows_its_recipe(mx, scenes, tmp_path):
    net = small_mobilenet(mx, photos := by_gluon(mx, scenes))
    bundle = mx2onnx.convert(net, tmp_path / "b", inputs=INPUT)
    np.testing.assert_allclose(fed(bundle, scenes), photos.asnumpy(), atol=1e-5)


def test_a_classifier_from_export_block_is_cropped_and_fed_bytes(mx, saved, scenes, tmp_path):
    mean = mx.sym.var("_defaultpreprocess0_init_mean", shape=(1, 1, 1, 3))
    x = mx.sym.broadcast_sub(mx.sym.var("data"), mean).mean(axis=(1, 2))
    file = saved(x, {"data": (1, 8, 8, 3)}, **{mean.name: [[[[123.675, 116.28, 103.53]]]]})
    got = fed(mx2onnx.convert(file, tmp_path / "b", inputs=["data[batch,h,w,3]"]), scenes)
    want = by_gluon(mx, scenes).asnumpy().transpose(0, 2, 3, 1) * IMAGENET["std"] + IMAGENET["mean"]
    np.testing.assert_allclose(got, want * 255, atol=1e-2)


@pytest.fixture
def detector(mx, saved, tmp_path):
    def convert(layer, name, **flags):
        x = mx.sym.Convolution(mx.sym.var("data") / 255, kernel=(1, 1), num_filter=2)
        file = saved(mx.sym.relu(x, name=layer), SHAPE)
        for each in file.parent.glob(f"{file.name.removesuffix('-symbol.json')}-*"):
            each.rename(each.with_name(f"{name}-{each.name.rpartition('-')[2]}"))
        file = file.with_name(f"{name}-symbol.json")
        return mx2onnx.convert(file, tmp_path / "b", inputs=["data[batch,3,h,w]"], **flags)

    return convert


@pytest.mark.parametrize(
    ("layer", "name", "side"),
    [
        ("ssd0_out", "ssd_300_vgg16_atrous_voc", 300),
        ("ssd0_out", "ssd_512_resnet50_v1_voc", 512),
        ("fasterrcnn0_out", "faster_rcnn_resnet50_v1b_voc", 600),
        ("maskrcnn0_out", "mask_rcnn_resnet50_v1b_coco", 800),
    ],
)
def test_an_exported_detector_is_scaled_as_its_name_says(detector, scenes, layer, name, side):
    assert fed(detector(layer, name), scenes / "0.png").shape[2] == side


@pytest.mark.parametrize(("layer", "choice"), [("ssd0_out", 300), ("fasterrcnn0_out", 800)])
def test_an_exported_detector_of_another_name_asks_for_its_size(detector, scenes, layer, choice):
    bundle = detector(layer, "detector")
    with pytest.raises(InputError, match=f"does not show the size.*short:{choice}"):
        fed(bundle, scenes)
    assert fed(bundle, scenes / "0.png", resize="short:48,99").shape[2] == 48


@pytest.mark.parametrize("layer", ["centernet0_out", "yolov30_out", "ssd0_out"])
def test_a_size_keeps_a_detectors_recipe_whenever_it_is_given(detector, scenes, layer, tmp_path):
    bundle = detector(layer, "detector")
    early = mx2onnx.convert(
        mx2onnx.inspect(bundle).sources["symbol"].path,
        tmp_path / "early",
        inputs=["data[batch,3,h,w]"],
        size=64,
    )
    np.testing.assert_array_equal(fed(bundle, scenes, size=64), fed(early, scenes))


def test_weights_that_contradict_a_zoos_recipe_go_first(mx, scenes, tmp_path):
    def convert(photos):
        small_mobilenet(mx, mx.nd.array(photos)).save_parameters(str(tmp_path / "w.params"))
        return mx2onnx.convert(
            "mobilenet0.25", tmp_path / "b", params=tmp_path / "w.params", force=True
        )

    with pytest.warns(Mx2onnxWarning, match="contradicts the zoo"):
        assert fed(convert(raw(scenes)), scenes).max() == 255
    with (
        pytest.warns(Mx2onnxWarning, match="Not taking"),
        pytest.raises(InputError, match="likeliest is `mean='127"),
    ):
        fed(convert(raw(scenes) / 127.5 - 1), scenes)


@pytest.fixture
def trained_on(mx, saved, tmp_path):
    def convert(photos, **flags):
        filters = np.random.default_rng(1).normal(size=(16, 3, 3, 3))
        layer = {"kernel": (3, 3), "num_filter": 16, "no_bias": True}
        seen = mx.nd.Convolution(mx.nd.array(photos), mx.nd.array(filters), **layer).asnumpy()
        x = mx.sym.BatchNorm(mx.sym.Convolution(mx.sym.var("data"), name="c", **layer), name="n")
        statistics = {"n_moving_mean": seen.mean((0, 2, 3)), "n_moving_var": seen.var((0, 2, 3))}
        file = saved(mx.sym.mean(x, axis=(2, 3)), SHAPE, c_weight=filters, **statistics)
        return mx2onnx.convert(file, tmp_path / "bundle", inputs=INPUT, **flags)

    return convert


def test_a_first_batch_norm_shows_raw_pixels(trained_on, as_released, scenes):
    bundle = trained_on(photos := raw(scenes))
    assert origins(bundle) == {"mean": "weights", "std": "weights"}
    np.testing.assert_allclose(fed(bundle, scenes), photos, atol=1e-5)
    np.testing.assert_allclose(fed(as_released(bundle), scenes), photos, atol=1e-5)


@pytest.mark.parametrize(
    ("prepare", "likeliest"),
    [
        (lambda x: (x - 115) / 58, "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225."),
        (lambda x: x - 115, "--mean 123.68,116.78,103.94 --std 1."),
        (lambda x: x / 255, "--mean 0 --std 255."),
        (lambda x: (x / 2 + 120) / 127.5 - 1, "--mean 0 --std 255."),  # Bright, and from -1 to 1.
        (lambda x: x / 127.5 - 1, "--mean 127.5 --std 127.5."),
        (lambda x: (x - 125) / 2 / 58, "--mean 127.5 --std 127.5."),  # Dull, and ImageNet's.
        (lambda x: x[:, ::-1], "--mean 0 --std 1 --bgr."),
    ],
)
def test_what_it_does_not_show_is_refused_with_the_likeliest_flags(
    cli, trained_on, scenes, tmp_path, prepare, likeliest
):
    bundle = trained_on(prepare(raw(scenes)))
    outcome = cli("run", bundle, "--data", scenes, "-o", tmp_path / "y.npz")
    assert outcome.status == 2 and f"The likeliest is {likeliest}" in outcome.err
    assert not (tmp_path / "y.npz").exists()


def test_whatever_depends_on_the_pixels_refuses_to_guess(classifier, photos, tmp_path):
    for command in (
        lambda: Session(classifier).read(photos, size=(16, 20), bgr=True),
        lambda: mx2onnx.optimize(classifier, precision="int8", data=photos),
        lambda: mx2onnx.tune(classifier, photos, precision="int8"),
        lambda: mx2onnx.export(classifier, tmp_path / "a.onnx", precision="int8", data=photos),
        lambda: mx2onnx.verify(classifier, inputs=photos, outputs={"scores_output": [0]}),
    ):
        with pytest.raises(InputError, match="does not show how its pixels were scaled"):
            command()


@pytest.mark.parametrize(
    ("head", "want"),
    [
        (lambda x: (x - 127.5) * 0.0078125, lambda x: x),
        (lambda x: x / 255, lambda x: x),
        (lambda x: x * 2 - 1, lambda x: x / 255),
        (lambda x: x * 0.017, None),  # Caffe's models take their mean away beforehand.
    ],
)
def test_a_graph_that_scales_its_pixels_says_so(mx, saved, scenes, tmp_path, head, want):
    file = saved(mx.sym.Convolution(head(mx.sym.var("data")), kernel=(1, 1), num_filter=2), SHAPE)
    bundle = mx2onnx.convert(file, tmp_path / "b", inputs=INPUT)
    if want:
        np.testing.assert_allclose(fed(bundle, scenes), want(raw(scenes)), atol=1e-5)
    else:
        with pytest.raises(InputError, match="Give `mean=` and `std=`"):
            fed(bundle, scenes)


def test_every_command_uses_what_convert_was_given(cli, classifier, photos, tmp_path):
    source = mx2onnx.inspect(classifier).sources["symbol"].path
    flags = ["--mean", "3,2,1", "--std", 60, "--bgr", "--size", "16,20", "--resize", "pad"]
    bundle = tmp_path / "stored"
    assert (
        cli("convert", source, *flags, "--filter", "area", "-o", bundle, "--no-verify").status == 0
    )
    assert set(origins(bundle).values()) == {"given"}
    said = "BGR; scaled and padded to a height of 16 and a width of 20 (area); from 0 to 255; minus"
    for command in (
        ["run", "--data", photos, "-o", tmp_path / "y.npz"],
        ["verify", "--inputs", photos],
        ["tune", "--data", photos, "--threads", 1],
        ["optimize", "--data", photos, "--precision", "int8"],
        ["export", "--data", photos, "-o", tmp_path / "a.onnx"],
    ):
        outcome = cli(command[0], bundle, *command[1:])
        assert outcome.status == 0
        assert command[0] == "tune" or f"{said} 3, 2, 1; divided by 60" in outcome.out
    with Image.open(photos / "10.png") as photo:  # 24 by 40, which becomes 12 by 20.
        want = np.pad(np.float32(photo.reduce(2)), [(2, 2), (0, 0), (0, 0)]).transpose(2, 0, 1)
    got = fed(bundle, photos / "10.png")[0] * 60 + np.reshape([3, 2, 1], (3, 1, 1))
    np.testing.assert_allclose(got, want[::-1], atol=1.5)
    np.testing.assert_allclose(
        fed(bundle, photos / "10.png", mean=0, bgr=False)[0] * 60, want, atol=1.5
    )


def test_flags_that_do_not_fit_are_refused_by_convert(classifier, tmp_path):
    source = mx2onnx.inspect(classifier).sources["symbol"].path
    for flags, message in [
        ({"resize": "crop"}, "needs a height"),
        ({"mean": "1,2"}, "one number, or 3"),
        ({"size": 9, "inputs": ["data[1,3,8,8]"]}, "9 by 9"),
    ]:
        with pytest.raises(InputError, match=message):
            mx2onnx.convert(source, tmp_path / "new", **flags)
        assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("command", ["run", "verify", "optimize", "tune", "export"])
def test_a_size_that_the_model_cannot_take_is_named(mx, cli, saved, scenes, tmp_path, command):
    x = mx.sym.Convolution(mx.sym.var("data") / 255, kernel=(5, 5), num_filter=2)
    file = saved(mx.sym.FullyConnected(x, num_hidden=3), {"data": (1, 3, 28, 28)})
    with pytest.warns(Mx2onnxWarning, match="Only some sizes"):
        bundle = mx2onnx.convert(file, tmp_path / "b")
    flags = {"run": ["--top", 1], "export": ["-o", tmp_path / "a.onnx"]}.get(command, [])
    outcome = cli(command, bundle, "--inputs" if command == "verify" else "--data", scenes, *flags)
    assert outcome.status == 2 and "ONNX" not in outcome.err
    assert "0.png, the model cannot take a height of 240 and a width of 331" in outcome.err
    assert "It does run at 28 by 28" in outcome.err and "--size" in outcome.err


def test_a_series_of_three_channels_is_not_called_an_image(mx, saved, tmp_path):
    x = mx.sym.Convolution(mx.sym.var("data").swapaxes(1, 2), kernel=(3,), num_filter=2)
    file = saved(x, {"data": (1, 5, 3)})
    bundle = mx2onnx.convert(file, tmp_path / "b", inputs=["data[batch,seq,3]"])
    with pytest.raises(InputError) as refusal:
        Session(bundle).run({"data": np.zeros((2, 1, 3), np.float32)})
    assert "height" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "std", "origin"),
    [
        ("lffd-plate", [1], "weights"),
        ("mobileface-v3", [1], "weights"),
        ("mobileface-v1", [255], "weights"),
        ("gluoncv-cifar-resnet20", [0.2023, 0.1994, 0.201], "zoo"),
        ("lenet-2015", None, None),
    ],
)
@pytest.mark.filterwarnings("ignore:Only some sizes", "ignore:Leaving out")
def test_trained_models_show_what_their_authors_fed_them(shared, tmp_path, name, std, origin):
    bundle = mx2onnx.convert(shared / "cases/real" / name, tmp_path / "b")
    assert mx2onnx.inspect(bundle).settings.get("std") == std
    assert origins(bundle).get("std") == origin

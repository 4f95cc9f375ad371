"""Saves zoo models with seeded weights, their bundles, and what GluonCV itself makes of photos.

    python -m verify.gluoncv_recipes FOLDER CASE ...

It runs apart from the tests, since GluonCV needs older packages.
"""

import importlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

import mx2onnx
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.vision import load_gluoncv

# Each is a zoo's name, and the side that its input is fixed at.
CASES = {
    "classifier": ("mobilenet0.25", None),
    "cifar": ("cifar_resnet20_v1", None),
    "ssd": ("ssd_300_mobilenet0.25_voc", None),
    "ssd, fixed": ("ssd_300_mobilenet0.25_voc", 300),
    "yolo": ("yolo3_mobilenet0.25_voc", None),
    "centernet": ("center_net_mobilenetv3_small_duc_voc", None),
    "segmenter": ("fastscnn_citys", 256),
}
SLOW_CASES = {
    "inception": ("inceptionv3", None),
    "yolo, fixed": ("yolo3_mobilenet0.25_voc", 416),
    "r-cnn": ("faster_rcnn_resnet50_v1b_voc", None),
    "fpn": ("mask_rcnn_fpn_resnet18_v1b_coco", None),
}


def transform(case, net, side):
    """The toolkit's own steps, from a decoded photo to the model's input."""
    mx, presets = load_mxnet(), importlib.import_module("gluoncv.data.transforms.presets")
    vision, boxes = mx.gluon.data.vision.transforms, np.zeros((1, 4))
    cifar = vision.Normalize([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010])

    def segmenter(photo):
        keep = {"_img_transform": mx.nd.array, "_mask_transform": lambda mask: mask}
        dataset = importlib.import_module("gluoncv.data.segbase").SegmentationDataset
        image = Image.fromarray(photo.asnumpy())
        crop, _ = dataset._val_sync_transform(SimpleNamespace(crop_size=side, **keep), image, image)
        return presets.segmentation.test_transform(crop, mx.cpu())

    def rcnn(photo):
        return presets.rcnn.transform_test(photo, net.short, net.max_size)[0]

    return {
        "classifier": presets.imagenet.transform_eval,
        "inception": lambda photo: presets.imagenet.transform_eval(photo, 342, 299),
        "cifar": vision.Compose([vision.Resize(32), vision.ToTensor(), cifar]),
        "ssd": lambda photo: presets.ssd.transform_test(photo, 300)[0],
        "ssd, fixed": lambda photo: presets.ssd.SSDDefaultValTransform(side, side)(photo, boxes)[0],
        "yolo": lambda photo: presets.yolo.transform_test(photo)[0],
        "yolo, fixed": lambda x: presets.yolo.YOLO3DefaultValTransform(side, side)(x, boxes)[0],
        "centernet": lambda photo: presets.center_net.transform_test(photo, 512)[0],
        "r-cnn": rcnn,
        "fpn": rcnn,
        "segmenter": segmenter,
    }[case]


def save(folder, case):
    mx, gluoncv, (name, side) = load_mxnet(), load_gluoncv(), (CASES | SLOW_CASES)[case]
    has_backbone = case not in ("classifier", "cifar", "inception", "segmenter")
    arguments = {"pretrained_base": False} if has_backbone else {}
    mx.random.seed(0)
    net = gluoncv.model_zoo.get_model(
        name, **arguments, **({"crop_size": side} if case == "segmenter" else {})
    )
    starts = {
        "weight": mx.init.Xavier(factor_type="in", magnitude=5),
        "gamma": "ones",
        "var": "ones",
    }
    for key, parameter in net.collect_params().items():
        start = starts.get(key.split("_")[-1], "zeros")
        is_constant = isinstance(parameter, mx.gluon.Constant)
        parameter.initialize(None if is_constant else start, force_reinit=True)
    prepare, paths = transform(case, net, side), sorted((folder / "photos").iterdir())
    inputs = {path.name: prepare(mx.image.imread(str(path))).asnumpy() for path in paths}
    inputs = {name: array.reshape(1, *array.shape[-3:]) for name, array in inputs.items()}
    outputs = net(mx.nd.array(inputs[paths[0].name]))
    (place := folder / case).mkdir()
    net.save_parameters(str(place / "saved.params"))
    np.savez(place / "inputs.npz", **inputs)
    if case.startswith(("ssd", "yolo")):
        ids, scores, boxes = (output[0].asnumpy() for output in outputs)
        with Image.open(paths[0]) as photo:
            size = inputs[paths[0].name].shape[:1:-1]
            box = gluoncv.data.transforms.bbox.resize(boxes, size, photo.size)[0].tolist()
        best = {"label": net.classes[int(ids[0, 0])], "score": float(scores[0, 0]), "box": box}
        (place / "best.json").write_text(json.dumps(best))
    fixed = [f"data[batch,3,{side},{side}]"] if side else []
    mx2onnx.convert(name, place / "bundle", params=place / "saved.params", inputs=fixed)


if __name__ == "__main__":
    for each in sys.argv[2:]:
        save(Path(sys.argv[1]), each)

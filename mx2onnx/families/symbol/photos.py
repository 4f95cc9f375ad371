"""What comes before an image model's graph and after it: preparing photos, and naming classes."""

from mx2onnx.bundle.settings import Basis, Setting
from mx2onnx.errors import first_few
from mx2onnx.families.base import Converted, Options
from mx2onnx.gluon.vision_recipes import zoo_labels
from mx2onnx.runtime.pixels import Pixels
from mx2onnx.runtime.predictions import (
    LABELS,
    class_count,
    labels_in,
    output_kind,
    pooled_class_count,
)
from mx2onnx.runtime.preprocessing import settle_pixels


def add_photo_settings(converted: Converted, options: Options, name: str) -> None:
    graph = converted.graphs["model"]
    pixels = Pixels(**{key: getattr(options, key) for key in vars(Pixels())})
    examples = converted.settings.get("examples", {})
    converted.stated += settle_pixels(
        graph.model.graph, graph.inputs, examples, pixels, options.recipe, name
    )
    classes = class_count(graph.outputs)
    if options.labels:
        labels = labels_in(options.labels, graph.outputs, len(options.class_names))
        basis = Basis(origin="given")
    else:
        labels = list(options.class_names)
        if options.recipe and not labels:
            labels = list(zoo_labels(name, classes or pooled_class_count(graph.model.graph)))
        basis = Basis(origin="zoo", detail="the names that the toolkit has for this model")
    has_names = not all(map(str.isdecimal, labels)) or options.labels
    if has_names and output_kind(graph.outputs) and classes in (None, len(labels)):
        converted.texts[LABELS] = "labels.txt", "".join(f"{label}\n" for label in labels)
        converted.stated.append(Setting(name=LABELS, value=first_few(labels), **dict(basis)))

"""`preprocess=True`: the nodes that prepare a photo as `run` does, joined to a network."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.bundle import TensorSpec
from mx2onnx.commands.export.scaling import Axis, scale
from mx2onnx.errors import Give, UnsupportedError, argument
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.passes.editing import tidy
from mx2onnx.graph.value import Value
from mx2onnx.runtime.filters import PILLOW
from mx2onnx.runtime.framing import Framing
from mx2onnx.runtime.pixels import ImageInput
from mx2onnx.runtime.predictions import output_kind

PHOTO_BOXES = "photo_boxes"
_SCOPE = "preprocess"


def photo_graph(steps: ImageInput, outputs: Sequence[TensorSpec]) -> ir.Model:
    """From photos to the input of a network with these `outputs`.

    For a detector it also takes those outputs, and gives the boxes in the photo's pixels.
    """
    image, framing = steps.image, steps.framing
    smooths = framing.filter.startswith(PILLOW) and not framing.filter.endswith("nearest")
    if image.mode == "RGBA" and framing.scales and smooths:
        raise UnsupportedError(
            f"{framing.filter} weighs colours by their transparency, which "
            f"{argument('preprocess', True)} does not. Leave that out, or give the "
            f"{argument('filter')} that training used.",
            Give("filter"),
        )
    g = Builder(_SCOPE)
    batch = image.spec.shape[:1] if "N" in image.layout else []
    sizes = [*batch, "photo_height", "photo_width", image.channels]
    photos = g.input(image.spec.name, np.uint8, sizes)
    photos = photos if batch else g.Unsqueeze(photos, [0])

    photo = g.cast(g.Shape(photos, start=1, end=3), np.float64)
    scaled = _scaled_size(g, framing, photo)
    frame = g.constant(framing.size, np.float64) if framing.size else scaled
    corner = (frame - scaled) / 2
    corner = g.Round(corner) if framing.filter.startswith(PILLOW) else _truncated(g, corner)
    if framing.scales:
        photos = _framed(g, photos, framing, photo, scaled, corner)
    results = {f"{_SCOPE}/result": _normalized(g, photos, steps)}
    if (kind := output_kind(outputs)) in ("boxes", "table"):
        photo, scaled, corner, frame = (
            g.cast(g.Gather(sides, [1, 0, 1, 0]), np.float32)
            for sides in (photo, scaled, corner, frame)
        )
        spec = outputs[2 if kind == "boxes" else 0]
        boxes = g.cast(g.input(spec.name, spec.dtype, spec.shape), np.float32)
        boxes = _table_boxes(g, boxes, frame) if kind == "table" else boxes
        results[PHOTO_BOXES] = g.declare((boxes - corner) * photo / scaled, [*spec.shape[:-1], 4])
    return g.model(results)


def join(photos: ir.Model, network: ir.Model) -> ir.Model:
    """One model from a `photo_graph` and its network, both in the opset to be saved."""
    model, added = network.clone(), photos.clone().graph
    graph, (photo, *read), (prepared, *more) = model.graph, added.inputs, added.outputs
    nodes, constants = list(added), list(added.initializers.values())
    for values in (added.inputs, added.outputs, added.initializers):
        values.clear()
    added.remove(nodes)
    for value in constants:
        value.name = f"{_SCOPE}/{value.name}"
        graph.register_initializer(value)
    graph.insert_before(graph[0], nodes)
    graph.inputs.pop().replace_all_uses_with(prepared, replace_graph_outputs=True)
    graph.inputs.append(photo)
    for value in read:
        value.replace_all_uses_with(next(v for v in graph.outputs if v.name == value.name))
    graph.outputs.extend(more)
    graph.sort()
    tidy(model)
    return model


def _scaled_size(g: Builder, framing: Framing, photo: Value) -> Value:
    if framing.mode == "short":
        short, longest = framing.sides
        factor, longer = short / g.ReduceMin(photo), g.ReduceMax(photo)
        factor = g.Where(g.Greater(g.Round(factor * longer), longest), longest / longer, factor)
        return g.Max(g.Round(photo * factor), 1)
    if framing.size is None:
        return photo
    if framing.mode == "stretch":
        return g.constant(framing.size, np.float64)
    # Each side at both ratios. Dividing last keeps whole numbers and halves exact.
    target = framing.size if framing.mode == "pad" else framing.size_before_crop()
    both = g.Mul(g.Unsqueeze(photo, [1]), np.array(target)) / photo
    if framing.mode == "pad":
        return g.Max(g.Round(g.ReduceMin(both, [1], keepdims=0)), 1)
    return g.Floor(g.ReduceMax(both, [1], keepdims=0))


def _truncated(g: Builder, numbers: Value) -> Value:
    return g.cast(g.cast(numbers, np.int64), np.float64)


def _framed(
    g: Builder, photos: Value, framing: Framing, photo: Value, scaled: Value, corner: Value
) -> Value:
    """Only the pixels that a crop keeps are computed."""
    axes, masks = [], []
    for side in range(2):
        old, new, start = (g.Gather(sides, side) for sides in (photo, scaled, corner))
        wanted = (
            g.Range(0, g.constant(framing.size[side], "f8") if framing.size else new, 1) - start
        )
        inside = g.Min(g.Max(wanted, 0), new - 1)
        axes.append(Axis(old, new, inside))
        masks.append(g.cast(g.Less(g.Abs(inside - wanted), 1), np.int32))
    framed = scale(g, photos, axes[0], axes[1], framing.filter)
    if framing.mode != "pad":
        return framed
    return framed * g.Unsqueeze(g.Unsqueeze(masks[0], [1]) * masks[1], [2])


def _normalized(g: Builder, photos: Value, steps: ImageInput) -> Value:
    image = steps.image
    pixels = g.Transpose(g.cast(photos, np.float32), perm=[0, 3, 1, 2])
    if steps.bgr:
        pixels = g.Gather(pixels, [2, 1, 0, 3][: image.channels], axis=1)
    mean, std = (np.reshape(numbers, (-1, 1, 1)) for numbers in steps.normalization)
    pixels = pixels / steps.divisor if steps.divisor != 1 else pixels
    pixels = g.Sub(pixels, mean) if mean.any() else pixels
    pixels = g.Div(pixels, std) if (std != 1).any() else pixels
    kept = ["NCHW".index(letter) for letter in image.layout]
    absent = [axis for axis in range(4) if axis not in kept]
    if kept != sorted(kept):
        pixels = g.Transpose(pixels, perm=absent + kept)
        absent = list(range(len(absent)))
    pixels = g.Squeeze(pixels, absent) if absent else pixels
    return g.declare(g.cast(pixels, image.spec.dtype), image.spec.shape)


def _table_boxes(g: Builder, table: Value, frame: Value) -> Value:
    """In the frame's pixels. As for `run`, they are fractions if most numbers are below 2."""
    ids, scores, boxes = (g.Slice(table, [a], [b], [2]) for a, b in ((0, 1), (1, 2), (2, 6)))
    kept = g.cast(g.And(g.Greater(ids, -1), g.Greater(scores, 0)), np.float32)
    votes = g.Where(g.Less(g.Abs(boxes), 2), kept, -kept)
    return g.Where(g.Greater(g.ReduceSum(votes, [1, 2]), 0), boxes * frame, boxes)

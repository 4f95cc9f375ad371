"""Replacing long sequences of nodes with common operators, which every runtime has.

The sequences are those that `ops/` writes. Recognising them here serves older bundles too.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.passes.batch_norm import fold_batch_norm
from mx2onnx.graph.passes.constants import fold_for_export, merge_duplicates
from mx2onnx.graph.passes.editing import (
    Editor,
    Replacement,
    attributes_of,
    edit,
    fixed_shape,
    operands,
    type_of,
    upstream,
)
from mx2onnx.graph.passes.matching import (
    Op,
    Term,
    constant,
    dims,
    is_float32,
    made_by,
    match,
    number,
    var,
)

_MOST_BOXES = 2048  # Comparing each one's class with every other's is quadratic.


def use_resize(model: ir.Model) -> int:
    """Run this before folding. Resize rounds unlike MXNet, which shows in large images."""
    return edit(model, {"Add": _bilinear_resize})


def make_plain(model: ir.Model) -> None:
    edit(model, {"Div": _adaptive_pooling})
    fold_for_export(model)
    fold_batch_norm(model)
    merge_duplicates(model)
    rules = {
        "AveragePool": _padded_average,
        "Equal": _classes_without_unique,
        "GlobalAveragePool": _volume_average,
        "ScatterND": _survivor_marks,
    }
    if edit(model, rules):
        fold_for_export(model)
        merge_duplicates(model)


def _interpolation(op: Op) -> Term:
    first = op.Gather(var("data"), op.Clip(var("index"), var("low"), var("high")))
    second = op.Gather(var("data"), var("next"))
    return op.Add(op.Mul(first, op.Sub(var("one"), var("share"))), op.Mul(second, var("share")))


def _places(op: Op) -> Term:
    steps = op.Add(op.Cast(op.Range(var("zero"), var("size"), var("one"))), var("centre"))
    scaled = op.Mul(steps, op.Cast(op.Where(var("is_long"), var("step"), var("none"))))
    return op.Max(op.Cast(op.Sub(scaled, var("centre"))), var("least"))


def _interpolated(value: ir.Value, axis: int) -> dict[str, Any] | None:
    """The data, new size and pixel centre of one axis of a BilinearResize2D."""
    found = match(value, _interpolation)
    gather, floor = upstream(value, "Gather"), found and upstream(found["index"], "Floor")
    if not (found and gather and floor) or gather.attributes.get_int("axis") != axis:
        return None
    places = match(operands(floor)[0], _places)
    return places and places | {"data": found["data"]}


def _bilinear_resize(e: Editor, node: ir.Node) -> Replacement:
    rows = _interpolated(node.outputs[0], -2)
    columns = rows and _interpolated(rows["data"], -1)
    if not (rows and columns and is_float32(data := columns["data"])):
        return None
    sides = [e.Unsqueeze(each["size"], [0]) for each in (rows, columns)]
    sizes = e.Concat(e.Shape(data, end=2), *sides, axis=0)
    how = "pytorch_half_pixel" if number(rows["centre"]) else "align_corners"
    return e.Resize(data, None, None, sizes, mode="linear", coordinate_transformation_mode=how)


def _bin_means(op: Op) -> Term:
    members = op.Gather(op.Pad(var("data"), var("pads")), op.Where(var("a"), var("b"), var("c")))
    lengths = op.Cast(op.Sub(var("ends"), var("starts")))
    return op.Div(op.ReduceSum(members, var("axis")), op.Reshape(lengths, var("shape")))


def _adaptive_pooling(e: Editor, node: ir.Node) -> Replacement:
    """An AveragePool, if the axis has a fixed size and its bins are equal and evenly spaced."""
    found = match(node.outputs[0], _bin_means)
    bins = found and upstream(found["starts"], "Range")
    if not (found and bins and is_float32(data := found["data"]) and len(dims(data)) == 4):
        return None
    axis = int(np.asarray(constant(found["axis"])).item())
    size, count = dims(data)[axis], int(number(bins.inputs[1]) or 0)
    if not isinstance(size, int) or not count:
        return None
    starts, ends = np.arange(count) * size // count, -(np.arange(1, count + 1) * -size // count)
    lengths, strides = {*(ends - starts).tolist()}, {*np.diff(starts).tolist()} or {1}
    if len(lengths) > 1 or len(strides) > 1 or 0 in strides:
        return None
    kernel, stride = ([n, 1] if axis == 2 else [1, n] for n in (*lengths, *strides))
    return e.AveragePool(data, kernel_shape=kernel, strides=stride)


def _padded_average(e: Editor, node: ir.Node) -> Replacement:
    """OpenCV ignores count_include_pad, so padding that counts becomes a node of its own."""
    given = attributes_of(node)
    pads = list(given.pop("pads", ()))
    if not (given.pop("count_include_pad", 0) and any(pads)):
        return None
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    return e.AveragePool(e.Pad(node.inputs[0], [0, 0, *before, 0, 0, *after]), **given)


def _volume_average(e: Editor, node: ir.Node) -> Replacement:
    """OpenCV's global pooling takes at most two axes."""
    shape = fixed_shape(data := operands(node)[0])
    return e.AveragePool(data, kernel_shape=shape[2:]) if shape and len(shape) > 4 else None


def _classes_without_unique(e: Editor, node: ir.Node) -> Replacement:
    """In a suppression, let the first box of each class stand for that class."""
    across, present = operands(node)
    listed = made_by(present, "Unsqueeze")
    if not (listed and made_by(listed.inputs[0], "Unique") and (top := upstream(across, "TopK"))):
        return None
    count = made_by(top.inputs[1], "Min")
    most = constant(count.inputs[1] if count else top.inputs[1])
    if most is None or most.item() > _MOST_BOXES or len(dims(across)) != 3:
        return None
    same = e.Equal(across, e.Transpose(across, perm=[0, 2, 1]))
    return e.And(same, e.Equal(e.CumSum(e.cast(same, np.int32), 1), np.int32(1)))


def _survivor_marks(e: Editor, node: ir.Node) -> Replacement:
    """Mark each box that survives suppression, without reading their number from a shape."""
    data, places, marks = operands(node)
    filled, chosen = made_by(marks, "Expand"), made_by(places, "Gather")
    if not (filled and chosen and made_by(chosen.inputs[0], "NonMaxSuppression")):
        return None
    if number(filled.inputs[0]) != 1 or fixed_shape(marks) is not None:
        return None
    ones = e.cast(e.Greater(e.Gather(places, 0, axis=1), -1), type_of(data))
    return e.ScatterND(data, places, ones)

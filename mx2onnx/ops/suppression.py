"""Non-maximum suppression. MXNet's results keep their size, with -1 in place of what is dropped."""

import math

import numpy as np

from mx2onnx.errors import InputError, UnsupportedError, warn
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Floats
from mx2onnx.ops.boxes import BoxFormat, centres, corners, decode
from mx2onnx.ops.precision import single
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import declare_like, require_rank, require_shape


@translates("_contrib_box_nms", "_contrib_box_non_maximum_suppression")
def box_nms(
    g: Builder,
    data: Value,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: BoxFormat = "corner",
    out_format: BoxFormat = "corner",
) -> Value:
    if data.rank < 2 or min(coord_start, score_index) < 0:
        raise InputError("it needs an input of rank 2 or more, a coord_start and a score_index")
    if max(coord_start + 3, score_index, id_index) >= (data.sizes[-1] or math.inf):
        raise InputError(f"the rows of its input {data.shape} are too short for its indices")
    if overlap_thresh < 0:
        raise UnsupportedError(f"overlap_thresh={overlap_thresh}: it must not be negative")
    if topk == 0:
        return data
    *leading, count, width = g.dims(data)
    rows = data if data.rank == 3 else g.reshape(data, [math.prod(leading), count, width])

    scores = g.Gather(rows, score_index, axis=2)
    valid = g.Greater(scores, single(valid_thresh))
    if id_index >= 0:
        valid = g.And(valid, g.Not(g.Equal(g.Gather(rows, id_index, axis=2), background_id)))
    kept = _at_most(g, count, topk)
    rows, valid = _best_first(g, rows, valid, scores, kept)

    boxes = g.Slice(rows, [coord_start], [coord_start + 4], [2])
    classes = None if force_suppress or id_index < 0 else g.Gather(rows, id_index, axis=2)
    survives = _survivors(g, corners(g, boxes, in_format), valid, classes, overlap_thresh)
    if in_format != out_format:
        rows = g.Concat(
            g.Slice(rows, [0], [coord_start], [2]),
            _reformatted(g, boxes, in_format),
            g.Slice(rows, [coord_start + 4], [width], [2]),
            axis=2,
        )
    result = g.Pad(_compacted(g, rows, survives), [0, 0, 0, 0, count - kept, 0], -1)
    return declare_like(g, result if data.rank == 3 else g.reshape(result, g.dims(data)), data, [])


@translates("_contrib_MultiBoxDetection", "_npx_multibox_detection")
def multibox_detection(
    g: Builder,
    cls_prob: Value,
    loc_pred: Value,
    anchor: Value,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,  # MXNet ignores it: the background is always class 0.
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Value:
    """Rows of (class, score, x1, y1, x2, y2). A suppressed row loses only its class."""
    require_rank(cls_prob, 3)
    batch, classes, count = g.dims(cls_prob)
    require_shape(loc_pred, [batch, count * 4])
    if len(variances) != 4:
        raise InputError(f"variances={variances} should have 4 entries")
    boxes = decode(g, g.reshape(loc_pred, [batch, count, 4]), anchor, "corner", variances)
    foreground = g.Slice(cls_prob, [1], [classes], [1])
    scores = g.ReduceMax(foreground, [1], keepdims=0)
    ids = g.cast(g.ArgMax(foreground, axis=1, keepdims=0), cls_prob.np_type)
    columns = [g.Unsqueeze(ids, [2]), g.Unsqueeze(scores, [2])]
    rows = g.Concat(*columns, g.Clip(boxes, 0, 1) if clip else boxes, axis=2)
    valid = g.And(g.GreaterOrEqual(scores, single(threshold)), g.Greater(scores, -1))
    result = _compacted(g, rows, valid)

    if 0 < nms_threshold <= 1:
        kept = _at_most(g, count, nms_topk)
        best, valid = _best_first(g, rows, valid, scores, kept)
        ids = g.Gather(best, 0, axis=2)
        # Unlike box_nms and ONNX, this also suppresses at exactly the threshold.
        below = np.nextafter(np.float32(nms_threshold), np.float32(0)).item()
        extents = corners(g, g.Slice(best, [2], [6], [2]), "corner")
        survives = _survivors(g, extents, valid, None if force_suppress else ids, below)
        # The best rows overwrite the first ones. Those after them stay, unsorted and classless.
        best = g.Where(g.Unsqueeze(valid, [2]), best, -1)
        result = g.Concat(best, g.Slice(result, [kept], [count], [1]), axis=1)
        ids = g.Pad(g.Where(survives, ids, -1), [0, 0, 0, count - kept], -1)
        result = g.Concat(g.Unsqueeze(ids, [2]), g.Slice(result, [1], [6], [2]), axis=2)
    images, _, anchors = list(cls_prob.shape or ())
    return g.declare(result, [images, anchors, 6], cls_prob.np_type)


def _at_most(g: Builder, count: Dim, limit: int) -> Dim:
    """A limit that is not positive is no limit."""
    if limit <= 0:
        return count
    return min(count, limit) if isinstance(count, int) else g.Min(count, limit)


def _best_first(
    g: Builder, rows: Value, valid: Value, scores: Value, count: Dim
) -> tuple[Value, Value]:
    """The first `count` rows of each image in a stable sort by score, and which are valid."""
    # Not -inf or the lowest number, which on CUDA would lose to TopK's padding.
    last = np.nextafter(np.finfo(scores.np_type).min, 0, dtype=scores.np_type).item()
    _, order = g.node("TopK", g.Where(valid, scores, last), [count], axis=1, outputs=2)
    picked = g.GatherND(rows, g.Unsqueeze(order, [2]), batch_dims=1)
    return (
        declare_like(g, picked, rows, [count, rows.sizes[2]]),
        declare_like(g, g.GatherElements(valid, order, axis=1), valid, [count]),
    )


def _ranks(g: Builder, count: Dim) -> Value:
    """Scores from `count` down to 1, which keep an order and leave a runtime no ties to break."""
    return g.cast(g.Sub([count], g.arange(count)), np.float32)


def _compacted(g: Builder, rows: Value, wanted: Value) -> Value:
    """The wanted rows in their order, then rows of -1."""
    count = g.dim(rows, 1)
    rows, wanted = _best_first(g, rows, wanted, _ranks(g, count), count)
    return g.Where(g.Unsqueeze(wanted, [2]), rows, -1)


def _survivors(
    g: Builder, extents: list[Value], valid: Value, classes: Value | None, threshold: float
) -> Value:
    """Which of the sorted boxes no earlier survivor of their class overlaps beyond `threshold`."""
    low, high = extents
    if low.np_type == np.float64:
        warn(
            "onnxruntime has no NonMaxSuppression for float64: it compares overlaps in float32, "
            "losing precision."
        )
    # To MXNet a box with its corners the wrong way round is empty; ONNX would turn it over.
    boxes = g.cast(g.Concat(low, g.Max(low, high), axis=2), np.float32)
    batch, count = g.dims(valid)
    competes = g.Unsqueeze(valid, [1])
    if classes is not None:
        labels = g.Where(valid, g.cast(classes, np.int64), 0)
        present = g.declare(g.Unique(g.reshape(labels, [-1])), [None], np.int64)
        competes = g.And(competes, g.Equal(g.Unsqueeze(labels, [1]), g.Unsqueeze(present, [1])))
    chosen = g.NonMaxSuppression(
        boxes,
        g.Where(competes, _ranks(g, count), 0),
        [count],
        np.array([min(threshold, 1)], np.float32),
        np.array([0.5], np.float32),
    )
    places = g.Gather(g.declare(chosen, [None, 3], np.int64), [0, 2], axis=1)
    marks = g.full([g.dim(places, 0)], 1, np.int32)
    marked = g.ScatterND(g.full([batch, count], 0, np.int32), places, marks)
    return declare_like(g, g.cast(marked, np.bool_), valid, [])


def _reformatted(g: Builder, boxes: Value, given: BoxFormat) -> Value:
    """In the other format. MXNet takes a box whose first number is negative for filler."""
    parts = centres(g, boxes, given) if given == "corner" else corners(g, boxes, given)
    return g.Where(g.Less(g.Slice(boxes, [0], [1], [2]), 0), boxes, g.Concat(*parts, axis=2))

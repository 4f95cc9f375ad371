"""Faster R-CNN's region proposals. A box includes its last pixel, so its size is x2 - x1 + 1."""

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Floats
from mx2onnx.ops.boxes import pairs
from mx2onnx.ops.registry import translates
from mx2onnx.ops.windows import require_shape


@translates("_contrib_MultiProposal", "_contrib_Proposal")
def proposal(
    g: Builder,
    cls_prob: Value,
    bbox_pred: Value,
    im_info: Value,
    *,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Floats = (4, 8, 16, 32),
    ratios: Floats = (0.5, 1, 2),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> list[Value]:
    """Rows of (image, x1, y1, x2, y2). A row of `im_info` is an image's height, width and zoom."""
    if not scales or not ratios or min(*scales, *ratios, feature_stride, rpn_post_nms_top_n) <= 0:
        raise InputError(
            "its scales, ratios, feature_stride and rpn_post_nms_top_n must be positive"
        )
    if not 0 <= threshold <= 1:
        raise UnsupportedError(f"threshold={threshold}: it must be from 0 to 1")
    kinds = len(scales) * len(ratios)
    require_shape(cls_prob, [None, 2 * kinds, None, None])
    batch, _, height, width = g.dims(cls_prob)
    require_shape(bbox_pred, [batch, 4 * kinds, height, width])
    require_shape(im_info, [batch, 3])

    # Everything has the axes [batch, height, width, kinds, x and y].
    def by_anchor(maps: Value, numbers: int) -> Value:
        last = g.Transpose(maps, perm=[0, 2, 3, 1])
        return g.reshape(last, [batch, height, width, kinds, numbers])

    scores = by_anchor(g.Slice(cls_prob, [kinds], [2 * kinds], [1]), 1)
    first, second = pairs(g, by_anchor(bbox_pred, 4))
    info = g.Unsqueeze(im_info, [1, 2, 3])
    extent, least = g.Gather(info, [1, 0], axis=4), g.Gather(info, [2], axis=4) * rpn_min_size
    rows = g.Mul(g.Unsqueeze(g.arange(height), [1, 2, 3]), [0, 1])
    cells = g.cast(rows + g.Mul(g.Unsqueeze(g.arange(width), [1, 2]), [1, 0]), info.np_type)
    centres = cells * feature_stride + (feature_stride - 1) / 2
    sizes = g.constant(_anchor_sizes(feature_stride, scales, ratios), info.np_type)

    if iou_loss:
        half = (sizes - 1) * 0.5
        ends = [centres - half + first, centres + half + second]
    else:
        centres, half = first * sizes + centres, (g.Exp(second) * sizes - 1) * 0.5
        ends = [centres - half, centres + half]
    low, high = (g.Max(g.Min(end, extent - 1), 0) for end in ends)

    # A box that is too small, or is from the image's padding, is ranked last but not dropped.
    is_small = _either(g, g.Less(high - low + 1, least))
    is_padding = _either(g, g.GreaterOrEqual(cells, g.Floor(extent / feature_stride)))
    growth = g.Where(is_small, least * 0.5, 0)
    scores = g.Where(g.Or(is_small, is_padding), -1, scores)
    table = g.Concat(low - growth, high + growth, scores, axis=4)
    count = height * width * kinds
    table = g.reshape(table, [batch, count, 5])

    best = g.Min(g.vector([count]), rpn_pre_nms_top_n) if rpn_pre_nms_top_n > 0 else count
    images, chosen = _select(g, table, best, rpn_post_nms_top_n, threshold)
    boxes, scores = g.node("Split", chosen, [4, 1], axis=1, outputs=2)
    regions = g.Concat(g.cast(images, boxes.np_type), boxes, axis=1)
    return [regions, scores] if output_score else [regions]


def _anchor_sizes(stride: int, scales: Floats, ratios: Floats) -> Array:
    """Widths and heights, which are rounded before they are scaled."""
    ratio = np.array(ratios, np.float32)
    width = np.floor(np.sqrt(np.floor(np.float32(stride**2) / ratio)) + 0.5)[:, None]
    scale = np.array(scales, np.float32)
    height = np.floor(width * scale / scale * ratio[:, None] + 0.5)
    sizes: Array = np.stack([width * scale, height * scale], axis=-1)
    return sizes.reshape(-1, 2)


def _either(g: Builder, x_and_y: Value) -> Value:
    return g.Or(*g.node("Split", x_and_y, [1, 1], axis=-1, outputs=2))


def _select(
    g: Builder, table: Value, best: Dim, wanted: int, threshold: float
) -> tuple[Value, Value]:
    """Suppress among each image's best rows. The survivors repeat until there are enough."""
    batch = g.dim(table, 0)
    _, order = g.node("TopK", g.Gather(table, 4, axis=2), [best], axis=1, outputs=2)
    table = g.GatherND(table, g.Unsqueeze(order, [2]), batch_dims=1)
    low, high = pairs(g, g.Slice(table, [0], [4], [2]))
    # To MXNet a box with its corners the wrong way round is empty; ONNX would turn it over.
    boxes = g.cast(g.Concat(low, g.Max(low, high + 1), axis=2), np.float32)
    ranks = g.Expand(g.cast(-g.arange(best), np.float32), [batch, 1, best])
    kept = g.NonMaxSuppression(boxes, ranks, [wanted], np.array([threshold], np.float32))
    kept = g.declare(kept, [None, 3], np.int64)

    # The survivors come image by image, the best first.
    is_own = g.Equal(g.Unsqueeze(g.arange(batch), [1]), g.Gather(kept, 0, axis=1))
    counts = g.ReduceSum(g.cast(is_own, np.int64), [1])
    turns = g.CumSum(counts, 0, exclusive=1) + g.Mod(g.arange(wanted), counts)
    places = g.Gather(g.Gather(kept, [0, 2], axis=1), g.reshape(turns, [batch * wanted]))
    return g.Gather(places, [0], axis=1), g.GatherND(table, places)

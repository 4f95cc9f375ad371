"""Inputs that exercise `box_nms`, which plain noise would hardly do."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.parity.inputs.values import Shape


def detections(
    rng: np.random.Generator, shape: Shape, attrs: Mapping[str, Any], scale: float
) -> Array:
    """Rows of overlapping boxes, in a few classes."""
    rows = rng.uniform(0, 1, shape)
    boxes = rows[..., attrs["coord_start"] :][..., :4]
    boxes[..., 2:] += 0.5 + (attrs["in_format"] == "corner") * boxes[..., :2]
    boxes *= scale
    if attrs["id_index"] >= 0:
        rows[..., attrs["id_index"]] = rng.integers(3, size=shape[:-1])
    return rows


def at_thresholds(rng: np.random.Generator, rows: Array, attrs: Mapping[str, Any]) -> Array:
    """Change `rows` so that overlaps and scores lie just above or below the node's thresholds."""
    shape, (pair, is_second) = rows.shape[:-1], np.divmod(np.arange(rows.shape[-2]), 2)
    width = np.where(is_second, just_off(rng, attrs["overlap_thresh"], shape), 1)
    corners = attrs["in_format"] == "corner"
    box = (0, 2 * pair, width, 2 * pair + 1) if corners else (width / 2, 2 * pair, width, 1)
    rows[..., attrs["coord_start"] :][..., :4] = np.stack(np.broadcast_arrays(*box), axis=-1)
    least, scores = attrs["valid_thresh"], rows[..., attrs["score_index"]]
    room = attrs["topk"] if attrs["topk"] > 0 else len(pair)
    is_low = (pair % 2 == 1) | (2 * pair >= room / 2)  # So that `topk` reaches the low ones.
    scores[...] = np.where(is_low, just_off(rng, least, shape), least + rng.uniform(0.1, 1, shape))
    if attrs["id_index"] >= 0:
        rows[..., attrs["id_index"]] = attrs["background_id"] + 1
    return rows


def just_off(rng: np.random.Generator, number: float, shape: Shape) -> Array:
    """Values within half a percent of `number`, but far enough that rounding cannot cross it."""
    steps: Array = rng.choice([-1, 1], shape) * rng.uniform(1e-3, 5e-3, shape)
    return number * (1 + steps)

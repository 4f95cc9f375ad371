"""A model's outputs as people read them: the likeliest classes, or labelled boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, TensorSpec
from mx2onnx.errors import InputError, argument
from mx2onnx.runtime.batching import Result, rows_of
from mx2onnx.runtime.dataset import Data
from mx2onnx.runtime.framing import Placement
from mx2onnx.runtime.image_data import ImageData
from mx2onnx.source.labels import read_labels, read_names

if TYPE_CHECKING:
    import onnx_ir as ir

LABELS = "labels"  # The file's role in a bundle.
_USUAL_CLASSES = 5
_RESHAPING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze")
_GIVING_LOGITS = (
    *("Add", "AveragePool", "Conv", "Gemm", "GlobalAveragePool", "LogSoftmax", "MatMul"),
    "ReduceMean",
)


def output_kind(outputs: Sequence[TensorSpec]) -> str | None:
    """What the outputs are, judging by their shapes, or None if they are none of these.

    "classes" is a classifier's, and "pixels" a segmenter's. A detector has "boxes" beside ids and
    scores, or a "table" with all three.
    """
    first = outputs[0].shape
    if len(outputs) > 2 and outputs[2].shape[-1:] == [4] and len(outputs[2].shape) in (2, 3):
        return "boxes"
    if len(outputs) == 1 and len(first) == 3 and first[-1] == 6:
        return "table"
    is_flattened = first[1:] == [None]  # As SqueezeNet's, whose width follows the photo's size.
    if len(first) < 2 or not (isinstance(first[1], int) or is_flattened):
        return None
    if outputs[0].dtype[0] != "f":
        return None
    if all(size == 1 for size in first[2:]):
        return "classes"
    is_alone = all(other.shape[:2] == first[:2] for other in outputs)  # An auxiliary head is alike.
    return "pixels" if len(first) == 4 and is_alone else None


def class_count(outputs: Sequence[TensorSpec]) -> int | None:
    """The number of classes, or None for a detector or an output whose width is free."""
    size = outputs[0].shape[1] if output_kind(outputs) in ("classes", "pixels") else None
    return size if isinstance(size, int) else None


def pooled_class_count(graph: "ir.Graph") -> int | None:
    """The classes of a network like SqueezeNet, which pools one feature map for each class.

    Its output's width depends on the photo's size, so only the last convolution shows them.
    """
    node = _last_node(graph, skipping=(*_RESHAPING, "AveragePool", "Relu"))
    weight = node.inputs[1] if node is not None and node.op_type == "Conv" else None
    return weight.const_value.shape.numpy()[0] if weight and weight.const_value else None


def labels_in(path: Path, outputs: Sequence[TensorSpec], known: int = 0) -> list[str]:
    """Read a file of labels, one for each class.

    If the outputs do not show the number of classes, it is `known`, or else the file's length.
    """
    if output_kind(outputs) is None or class_count(outputs):
        return read_labels(path, class_count(outputs))
    if not (labels := read_names(path)):
        raise InputError(f"{path} has no labels. Give one name a line.")
    if known and len(labels) != known:
        return read_labels(path, known)  # It says how they differ.
    return labels


@dataclass(frozen=True)
class Predictions:
    outputs: Sequence[TensorSpec]
    kind: str
    top: int | None
    labels: Sequence[str]
    has_logits: bool

    @classmethod
    def of(cls, bundle: Bundle, piece: str, top: int | None, labels: Path | None) -> Self:
        described = bundle.piece(piece)
        if top is not None and top < 1:
            raise InputError(f"{argument('top')} must be at least 1, not {top}.")
        if (kind := output_kind(described.outputs)) is None:
            raise _not_predictions(f"The outputs are {' '.join(map(str, described.outputs))}")
        file = bundle.manifest.files.get(LABELS)
        names = labels_in(bundle.path(file), described.outputs) if file else []
        names = labels_in(labels, described.outputs, len(names)) if labels else names
        has_logits = kind == "classes" and _ends_in_logits(bundle.path(described.file))
        return cls(described.outputs, kind, top, names, has_logits)

    def records(self, data: Data, result: Result) -> Iterator[dict[str, Any]]:
        read = zip(self.outputs, result.outputs[: 3 if self.kind == "boxes" else 1], strict=False)
        arrays, axes = zip(*(rows_of(data, result.batch, *each) for each in read), strict=True)
        if any(axes) or (data.files and len(arrays[0]) != result.batch.rows):
            raise _not_predictions(f"These outputs do not start with an axis of {data.unit}s")
        for index, row in enumerate(zip(*arrays, strict=False), result.first):
            name = {"row": index} if data.files is None else {"file": data.files[index]}
            placement = data.placement(index) if isinstance(data, ImageData) else None
            yield name | self._record(row, placement)

    def _record(self, row: Sequence[Array], placement: Placement | None) -> dict[str, Any]:
        """`row` has each output for one row. Boxes are x1, y1, x2, y2."""
        if self.kind in ("boxes", "table"):
            return {"boxes": self._boxes(row, placement)}
        scores = row[0].astype(np.float64)
        if np.isnan(scores).any():
            raise InputError("the model gives NaN, so no class is the likeliest.")
        if self.kind == "pixels" and scores[0].size > 1:  # The score is the share of pixels.
            if len(scores) == 1:
                raise _not_predictions("The output has a single number for each pixel")
            best = scores.argmax(0).ravel()
            scores = np.bincount(best, minlength=len(scores)) / best.size
        elif (self.has_logits or self.kind == "pixels") and scores.size > 1:
            odds = np.exp(scores - scores.max())
            scores = odds / odds.sum()
        scores = scores.ravel()
        if self.labels and len(self.labels) != len(scores):
            raise InputError(
                f"the model gives {len(scores):,} scores at this size, for {len(self.labels):,} "
                f"labels. Give the size that it was trained at with {argument('size')}, or other "
                f"{argument('labels')}."
            )
        order = np.argsort(-scores, kind="stable")[: self.top or _USUAL_CLASSES]
        return {"top": [self._entry(index, scores[index]) for index in order]}

    def _boxes(self, row: Sequence[Array], placement: Placement | None) -> list[dict[str, Any]]:
        parts = np.split(row[0], [1, 2], axis=-1) if self.kind == "table" else row[:3]
        ids, scores, boxes = parts[0].ravel(), parts[1].ravel(), parts[2].reshape(-1, 4)
        if not len(ids) == len(scores) == len(boxes) or (ids % 1).any():
            raise _not_predictions(
                "Their shapes are a detector's, but they start with no class ids"
            )
        kept = np.flatnonzero((ids >= 0) & (scores > 0) & np.isfinite(boxes).all(1))
        if placement and kept.size:
            # MultiBoxDetection gives fractions of the input's sides.
            are_fractions = self.kind == "table" and np.median(abs(boxes[kept])) < 2
            sides = np.tile(placement.frame[::-1], 2) if are_fractions else 1
            boxes = placement.in_photo(boxes * sides)
        best = kept[np.argsort(-scores[kept], kind="stable")][: self.top]
        return [self._entry(ids[i], scores[i]) | {"box": boxes[i].tolist()} for i in best]

    def _entry(self, index: Any, score: Any) -> dict[str, Any]:
        index = int(index)
        if self.labels and index >= len(self.labels):
            raise InputError(
                f"the model gives class {index}, but there are only {len(self.labels):,} labels. "
                f"Give one for each class with {argument('labels')}."
            )
        label = self.labels[index] if self.labels else str(index)
        return {"class": index, "label": label, "score": float(score)}


def _ends_in_logits(path: Path) -> bool:
    """Whether the output needs a softmax. That of an unknown last node is shown as it is."""
    from mx2onnx.graph.reader import load_graph  # onnx is slow to import.

    node = _last_node(load_graph(path).graph, skipping=_RESHAPING)
    return node is not None and node.op_type in _GIVING_LOGITS


def _last_node(graph: "ir.Graph", skipping: Sequence[str]) -> "ir.Node | None":
    node = graph.outputs[0].producer()
    while node is not None and node.op_type in skipping and node.inputs[0] is not None:
        node = node.inputs[0].producer()
    return node


def _not_predictions(cause: str) -> InputError:
    return InputError(
        f"labels are for a classifier, a detector or a segmenter. {cause}. "
        f"Save them as arrays with {argument('output')}."
    )

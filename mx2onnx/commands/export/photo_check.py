"""Comparing a graph that takes photos with the way that `run` prepares them."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.commands.export.photo_graph import PHOTO_BOXES
from mx2onnx.graph.reader import spec_of
from mx2onnx.parity.detections import in_order_of
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.runtime.dataset import TRIAL_ROWS, Data, spread
from mx2onnx.runtime.image_sizes import require_image_size
from mx2onnx.runtime.pixels import MAX_SCALED_PIXELS, ImageInput

_USUAL_SIZES = ((256, 320), (384, 288))  # Networks that halve a photo five times take these.
# Shares of the input's height and width: both kinds of rounding, and every branch of a filter.
_SHARES = ((1, 1), (2, 2), (0.37, 0.61), (1.7, 0.8), (0.9, 2.3), (1.53, 1.21), (0, 0.1))
_WHOLE_RUNS = 2


class PhotoCheck:
    """The user's photos, if there are any, and noise of several sizes."""

    def __init__(self, steps: ImageInput, data: Data | None) -> None:
        self._steps, self._data, self.count = steps, data, 0

    def require_size(self, network: Path) -> None:
        session, spec = open_graph(network), self._steps.image.spec
        for photo in itertools.islice(self._photos(), _WHOLE_RUNS):
            feeds = {spec.name: self._prepared(photo)}
            require_image_size([spec], feeds, lambda arrays: run_graph(session, arrays))

    def pixels_problem(self, graph: ir.Model) -> str | None:
        """Whether a `photo_graph` gives other numbers than `run` does."""
        session = open_graph(ir.to_proto(graph).SerializeToString())
        name = self._steps.image.spec.name
        unused = {str(value.name): _blank(value) for value in graph.graph.inputs[1:]}
        allowed = 0.01 / self._steps.divisor / max(self._steps.normalization.std)  # Of one level.
        for photo in self._photos():
            got = run_graph(session, {name: self._batch(photo), **unused})[0]
            want = self._prepared(photo)
            if got.shape != want.shape or not np.allclose(got, want, rtol=1e-6, atol=allowed):
                return "a photo of {} by {} is not prepared as `run` does".format(*photo.shape)
            self.count += 1
        return None

    def outputs_problem(self, whole: Path, network: Path, precision: str) -> str | None:
        """Whether the `whole` file, given photos, differs from its network given `run`'s arrays."""
        sessions, name = [open_graph(whole), open_graph(network)], self._steps.image.spec.name
        names = [output.name for output in sessions[1].get_outputs()]
        tolerance = Tolerance(None if precision == "float32" else "float16")
        for photo in itertools.islice(self._photos(), _WHOLE_RUNS):
            got = run_graph(sessions[0], {name: self._batch(photo)})
            want = run_graph(sessions[1], {name: self._prepared(photo)})
            ordered = in_order_of(got[: len(want)], want, tolerance)
            if problem := tolerance.agreement(names, [ordered], [want]).problem:
                return f"from a photo, {problem}"
            if len(got) > len(want) and not self._boxes_agree(got, photo):
                return f"{PHOTO_BOXES} are not where `run` puts them"
        return None

    def run(self, whole: Path) -> None:
        photo = self._batch(next(self._photos()))
        run_graph(open_graph(whole), {self._steps.image.spec.name: photo})

    def _boxes_agree(self, outputs: list[Array], photo: Array) -> bool:
        """A table's boxes may be fractions of the frame."""
        placement = self._steps.framing.place((photo.shape[0], photo.shape[1]))
        is_table = len(outputs) == 2
        boxes = outputs[0][..., 2:] if is_table else outputs[2]
        units = [1, np.tile(placement.frame[::-1], 2)] if is_table else [1]
        places = (placement.in_photo(boxes * unit) for unit in units)
        return any(np.allclose(outputs[-1], each, 1e-3, 0.01, equal_nan=True) for each in places)

    def _photos(self) -> Iterator[Array]:
        from mx2onnx.runtime.images import read_image  # Pillow is slow to import.

        image, framing, data = self._steps.image, self._steps.framing, self._data
        if data and data.files:
            paths = data.read_from()
            for index in spread(len(paths), TRIAL_ROWS):
                yield np.atleast_3d(np.asarray(read_image(paths[index], image.mode)[0]))
        height, width = framing.size or framing.sides[:1] * 2 or _USUAL_SIZES[0]
        sizes = [(math.ceil(height * a) or 1, math.ceil(width * b)) for a, b in _SHARES]
        rng = np.random.default_rng(0)
        for size in (*_USUAL_SIZES, *sizes):
            if math.prod(framing.place(size).scaled) <= MAX_SCALED_PIXELS:
                yield rng.integers(0, 256, (*size, image.channels), np.uint8)

    def _batch(self, photo: Array) -> Array:
        return self._filled(photo[None]) if "N" in self._steps.image.layout else photo

    def _prepared(self, photo: Array) -> Array:
        return self._filled(self._steps.array(photo)).astype(self._steps.image.spec.dtype)

    def _filled(self, one: Array) -> Array:
        """A fixed batch is filled with copies."""
        image = self._steps.image
        rows = image.spec.shape[0] if "N" in image.layout else 1
        return one.repeat(rows, 0) if isinstance(rows, int) else one


def _blank(value: ir.Value) -> Array:
    spec = spec_of(value)
    return np.zeros([size if isinstance(size, int) else 1 for size in spec.shape], spec.dtype)

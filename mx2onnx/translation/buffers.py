"""Large arrays that one batch hands on to the next, because fresh pages are slow."""

import math
import weakref
from contextlib import suppress

import numpy as np

from mx2onnx.arrays import Array


class Spares:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._buffers: list[Array] = []

    def lend(self, shape: tuple[int, ...]) -> Array:
        """Uninitialised float32, reused once this array is gone, even if a view of it is left."""
        size = math.prod(shape)
        buffer = np.empty(0, np.float32)
        with suppress(IndexError):
            buffer = self._buffers.pop()
        if len(buffer) < size:
            buffer = np.empty(size, np.float32)
        array = buffer[:size].reshape(shape)
        weakref.finalize(array, self._buffers.append, buffer)
        return array

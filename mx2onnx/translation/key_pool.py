"""Where the fused decoder keeps the keys and values of the tokens so far."""

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.translation.buffers import Spares
from mx2onnx.translation.cache import Cache

_GROWTH = 16  # Places. Attention pays for each empty one, and growing copies the others.


class KeyPool:
    """Each sentence has a slot, with places for tokens that all its beams share.

    Beams agree on most tokens, so those are kept once, and one product serves all beams. A mask
    says which places a beam sees. No key is moved when beams are reordered.
    """

    def __init__(self, cache: Cache, batch: int, beam: int, spares: Spares) -> None:
        self._spares = spares
        capacity, size = _GROWTH * min(beam, 2), cache.width // cache.heads
        self.arrays = spares.lend((2 * cache.layers, batch, cache.heads, capacity, size))
        self.arrays[...] = 0  # A NaN would pass through the mask.
        self.visible = np.zeros((batch, beam, capacity), np.int32)
        self.visible[:, :, 0] = 1
        self._free = np.tile(np.arange(1, capacity), (batch, 1))

    def move(self, source: int, target: int) -> None:
        for array in (*self.arrays, self.visible, self._free):
            array[target] = array[source]

    def extend(self, slots: Array, parents: Array, alive: Array) -> Array:
        """Each beam now sees what its parent saw, and a free place. Returns those places.

        `slots` are the first ones, in any order. `arrays` and `visible` may be replaced.
        """
        beams, rows = parents.shape[1], slots[:, None]
        self.visible[slots, :beams] = self.visible[rows, parents]
        if self._free.shape[1] < beams:
            self._reclaim(slots, alive)
        places, self._free = self._free[slots, :beams], self._free[:, beams:]
        self.visible[rows, np.arange(beams), places] = 1
        return places

    def _reclaim(self, slots: Array, alive: Array) -> None:
        """Free the places that no live beam sees, and add more if they are too few."""
        beams, capacity = alive.shape[1], self.visible.shape[2]
        self.visible[slots, :beams] *= alive[:, :, None]
        taken = self.visible[: len(slots), :beams].any(axis=1)
        most = taken.sum(axis=1).max()
        if most + beams > capacity:
            self._grow(len(slots), capacity + max(_GROWTH, capacity // 4, beams))
            self._reclaim(slots, alive)
        else:
            self._free = taken.argsort(kind="stable")[:, : capacity - most]

    def _grow(self, batch: int, capacity: int) -> None:
        arrays, visible = self.arrays[:, :batch], self.visible[:batch]
        old = visible.shape[2]
        grown = self._spares.lend((*arrays.shape[:3], capacity, arrays.shape[4]))
        grown[:, :, :, :old], grown[:, :, :, old:] = arrays, 0
        self.arrays, self.visible = grown, np.zeros((*visible.shape[:2], capacity), np.int32)
        self.visible[:, :, :old] = visible

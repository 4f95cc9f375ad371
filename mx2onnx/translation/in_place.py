"""Decoding on the CPU with onnxruntime's fused attention, on a cache that beams never reorder."""

import functools
import math
import weakref
from contextlib import suppress

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.translation.derived import fused_graphs, open_derived
from mx2onnx.translation.model import BLOCK, Columns, TranslationModel
from mx2onnx.translation.search import Distributions

_FIRST_CAPACITY = 32  # Steps. Most sentences end before that, so the cache grows only on demand.
_SHARING_COST = 3  # In int8, a sentence's own column costs as much as three that a batch shares.


class InPlaceEngine:
    def __init__(self, model: TranslationModel, threads: int, precision: str) -> None:
        names = fused_graphs(precision, model.shortlisted)
        self.encoder, self.decoder, *columns = open_derived(model, names, threads=threads)
        self.columns = columns[0] if columns else None
        self._int8 = precision == "int8"
        self.ids = np.arange(len(model.target_vocab))
        self.memory, self.past, self.present = (
            model.cache.names(kind) for kind in ("memory", "past", "present")
        )
        self._decoding = RecurrentDecoding if model.cache.recurrent else InPlaceDecoding
        self._spare: dict[str, list[Array]] = {"cache": [], "logits": []}

    def lend(self, borrower: object, use: str, shape: tuple[int, ...]) -> Array:
        """An uninitialised array that is reused once `borrower` is gone. Fresh pages are slow."""
        size = math.prod(shape)
        buffer = np.empty(0, np.float32)
        with suppress(IndexError):
            buffer = self._spare[use].pop()
        if len(buffer) < size:
            buffer = np.empty(size, np.float32)
        weakref.finalize(borrower, self._spare[use].append, buffer)
        return buffer[:size].reshape(shape)

    def start(
        self,
        tokens: Array,
        lengths: Array,
        beam: int,
        candidates: int,
        allowed: Array | None = None,
    ) -> "InPlaceDecoding":
        real = np.arange(tokens.shape[1]) < lengths[:, None]
        cells, lengths = np.flatnonzero(real), lengths.astype(np.int32)
        inputs = {"tokens": tokens[real], "positions": cells % tokens.shape[1], "lengths": lengths}
        memory = self.encoder.run(None, inputs | {"cells": cells, "grid": _grid(cells, real.shape)})
        decoding = functools.partial(self._decoding, self, memory, lengths, beam, candidates)
        if self.columns is None:
            return decoding(self.ids[None], {})
        if allowed is None:
            allowed = np.ones((len(tokens), len(self.ids)), bool)
        own, shared = np.count_nonzero(allowed, axis=1).max(), allowed.any(axis=0).sum()
        columns = Columns.of(allowed, apart=self._int8 and _SHARING_COST * own < shared)
        names = [output.name for output in self.columns.get_outputs()]
        layer = self.columns.run(None, columns._asdict())
        return decoding(columns.ids, dict(zip(names, layer, strict=True)))


class InPlaceDecoding:
    """Each sentence has a slot in the buffers, and each of its beams a cell in that slot."""

    _keeps_keys = True

    def __init__(
        self,
        engine: InPlaceEngine,
        memory: list[Array],
        lengths: Array,
        beam: int,
        candidates: int,
        column_ids: Array,
        output_layer: dict[str, Array],
    ) -> None:
        batch, heads, _, size = memory[0].shape
        self._engine = engine
        self._memory, self._column_ids, self._shortlisted = memory, column_ids, bool(output_layer)
        # An array with only one row is shared by all slots.
        self._by_slot = dict(
            zip(engine.memory, memory, strict=True), lengths=lengths, **output_layer
        )
        buffers = len(memory) if self._keeps_keys else 0
        self._cache = engine.lend(
            self, "cache", (buffers, batch, beam, heads, _FIRST_CAPACITY, size)
        )
        # For each beam and earlier step, the beam in whose cell that step's key and value lie.
        self._ancestry = np.zeros((batch, beam, _FIRST_CAPACITY), np.int32)
        self._slots = np.arange(batch)
        self._position = np.zeros(1, np.int32)
        self._candidates = np.array([min(candidates, column_ids.shape[1])], np.int64)
        self._binding = engine.decoder.io_binding()
        columns = math.ceil(column_ids.shape[1] / BLOCK) * BLOCK
        self._logits = engine.lend(self, "logits", (batch * beam, columns))
        self._bind_slots()
        self._bind_rows(np.ones((batch, 1), bool))

    def step(self, tokens: Array, keep: bool = False) -> tuple[Array, Array]:
        self._tokens[:] = tokens[self._alive]
        self._engine.decoder.run_with_iobinding(self._binding)
        ids = self._ids.take(self._rows, axis=0)
        if self._shortlisted:
            ids = self._column_ids[self._slots[:, None, None] % len(self._column_ids), ids]
        return self._best.take(self._rows, axis=0), ids

    def distributions(self) -> Distributions:
        ids = [self._column_ids[slot] for slot in self._slots % len(self._column_ids)]
        return Distributions(self._logits, self._rows, ids)

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        step, slots = self._position.item(), self._slots[sentences]
        self._position[0] = step + 1
        if (beams := parents.shape[1]) > 1:
            inherited = self._ancestry[slots[:, None], parents]
            inherited[:, :, step] = parents
            self._ancestry[slots, :beams] = inherited
        finished = len(slots) < len(self._slots)
        full = step + 1 == self._ancestry.shape[2]
        self._slots = slots
        if finished:
            self._close_gaps(step + 1)
        if full:
            self._grow(step + 1)
        if finished or full:
            self._bind_slots()
        if finished or alive.tobytes() != self._alive.tobytes():
            self._bind_rows(alive)

    def _close_gaps(self, steps: int) -> None:
        """Move the sentences in the last slots to those that were freed."""
        count = len(self._slots)
        movers = np.flatnonzero(self._slots >= count)
        free = np.ones(count, bool)
        free[self._slots[self._slots < count]] = False
        old, new = self._slots[movers], np.flatnonzero(free)
        for source, target in zip(old.tolist(), new.tolist(), strict=True):  # Arrays copy twice.
            self._cache[:, target, :, :, :steps] = self._cache[:, source, :, :, :steps]
        for buffer in (self._ancestry, self._column_ids, *self._by_slot.values()):
            if len(buffer) > 1:
                buffer[new] = buffer[old]
        self._slots[movers] = new

    def _grow(self, steps: int) -> None:
        cache, ancestry = self._cache[:, : len(self._slots)], self._ancestry[: len(self._slots)]
        self._cache = np.empty((*cache.shape[:4], 2 * steps, cache.shape[5]), np.float32)
        self._cache[:, :, :, :, :steps] = cache
        self._ancestry = np.concatenate([ancestry, np.zeros_like(ancestry)], axis=2)

    # onnxruntime keeps only the addresses of what is bound, so it sees what is written there later.

    def _bind_rows(self, alive: Array) -> None:
        sentences, beams = alive.nonzero()
        shape = len(self._slots), self._ancestry.shape[1]
        self._alive, self._rows = alive, _grid(np.flatnonzero(alive), alive.shape)
        self._cells = self._slots[sentences] * shape[1] + beams
        self._grid = _grid(self._cells, shape)
        self._tokens = np.empty(len(beams), np.int64)
        self._best = np.empty((len(beams), self._candidates.item()), np.float32)
        self._ids = np.empty(self._best.shape, np.int64)
        self._binding.bind_cpu_input("tokens", self._tokens)
        self._binding.bind_cpu_input("cells", self._cells)
        self._binding.bind_cpu_input("grid", self._grid)
        self._bind_output("log_probs", self._best)
        self._bind_output("ids", self._ids)
        for name in ("logits", "distributions"):  # So the softmax is taken in place.
            self._bind_output(name, self._logits[: len(beams)])

    def _bind_slots(self) -> None:
        engine, count, bind = self._engine, len(self._slots), self._binding.bind_cpu_input
        bind("position", self._position)
        bind("candidates", self._candidates)
        bind("ancestry", self._ancestry[:count])
        for name, buffer in self._by_slot.items():
            bind(name, buffer[:count])
        for index, buffer in enumerate(self._cache):
            cells = buffer[:count].reshape(-1, *buffer.shape[2:])
            bind(engine.past[index], cells)
            self._bind_output(engine.present[index], cells)

    def _bind_output(self, name: str, array: Array) -> None:
        self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)


class RecurrentDecoding(InPlaceDecoding):
    """For a recurrent decoder. Its state is small, so each beam just copies its parent's."""

    _keeps_keys = False

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        states = self._present[:, self._rows[sentences[:, None], parents][alive]]
        super().select(sentences, parents, alive)
        self._past[...] = states

    def _bind_rows(self, alive: Array) -> None:
        super()._bind_rows(alive)
        engine, (_, heads, _, size) = self._engine, self._memory[0].shape
        shape = 2, len(engine.past), len(self._tokens), heads * size
        self._past, self._present = np.zeros(shape, np.float32)
        for index, name in enumerate(engine.past):
            self._binding.bind_cpu_input(name, self._past[index])
            self._bind_output(engine.present[index], self._present[index])


def _grid(cells: Array, shape: tuple[int, ...]) -> Array:
    """The row that lies in each cell. An empty cell gets row 0, and its result is never used."""
    grid = np.zeros(shape, np.int64)
    grid.put(cells, np.arange(len(cells)))
    return grid

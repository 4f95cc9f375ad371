"""Decoding on the CPU with onnxruntime's fused attention, on buffers that stay bound."""

import functools
import math
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.translation.buffers import Spares
from mx2onnx.translation.derived import fused_graphs, open_derived
from mx2onnx.translation.key_pool import KeyPool
from mx2onnx.translation.model import BLOCK, Columns, TranslationModel
from mx2onnx.translation.search import Distributions

_SHARING_COST = 3  # In int8, a sentence's own column costs as much as three that a batch shares.


class InPlaceEngine:
    def __init__(self, model: TranslationModel, threads: int, precision: str) -> None:
        names = fused_graphs(precision, model.shortlisted)
        self.encoder, self.decoder, *columns = open_derived(model, names, threads=threads)
        self.columns = columns[0] if columns else None
        self._int8 = precision == "int8"
        self.cache = model.cache
        self.ids = np.arange(len(model.target_vocab))
        self.memory, self.past, self.present = (
            model.cache.names(kind) for kind in ("memory", "past", "present")
        )
        self._decoding = RecurrentDecoding if model.cache.recurrent else AttendingDecoding
        self.spare_pools, self.spare_logits = Spares(), Spares()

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
        batch = len(lengths)
        self._engine, self._beam = engine, beam
        self._column_ids, self._shortlisted = column_ids, bool(output_layer)
        # An array with only one row is shared by all slots.
        self._by_slot = dict(
            zip(engine.memory, memory, strict=True), lengths=lengths, **output_layer
        )
        self._slots = np.arange(batch)
        self._position = np.zeros(1, np.int64)
        self._candidates = np.array([min(candidates, column_ids.shape[1])], np.int64)
        columns = math.ceil(column_ids.shape[1] / BLOCK) * BLOCK
        self._logits = engine.spare_logits.lend((batch * beam, columns))
        self._binding = engine.decoder.io_binding()
        self._binding.bind_cpu_input("position", self._position)
        self._binding.bind_cpu_input("candidates", self._candidates)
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
        self._position[0] += 1
        finished = len(sentences) < len(self._slots)
        if finished:
            self._close_gaps(self._slots[sentences])
            self._bind_slots()
        if finished or alive.tobytes() != self._alive.tobytes():
            self._bind_rows(alive)

    def _close_gaps(self, slots: Array) -> None:
        """Move the sentences in the last slots to those that were freed."""
        self._slots, kept = slots, slots.tolist()
        free = set(range(len(kept))).difference(kept)
        for sentence, slot in enumerate(kept):
            if slot >= len(kept):
                slots[sentence] = target = free.pop()
                self._move(slot, target)

    def _move(self, source: int, target: int) -> None:
        for buffer in (self._column_ids, *self._by_slot.values()):
            if len(buffer) > 1:
                buffer[target] = buffer[source]

    # onnxruntime keeps only the addresses of what is bound, so it sees what is written there later.

    def _bind_rows(self, alive: Array) -> None:
        sentences, beams = alive.nonzero()
        shape = len(self._slots), self._beam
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
        for name, buffer in self._by_slot.items():
            self._binding.bind_cpu_input(name, buffer[: len(self._slots)])

    def _bind_output(self, name: str, array: Array) -> None:
        self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)


class AttendingDecoding(InPlaceDecoding):
    """For a decoder with self-attention. The graph writes each new key into the pool."""

    def __init__(
        self, engine: InPlaceEngine, memory: list[Array], lengths: Array, beam: int, *rest: Any
    ) -> None:
        self._pool = KeyPool(engine.cache, len(lengths), beam, engine.spare_pools)
        super().__init__(engine, memory, lengths, beam, *rest)

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        super().select(sentences, parents, alive)
        before = self._pool.visible
        self._places[:, :, 2] = self._pool.extend(self._slots, parents, alive)[alive, None]
        if self._pool.visible is not before:
            self._bind_slots()

    def _move(self, source: int, target: int) -> None:
        super()._move(source, target)
        self._pool.move(source, target)

    def _bind_rows(self, alive: Array) -> None:
        super()._bind_rows(alive)
        heads = self._engine.cache.heads
        self._places = np.zeros((len(self._cells), heads, 3), np.int64)  # Slot, head and place.
        self._places[:, :, 0] = self._cells[:, None] // self._beam
        self._places[:, :, 1] = np.arange(heads)
        self._binding.bind_cpu_input("places", self._places)

    def _bind_slots(self) -> None:
        super()._bind_slots()
        engine, count = self._engine, len(self._slots)
        self._binding.bind_cpu_input("visible", self._pool.visible[:count])
        for index, array in enumerate(self._pool.arrays[:, :count]):
            self._binding.bind_cpu_input(engine.past[index], array)
            self._bind_output(engine.present[index], array)


class RecurrentDecoding(InPlaceDecoding):
    """For a recurrent decoder. Its state is small, so each beam just copies its parent's."""

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        states = self._present[:, self._rows[sentences[:, None], parents][alive]]
        super().select(sentences, parents, alive)
        self._past[...] = states

    def _bind_rows(self, alive: Array) -> None:
        super()._bind_rows(alive)
        engine = self._engine
        shape = 2, len(engine.past), len(self._tokens), engine.cache.width
        self._past, self._present = np.zeros(shape, np.float32)
        for index, name in enumerate(engine.past):
            self._binding.bind_cpu_input(name, self._past[index])
            self._bind_output(engine.present[index], self._present[index])


def _grid(cells: Array, shape: tuple[int, ...]) -> Array:
    """The row that lies in each cell. An empty cell gets row 0, and its result is never used."""
    grid = np.zeros(shape, np.int64)
    grid.put(cells, np.arange(len(cells)))
    return grid

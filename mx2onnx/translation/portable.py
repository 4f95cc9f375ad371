"""Decoding on a bundle's portable graphs. Keys and values stay on the device, CPU or GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.runtime.backend import open_graph, run_graph_on_device, to_host
from mx2onnx.translation.derived import open_derived
from mx2onnx.translation.model import Columns, TranslationModel
from mx2onnx.translation.search import Distributions


class PortableEngine:
    def __init__(self, model: TranslationModel, threads: int, device: str = "cpu") -> None:
        self.device, bundle = device, model.bundle
        self.encoder, self.decoder = (
            open_graph(bundle.path(bundle.piece(name).file), threads=threads, device=device)
            for name in (ENCODER, DECODER)
        )
        self.cache, self.ids = model.cache, np.arange(len(model.target_vocab))
        names = ["top", "select", "select_states"] if self.cache.recurrent else ["top", "select"]
        self.top, *selects = open_derived(model, names, threads=threads, device=device)
        self.select_memory, self.select_past = selects[0], selects[-1]
        if model.shortlisted:
            (self.narrow,) = open_derived(model, ["narrow"], threads=threads, device=device)

    def start(
        self,
        tokens: Array,
        lengths: Array,
        beam: int,
        candidates: int,
        allowed: Array | None = None,
    ) -> "PortableDecoding":
        return PortableDecoding(self, tokens, lengths, candidates, allowed)

    def run(self, session: Any, inputs: Sequence[Any]) -> list[Any]:
        """Run a graph on arrays or device values, in order. The outputs stay on the device."""
        names = (spec.name for spec in session.get_inputs())
        return run_graph_on_device(session, dict(zip(names, inputs, strict=True)), self.device)


class PortableDecoding:
    def __init__(
        self,
        engine: PortableEngine,
        tokens: Array,
        lengths: Array,
        candidates: int,
        allowed: Array | None,
    ) -> None:
        self._engine = engine
        columns = None if allowed is None else Columns.of(allowed)
        self._column_ids = columns.ids[0] if columns else engine.ids
        self._mask = columns.mask if columns else None
        self._candidates = np.array([candidates], np.int64)
        self._lengths = lengths
        self._beams = 1
        self._memory = engine.run(engine.encoder, [tokens, lengths])
        batch, heads, _, size = self._memory[0].shape()
        shape = (batch, heads * size) if engine.cache.recurrent else (batch, heads, 0, size)
        self._past = [np.zeros(shape, np.float32)] * len(engine.cache.names("past"))
        self._position = np.zeros(1, np.int64)

    def step(self, tokens: Array, keep: bool = False) -> tuple[Array, Array]:
        engine, self._beams = self._engine, tokens.shape[1]
        inputs = [tokens, self._lengths, *self._memory, *self._past]
        if engine.cache.recurrent:
            inputs.append(self._position)
        self._log_probs, *self._past = engine.run(engine.decoder, inputs)
        if self._mask is not None:
            inputs = [self._log_probs, self._column_ids, self._mask]
            (self._log_probs,) = engine.run(engine.narrow, inputs)
        best, columns = engine.run(engine.top, [self._log_probs, self._candidates])
        return to_host(best).copy(), self._column_ids[to_host(columns)]

    def distributions(self) -> Distributions:
        log_probs = to_host(self._log_probs)
        rows = np.arange(len(log_probs) * self._beams).reshape(-1, self._beams)
        return Distributions(log_probs.reshape(rows.size, -1), rows, [self._column_ids] * len(rows))

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        engine, rows = self._engine, (sentences[:, None] * self._beams + parents).ravel()
        self._past = engine.run(engine.select_past, [rows, *self._past])
        self._position += 1
        if len(sentences) < len(self._lengths):
            self._lengths = self._lengths[sentences]
            self._memory = engine.run(engine.select_memory, [sentences, *self._memory])
            self._mask = None if self._mask is None else self._mask[sentences]

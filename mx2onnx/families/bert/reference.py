"""Inputs that would expose a fault in BERT's graphs, with GluonNLP's outputs for them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.block_names import naming
from mx2onnx.families.bert.checkpoint import MODEL, Settings
from mx2onnx.families.bert.gluonnlp_text import GluonReader
from mx2onnx.families.bert.network import Network
from mx2onnx.families.bert.pieces import signatures
from mx2onnx.families.bert.zoo import seeded_checkpoint
from mx2onnx.families.traced import NetworkReference, give_weights
from mx2onnx.parity.reference import Sample, TextAnswer

Case = tuple[str, dict[str, Array]]


class BertReference(NetworkReference):
    def __init__(self, bundle: Bundle, sources: Mapping[str, Path]) -> None:
        settings = bundle.settings(Settings)
        network = Network(settings)
        give_weights(network, sources, lambda: seeded_checkpoint(settings), naming)
        super().__init__(network, signatures(settings))
        self._bundle, self._settings = bundle, settings

    def notes(self) -> list[str]:
        stored = self._bundle.manifest.settings
        return [
            f"No log or flag gave {name}, so `run` refuses a line whose answer depends on it."
            for name in ("max_length", "squad_version")
            if self._settings.wordpiece and name in stored and stored[name] is None
        ]

    def read_text(self, lines: Sequence[str]) -> list[TextAnswer]:
        return list(map(GluonReader(self._bundle, self.run).read, lines))

    def samples(self, piece: str) -> Iterator[Sample]:
        self._rng = np.random.default_rng(0)
        for name, inputs in self._sentences() if piece == MODEL else self._masks():
            yield Sample(name, inputs, self.run(piece, inputs), permute=name == "equal sizes")

    def _sentences(self) -> Iterator[Case]:
        settings = self._settings
        yield "ragged", self._batch([11, 1, 10, 4, 7])
        yield "batch 1", self._batch([9])
        yield "length 1", self._batch([1, 1, 1])
        yield "length 0", self._batch([0, 3])
        yield "longest", self._batch([settings.positions])
        yield "equal sizes", self._batch([4, 1, 3, 2])
        ends = {
            name: np.array([[0, count - 1, -1, count]], settings.token_dtype)
            for name, count in (("tokens", settings.vocab), ("token_types", settings.token_types))
            if count
        }
        yield "ids at and past the ends", self._batch([4]) | ends

    def _masks(self) -> Iterator[Case]:
        for name, lengths, masks in (("ragged", [11, 6, 9], 5), ("one mask", [7], 1)):
            sequence = self.run(MODEL, self._batch(lengths))[0]
            positions = self._ids(min(lengths), len(lengths), masks)
            yield name, {"sequence": sequence, "masked_positions": positions}

    def _batch(self, lengths: Sequence[int]) -> dict[str, Array]:
        """The padding is random ids too, so that attending to it would show."""
        settings, shape = self._settings, (len(lengths), max(lengths))
        inputs = {"tokens": self._ids(settings.vocab, *shape)}
        if settings.token_types:
            inputs["token_types"] = self._ids(settings.token_types, *shape)
        return inputs | {"valid_length": np.array(lengths, "f4")}

    def _ids(self, count: int, *shape: int) -> Array:
        return self._rng.integers(count, size=shape).astype(self._settings.token_dtype)

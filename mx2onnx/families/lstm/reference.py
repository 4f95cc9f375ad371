"""Inputs that would expose a fault in a language model, with GluonNLP's outputs for them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.families.lstm.checkpoint import Settings, naming
from mx2onnx.families.lstm.network import Network, signature
from mx2onnx.families.random_weights import seeded_weights
from mx2onnx.families.traced import NetworkReference, give_weights
from mx2onnx.parity.reference import Sample


class LstmReference(NetworkReference):
    def __init__(self, settings: Settings, sources: Mapping[str, Path]) -> None:
        network = Network(settings)
        give_weights(
            network, sources, lambda: seeded_weights(settings.shapes(), settings.tied), naming
        )
        super().__init__(network, {"model": signature(settings)})
        self._settings = settings

    def samples(self, piece: str) -> Iterator[Sample]:
        settings, rng = self._settings, np.random.default_rng(0)
        states = signature(settings).inputs[1:]

        def sample(name: str, tokens: Array, start: list[Array]) -> Sample:
            inputs = {"tokens": tokens.astype(settings.token_dtype)}
            inputs |= {spec.name: state for spec, state in zip(states, start, strict=True)}
            return Sample(name, inputs, self.run(piece, inputs))

        def noise(batch: int, scale: float) -> list[Array]:
            shapes = ([batch if d == "batch" else d for d in spec.shape] for spec in states)
            return [scale * rng.uniform(-1, 1, np.array(shape)).astype("f4") for shape in shapes]

        first = sample("from zero states", rng.integers(settings.vocab, size=(35, 5)), noise(5, 0))
        yield first
        carried = [state for state in first.outputs[1:] if state is not None]
        yield sample("carried states", rng.integers(settings.vocab, size=(7, 5)), carried)
        yield sample("one token", rng.integers(settings.vocab, size=(1, 1)), noise(1, 1))
        ends = np.array([[0, settings.vocab - 1, -1, settings.vocab]])
        yield sample("ids at and past the ends", ends, noise(4, 1))

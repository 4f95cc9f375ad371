"""Inputs that would expose a fault in each piece, with GluonNLP's outputs for them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER, Bundle
from mx2onnx.families.traced import NetworkReference, give_weights
from mx2onnx.families.transformer.block_names import naming
from mx2onnx.families.transformer.checkpoint import Stack
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.pieces import signatures
from mx2onnx.families.transformer.text_probe import gluonnlp_answers
from mx2onnx.families.transformer.translation_model import stored_settings
from mx2onnx.families.transformer.zoo import seeded_checkpoint
from mx2onnx.parity.decoding import forced_sample
from mx2onnx.parity.reference import Sample, TextAnswer
from mx2onnx.translation.model import TRANSLATOR

# The case that MXNet's own exporter is tested on.
BATCH, LENGTH, STEPS = 7, 16, 21

Case = tuple[str, Sequence[Array]]


class TransformerReference(NetworkReference):
    def __init__(self, bundle: Bundle, sources: Mapping[str, Path]) -> None:
        self._bundle, settings = bundle, stored_settings(bundle)
        self._model, self._settings = GluonTransformer(settings), settings
        give_weights(self._model, sources, lambda: seeded_checkpoint(settings), naming)
        super().__init__(self._model, signatures(settings))
        self._source, self._target = settings.encoder, settings.decoder
        self._rng = np.random.default_rng(0)

    def samples(self, piece: str) -> Iterator[Sample]:
        self._rng = np.random.default_rng(0)
        if piece == ENCODER:
            yield from self._cached_encoder()
        elif piece == DECODER:
            yield from self._cached_decoder()
        elif piece == TRANSLATOR:
            yield from self._forced_decodings()
        else:
            names = [spec.name for spec in signatures(self._settings)[piece].inputs]
            cases = {
                "src_embed": self._embedding(self._source),
                "tgt_embed": self._embedding(self._target),
                "encoder": self._encoder(),
                "one_step_ahead_decoder": self._decoder(),
                "tgt_proj": self._projection(),
            }
            for name, arrays in cases[piece]:
                inputs = dict(zip(names, arrays, strict=True))
                yield Sample(name, inputs, self.run(piece, inputs), permute=name == "equal sizes")

    def read_text(self, lines: Sequence[str]) -> list[TextAnswer]:
        return gluonnlp_answers(self._bundle, self._model, lines)

    def _embedding(self, stack: Stack) -> Iterator[Case]:
        dtype = self._settings.token_dtype
        for name, lengths in self._batches(stack):
            yield name, [self._tokens(stack, len(lengths), lengths.max()).astype(dtype)]
        yield "every token", [np.arange(stack.vocab, dtype=dtype)[None]]
        yield "ids out of range", [np.array([[-1, -stack.vocab, stack.vocab, 2**24]], dtype)]
        if dtype == "float32":
            yield "ids with fractions", [np.array([[2.99, 0.5, -0.5, 1.01, 3.5]], dtype)]

    def _encoder(self) -> Iterator[Case]:
        for name, lengths in self._batches(self._source):
            embedded = self._embedded("src_embed", self._source, len(lengths), lengths.max())
            yield name, [embedded, lengths.astype("f4")]
        yield "length 0", [self._noise(2, 3, self._source.width), np.array([0, 2], "f4")]
        yield "low variance", [self._low_variance("encoder", self._source), np.array([5, 3], "f4")]
        yield "equal sizes", [self._noise(4, 4, self._source.width), np.array([4, 1, 3, 2], "f4")]

    def _decoder(self) -> Iterator[Case]:
        for name, lengths, steps in self._decodings():
            memory, mask = self._memory(lengths)
            embedded = self._embedded("tgt_embed", self._target, len(lengths), max(steps))
            for step in steps:
                yield f"{name}, step {step}", [embedded[:, :step], memory, mask]
        yield (
            "low variance",
            [self._low_variance("decoder", self._target), *self._memory(np.array([3, 2]))],
        )
        holes = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 1]], "f4")
        memory = self._noise(3, 3, self._source.width)
        yield "mask with holes", [self._noise(3, 2, self._target.width), memory, holes]
        # Padding that is not zero, and sizes with which the wrong order of inputs still runs.
        memory, mask = self._noise(4, 4, self._source.width), np.tri(4, dtype="f4")
        yield "equal sizes", [self._noise(4, 4, self._target.width), memory, mask]

    def _projection(self) -> Iterator[Case]:
        for name, lengths in self._batches(self._target):
            if "ragged" not in name:
                yield name, [self._noise(len(lengths), lengths.max(), self._target.width)]

    def _cached_encoder(self) -> Iterator[Sample]:
        for name, lengths in self._batches(self._source):
            tokens = self._tokens(self._source, len(lengths), lengths.max())
            heads = self._model.memory_heads(self._encode(tokens, lengths))
            yield Sample(name, {"tokens": tokens, "valid_length": lengths}, heads)

    def _cached_decoder(self) -> Iterator[Sample]:
        """Each step starts from GluonNLP's keys and values, and must return GluonNLP's next."""
        names = [self._settings.cache.names(kind) for kind in ("memory", "past")]
        for name, lengths, steps in self._decodings():
            beam = {"ragged": 3, "short and ragged": 2}.get(name, 1)
            memory, mask = self._memory(lengths)
            heads = dict(zip(names[0], self._model.memory_heads(memory), strict=True))
            prefix = self._tokens(self._target, len(lengths) * beam, max(steps))
            # The steps between differ only in the cache's length, and each decodes a whole prefix.
            for step in sorted({*steps[:3], steps[-1]}):
                log_probs, present = self._model.step(
                    prefix[:, :step], memory.repeat(beam, axis=0), mask.repeat(beam, axis=0)
                )
                past = dict(zip(names[1], (cache[:, :, :-1] for cache in present), strict=True))
                inputs = {"tokens": prefix[:, step - 1].reshape(-1, beam), "valid_length": lengths}
                outputs = [log_probs.reshape(len(lengths), beam, -1), *present]
                yield Sample(f"{name}, step {step}", inputs | heads | past, outputs)

    def _forced_decodings(self) -> Iterator[Sample]:
        """From source ids to the last step's best tokens, for all sentences but the first."""
        for beam, steps, lengths in ((3, 36, np.array([6, 9, 1])), (1, 5, np.array([2, 7]))):
            tokens = self._tokens(self._source, len(lengths), lengths.max())
            prefixes = self._tokens(self._target, len(lengths) * beam, steps)
            prefixes[:, 0] = prefixes[0, 0]  # Beams part after their first token.
            mask = (np.arange(lengths.max()) < lengths[:, None]).astype("f4")
            states = (state.repeat(beam, axis=0) for state in (self._encode(tokens, lengths), mask))
            yield forced_sample(tokens, lengths, prefixes, self._model.step(prefixes, *states)[0])

    def _batches(self, stack: Stack) -> list[tuple[str, Array]]:
        """The valid lengths of each case."""
        return [
            (f"{BATCH} by {LENGTH}", np.full(BATCH, LENGTH, np.int64)),
            ("batch 1", np.array([9], np.int64)),
            ("length 1", np.ones(3, np.int64)),
            ("longest", np.array([stack.positions], np.int64)),
            ("ragged", np.array([11, 1, 10, 4, 7], np.int64)),
            ("short and ragged", np.array([3, 1], np.int64)),  # Small enough to store.
        ]

    def _decodings(self) -> Iterator[tuple[str, Array, Sequence[int]]]:
        """Source lengths, with the lengths of the prefix to decode."""
        steps: dict[str, Sequence[int]] = {
            f"{BATCH} by {LENGTH}": range(1, STEPS + 1),
            "longest": [self._target.positions],
            "short and ragged": [3],
        }
        for name, lengths in self._batches(self._source):
            yield name, lengths, steps.get(name, [1, 6])

    def _tokens(self, stack: Stack, batch: int, length: int) -> Array:
        return self._rng.integers(stack.vocab, size=(batch, length), dtype=np.int64)

    def _noise(self, *shape: int) -> Array:
        return self._rng.standard_normal(shape, np.float32)

    def _embedded(self, piece: str, stack: Stack, batch: int, length: int) -> Array:
        return self._model.run(piece, self._tokens(stack, batch, length))

    def _encode(self, tokens: Array, lengths: Array) -> Array:
        return self._model.run(
            "encoder", self._model.run("src_embed", tokens), lengths.astype("f4")
        )

    def _memory(self, lengths: Array) -> tuple[Array, Array]:
        memory = self._encode(self._tokens(self._source, len(lengths), lengths.max()), lengths)
        return memory, (np.arange(lengths.max()) < lengths[:, None]).astype("f4")

    def _low_variance(self, name: str, stack: Stack) -> Array:
        """Inputs that nearly cancel the positions: only a small variance shows a wrong epsilon."""
        positions = self._model.parameter(f"{name}.position_weight").take(range(5), 0, mode="clip")
        flat: Array = 0.02 * self._noise(2, 5, stack.width) - positions
        return flat / math.sqrt(stack.width)

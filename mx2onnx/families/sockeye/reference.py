"""Inputs that would expose a fault in each piece, with Sockeye's outputs for them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.errors import InputError
from mx2onnx.families.sockeye.live import load_sockeye
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.families.sockeye.text_probe import sockeye_answers
from mx2onnx.families.sockeye.weights import bundle_weights
from mx2onnx.parity.decoding import forced_sample
from mx2onnx.parity.reference import Reference, Sample, TextAnswer
from mx2onnx.translation.model import TRANSLATOR

_LONGEST = 128  # Sockeye takes each step by itself. Its tables are compared whole in any case.

Case = tuple[str, dict[str, Array]]


class SockeyeReference(Reference):
    def __init__(self, settings: Settings, sources: Mapping[str, Path]) -> None:
        self._settings, params = settings, sources["params"]
        self._model = load_sockeye(settings, sources["config"], params)
        self._weights = bundle_weights(settings, self._model.arrays, str(params))
        self._files = sources["config"], params
        self._rng = np.random.default_rng(0)

    def read_text(self, lines: Sequence[str]) -> list[TextAnswer] | None:
        return sockeye_answers(self._settings, *self._files, lines)

    def version(self) -> str:
        return f"Sockeye {self._model.version} with {super().version()}"

    def weight(self, name: str) -> Array | None:
        return self._weights.get(name)

    def samples(self, piece: str) -> Iterator[Sample]:
        self._rng = np.random.default_rng(0)
        translators = {
            ENCODER: self._cached_encoder,
            DECODER: self._cached_decoder,
            TRANSLATOR: self._forced_decodings,
        }
        if piece in translators:
            yield from translators[piece]()
            return
        cases = {
            "src_embed": self._embedding("encoder"),
            "tgt_embed": self._embedding("decoder"),
            "encoder": self._encoder(),
            "one_step_ahead_decoder": self._decoder(),
            "tgt_proj": self._projection(),
        }
        for name, inputs in cases[piece]:
            yield Sample(name, inputs, self.run(piece, inputs), permute=name == "equal sizes")

    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array]:
        model = self._model
        if piece == "one_step_ahead_decoder":
            mask = inputs["mem_mask"] > 0
            if not mask[:, 0].all() or (mask[:, 1:] > mask[:, :-1]).any():
                raise InputError("Sockeye takes only a mem_mask of some ones and then zeros.")
            for hidden, _ in model.steps(inputs["inputs"], inputs["mem_value"], mask.sum(axis=1)):
                last = hidden
            return [last]
        if piece == "encoder":
            return [model.encode(inputs["inputs"], inputs["valid_length"])]
        if piece == "tgt_proj":
            return [model.project(inputs["inputs"])]
        return [self._embed("encoder" if piece == "src_embed" else "decoder", inputs["tokens"])]

    def _embedding(self, side: str) -> Iterator[Case]:
        for name, lengths in self._batches():
            yield name, {"tokens": self._tokens(side, len(lengths), lengths.max())}
        sizes = self._vocab_sizes(side)
        every = np.arange(max(sizes))[None, :, None] % sizes
        beyond = np.array([[-np.ones_like(sizes), -sizes, sizes, sizes + 2**20]])
        for name, tokens in (("every token", every), ("ids out of range", beyond)):
            yield name, {"tokens": tokens if len(sizes) > 1 else tokens[:, :, 0]}

    def _encoder(self) -> Iterator[Case]:
        def case(name: str, inputs: Array, lengths: Array) -> Case:
            return name, {"inputs": inputs, "valid_length": lengths.astype("f4")}

        for name, lengths in self._batches():
            tokens = self._tokens("encoder", len(lengths), lengths.max())
            yield case(name, self._embed("encoder", tokens), lengths)
        yield case("low variance", self._low_variance("encoder"), np.ones(2))
        lengths = self._capped_lengths(4, 1, 3, 2)
        yield case("equal sizes", self._noise("encoder", 4, lengths.max()), lengths)

    def _decoder(self) -> Iterator[Case]:
        def case(name: str, inputs: Array, memory: Array, lengths: Array) -> Case:
            mask = (np.arange(memory.shape[1]) < lengths[:, None]).astype("f4")
            return name, {"inputs": inputs, "mem_value": memory, "mem_mask": mask}

        for name, lengths, steps in self._decodings():
            embedded = self._embed("decoder", self._tokens("decoder", len(lengths), max(steps)))
            memory = self._memory(lengths)
            for step in steps:
                yield case(f"{name}, step {step}", embedded[:, :step], memory, lengths)
        yield case(
            "low variance",
            self._low_variance("decoder"),
            self._noise("encoder", 2, 3),
            np.array([3, 2]),
        )
        # Sizes with which the wrong order of inputs still runs.
        inputs, memory = self._noise("decoder", 4, 4), self._noise("encoder", 4, 4)
        yield case("equal sizes", inputs, memory, np.arange(1, 5))

    def _projection(self) -> Iterator[Case]:
        for batch, length in ((7, 16), (1, 9), (3, 1)):
            yield f"{batch} by {length}", {"inputs": self._noise("decoder", batch, length)}

    def _cached_encoder(self) -> Iterator[Sample]:
        for name, lengths in self._batches():
            tokens = self._tokens("encoder", len(lengths), lengths.max())
            # The graph gives zeros at the padding, which no attention reads.
            real = np.arange(lengths.max())[:, None] < lengths[:, None, None]
            heads = self._model.memory_heads(self._encode(tokens, lengths) * real)
            yield Sample(name, {"tokens": tokens, "valid_length": lengths}, heads)

    def _cached_decoder(self) -> Iterator[Sample]:
        """Each step starts from Sockeye's cache, and must return Sockeye's next."""
        cache = self._settings.cache
        for name, lengths, steps in self._decodings():
            beam = {"ragged": 3, "short and ragged": 2}.get(name, 1)
            memory = self._memory(lengths)
            heads = dict(zip(cache.names("memory"), self._model.memory_heads(memory), strict=True))
            prefix = self._tokens("decoder", len(lengths) * beam, max(steps))
            rows = len(prefix)
            empty = (
                (rows, cache.width)
                if cache.recurrent
                else (rows, cache.heads, 0, cache.width // cache.heads)
            )
            past = [np.zeros(empty, np.float32) for _ in cache.names("past")]
            for step, (hidden, present) in enumerate(self._steps(prefix, memory, lengths), 1):
                if step in steps:
                    inputs = {
                        "tokens": prefix[:, step - 1].reshape(-1, beam),
                        "valid_length": lengths,
                    }
                    inputs |= heads | dict(zip(cache.names("past"), past, strict=True))
                    inputs |= {"position": np.array([step - 1])} if cache.recurrent else {}
                    log_probs = self._model.log_probs(hidden).reshape(len(lengths), beam, -1)
                    yield Sample(f"{name}, step {step}", inputs, [log_probs, *present])
                past = present

    def _forced_decodings(self) -> Iterator[Sample]:
        """From source ids to the last step's best tokens, for all sentences but the first."""
        for beam, steps, lengths in (
            (3, 36, self._capped_lengths(6, 9, 1)),
            (1, 5, self._capped_lengths(2, 7)),
        ):
            tokens = self._tokens("encoder", len(lengths), lengths.max())
            prefixes = self._tokens("decoder", len(lengths) * beam, steps)
            prefixes[:, 0] = prefixes[0, 0]  # Beams part after their first token.
            *_, last = (h for h, _ in self._steps(prefixes, self._encode(tokens, lengths), lengths))
            yield forced_sample(tokens, lengths, prefixes, self._model.log_probs(last))

    def _batches(self) -> list[tuple[str, Array]]:
        """The valid lengths of each case."""
        return [
            ("batch of 7", self._capped_lengths(*[16] * 7)),
            ("batch 1", self._capped_lengths(9)),
            ("length 1", self._capped_lengths(1, 1, 1)),
            ("longest", self._capped_lengths(_LONGEST)),
            ("ragged", self._capped_lengths(11, 1, 10, 4, 7)),
            ("short and ragged", self._capped_lengths(3, 1)),  # Small enough to store.
        ]

    def _decodings(self) -> Iterator[tuple[str, Array, Sequence[int]]]:
        """Source lengths, with the lengths of the prefix to decode."""
        past_the_table = min(self._settings.config_decoder.max_seq_len_target + 2, _LONGEST)
        steps = {"batch of 7": [1, 2, 3, 21], "longest": [past_the_table], "short and ragged": [3]}
        for name, lengths in self._batches():
            yield name, lengths, steps.get(name, [1, 6])

    def _capped_lengths(self, *lengths: int) -> Array:
        return np.minimum(lengths, self._settings.longest_source, dtype=np.int64)

    def _vocab_sizes(self, side: str) -> Array:
        return np.array(self._settings.embeddings[side].vocab_sizes, np.int64)

    def _tokens(self, side: str, batch: int, length: int) -> Array:
        sizes = self._vocab_sizes(side)
        tokens: Array = self._rng.integers(sizes, size=(batch, length, len(sizes)))
        return tokens if len(sizes) > 1 else tokens[:, :, 0]

    def _noise(self, side: str, batch: int, length: int) -> Array:
        shape = batch, length, self._settings.stacks[side].model_size
        return self._rng.standard_normal(shape, np.float32)

    def _embed(self, side: str, tokens: Array) -> Array:
        if side == "decoder":
            return self._model.embed_target(tokens)
        return self._model.embed_source(np.atleast_3d(tokens))

    def _encode(self, tokens: Array, lengths: Array) -> Array:
        return self._model.encode(self._embed("encoder", tokens), lengths)

    def _memory(self, lengths: Array) -> Array:
        return self._encode(self._tokens("encoder", len(lengths), lengths.max()), lengths)

    def _steps(
        self, prefixes: Array, memory: Array, lengths: Array
    ) -> Iterator[tuple[Array, list[Array]]]:
        beam, embedded = len(prefixes) // len(memory), self._embed("decoder", prefixes)
        return self._model.steps(embedded, memory.repeat(beam, axis=0), lengths.repeat(beam))

    def _low_variance(self, side: str) -> Array:
        """Inputs that nearly cancel the first position: a small variance shows a wrong epsilon."""
        stack = self._settings.stacks[side]
        kind, width = stack.positional_embedding_type, stack.model_size
        table = self._weights.get(f"{side}.pos_embedding.weight")
        waves = (np.arange(width) >= width // 2) * (kind == "fixed")  # Sines and cosines of 0.
        flat = 0.01 * self._noise(side, 2, 1) - (waves if table is None else table[0])
        scaled = kind == "fixed" or (kind == "learned" and not self._settings.symbolic)
        return np.asarray(flat / (math.sqrt(width) if scaled else 1), np.float32)

"""Training a translator on pairs of sentences."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER, Bundle
from mx2onnx.errors import plural, warn
from mx2onnx.families.transformer.architecture import Transformer
from mx2onnx.families.transformer.translation_model import (
    stored_network,
    stored_settings,
    translation_model,
)
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.reader import read_weights
from mx2onnx.graph.value import Value
from mx2onnx.text.unknown import UnknownTokens
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.base import Batch, Corpus, Task, padded
from mx2onnx.translation.network import Layers

BATCH_TOKENS = 2048
_GENERATED_LENGTH = 25
Pair = tuple[Sequence[int], Sequence[int]]  # The source with EOS, and the target with BOS and EOS.


class _TrainingLayers(Layers):
    def __init__(self, g: Builder, network: Transformer) -> None:
        super().__init__(g, network)
        self._tied, self._rate = network.settings.tied, network.settings.dropout

    def weight(self, name: str) -> Value:
        return self.g.weight(self._tied.get(name, name), self.network.find(name)[1])

    def dropout(self, x: Value) -> Value:
        return self.g.Dropout(x, self._rate)


def full_sequence_graph(network: Transformer) -> ir.Model:
    """The logits after every target token that `kept` lists, counting through the rows."""
    g = Builder("translator_training")
    layers = _TrainingLayers(g, network)
    source = g.input("source", "int64", ["batch", "seq"])
    valid_length = g.input("valid_length", "int64", ["batch"])
    target = g.input("target", "int64", ["batch", "steps"])
    kept = g.input("kept", "int64", ["labels"])
    positions, steps = g.arange(g.dim(source, 1)), g.arange(g.dim(target, 1))
    padding = layers.padding_mask(layers.valid_positions(positions, valid_length))
    memory = network.encode(layers, source, positions, layers.attend_within(padding))
    attend_self = layers.attend_within(layers.future_mask(steps))
    hidden = network.decode(layers, target, steps, attend_self, layers.attend_to(memory, padding))
    rows = g.reshape(hidden, [-1, network.cache.width])
    return g.model({"logits": layers.logits(g.Gather(rows, kept))})


def pair_batch(pairs: Sequence[Pair], rng: np.random.Generator | None = None) -> Batch:
    sources, targets = zip(*pairs, strict=True)
    lengths = np.array([len(target) - 1 for target in targets])
    return {
        "source": padded(sources),
        "valid_length": np.array([len(source) for source in sources]),
        "target": padded([target[:-1] for target in targets]),
        "kept": np.flatnonzero(np.arange(lengths.max()) < lengths[:, None]),
        "labels": np.concatenate([target[1:] for target in targets]),
    }


class SentencePairs(Task):
    description = "a translator"
    files = ("source", "target")
    options = ("batch_tokens", "src_lang", "tgt_lang", "pretokenized")
    lr = 1e-4
    smoothing = 0.1

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        super().__init__(bundle, recipe)
        self._settings = stored_settings(bundle)
        self._budget = recipe.batch_tokens or BATCH_TOKENS
        self._tied = self._settings.tied
        self._codecs = translation_model(bundle).codecs(
            recipe.src_lang, recipe.tgt_lang, bool(recipe.pretokenized)
        )

    def graph(self) -> ir.Model:
        paths = (self.bundle.path(self.bundle.piece(name).file) for name in (ENCODER, DECODER))
        arrays = {name: tensor.numpy() for name, tensor in read_weights(paths).items()}
        return full_sequence_graph(stored_network(self.bundle, arrays))

    def corpus(self, *texts: list[str]) -> Corpus:
        """Batches of pairs of similar length, limited by their tokens with the padding."""
        groups: list[list[Pair]] = []
        for pair in sorted(self._pairs(*texts), key=_length):
            if not groups or (len(groups[-1]) + 1) * _length(pair) > self._budget:
                groups.append([])
            groups[-1].append(pair)
        return [functools.partial(pair_batch, group) for group in groups]

    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        encoder, decoder = self._settings.encoder, self._settings.decoder
        length = min(_GENERATED_LENGTH, encoder.positions, decoder.positions)
        count = max(self._budget // length, 1)
        sources = rng.integers(encoder.vocab, size=(count, length)).tolist()
        targets = rng.integers(decoder.vocab, size=(count, length + 1)).tolist()
        return pair_batch(list(zip(sources, targets, strict=True))), count

    def owner(self, name: str) -> str:
        return self._tied.get(name, name)

    def params(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        names = [*self._settings.shapes(), *self._tied]
        return {name: weights[self.owner(name)] for name in names}

    def _pairs(self, *texts: list[str]) -> list[Pair]:
        limits = (self._settings.encoder.positions, self._settings.decoder.positions)
        source, target = self._codecs
        pairs: list[Pair] = []
        skipped, unknown = [], (UnknownTokens("the source"), UnknownTokens("the target"))
        for number, lines in enumerate(zip(*texts, strict=True), 1):
            ids = []
            for codec, line, count in zip(self._codecs, lines, unknown, strict=True):
                tokens = codec.tokens(line)
                count.add(number, codec.count_unknown(tokens))
                ids.append(codec.ids(tokens))
            if all(0 < len(side) < limit for side, limit in zip(ids, limits, strict=True)):
                bos, eos = map(target.vocab.required_id, ("bos", "eos"))
                pairs.append(([*ids[0], source.vocab.required_id("eos")], [bos, *ids[1], eos]))
            else:
                skipped.append(number)
        for count in unknown:
            count.warn()
        if skipped:
            warn(
                f"Skipping {plural(len(skipped), 'pair')} with a side that is empty or has more "
                f"tokens than the model has positions, from line {skipped[0]}."
            )
        return pairs


def _length(pair: Pair) -> int:
    return max(len(pair[0]), len(pair[1]) - 1)

"""Training a translator on pairs of sentences."""

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.bundle import DECODER, ENCODER, Bundle
from mx2onnx.errors import plural, warn
from mx2onnx.graph.reader import read_weights
from mx2onnx.graph.value import Value
from mx2onnx.text.codec import line_tokens
from mx2onnx.text.unknown import UnknownTokens
from mx2onnx.training.new_weights import Weights
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.base import Batch, Corpus, Task, padded
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.network import Attention, Layers

BATCH_TOKENS = 2048
_GENERATED_LENGTH = 25
Pair = tuple[Source, Sequence[int]]  # The target has BOS and EOS.


class TrainingLayers(Layers):
    rate = 0.0  # Of dropout.

    def dropout(self, x: Value) -> Value:
        return self.g.Dropout(x, self.rate)

    def look_back(self, steps: Value) -> Attention:
        """What lets each step of the target see those before it."""
        return self.attend_within(self.future_mask(steps))


def teacher_forcing_graph(encoding: TrainingLayers, decoding: TrainingLayers) -> ir.Model:
    """The logits after every target token that `kept` lists, counting through the rows."""
    g, network = encoding.g, encoding.network
    source = g.input("source", "int64", ["batch", "seq", *network.token_shape])
    valid_length = g.input("valid_length", "int64", ["batch"])
    target = g.input("target", "int64", ["batch", "steps"])
    kept = g.input("kept", "int64", ["labels"])
    positions, steps = g.arange(g.dim(source, 1)), g.arange(g.dim(target, 1))
    padding = encoding.padding_mask(encoding.valid_positions(positions, valid_length))
    memory = network.encode(encoding, source, positions, encoding.attend_within(padding))
    attentions = decoding.look_back(steps), decoding.attend_to(memory, padding)
    rows = g.reshape(
        network.decode(decoding, target, steps, *attentions), [-1, network.cache.width]
    )
    return g.model({"logits": decoding.logits(g.Gather(rows, kept))})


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
    smoothing = 0.1

    def __init__(self, bundle: Bundle, recipe: Recipe, longest_target: int) -> None:
        """`longest_target` is the most tokens that the decoder reads, counting BOS."""
        super().__init__(bundle, recipe)
        self.model, self._longest_target = TranslationModel.of(bundle), longest_target
        self._budget = recipe.batch_tokens or BATCH_TOKENS
        self._codecs = self.model.codecs(
            recipe.src_lang, recipe.tgt_lang, bool(recipe.pretokenized)
        )

    def weights(self) -> Weights:
        paths = (self.bundle.path(self.bundle.piece(name).file) for name in (ENCODER, DECODER))
        return {name: tensor.numpy() for name, tensor in read_weights(paths).items()}

    def corpus(self, *texts: list[str]) -> Corpus:
        """Batches of pairs of similar length, limited by their tokens with the padding."""
        groups: list[list[Pair]] = []
        for pair in sorted(self._pairs(*texts), key=_length):
            if not groups or (len(groups[-1]) + 1) * _length(pair) > self._budget:
                groups.append([])
            groups[-1].append(pair)
        return [functools.partial(pair_batch, group) for group in groups]

    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        model = self.model
        length = min(_GENERATED_LENGTH, model.longest_source, self._longest_target)
        count = max(self._budget // length, 1)
        sizes = [len(vocab) for vocab in (model.source_vocab, *model.factor_vocabs)]
        tokens = rng.integers(sizes, size=(count, length, len(sizes)))
        sources = (tokens if model.factor_vocabs else tokens[:, :, 0]).tolist()
        targets = rng.integers(len(model.target_vocab), size=(count, length + 1)).tolist()
        return pair_batch(list(zip(sources, targets, strict=True))), count

    def _pairs(self, *texts: list[str]) -> list[Pair]:
        model, (reader, writer) = self.model, self._codecs
        bos, eos = map(writer.vocab.required_id, ("bos", "eos"))
        pairs: list[Pair] = []
        skipped, unknown = [], (UnknownTokens("the source"), UnknownTokens("the target"))
        for number, lines in enumerate(zip(*texts, strict=True), 1):
            source, target = map(line_tokens, self._codecs, [number] * 2, lines, unknown)
            if 0 < len(source) <= model.most_tokens and 0 < len(target) < self._longest_target:
                pairs.append((model.source(reader, source), [bos, *writer.ids(target), eos]))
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

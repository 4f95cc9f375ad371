"""Training BERT to predict masked words."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError
from mx2onnx.families.bert.checkpoint import MASKED_WORDS, MODEL, Settings
from mx2onnx.families.bert.tokenizer import Row, WordPiece
from mx2onnx.graph.reader import load_graph
from mx2onnx.source.weights import GluonWeights
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.base import Batch, Corpus, Task, padded

BATCH_SIZE = 8
_GENERATED_LENGTH = 128
# As BERT was trained: of the chosen words most are masked, some replaced, and the rest kept.
_CHOSEN, _MASKED, _REPLACED = 0.15, 0.8, 0.1


class MaskedWords(Task):
    description = "BERT"
    files = ("text",)
    options = ("batch_size",)
    lr = 5e-5
    mask = "label_mask"

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        super().__init__(bundle, recipe)
        self._settings = bundle.settings(Settings)
        self._size = recipe.batch_size or BATCH_SIZE
        if not self._settings.masked_words:
            raise InputError(
                f"{bundle.folder} has no masked-word head. Convert weights that include "
                "GluonNLP's decoder, or train this model on your labels with mx2onnx.Trainer."
            )

    def graph(self) -> ir.Model:
        """Join the model and its head in one graph, with one copy of the tied embedding."""
        model, head = (
            load_graph(self.bundle.path(self.bundle.piece(name).file))
            for name in (MODEL, MASKED_WORDS)
        )
        graph = model.graph
        sequence, positions = head.graph.inputs
        sequence.replace_all_uses_with(graph.outputs[0])
        nodes, weights, logits = (
            list(head.graph),
            dict(head.graph.initializers),
            head.graph.outputs[0],
        )
        for held in (head.graph.inputs, head.graph.outputs, head.graph.initializers):
            held.clear()
        head.graph.remove(nodes)
        for name, weight in weights.items():
            if name in graph.initializers:
                weight.replace_all_uses_with(graph.initializers[name])
            else:
                graph.register_initializer(weight)
        graph.extend(nodes)
        graph.inputs.append(positions)
        graph.outputs[:] = [logits]
        return model

    def corpus(self, *texts: list[str]) -> Corpus:
        """Batches of lines of similar length."""
        tokenizer = WordPiece(self.bundle)
        if tokenizer.vocab.special_id("mask") is None:
            raise InputError(f"the vocabulary of {self.bundle.folder} has no mask token.")
        rows = [row for row in tokenizer.rows(texts[0]) if _word_positions(row)]
        rows.sort(key=lambda row: sum(map(len, row)))
        return [
            functools.partial(self._batch, tokenizer, rows[start : start + self._size])
            for start in range(0, len(rows), self._size)
        ]

    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        length = min(_GENERATED_LENGTH, self._settings.positions)
        tokens = rng.integers(self._settings.vocab, size=(self._size, length))
        inputs: Batch = {"tokens": tokens, "valid_length": np.full(self._size, length, np.float32)}
        if self._settings.token_types:
            inputs["token_types"] = np.zeros_like(tokens)
        return inputs | _words_to_predict(tokens, [range(length)] * self._size, rng), self._size

    def params(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        stored = GluonWeights(weights, self._settings.tied)
        return {name: stored.find(name)[1] for name in self._settings.shapes()}

    def _batch(self, tokenizer: WordPiece, rows: Sequence[Row], rng: np.random.Generator) -> Batch:
        batch = tokenizer.padded(rows)
        tokens = batch["tokens"]
        batch |= _words_to_predict(tokens, list(map(_word_positions, rows)), rng)
        for row, slot in np.argwhere(batch["label_mask"]):
            place, draw = batch["masked_positions"][row, slot], rng.random()
            if draw < _MASKED:
                tokens[row, place] = tokenizer.vocab.required_id("mask")
            elif draw < _MASKED + _REPLACED:
                tokens[row, place] = rng.integers(len(tokenizer.vocab))
        return batch


def _word_positions(row: Row) -> list[int]:
    """The positions of all tokens but [CLS] and [SEP]."""
    first, second = map(len, row)
    return [*range(1, first - 1), *range(first, first + second - 1)]


def _words_to_predict(
    tokens: Array, places: Sequence[Sequence[int]], rng: np.random.Generator
) -> Batch:
    picks = [
        rng.choice(row, max(round(_CHOSEN * len(row)), 1), replace=False).tolist() for row in places
    ]
    positions = padded(picks)
    return {
        "masked_positions": positions,
        "labels": np.take_along_axis(tokens, positions, axis=1),
        "label_mask": padded([[1] * len(row) for row in picks]),
    }

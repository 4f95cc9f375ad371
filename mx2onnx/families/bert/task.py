"""Training BERT to predict masked words, or the labels of lines."""

import functools
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError, argument, first_few
from mx2onnx.families.bert.checkpoint import MASKED_WORDS, MODEL, Settings
from mx2onnx.families.bert.tokenizer import Row, WordPiece
from mx2onnx.graph.reader import load_graph
from mx2onnx.training.losses import Loss, MeanSquaredError
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.base import Batch, Corpus, Task, padded

BATCH_SIZE = 8
_POOLED_BATCHES = 8  # Sorting more lines together would sort by any class that length tells.
_GENERATED_LENGTH = 128
# As BERT was trained: of the chosen words most are masked, some replaced, and the rest kept.
_CHOSEN, _MASKED, _REPLACED = 0.15, 0.8, 0.1
_Item = TypeVar("_Item")


class _Lines(Task):
    options = ("batch_size",)

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        super().__init__(bundle, recipe)
        self._settings = bundle.settings(Settings)
        self._size = recipe.batch_size or BATCH_SIZE

    def _generated_inputs(self, rng: np.random.Generator) -> Batch:
        length = min(_GENERATED_LENGTH, self._settings.positions)
        tokens = rng.integers(self._settings.vocab, size=(self._size, length))
        inputs: Batch = {"tokens": tokens, "valid_length": np.full(self._size, length, np.float32)}
        if self._settings.token_types:
            inputs["token_types"] = np.zeros_like(tokens)
        return inputs


class LabelledLines(_Lines):
    """A classifier, or with a head of one unit a regression."""

    description = "a BERT classifier"
    files = ("text", "target")

    def loss(self) -> Loss:
        if self._settings.classes:
            return super().loss()
        if self.recipe.label_smoothing:
            raise InputError(
                f"a regression has no classes. Leave out {argument('label_smoothing')}."
            )
        return MeanSquaredError()

    def graph(self) -> ir.Model:
        model = load_graph(self.bundle.path(self.bundle.piece(MODEL).file))
        model.graph.outputs[:] = model.graph.outputs[-1:]
        return model

    def corpus(self, *texts: list[str]) -> Corpus:
        """Files are often in order of class, so lines are shuffled before lengths are matched."""
        tokenizer = WordPiece(self.bundle)
        labels, rows = self._labels([line.strip() for line in texts[1]]), tokenizer.rows(texts[0])
        shuffled = np.random.default_rng(self.recipe.seed).permutation(len(rows)).tolist()
        order = [
            line
            for pool in _cut(shuffled, _POOLED_BATCHES * self._size)
            for line in sorted(pool, key=lambda line: sum(map(len, rows[line])))
        ]

        def batch(lines: list[int], rng: np.random.Generator) -> Batch:
            return tokenizer.padded([rows[line] for line in lines]) | {"labels": labels[lines]}

        return [functools.partial(batch, lines) for lines in _cut(order, self._size)]

    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        classes, size = self._settings.classes, self._size
        labels = rng.integers(classes, size=size) if classes else rng.random((size, 1))
        return self._generated_inputs(rng) | {"labels": labels}, size

    def _labels(self, lines: list[str]) -> Array:
        """Each class's number, from what `run` prints for it, or each value of a regression."""
        classes, names = self._settings.classes, self._settings.labels or []
        if classes is None:
            return np.array([[_number(n, line)] for n, line in enumerate(lines, 1)], np.float32)
        numbers = {str(index): index for index in range(classes)}
        known = {name: index for index, name in enumerate(names) if names.count(name) == 1}
        # Where a name is a number, such as a rating, another number is no class's index.
        if not any(map(str.isdecimal, names)):
            known |= numbers
        for number, line in enumerate(lines, 1):
            if line not in known:
                advice = f"Its classes are {first_few(names, 10)}."
                if names.count(line) > 1:
                    advice = "Several have that name, so give its number."
                elif not names:
                    advice = (
                        f"Give numbers from 0 to {classes - 1}, or convert it again with the "
                        f"names as {argument('labels', to='convert')}."
                    )
                raise InputError(
                    f"the label {line[:40]!r} on line {number} is no class of the model. {advice}"
                )
        return np.array([known[line] for line in lines], np.int64)


class MaskedWords(_Lines):
    description = "a BERT without a classifier"
    files = ("text",)
    mask = "label_mask"

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        super().__init__(bundle, recipe)
        if not self._settings.masked_words:
            raise InputError(
                f"{bundle.folder} has no masked-word head and no classifier. Convert weights that "
                "include one, or train this model on your own arrays with mx2onnx.Trainer."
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
        return [functools.partial(self._batch, tokenizer, each) for each in _cut(rows, self._size)]

    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        inputs = self._generated_inputs(rng)
        places = [range(len(row)) for row in inputs["tokens"]]
        return inputs | _words_to_predict(inputs["tokens"], places, rng), self._size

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


def _cut(items: list[_Item], size: int) -> list[list[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _number(line: int, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise InputError(
        f"the label {text[:40]!r} on line {line} is no number, and the model predicts numbers."
    )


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

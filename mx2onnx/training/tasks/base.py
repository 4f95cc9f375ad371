"""What a kind of model gives to `train`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.training.losses import CrossEntropy, Loss
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.trainer import Trainer

Batch: TypeAlias = dict[str, Array]
# A batch is padded only when its turn comes, and may be drawn afresh in each epoch.
Corpus: TypeAlias = Sequence[Callable[[np.random.Generator], Batch]]


class Task(ABC):
    description: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # The fields of Recipe that name its text.
    options: ClassVar[tuple[str, ...]]  # Its other fields among those that only some tasks have.
    smoothing: ClassVar[float] = 0.0
    mask: ClassVar[str | None] = None  # The batch's entry that marks padded labels.

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        self.bundle, self.recipe = bundle, recipe
        self.texts: dict[str, tuple[str, str]] = {}  # To add to the bundle. Role: name, content.

    def loss(self) -> Loss:
        given = self.recipe.label_smoothing
        return CrossEntropy(mask=self.mask, smoothing=self.smoothing if given is None else given)

    def trainer(self) -> Trainer:
        recipe = self.recipe
        return Trainer(
            self.graph(),
            self.loss(),
            recipe.make_optimizer(),
            train=recipe.train,
            dropout=recipe.dropout,
            seed=recipe.seed,
            threads=recipe.threads,
            device=recipe.device,
        )

    @abstractmethod
    def graph(self) -> ir.Model:
        """The training graph, from a batch to the logits of its "labels"."""

    @abstractmethod
    def corpus(self, *texts: list[str]) -> Corpus:
        """The batches of the lines of `files`. The training text comes before any other."""

    @abstractmethod
    def generated(self, rng: np.random.Generator) -> tuple[Batch, int]:
        """A batch of random tokens, and how many samples it holds."""


def padded(rows: Sequence[Sequence[Any]]) -> Array:
    """Rows of ids, or of equally long lists of ids."""
    array = np.zeros((len(rows), max(map(len, rows)), *np.shape(rows[0])[1:]), np.int64)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array

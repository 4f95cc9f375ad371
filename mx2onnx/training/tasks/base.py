"""What a kind of model gives to `train`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeAlias

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.training.losses import CrossEntropy
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.trainer import Trainer

Batch: TypeAlias = dict[str, Array]
# A batch is padded only when its turn comes, and may be drawn afresh in each epoch.
Corpus: TypeAlias = Sequence[Callable[[np.random.Generator], Batch]]


class Task(ABC):
    description: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # The fields of Recipe that name its text.
    options: ClassVar[tuple[str, ...]]  # Its other fields among those that only some tasks have.
    lr: ClassVar[float]
    smoothing: ClassVar[float] = 0.0
    mask: ClassVar[str | None] = None  # The batch's entry that marks padded labels.

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        self.bundle, self.recipe = bundle, recipe
        self.texts: dict[str, tuple[str, str]] = {}  # To add to the bundle. Role: name, content.

    def trainer(self) -> Trainer:
        recipe = self.recipe
        smoothing = self.smoothing if recipe.label_smoothing is None else recipe.label_smoothing
        return Trainer(
            self.graph(),
            CrossEntropy(mask=self.mask, smoothing=smoothing),
            recipe.make_optimizer(self.lr),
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

    def owner(self, name: str) -> str:
        """The training graph's name for a weight of the bundle."""
        return name

    @abstractmethod
    def params(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """The arrays of the .params file for MXNet, from all the weights of the bundle's graphs."""


def padded(rows: Sequence[Sequence[int]]) -> Array:
    array = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array

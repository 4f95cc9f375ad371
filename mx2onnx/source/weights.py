"""Weights that Gluon saved without a graph, checked against what an architecture needs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, listing

Shapes: TypeAlias = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class GluonWeights:
    """A checkpoint in which a tied parameter may be under either of its names, or under both."""

    arrays: Mapping[str, Array]
    tied: Mapping[str, str]  # From a parameter's second name to its first.
    keeps_names: bool = False  # Whether a graph calls a tied parameter by its second name too.

    def find(self, name: str) -> tuple[str, Array]:
        """The name under which a parameter was saved, and its array in float32."""
        found = self._saved_name(name)
        return found, self.arrays[found].astype(np.float32, copy=False)

    def once_each(self, names: Iterable[str]) -> dict[str, Array]:
        """The arrays as they were saved, under the first name of each."""
        return {
            name: self.arrays[self._saved_name(name)] for name in names if name not in self.tied
        }

    def problems(self, shapes: Shapes) -> list[str]:
        full, differing = dict(self.arrays), []
        for second, first in self.tied.items():
            if first in full and not same(full[first], full.setdefault(second, full[first])):
                differing.append(f"differs     {second} from {first}, to which it is tied")
            elif second in full:
                full[first] = full[second]
        return shape_problems(full, shapes) + differing

    def _saved_name(self, name: str) -> str:
        first = self.tied.get(name, name)
        names = [first, *(second for second in self.tied if self.tied[second] == first)]
        names = [name, *names] if self.keeps_names else names
        return next((name for name in names if name in self.arrays), first)


def shape_problems(arrays: Mapping[str, Array], shapes: Shapes) -> list[str]:
    """A line for each weight that is missing, unexpected or misshapen."""
    return [
        *(f"missing     {name}" for name in shapes if name not in arrays),
        *(f"unexpected  {name}" for name in arrays if name not in shapes),
        *(
            f"misshapen   {name} is {arrays[name].shape}, should be {shape}"
            for name, shape in shapes.items()
            if name in arrays and arrays[name].shape != shape
        ),
    ]


def misfit(origin: str, model: str, problems: list[str], block: str) -> InputError:
    return InputError(
        f"{origin} does not hold the weights of GluonNLP's {model}"
        f"{listing(problems, len(problems))}"
        f"Give the file that `save_parameters` wrote for the whole {block}."
    )


def count_layers(names: Iterable[str], prefix: str) -> int:
    """One more than the highest number that follows `prefix` in a name."""
    found = (re.match(rf"{re.escape(prefix)}(\d{{1,3}})\.", name) for name in names)
    return 1 + max((int(layer[1]) for layer in found if layer), default=0)


def norm_shapes(layer: str, width: int) -> Shapes:
    return {f"{layer}.gamma": (width,), f"{layer}.beta": (width,)}


def dense_shapes(layer: str, units: int, inputs: int) -> Shapes:
    return {f"{layer}.weight": (units, inputs), f"{layer}.bias": (units,)}


def same(first: Array, second: Array) -> bool:
    return first is second or np.array_equal(first, second)

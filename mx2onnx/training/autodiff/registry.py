"""The registry: one function for each ONNX operator, whose signature takes the attributes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from mx2onnx.graph.value import Value


@dataclass(frozen=True)
class Scattered:
    """A gradient that is zero except at these indices, so it can be scattered into the total."""

    indices: Value
    updates: Value
    axis: int


@dataclass(frozen=True)
class Placed:
    """A gradient that is zero except at one index of an axis. A full set is concatenated."""

    index: int
    part: Value
    axis: int


Term: TypeAlias = Value | Scattered | Placed
Function = TypeVar("Function", bound=Callable[..., Term | Sequence[Term | None]])


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Term | Sequence[Term | None]]
    outputs: int = 1  # How many of the node's outputs the rule reads, counting optional ones.
    variadic: bool = False  # It takes a list of gradients and a list of outputs.


RULES: dict[str, Rule] = {}


def differentiates(
    *operators: str, outputs: int = 1, variadic: bool = False
) -> Callable[[Function], Function]:
    """Register `function(g, dy, y, *inputs, **attributes)`, which gives the inputs' gradients.

    It leaves out trailing inputs that have none. What nobody asked for is pruned afterwards.
    """

    def register(function: Function) -> Function:
        for operator in operators:
            if operator in RULES:
                raise ValueError(f"{operator} already has a rule")
            RULES[operator] = Rule(function, outputs, variadic)
        return function

    return register

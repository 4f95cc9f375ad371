"""Optimizers, with MXNet's formulas, and the schedule of the learning rate."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from mx2onnx.errors import InputError, argument
from mx2onnx.graph.builder import Builder
from mx2onnx.runtime.backend import require_choice
from mx2onnx.training.buffers import Values

WEIGHTS, GRADIENTS = "weights", "gradients"
DECAYS = ("none", "linear", "cosine", "inverse-sqrt")


@dataclass(frozen=True, kw_only=True)
class Optimizer(ABC):
    lr: float
    warmup: int = 0  # Updates over which the rate rises to `lr`.
    decay: str = "none"  # One of DECAYS.
    steps: int | None = None  # The last update of a linear or cosine decay.
    weight_decay: float = 0.0
    clip_norm: float | None = None  # A limit on the norm of all gradients together.
    accumulate: int = 1  # Batches for each update.

    states: ClassVar[tuple[str, ...]]  # What it keeps for each weight.

    def __post_init__(self) -> None:
        require_choice("decay", self.decay, DECAYS)
        if self.decay in ("linear", "cosine") and (self.steps or 0) < 1:
            raise InputError(f"a {self.decay} decay needs {argument('steps')}, at which it ends.")
        for name, fits, limits in self._checks():
            if not fits:
                raise InputError(f"{argument(name)} must be {limits}, not {getattr(self, name)}.")

    def _checks(self) -> list[tuple[str, bool, str]]:
        return [
            ("lr", 0 <= self.lr < math.inf, "a number from 0"),
            ("warmup", self.warmup >= 0, "at least 0"),
            ("weight_decay", 0 <= self.weight_decay < math.inf, "a number from 0"),
            ("clip_norm", self.clip_norm is None or self.clip_norm > 0, "above 0"),
            ("accumulate", self.accumulate >= 1, "at least 1"),
        ]

    def rate(self, step: int) -> float:
        """The learning rate of an update, counted from 1."""
        if step <= self.warmup:
            return self.lr * step / self.warmup
        if self.decay == "inverse-sqrt":
            return self.lr * math.sqrt(max(self.warmup, 1) / step)
        if self.decay == "none":
            return self.lr
        done = min((step - self.warmup - 1) / max((self.steps or 0) - self.warmup, 1), 1)
        if self.decay == "linear":
            return self.lr * (1 - done)
        return self.lr * ((1 + math.cos(math.pi * done)) / 2)

    @abstractmethod
    def numbers(self, step: int, scale: float) -> dict[str, float]:
        """What `update` needs at this step, where the gradients are to be multiplied by `scale`."""

    @abstractmethod
    def update(self, g: Builder, old: Values, numbers: Values) -> Values:
        """The new weights and states, element by element."""


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    """With MXNet's formula for momentum.

    Every optimizer also takes `warmup`, `decay`, `steps`, `weight_decay`, `clip_norm` and
    `accumulate`.
    """

    lr: float = 0.01
    momentum: float = 0.0

    @property
    def states(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("velocity",) if self.momentum else ()

    def _checks(self) -> list[tuple[str, bool, str]]:
        return [*super()._checks(), ("momentum", 0 <= self.momentum < 1, "from 0 to below 1")]

    def numbers(self, step: int, scale: float) -> dict[str, float]:
        return {"stride": self.rate(step) * scale, "shrink": self.rate(step) * self.weight_decay}

    def update(self, g: Builder, old: Values, numbers: Values) -> Values:
        change = old[GRADIENTS] * numbers["stride"]
        if self.weight_decay:
            change += old[WEIGHTS] * numbers["shrink"]
        if not self.momentum:
            return {WEIGHTS: old[WEIGHTS] - change}
        velocity = old["velocity"] * self.momentum - change
        return {WEIGHTS: old[WEIGHTS] + velocity, "velocity": velocity}


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """With MXNet's formula."""

    lr: float = 0.001
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8

    # The moments, each divided by 1 - beta, which saves two products for every weight.
    states = ("first", "second")
    _decoupled: ClassVar[bool] = False

    def _checks(self) -> list[tuple[str, bool, str]]:
        betas = len(self.betas) == 2 and all(0 <= beta < 1 for beta in self.betas)
        return [
            *super()._checks(),
            ("betas", betas, "two numbers from 0 to below 1"),
            ("epsilon", self.epsilon > 0, "above 0"),
        ]

    def numbers(self, step: int, scale: float) -> dict[str, float]:
        first, second = ((1 - beta) / (1 - beta**step) for beta in self.betas)
        return {
            "scale": scale,
            "stride": self.rate(step) * first / math.sqrt(second),
            "keep": 1 - self.rate(step) * self.weight_decay,
        }

    def update(self, g: Builder, old: Values, numbers: Values) -> Values:
        weights, gradient = old[WEIGHTS], old[GRADIENTS] * numbers["scale"]
        if self.weight_decay and self._decoupled:
            weights *= numbers["keep"]
        elif self.weight_decay:
            gradient += weights * self.weight_decay
        first = old["first"] * self.betas[0] + gradient
        second = old["second"] * self.betas[1] + gradient * gradient
        size = g.Sqrt(second) + self.epsilon / math.sqrt(1 - self.betas[1])
        weights -= first * numbers["stride"] / size
        return {WEIGHTS: weights, "first": first, "second": second}


@dataclass(frozen=True, kw_only=True)
class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, instead of joining the gradient."""

    weight_decay: float = 0.01

    _decoupled = True

"""The settings of `train`."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.runtime.backend import require_choice
from mx2onnx.training.optimizers import SGD, Adam, AdamW, Optimizer

_OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam, "adamw": AdamW}
# For Adam. A trained model has no use for more: docs/training.md has the measurement.
DEFAULT_LR = 1e-5
_FILES = ("source", "target", "text", "valid_source", "valid_target", "valid_text", "vocab")
# The fields that only some tasks have.
TASK_FIELDS = {
    *_FILES,
    "src_lang",
    "tgt_lang",
    "pretokenized",
    "batch_tokens",
    "batch_size",
    "bptt",
}
_COUNTS = (
    "steps",
    "patience",
    "batch_tokens",
    "batch_size",
    "bptt",
    "checkpoint_every",
    "log_every",
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each field is the flag of that name. None stands for the default of the model's task."""

    source: Path | None = None
    target: Path | None = None
    text: Path | None = None
    valid_source: Path | None = None
    valid_target: Path | None = None
    valid_text: Path | None = None
    encoding: str | None = None
    src_lang: str | None = None
    tgt_lang: str | None = None
    pretokenized: bool | None = None
    vocab: Path | None = None
    batch_tokens: int | None = None
    batch_size: int | None = None
    bptt: int | None = None

    steps: int = 1000
    patience: int | None = None
    optimizer: str = "adam"
    lr: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    warmup: int = 20
    decay: str = "none"
    clip_norm: float = 1.0
    accumulate: int = 1
    label_smoothing: float | None = None
    dropout: float | None = None
    train: list[str] | None = None
    seed: int = 0

    checkpoint_every: int = 100
    log_every: int = 10
    threads: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in _FILES:
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, user_path(path))
        require_choice("optimizer", self.optimizer, tuple(_OPTIMIZERS))
        for name in _COUNTS:
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{argument(name)} must be at least 1, not {count}.")
        if self.momentum is not None and self.optimizer != "sgd":
            raise InputError(f"{argument('momentum')} is for {argument('optimizer', 'sgd')}.")

    def make_optimizer(self) -> Optimizer:
        given: dict[str, Any] = {
            "lr": DEFAULT_LR if self.lr is None and self.optimizer != "sgd" else self.lr,
            "momentum": self.momentum,
            "weight_decay": self.weight_decay,
            "clip_norm": self.clip_norm or None,
        }
        return _OPTIMIZERS[self.optimizer](
            warmup=self.warmup,
            decay=self.decay,
            steps=self.steps,
            accumulate=self.accumulate,
            **{name: value for name, value in given.items() if value is not None},
        )

    def fixed_on_resume(self) -> dict[str, Any]:
        """The settings that a resumed run must repeat, since they decide the weights."""
        free = {
            "steps",
            "patience",
            "checkpoint_every",
            "log_every",
            "encoding",
            "threads",
            "device",
        }
        return {
            name: value
            for name, value in dataclasses.asdict(self).items()
            if name not in free and not name.startswith("valid_") and not isinstance(value, Path)
        }

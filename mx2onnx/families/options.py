"""The options of `convert`. Those that several families take are here.

A family declares its own in its `options.py`. The help text imports that, so keep it light.
"""

import importlib.metadata
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import PositiveInt, TypeAdapter, ValidationError

from mx2onnx.errors import InputError, argument

if TYPE_CHECKING:
    from mx2onnx.bundle import TensorSpec
    from mx2onnx.source.recipes import Recipe


@dataclass(frozen=True)
class Option:
    """A keyword of `convert`, and the flag of the same name."""

    name: str
    kind: type  # What the flag takes: str, int, float, Path, or bool for a switch.
    help: str
    metavar: str | None = None
    allowed: Any = None  # A pydantic type that a value must fit.
    allowed_in_words: str = ""
    default: Any = None

    @property
    def placeholder(self) -> str | None:
        """What stands for a value in help and advice. A switch takes none."""
        return self.metavar or {Path: "FILE", int: "N", float: "NUMBER", str: "TEXT"}.get(self.kind)

    def checked(self, value: Any) -> Any:
        allowed = bool if self.kind is bool else self.allowed
        try:
            return TypeAdapter(allowed).validate_python(value) if allowed else value
        except ValidationError:
            words = self.allowed_in_words or "True or False"
            raise InputError(f"{argument(self.name)} must be {words}, not {value}.") from None


class Options(SimpleNamespace):
    """What `convert` was asked, with an attribute for each option: None if it was not given."""

    params: Path | None
    inputs: Sequence[str]
    cut_at: Sequence[str]
    block: str | None
    classes: int | None
    # What finding the model showed, if it came as a block.
    examples: Sequence["TensorSpec"] = ()  # What it was called with.
    recipe: "Recipe | None" = None  # How its zoo prepares photos.
    class_names: Sequence[str] = ()
    block_outputs: Path | None = None  # If it had to be recorded: what it computed,
    recorded_at: Mapping[str, int] = {}  # and the free sizes at which that was done.

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)


# They say which model is meant, so they are read before its family is known.
MODEL_OPTIONS: Mapping[str, Any] = {
    "params": None,
    "inputs": (),
    "cut_at": (),
    "block": None,
    "classes": None,
}
ZOO_OPTIONS = (
    Option("dataset", str, "Which of the zoo's weights.", "NAME"),
    Option("random_weights", bool, "Seeded weights instead of the zoo's.", default=False),
)
SHARED_OPTIONS = (
    Option("vocab", Path, "The (source) vocabulary."),
    Option("bpe", Path, "subword-nmt's BPE codes."),
    Option("labels", Path, "The classes' names, one a line."),
    Option("log", Path, "The training log; by default that beside the weights."),
    Option(
        "heads",
        int,
        "Attention heads; by default read from the weights.",
        allowed=PositiveInt,
        allowed_in_words="at least 1",
    ),
    Option("lowercase", bool, "Whether text is put in lower case; by default read."),
    Option(
        "token_dtype",
        str,
        "float32 is MXNet's convention.",
        "int64|float32",
        Literal["int64", "float32"],
        "int64 or float32",
    ),
    *ZOO_OPTIONS,
)


def every_option() -> dict[str, Option]:
    """The options of all families, by name."""
    declared: list[Option | str] = [*SHARED_OPTIONS]
    for entry_point in importlib.metadata.entry_points(group=__package__):
        declared += entry_point.load().options
    for file in sorted(Path(__file__).parent.glob("*/options.py")):
        declared += pkgutil.resolve_name(f"{__package__}.{file.parent.name}.options:OPTIONS")
    return {each.name: each for each in declared if isinstance(each, Option)}

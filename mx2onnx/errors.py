"""What mx2onnx raises and warns of.

A message names an argument through `argument`, which spells it as the reader would type it. An
error also carries its remedies as data, so nothing has to search a message.
"""

import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_IRREGULAR_FLAGS = {"output": "-o", "inputs": "--input", "input_grads": "--input-grad"}
_command: str | None = None


@dataclass(frozen=True)
class Give:
    """An argument that would settle an error, with its value if one is known."""

    name: str
    value: Any = None
    to: str | None = None  # The function that takes it, where that may not be the one called.

    def flags(self) -> list[str]:
        """The words to type on a command line."""
        flag = f"--{self.name.replace('_', '-')}"
        if (self.to or _command) != "verify":
            flag = _IRREGULAR_FLAGS.get(self.name, flag)
        if self.value is False:
            return [flag.replace("--", "--no-")]
        if self.value is None or self.value is True:
            return [flag]
        values = self.value if isinstance(self.value, list) else [self.value]
        return [word for value in values for word in (flag, str(value))]

    def __str__(self) -> str:
        if _command is None:
            return f"`{self.name}={'' if self.value is None else repr(self.value)}`"
        typed = shlex.join(self.flags())
        return typed if self.to in (None, _command) else f"`{self.to} {typed}`"


class InputError(ValueError):
    """Bad input or usage. The message says what is wrong, where, and what to do about it.

    `remedies` has the arguments to add to the call, if that is what it takes.
    """

    remedies: tuple[Give, ...]

    def __init__(self, message: str = "", *remedies: Give) -> None:
        super().__init__(message)
        self.remedies = remedies


class UnsupportedError(InputError):
    """A valid model that has no exact translation."""


class UnsupportedOperatorError(UnsupportedError):
    """A model with operators that have no translation. `operators` has the nodes of each."""

    def __init__(
        self, message: str, operators: Mapping[str, list[str]] | None = None, *remedies: Give
    ) -> None:
        super().__init__(message, *remedies)
        self.operators = dict(operators or {})


class MissingDependencyError(InputError):
    """A package or an execution provider is missing or broken. The message says what to install."""


class DamagedBundleError(InputError):
    """A file of a bundle is missing, cut short, or at odds with the others."""


class OutputExistsError(InputError):
    """The output's place is taken, or another process is writing there. Nothing was changed."""


class DownloadError(InputError):
    """A file of the model zoo could not be fetched. Trying again may help."""


class NoReferenceError(InputError):
    """MXNet gives nothing to compare a bundle with. That says nothing against the bundle."""

    report: Any = None  # From `verify`, a `Report` whose verdict is "not proved".

    def __str__(self) -> str:
        return f"nothing to compare with: {super().__str__()}"


class Mx2onnxWarning(UserWarning):
    """Something that the user should know about a result."""


def all_at_once(*steps: Callable[[], Any]) -> list[Any]:
    """The results of independent steps. If several are refused, one error tells of them all."""
    results, errors = [], []
    for step in steps:
        try:
            results.append(step())
        except InputError as error:
            if isinstance(error, UnsupportedError) and not error.remedies:
                raise  # Nothing else would help this model.
            errors.append(error)
    if not errors:
        return results
    first, remedies = errors[0], dict[str, Give]()
    for remedy in (remedy for error in errors for remedy in error.remedies):
        remedies.setdefault(remedy.name, remedy)
    first.args, first.remedies = ("\nAlso, ".join(map(str, errors)),), tuple(remedies.values())
    raise first


def warn(message: str) -> None:
    warnings.warn(message, Mx2onnxWarning, stacklevel=3)


def argument(name: str, value: object = None, to: str | None = None) -> str:
    """`heads=` for a caller in Python, and --heads under `naming_flags_of`."""
    return str(Give(name, value, to))


def arguments(**values: object) -> str:
    """Several that are given together."""
    if _command is None:
        return f"`{', '.join(f'{name}={value!r}' for name, value in values.items())}`"
    return " ".join(argument(name, value) for name, value in values.items())


def call(function: str, *values: object, **keywords: object) -> str:
    """A whole call to make, or a whole command to type."""
    if _command is None:
        named = (f"{name}={value!r}" for name, value in keywords.items())
        return f"`{function}({', '.join([*map(repr, values), *named])})`"
    flags = (word for pair in keywords.items() for word in Give(*pair, function).flags())
    return f"`{shlex.join(['mx2onnx', function.replace('_', '-'), *map(str, values), *flags])}`"


@contextmanager
def naming_flags_of(command: str | None) -> Iterator[None]:
    """Messages that are made in this block, on any thread, are for a user of that command."""
    global _command
    before, _command = _command, command
    try:
        yield
    finally:
        _command = before


def running_command() -> str | None:
    return _command


def listing(lines: Iterable[str], limit: int = 40) -> str:
    """Indent the problems of one message, each on its own line."""
    shown = list(lines)
    if len(shown) > limit:
        shown[limit:] = [f"... and {len(shown) - limit} more"]
    return "".join(f"\n  {line}" for line in shown) + "\n"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], limit: int = 3) -> str:
    return ", ".join([*names[:limit], "..."] if len(names) > limit else names)

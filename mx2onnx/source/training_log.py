"""The log of one of GluonNLP's training scripts, which print their arguments as a `Namespace`."""

import ast
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from mx2onnx.bundle.settings import Claim
from mx2onnx.errors import Give, InputError, argument, listing
from mx2onnx.files.reading import open_text, wrong_kind
from mx2onnx.source.locate import files_in

_EXPECTED = "the log of a GluonNLP training script"
_NAMESPACE = re.compile(r"\bNamespace\(.*")
_LONGEST_LINE = 100_000
_Value = TypeVar("_Value")


class Shown(NamedTuple):
    """What the weights show of one argument: a description, and a test for the logged value."""

    words: str
    allows: Callable[[object], bool]

    @classmethod
    def exactly(cls, value: object) -> "Shown":
        return cls(str(value), lambda logged: logged == value)


@dataclass(frozen=True)
class TrainingLog:
    path: Path
    runs: Sequence[Mapping[str, Any]]  # A script that is run again appends to its log.

    def value(self, name: str, kind: type[_Value] | Any) -> _Value | None:
        """An argument's value, or None if it is not logged. pydantic checks it against `kind`."""
        values = [run[name] for run in self.runs if run.get(name) is not None]
        if other := [value for value in values if value != values[0]]:
            raise InputError(
                f"{self.path} holds runs with {name}={values[0]!r} and with {other[0]!r}. "
                "Copy the lines of the run that saved these weights to a file, and name it with "
                f"{argument('log')}.",
                Give("log"),
            )
        try:
            return TypeAdapter(kind).validate_python(values[0]) if values else None
        except ValidationError:
            raise InputError(
                f"{self.path} has {name}={values[0]!r:.60}, which no training can have used. "
                f"Name the model's own log with {argument('log')}.",
                Give("log"),
            ) from None

    def claim(self, name: str, kind: Any) -> Claim:
        return Claim(self.value(name, kind), "config", self.path.name)

    def fitting(self, shown: Mapping[str, Shown], weights: object) -> "TrainingLog":
        """Keep only the runs whose arguments agree with the weights."""

        def conflicts(run: Mapping[str, Any]) -> list[str]:
            return [
                f"{name} is {run[name]!r:.60} in the log, and {each.words} in the weights"
                for name, each in shown.items()
                if run.get(name) is not None and not each.allows(run[name])
            ]

        if not (runs := [run for run in self.runs if not conflicts(run)]):
            raise InputError(
                f"{self.path} is the log of another model than {weights}"
                f"{listing(conflicts(self.runs[-1]))}"
                f"Name the right one with {argument('log')}, or move this one away.",
                Give("log"),
            )
        return TrainingLog(self.path, runs)


def find_log(
    given: Path | None, folder: Path | None, patterns: Sequence[str], marks: Collection[str]
) -> TrainingLog | None:
    """The log that the user has `given`, or else the one in `folder` that a pattern matches.

    A run of the right script has one of the arguments in `marks`.
    """
    found = [given] if given else files_in(folder, *patterns) if folder else []
    if len(found) > 1:
        names = listing(path.name for path in found)
        raise InputError(
            f"{folder} holds several training logs{names}Choose with {argument('log')}.",
            Give("log"),
        )
    if not found:
        return None
    (path,) = found
    if runs := [run for run in read_runs(path) if not run.keys().isdisjoint(marks)]:
        return TrainingLog(path, runs)
    cause = f"has no line with Namespace(...) and {' or '.join(marks)} in it"
    raise InputError(
        f"{wrong_kind(path, _EXPECTED, cause)} Name the model's own log with {argument('log')}, "
        "or move this one away.",
        Give("log"),
    )


def read_runs(path: Path) -> list[dict[str, Any]]:
    """The arguments of each run. Only literals are read, and nothing is evaluated."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path of {argument('log')}.", Give("log"))
    with path.open("rb") as file:
        text = open_text(file, errors="replace")  # The rest of a log may quote any bytes.
        lines = enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1)
        calls = [(number, found[0]) for number, line in lines if (found := _NAMESPACE.search(line))]
    return [_arguments(path, number, call) for number, call in calls]


def _arguments(path: Path, number: int, line: str) -> dict[str, Any]:
    # A value that is not a literal may not even be Python, such as <function relu at 0x7f>.
    call = re.sub(r"=<[^<>]*>", "=None", line[: line.rfind(")") + 1])
    try:
        parsed = ast.parse(call, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        parsed = None
    if not isinstance(parsed, ast.Call):
        raise InputError(
            f"the Namespace(...) on line {number} of {path} is cut short or damaged. "
            f"Name a whole copy of the log with {argument('log')}, or move this one away.",
            Give("log"),
        )
    return {each.arg: _literal(each.value) for each in parsed.keywords if each.arg}


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None

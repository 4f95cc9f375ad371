"""`answer`: what a model makes of lines of text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.family import load_family
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.errors import InputError, argument
from mx2onnx.runtime.session import Session


@dataclass(frozen=True)
class Answers:
    """What a model makes of lines of text."""

    lines: list[str]  # To print.
    arrays: dict[str, Array]  # Its outputs and its inputs, with a row for each line or window.
    again: Callable[[], object]  # Computes the outputs once more, for timing.
    records: Sequence[dict[str, Any]] = ()  # One for each line, as JSON can hold it.

    def required_records(self) -> list[dict[str, Any]]:
        if not self.records:
            raise InputError(
                "this model has no head that answers in words. `run` saves its outputs for "
                f"{argument('text')} as arrays, with {argument('output')}."
            )
        return list(self.records)


def answer(
    bundle: PathArg | Bundle,
    lines: Iterable[str],
    precision: str = "float32",
    threads: int | None = None,
    *,
    device: str = "cpu",
    tuning_dir: PathArg | None = None,
    ignore_verdict: bool = False,
) -> list[dict[str, Any]]:
    """For each line, what `run` prints of it as JSON: an answer, tags, a class or masked words.

    A question's line is the question, a tab and the context. Each call loads the model anew, so
    give it many lines at once.
    """
    opened = open_unless_failed(bundle, ignore_verdict)
    lines = [lines] if isinstance(lines, str) else lines
    open_piece = partial(
        Session,
        opened,
        precision=precision,
        threads=threads,
        device=device,
        tuning_dir=tuning_dir,
        ignore_verdict=True,
    )
    return run_text(opened, lines, open_piece).required_records()


def run_text(bundle: Bundle, lines: Iterable[str], open_piece: Callable[[str], Session]) -> Answers:
    answers: Answers = load_family(bundle).answer(bundle, lines, open_piece)
    return answers

"""`answer`: what a model makes of lines of text."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.families.catalog import family_of
from mx2onnx.runtime.session import Session
from mx2onnx.verdict import open_unless_failed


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
    opened, lines = (
        open_unless_failed(bundle, ignore_verdict),
        [lines] if isinstance(lines, str) else lines,
    )
    open_piece = partial(
        Session,
        opened,
        precision=precision,
        threads=threads,
        device=device,
        tuning_dir=tuning_dir,
        ignore_verdict=True,
    )
    return family_of(opened).answer(opened, lines, open_piece).required_records()

"""Printing. Names from a model stay text: they are never markup or terminal codes."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mx2onnx.errors import OutputExistsError
from mx2onnx.files.paths import user_path
from mx2onnx.text.printable import printable


def say(text: object = "") -> None:
    print(printable(text), flush=True)


def complain(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stderr):  # Lifts a progress bar, and draws it again below.
        complain(f"warning: {message}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 1000  # A log has no edge to wrap at.
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def require_safe_output(target: Path | None, bundle: Path | None, *inputs: Path | None) -> None:
    """Refuse an output file before the work is done, and never write over what is being read."""
    from mx2onnx.bundle import Bundle, own_files

    if target is None:
        return
    target = user_path(target)
    opened = Bundle.open(bundle) if bundle and target.is_file() else None
    own_files.require_safe_output(target, opened, filter(None, inputs))
    if target.is_file() and _is_standard_input(target):
        raise OutputExistsError(
            f"writing {target} would overwrite the file on standard input. "
            "Choose another place for the output."
        )


def _is_standard_input(path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    except (AttributeError, OSError, ValueError):  # It is closed, or is no file.
        return False


def write_lines(path: Path | None, lines: Iterable[str]) -> None:
    """Write UTF-8: to standard output line by line, or to a file that appears once complete."""
    from mx2onnx.files.staging import staged

    with ExitStack() as stack:
        new = path and stack.enter_context(staged(path))
        file = stack.enter_context(new.open("wb")) if new else sys.stdout.buffer
        for line in lines:
            file.write(line.encode() + b"\n")
            file.flush()


def to_json(document: object) -> str:
    """In ASCII, which any terminal or pipe carries unchanged."""
    return json.dumps(document, indent=2)


def write_json(path: Path, document: object) -> None:
    from mx2onnx.files.staging import staged

    with staged(path) as new:
        new.write_text(to_json(document) + "\n", encoding="utf-8")

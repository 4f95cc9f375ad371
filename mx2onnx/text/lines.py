"""Reading text line by line, from a file of any size, a pipe or standard input."""

import codecs
import io
import itertools
import queue
import sys
import threading
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar, cast

from mx2onnx.errors import Give, InputError, argument, plural
from mx2onnx.files.reading import open_text

MAX_LINE = 1_000_000
_PAUSE_SECONDS = 0.01  # A writer that is silent for so long may be waiting for its answers.
_Line = TypeVar("_Line")


def read_lines(
    path: Path | None, encoding: str | None = None, *, suggest_encoding: bool = True
) -> Iterator[str]:
    """The lines of a file or of standard input, without their ends. Only LF and CR end one.

    A caller whose user cannot name an encoding turns `suggest_encoding` off.
    """
    name = path or "standard input"

    def undecodable(problem: str) -> InputError:
        if not suggest_encoding:
            return InputError(f"{name} {problem}. Save it as UTF-8.")
        advice = f"Name its encoding with {argument('encoding')}, such as cp1252 or utf-16-le."
        return InputError(f"{name} {problem}. {advice}", Give("encoding"))

    try:
        codecs.lookup(encoding or "utf-8")
        with _opened(path, encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 2), ""), 1):
                if "\0" in line:
                    raise undecodable("has NUL characters, so it is not plain text")
                if len(line.removesuffix("\n")) > MAX_LINE:
                    raise InputError(
                        f"line {number} of {name} is longer than the limit of {MAX_LINE:,} "
                        "characters. Put each sentence on its own line, ended by a newline."
                    )
                yield line.removesuffix("\n")
    except LookupError:
        raise InputError(
            f"{argument('encoding', encoding)} is unknown. Try cp1252 or utf-16-le.",
            Give("encoding"),
        ) from None
    except UnicodeError as error:
        raise undecodable(f"is not {encoding or 'UTF-8'} text: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}. Check the path.") from None


def count_lines(paths: list[Path | None], encoding: str | None) -> int | None:
    """The number of lines, which all the files must share, or None if there are only streams.

    Counting also finds a wrong encoding before any work is done.
    """
    files = (path for path in paths if path and not (path.is_fifo() or path.is_char_device()))
    counts = {str(path): sum(1 for _ in read_lines(path, encoding)) for path in files}
    _require_equal(counts)
    return next(iter(counts.values()), None)


def in_pairs(**texts: Iterable[_Line]) -> Iterator[tuple[_Line, ...]]:
    """The lines of these arguments side by side. Lists are checked at once, streams as they end."""
    for name, text in texts.items():
        if isinstance(text, str):
            raise InputError(f"give a list of lines as the {name}, not one string: [text].")
    _require_equal({f"the {n}": len(text) for n, text in texts.items() if isinstance(text, Sized)})

    def pairs() -> Iterator[tuple[_Line, ...]]:
        end = cast(_Line, object())
        for count, pair in enumerate(itertools.zip_longest(*texts.values(), fillvalue=end)):
            if ended := [name for name, line in zip(texts, pair, strict=True) if line is end]:
                raise InputError(
                    f"the {ended[0]} end after {plural(count, 'line')}, and the "
                    f"{min(texts.keys() - ended)} go on. They must match line by line."
                )
            yield pair

    return pairs()


def _require_equal(counts: dict[str, int]) -> None:
    if len(set(counts.values())) > 1:
        found = ", and ".join(
            f"{plural(count, 'line')} in {name}" for name, count in counts.items()
        )
        raise InputError(f"the lengths differ: {found}. They must match line by line.")


def as_they_arrive(lines: Iterator[_Line], most: int) -> Iterator[list[_Line]]:
    """Lists of up to `most` lines. A list ends where the writer pauses."""
    waiting: queue.Queue[list[_Line] | BaseException] = queue.Queue(most)

    def read() -> None:
        try:
            for line in lines:
                waiting.put([line])
            waiting.put([])
        except BaseException as error:
            waiting.put(error)

    # A thread, since Windows cannot poll a pipe.
    threading.Thread(target=read, daemon=True).start()
    chunk: list[_Line] = []
    while True:
        arrived = None
        with suppress(queue.Empty):
            arrived = waiting.get(timeout=_PAUSE_SECONDS if chunk else None)
        if isinstance(arrived, BaseException):
            raise arrived
        chunk += arrived or []
        if chunk and (not arrived or len(chunk) == most):
            yield chunk
            chunk = []
        if arrived == []:
            return


@contextmanager
def _opened(path: Path | None, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    if path:
        with path.open("rb") as file:
            yield open_text(file, encoding)
        return
    stdin = sys.stdin  # Held, since Python aborts if it closes this while a thread waits on it.
    text = open_text(cast(io.BufferedReader, stdin.buffer), encoding)
    try:
        yield text
    finally:
        text.detach()  # Otherwise it would close standard input.

"""How a command ends: with one message for bad input, and quietly when it is stopped."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from mx2onnx.cli.output import complain
from mx2onnx.errors import InputError

_BAD_INPUT = 2
_CLOSED_PIPE = 141  # As a shell reports SIGPIPE. Never 0: a verdict may have been cut off.
_STOPPING = (signal.SIGINT, signal.SIGTERM)


class Interruption:
    """Makes Ctrl-C and `kill` unwind the stack, so no partial file stays. A second ends at once."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def watch(self) -> None:
        _handle_signals(self._unwind)

    def release(self) -> None:
        """From here on a signal just ends the process, even while Python waits for threads."""
        _handle_signals(signal.SIG_DFL)

    def _unwind(self, number: int, _: FrameType | None) -> None:
        self.signal = number
        self.release()
        # Python reports and drops what is raised inside a finaliser.
        sys.unraisablehook = lambda _: os._exit(128 + number)
        raise KeyboardInterrupt


def exit_status(command: Callable[[], object], interruption: Interruption) -> int | str | None:
    try:
        command()
    except BaseException as error:
        # An extension module that is interrupted while it loads raises an error of its own.
        return 128 + interruption.signal if interruption.signal else _status_after(error)
    return 0


def drop_unwritable_output() -> None:
    """Python flushes on exit, and would report a closed pipe or a full disk a second time."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _status_after(error: BaseException) -> int | str | None:
    if isinstance(error, SystemExit):
        # typer and rich answer a closed pipe with 1, which here means that a comparison failed.
        return _CLOSED_PIPE if isinstance(error.__context__, BrokenPipeError) else error.code
    if isinstance(error, InputError):
        message = str(error)
    elif isinstance(error, OSError):
        subject = f"use {error.filename}" if error.filename else "read or write"
        message = (
            f"cannot {subject}: {error.strerror or error}. "
            "Check the paths and any redirection, their permissions and the free space."
        )
    elif isinstance(error, MemoryError):
        message = "out of memory. Try smaller inputs or batches, or free some memory."
    else:
        raise error
    with suppress(OSError):
        complain(f"error: {message}")
    return _BAD_INPUT


def _handle_signals(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    for number in _STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:  # As a shell sets for a background job.
            signal.signal(number, handler)

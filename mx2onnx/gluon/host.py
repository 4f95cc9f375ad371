"""The child process: it builds one object at a time, and calls its methods for the parent."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from typing import Any

from mx2onnx.errors import InputError, NoReferenceError, naming_flags_of
from mx2onnx.gluon.symbols import complaint

BUILD = ""  # Sent in place of a method's name, to have a new object built.


def main() -> None:
    """Requests come on standard input, and answers leave on standard output."""
    gc.set_threshold(100_000)  # As the command line does: it makes importing MXNet quicker.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr = os.fdopen(2, "w", errors="replace", closefd=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    threading.Thread(target=_exit_with, args=(os.getppid(),), daemon=True).start()
    hosted: Any = None
    while requests.peek(1):
        command, (method, arguments) = pickle.load(requests)
        result: object = None
        error: Exception | None = None
        try:
            with naming_flags_of(command):
                if method == BUILD:
                    hosted = None  # So that two models are never in memory.
                    hosted = arguments[0](*arguments[1])
                else:
                    result = getattr(hosted, method)(*arguments)
        except InputError as refusal:
            error = refusal.with_traceback(None)
        except Exception as failure:
            kind = "" if type(failure).__name__ == "MXNetError" else f"{type(failure).__name__}: "
            error = NoReferenceError(f"MXNet failed: {kind}{complaint(failure)}.")
        pickle.dump((result, error), answers, 5)
        answers.flush()
    os._exit(0)  # MXNet's destructors can hang.


def _exit_with(parent: int) -> None:
    """Exit when the parent does, even in the middle of a call that never returns."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)

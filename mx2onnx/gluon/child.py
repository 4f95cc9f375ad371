"""Keeping an object in a child process, so that MXNet's crashes, hangs and log stay there."""

import math
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, ClassVar

from mx2onnx.errors import InputError, NoReferenceError, running_command
from mx2onnx.gluon import host

_DEFAULT_PATIENCE = 300
_IDLE_SECONDS = 5  # Importing MXNet takes a second, so a process waits this long for more work.
_SETTINGS = ("MXNET", "DNNL", "OMP")  # The variables that MXNet reads once.
_PIPE_BYTES = 1 << 20
_START = "import sys; sys.path[:] = sys.argv[1:]; from mx2onnx.gluon.host import main; main()"


class CrashError(NoReferenceError):
    """The child process died, or was stopped because it did not answer."""


class Hosted:
    """`factory(*arguments)`, built in a child process, and again after each crash.

    `environment` is added to the child's. A `forked` child has all that this process registered.
    """

    def __init__(
        self,
        factory: Callable[..., object],
        *arguments: object,
        environment: Mapping[str, str] | None = None,
        forked: bool = False,
    ) -> None:
        self._recipe, self._forked = (factory, arguments), forked
        self._environment = {**os.environ, **(environment or {})}
        self._process: _Process | None = None

    def call(self, method: str, *arguments: object) -> Any:
        if self._process is None:
            self._process = self._build()
        process = self._process
        try:
            return process.ask((method, arguments))
        except CrashError:
            if process.calls == 1 or process.timed_out:
                raise
        finally:
            self._process = process if process.is_alive else None
        return self.call(method, *arguments)  # An earlier call may have spoilt its memory.

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            process.stop() if self._forked else process.rest()

    def _build(self) -> "_Process":
        key = _key(self._environment)
        rested = None if self._forked else _Process.wake(key)
        process = rested or _Process(key, self._environment, self._forked)
        try:
            process.ask((host.BUILD, self._recipe))
        except InputError:
            if process.is_alive or rested is None:
                process.stop() if self._forked else process.rest()
                raise
            return self._build()
        process.calls = 0 if rested is None else 1
        return process


def fork_ahead() -> None:
    """If MXNet is imported, save the next child that second. Call it before MXNet has computed."""
    if "mxnet" in sys.modules and sys.platform == "linux":
        _Process(_key(os.environ), os.environ, forked=True).rest()


def _key(environment: Mapping[str, str]) -> str:
    """What a resting process must share with the work that it is woken for."""
    settings = [pair for pair in environment.items() if pair[0].startswith(_SETTINGS)]
    return repr((os.getpid(), sys.path, Path.cwd(), sorted(settings)))


class _Process:
    _resting: ClassVar[dict[str, "_Process"]] = {}

    def __init__(self, key: str, environment: Mapping[str, str], forked: bool) -> None:
        self.calls, self._key = 0, key
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child, self._to, self._from = (_fork if forked else _spawn)(self._log, environment)
        self.stop = weakref.finalize(
            self, _end, os.getpid(), self._child, self._to, self._from, self._log
        )
        self._watchdog = _Watchdog(self._child, self.stop)
        self._watchdog.start()

    @property
    def timed_out(self) -> bool:
        return self._watchdog.has_struck

    @property
    def is_alive(self) -> bool:
        return self.stop.alive

    def ask(self, request: object) -> Any:
        message, seconds = pickle.dumps((running_command(), request), 5), _patience()
        self.calls += 1
        self._watchdog.deadline = time.monotonic() + seconds
        try:
            self._to.write(message)
            self._to.flush()
            result, error = pickle.load(self._from)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise CrashError(self._cause_of_death(seconds)) from None
        except BaseException:  # After Ctrl-C, the next answer would be to this request.
            self.stop()
            raise
        finally:
            self._watchdog.deadline = math.inf
        if error is not None:
            raise error
        return result

    def rest(self) -> None:
        if not self.is_alive:
            return
        with suppress(CrashError):
            self.ask((host.BUILD, (object, ())))
            self._alarm = threading.Timer(_IDLE_SECONDS, self._retire)
            self._alarm.daemon = True
            self._alarm.start()
            if self._resting.setdefault(self._key, self) is self:
                return
        self.stop()

    @classmethod
    def wake(cls, key: str) -> "_Process | None":
        if process := cls._resting.pop(key, None):
            process._alarm.cancel()
        return process

    def _retire(self) -> None:
        if self.is_alive and (process := self.wake(self._key)):
            process.stop()

    def _cause_of_death(self, seconds: float) -> str:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        status = self.stop()
        if self.timed_out:
            return f"MXNet did not answer in {seconds:g} s. MX2ONNX_TIMEOUT allows it more."
        last_words = re.findall(
            r"Segmentation fault|Fatal Error: .*|what\(\): .*|\w+Error: .*", log
        )
        cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        return f"MXNet crashed ({' '.join((last_words or [cause])[-1].split())[:300]})."


class _Watchdog(threading.Thread):
    """One for each process: starting a timer would take longer than most calls do."""

    def __init__(self, child: Any, stop: Any) -> None:
        super().__init__(daemon=True)
        self._child, self._end = child, stop
        self.deadline, self.has_struck = math.inf, False

    def run(self) -> None:
        while self._end.alive:
            time.sleep(0.5)
            if time.monotonic() > self.deadline:
                self.has_struck = True
                self._child.kill()


def _spawn(log: IO[bytes], environment: Mapping[str, str]) -> tuple[Any, Any, Any]:
    # multiprocessing's spawn would run the user's main script again.
    child = subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=environment,
        pipesize=_PIPE_BYTES,
    )
    return child, child.stdin, child.stdout


def _fork(log: IO[bytes], _: Mapping[str, str]) -> tuple[Any, Any, Any]:
    (requests, to_child), (from_child, answers) = os.pipe(), os.pipe()

    def run() -> None:
        for source, target in ((requests, 0), (answers, 1), (log.fileno(), 2)):
            os.dup2(source, target)
        host.main()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    os.close(requests)
    os.close(answers)
    return child, os.fdopen(to_child, "wb"), os.fdopen(from_child, "rb")


def _end(owner: int, child: Any, *files: IO[bytes]) -> int | None:
    """Returns the child's exit status."""
    if os.getpid() != owner:
        return None
    child.kill()
    for file in files:
        with suppress(OSError):
            file.close()
    status: int = child.wait() if hasattr(child, "wait") else child.join() or child.exitcode
    return status


def _patience() -> float:
    given = os.environ.get("MX2ONNX_TIMEOUT", "").strip() or str(_DEFAULT_PATIENCE)
    if not (given.isdecimal() and 0 < int(given) <= threading.TIMEOUT_MAX):
        raise InputError(f"MX2ONNX_TIMEOUT must be a positive number of seconds, not {given!r}.")
    return int(given)

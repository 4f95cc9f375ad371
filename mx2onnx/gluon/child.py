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

_DEFAULT_TIMEOUT = 300
_IDLE_SECONDS = 5  # Importing MXNet takes a second, so a process waits this long for more work.
_SETTINGS = ("MXNET", "DNNL", "OMP")  # The variables that MXNet reads once.
_PIPE_BYTES = 1 << 20
_START = "import sys; sys.path[:] = sys.argv[1:]; from mx2onnx.gluon.host import main; main()"


class CrashError(NoReferenceError):
    """The child process died, or was stopped because it did not answer."""


class Hosted:
    """`factory(*arguments)`, built in a child process, and again after each crash.

    `environment` is added to the child's. A `forked` child inherits this process's plugins.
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
        return self.call(method, *arguments)  # An earlier call may have corrupted its memory.

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            self._release(process)

    def _release(self, process: "_Process") -> None:
        if self._forked:
            process.stop()
        else:
            process.keep_idle()

    def _build(self) -> "_Process":
        key = _reuse_key(self._environment)
        reused = None if self._forked else _Process.take_idle(key)
        process = reused or _Process(key, self._environment, self._forked)
        try:
            process.ask((host.BUILD, self._recipe))
        except InputError:
            if process.is_alive or reused is None:
                self._release(process)
                raise
            return self._build()
        process.calls = 0 if reused is None else 1
        return process


def fork_ahead() -> None:
    """Fork an idle child now, to spare it the import of MXNet. Call it before MXNet computes."""
    if "mxnet" in sys.modules and sys.platform == "linux":
        _Process(_reuse_key(os.environ), os.environ, forked=True).keep_idle()


def _reuse_key(environment: Mapping[str, str]) -> str:
    """What must be unchanged for an idle process to be used again."""
    settings = [pair for pair in environment.items() if pair[0].startswith(_SETTINGS)]
    return repr((os.getpid(), sys.path, Path.cwd(), sorted(settings)))


class _Process:
    _idle: ClassVar[dict[str, "_Process"]] = {}

    def __init__(self, key: str, environment: Mapping[str, str], forked: bool) -> None:
        self.calls, self._reuse_key = 0, key
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child, self._to, self._from = (_fork if forked else _spawn)(self._log, environment)
        self.stop = weakref.finalize(
            self, _end, os.getpid(), self._child, self._to, self._from, self._log
        )
        self._watchdog = _Watchdog(self._child, self.stop)
        self._watchdog.start()

    @property
    def timed_out(self) -> bool:
        return self._watchdog.timed_out

    @property
    def is_alive(self) -> bool:
        return self.stop.alive

    def ask(self, request: object) -> Any:
        message, seconds = pickle.dumps((running_command(), request), 5), _timeout_seconds()
        self.calls += 1
        self._watchdog.deadline = time.monotonic() + seconds
        try:
            self._to.write(message)
            self._to.flush()
            result, error = pickle.load(self._from)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise CrashError(self._crash_message(seconds)) from None
        except BaseException:  # After Ctrl-C, the next answer would be to this request.
            self.stop()
            raise
        finally:
            self._watchdog.deadline = math.inf
        if error is not None:
            raise error
        return result

    def keep_idle(self) -> None:
        """Drop the hosted object, and keep the process for a few seconds for the next one."""
        if not self.is_alive:
            return
        with suppress(CrashError):
            self.ask((host.BUILD, (object, ())))
            self._idle_timer = threading.Timer(_IDLE_SECONDS, self._stop_if_idle)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            if self._idle.setdefault(self._reuse_key, self) is self:
                return
        self.stop()

    @classmethod
    def take_idle(cls, key: str) -> "_Process | None":
        if process := cls._idle.pop(key, None):
            process._idle_timer.cancel()
        return process

    def _stop_if_idle(self) -> None:
        if self.is_alive and (process := self.take_idle(self._reuse_key)):
            process.stop()

    def _crash_message(self, seconds: float) -> str:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        status = self.stop()
        if self.timed_out:
            return f"MXNet did not answer in {seconds:g} s. MX2ONNX_TIMEOUT allows it more."
        errors = re.findall(r"Segmentation fault|Fatal Error: .*|what\(\): .*|\w+Error: .*", log)
        cause = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        return f"MXNet crashed ({' '.join((errors or [cause])[-1].split())[:300]})."


class _Watchdog(threading.Thread):
    """Kills a child that misses its deadline. A timer for each call would cost too much time."""

    def __init__(self, child: Any, stop: Any) -> None:
        super().__init__(daemon=True)
        self._child, self._end = child, stop
        self.deadline, self.timed_out = math.inf, False

    def run(self) -> None:
        while self._end.alive:
            time.sleep(0.5)
            if time.monotonic() > self.deadline:
                self.timed_out = True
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
    """Kill the child, close its files, and return its exit status."""
    if os.getpid() != owner:
        return None
    child.kill()
    for file in files:
        with suppress(OSError):
            file.close()
    status: int = child.wait() if hasattr(child, "wait") else child.join() or child.exitcode
    return status


def _timeout_seconds() -> float:
    given = os.environ.get("MX2ONNX_TIMEOUT", "").strip() or str(_DEFAULT_TIMEOUT)
    if not (given.isdecimal() and 0 < int(given) <= threading.TIMEOUT_MAX):
        raise InputError(f"MX2ONNX_TIMEOUT must be a positive number of seconds, not {given!r}.")
    return int(given)

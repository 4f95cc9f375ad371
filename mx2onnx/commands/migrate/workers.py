"""Running each task in a process of its own, under limits on its time and memory.

The caller starts one supervisor, which starts and watches the workers, and ends them when the
caller dies. On Linux it imports once what they need, and forks them.
"""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeAlias

import psutil

from mx2onnx.errors import InputError, argument

Task: TypeAlias = Callable[[], Iterator[Any]]  # Its result is the last thing that it yields.

_FORKS = sys.platform == "linux"
_POLL_SECONDS = 0.1
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from mx2onnx.commands.migrate.workers import supervise; supervise()"
)


@dataclass(frozen=True)
class Limits:
    jobs: int
    seconds: float
    gigabytes: float


class Ending(NamedTuple):
    """How a task ended. One that was stopped still has the last result that it yielded."""

    result: Any
    cause: Literal["time", "memory", "crash"] | None = None  # If the task did not finish.
    last_words: str = ""  # The signal, or the exit status with the last line of output.


def run_each(
    tasks: Mapping[str, Task], limits: Limits, prepare: Callable[[], None] | None = None
) -> Generator[tuple[str, Ending], None, None]:
    """Yield each task's name as it ends. `prepare` imports what all of them need."""
    waiting = dict(tasks)
    for preparation in (prepare if _FORKS else None, None):  # Importing MXNet may itself crash.
        if not waiting:
            return
        with tempfile.TemporaryDirectory(prefix="mx2onnx-", ignore_cleanup_errors=True) as scratch:
            request = (os.getpid(), Path(scratch), waiting, limits, preparation)
            for name, ending in _supervised(pickle.dumps(request)):
                del waiting[name]
                yield name, ending
    if waiting:
        raise InputError(
            "the process that watches the conversions was killed twice. If memory ran out, "
            f"lower {argument('jobs')}. Run the same again to go on."
        )


def _supervised(request: bytes) -> Iterator[tuple[str, Ending]]:
    # multiprocessing would run the user's main script again.
    with subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # So that it outlives a kill of this process's group, to clean up.
    ) as supervisor:
        assert supervisor.stdin is not None and supervisor.stdout is not None
        try:
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                with supervisor.stdin:
                    supervisor.stdin.write(request)
                while True:
                    yield pickle.load(supervisor.stdout)
        finally:
            _kill(_process_tree(supervisor.pid))


def supervise() -> None:
    """The supervisor: it reads the tasks from standard input, and writes each `Ending` out."""
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if _FORKS:
        os.register_at_fork(after_in_child=answers.close)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError, psutil.NoSuchProcess):
        caller, scratch, tasks, limits, prepare = pickle.load(sys.stdin.buffer)
        running: dict[str, _Worker] = {}
        try:
            parent = psutil.Process(caller)
            if prepare is not None:
                prepare()
            _schedule(deque(tasks.items()), running, limits, scratch, parent, answers)
        finally:
            for worker in running.values():
                worker.end()
            shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # MXNet's destructors can hang.


def _schedule(
    waiting: deque[tuple[str, Task]],
    running: dict[str, "_Worker"],
    limits: Limits,
    scratch: Path,
    parent: psutil.Process,
    answers: IO[bytes],
) -> None:
    while (waiting or running) and parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
        if waiting and len(running) < limits.jobs:
            name, task = waiting.popleft()
            running[name] = _Worker(task, Path(tempfile.mkdtemp(dir=scratch)))
            continue
        wait([worker.process.sentinel for worker in running.values()], _POLL_SECONDS)
        for name, worker in list(running.items()):
            if ending := worker.check(limits):
                running.pop(name).end()
                message = memoryview(pickle.dumps((name, ending)))
                while message:
                    message = message[answers.write(message) :]


class _Worker:
    def __init__(self, task: Task, scratch: Path) -> None:
        context: Any = multiprocessing.get_context("fork" if _FORKS else "spawn")
        self.process = context.Process(target=_work, args=(task, scratch))
        self._scratch, self._started = scratch, time.monotonic()
        self.process.start()

    def check(self, limits: Limits) -> Ending | None:
        """Its `Ending` if it has exited or passed a limit, and None while it may go on."""
        if not self.process.is_alive():
            finished = (self._scratch / "finished").exists()
            return Ending(self._result(), None if finished else "crash", self._last_words())
        if time.monotonic() - self._started > limits.seconds:
            return Ending(self._result(), "time")
        if _exceeds_memory(_process_tree(self.process.pid), limits.gigabytes * 1e9):
            return Ending(self._result(), "memory")
        return None

    def end(self) -> None:
        if self.process.is_alive():
            _kill(_process_tree(self.process.pid))
        _kill_group(self.process.pid)  # A crash may have left orphans.
        self.process.join()
        self.process.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _result(self) -> Any:
        path = self._scratch / "result"
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def _last_words(self) -> str:
        status = self.process.exitcode
        if status < 0:
            return signal.strsignal(-status) or f"signal {-status}"
        with suppress(OSError), (self._scratch / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 300))
            if lines := log.read().decode(errors="replace").strip().splitlines():
                return f"exit status {status}: {lines[-1]}"
        return f"exit status {status}"


def _work(task: Task, scratch: Path) -> None:
    if sys.platform != "win32":
        os.setpgid(0, 0)
    with (scratch / "log").open("wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)  # A killed worker cannot clean up.
    sys.dont_write_bytecode = True  # The user's code may lie in the tree, which is never written.
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    for result in task():
        (scratch / "next").write_bytes(pickle.dumps(result))
        (scratch / "next").replace(scratch / "result")
    (scratch / "finished").touch()
    _kill(children := _process_tree(os.getpid())[1:])
    psutil.wait_procs(children, timeout=1)
    os._exit(0)


def _exit_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    _kill(_process_tree(os.getpid())[1:])
    os._exit(1)


def _process_tree(pid: int) -> list[psutil.Process]:
    """A process, followed by all its descendants."""
    with suppress(psutil.Error):
        top = psutil.Process(pid)
        return [top, *top.children(recursive=True)]
    return []


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _exceeds_memory(processes: list[psutil.Process], limit: float) -> bool:
    def total(measure: Callable[[psutil.Process], int]) -> int:
        sizes = []
        for process in processes:
            with suppress(psutil.Error):
                sizes.append(measure(process))
        return sum(sizes)

    if total(lambda process: process.memory_info().rss) <= limit:
        return False
    # Forked processes share pages. Counting each of those once is slower.
    return not _FORKS or total(lambda process: process.memory_full_info().pss) > limit

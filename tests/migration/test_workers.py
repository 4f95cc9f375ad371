import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from mx2onnx.commands.migrate.workers import Limits, run_each
from tests.migration import tasks

AMPLE = Limits(1, 300, 8)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def runs(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def assert_nothing_is_left(record):
    *pids, scratch = record.read_text().split(" ", 2)
    eventually(lambda: not any(runs(int(pid)) for pid in pids))
    eventually(lambda: not Path(scratch).exists())


def test_each_task_has_a_process_of_its_own():
    endings = dict(run_each(dict.fromkeys("abc", tasks.own_pid), AMPLE))
    assert [ending.cause for ending in endings.values()] == [None] * 3
    assert len({os.getpid(), *(ending.result for ending in endings.values())}) == 4


def test_jobs_run_at_the_same_time(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    both = {"a": partial(tasks.meet, a, b), "b": partial(tasks.meet, b, a)}
    assert [ending.result for _, ending in run_each(both, Limits(2, 60, 8))] == ["met", "met"]


@pytest.mark.parametrize(
    ("cause", "limits", "code"),
    [
        ("time", Limits(1, 3, 8), "pass"),
        ("memory", Limits(1, 300, 0.15), "held = b'x' * 300_000_000"),  # In the child alone.
        ("crash", AMPLE, "pass"),
    ],
)
def test_a_bad_task_ends_with_its_children_and_stops_nothing(tmp_path, cause, limits, code):
    bad = partial(tasks.with_child, code, tmp_path / "pids", cause == "crash")
    endings = dict(run_each({"bad": bad, "good": tasks.own_pid}, limits))
    assert (endings["bad"].cause, endings["bad"].result) == (cause, "half")
    assert endings["good"].cause is None
    assert_nothing_is_left(tmp_path / "pids")


def test_an_error_is_a_crash_with_its_last_line():
    ((_, ending),) = run_each({"bad": tasks.raising}, AMPLE)
    assert (ending.cause, ending.last_words) == ("crash", "exit status 1: RuntimeError: no good")


def test_a_crash_while_preparing_stops_nothing():
    ((_, ending),) = run_each({"good": tasks.own_pid}, AMPLE, tasks.crash_on_import)
    assert ending.cause is None


@pytest.mark.parametrize("how", ["kill", "kill the group", "interrupt", "kill the supervisor too"])
def test_no_worker_outlives_the_caller(tmp_path, how):
    record = tmp_path / "pids"
    program = (
        "import sys, functools, pathlib, signal\n"
        "from mx2onnx.commands.migrate.workers import Limits, run_each\n"
        "from tests.migration import tasks\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "task = functools.partial(tasks.with_child, 'pass', pathlib.Path(sys.argv[1]))\n"
        "list(run_each({'slow': task}, Limits(1, 300, 8)))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, record],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        stderr=subprocess.DEVNULL,
    ) as caller:
        eventually(record.exists)
        supervisor, *_ = below = psutil.Process(caller.pid).children(recursive=True)
        if how == "kill the supervisor too":
            supervisor.suspend()
        send = os.killpg if how == "kill the group" else os.kill
        send(caller.pid, signal.SIGINT if how == "interrupt" else signal.SIGKILL)
    if how == "kill the supervisor too":
        supervisor.kill()
    else:
        assert_nothing_is_left(record)
    assert len(below) == 3
    eventually(lambda: not any(runs(process.pid) for process in below))

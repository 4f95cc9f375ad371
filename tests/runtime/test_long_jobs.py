import functools
import itertools
import os
import pickle
import pty
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import mx2onnx
from models.number_words import english, german
from mx2onnx.text import lines
from mx2onnx.translation.rules import SearchOptions

NUMBERS = range(100, 160)


def command(*arguments):
    return [sys.executable, "-m", "mx2onnx", *map(str, arguments)]


def test_stream_reads_only_a_window_ahead(demo_bundle):
    counter = itertools.count(1)
    results = mx2onnx.Translator(demo_bundle).stream(
        map(english, counter), SearchOptions(), window=8
    )
    assert [r.text for r in itertools.islice(results, 20)] == [german(n) for n in range(1, 21)]
    assert next(counter) == 25


def test_an_empty_window_is_refused_at_once(demo_bundle):
    with pytest.raises(mx2onnx.InputError, match="`window=` must be at least 1"):
        mx2onnx.Translator(demo_bundle).stream(["ten"], SearchOptions(), window=0)


def test_lines_that_are_waiting_are_batched(monkeypatch):
    monkeypatch.setattr(lines, "_PAUSE_SECONDS", 300)
    assert list(map(len, lines.as_they_arrive(iter(range(10)), 4))) == [4, 4, 2]


def test_a_closed_output_ends_a_command_that_waits_for_input(demo_bundle):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command("translate", demo_bundle), **pipes, bufsize=0) as process:
        process.stdout.close()
        process.stdin.write(b"ten\n")
        assert (process.wait(300), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize(
    "connect", [pty.openpty, lambda: os.pipe()[::-1]], ids=["terminal", "pipe"]
)
def test_each_answer_comes_at_once(demo_bundle, connect):
    keyboard, terminal = connect()
    with subprocess.Popen(
        command("translate", demo_bundle), stdin=terminal, stdout=subprocess.PIPE
    ) as process:
        try:
            for number in (12, 342):
                os.write(keyboard, f"{english(number)}\n".encode())
                assert select.select([process.stdout], [], [], 300)[0]
                assert process.stdout.readline().decode() == f"{german(number)}\n"
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_threads_share_one_translator(demo_bundle, precision, request):
    def call(translator, n):
        return translator.translate([english(n), english(7 * n), english(n**2)], beam=1 + n % 5)

    alone, shared = (mx2onnx.Translator(demo_bundle, precision) for _ in range(2))
    request.addfinalizer(functools.partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)  # So that threads meet inside Python's parts, and in first uses.
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(functools.partial(call, shared), NUMBERS))
    assert results == [call(alone, n) for n in NUMBERS]
    assert [result[0].text for result in results] == list(map(german, NUMBERS))


def test_pickles_by_path(demo_bundle, monkeypatch, tmp_path):
    monkeypatch.chdir(demo_bundle.parent)
    pickled = pickle.dumps(mx2onnx.Translator(demo_bundle.name, "int8"))
    monkeypatch.chdir(tmp_path)
    assert len(pickled) < 1000
    again = pickle.loads(pickled)
    assert (again.plan.variant, again.translate(["ten"])[0].text) == ("fused-int8", "zehn")


def test_translating_imports_neither_mxnet_nor_onnx(demo_bundle):
    program = (
        "import sys, mx2onnx; mx2onnx.Translator(sys.argv[1]).translate(['ten'])\n"
        "print({'mxnet', 'onnx', 'mx2onnx.ops', 'mx2onnx.families.bert'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, demo_bundle]) == b"set()\n"


def test_dask_example(demo_bundle, tmp_path):
    distributed = pytest.importorskip("dask.distributed")
    from examples.translate_on_dask import main

    for part in (0, 1):
        (tmp_path / f"{part}.en").write_text("".join(f"{english(n + part)}\n" for n in NUMBERS))
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        main(cluster.scheduler_address, demo_bundle, f"{tmp_path}/*.en", f"{tmp_path}/*.de")
    for part in (0, 1):
        found = (tmp_path / f"{part}.de").read_text("utf-8").splitlines()
        assert found == [german(n + part) for n in NUMBERS]

"""These need a process of their own: they are about signals, pipes and the interpreter's exit."""

import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
import typer.main
from tqdm import tqdm

from mx2onnx.cli import app
from mx2onnx.cli.output import show_warning

PROGRAM = [sys.executable, "-m", "mx2onnx"]
COMMANDS = list(typer.main.get_command(app).commands)
HEAVY = {"mxnet", "numpy", "onnx", "onnxruntime", "rich", "sacremoses", "tqdm"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_quietly_and_leaves_nothing(demo_bundle, tmp_path, number):
    # The line that is too long warns just before the workers start on the rest.
    text = b"nineteen thousand and seven\n" * 1023 + b"ten " * 400 + b"\n"
    command = [*PROGRAM, "translate", demo_bundle, "--beam", "32", "-o", tmp_path / "new" / "out"]
    with subprocess.Popen(
        command,
        stdin=PIPE,
        stderr=PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(text)
        process.stdin.flush()
        assert b"Line 1024" in process.stderr.readline()
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (128 + number, b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["translate", "inspect"])
def test_closed_pipe_ends_quietly(demo_bundle, command):
    with subprocess.Popen(
        [*PROGRAM, command, demo_bundle], stdin=PIPE, stdout=PIPE, stderr=PIPE
    ) as process:
        process.stdout.close()
        assert process.communicate(b"twelve\n")[1] == b""
    assert process.returncode == 141


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_output_gets_one_message(demo_bundle):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*PROGRAM, "inspect", demo_bundle], stdout=full, stderr=PIPE)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"No space left" in done.stderr


def test_stray_os_error_gets_one_message(cli):
    outcome = cli("inspect", "x" * 5000)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)


def test_warning_does_not_share_a_line_with_the_progress_bar(capsys):
    with tqdm(total=2):
        show_warning("careful")
    shown = capsys.readouterr().err.partition("\n")[0].rpartition("\r")[2]
    assert shown == "warning: careful"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(cli, command):
    outcome = cli(*command.split(), "--help")
    assert outcome.status == 0
    assert f"  mx2onnx {command}" in outcome.out.partition("Example")[2]


def test_help_imports_nothing_heavy():
    program = (
        "import contextlib, sys\n"
        "from mx2onnx.cli import main\n"
        "for command in ['', *sys.argv[1:]]:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        main([*command.split(), '--help'])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *COMMANDS], capture_output=True, text=True
    )
    assert done.stdout.count("Usage:") == 1 + len(COMMANDS)
    assert not HEAVY & set(done.stderr.split())

import functools
import re
import shutil
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BufferedReader, BytesIO, TextIOWrapper
from pathlib import Path

import pytest
import typer

import mx2onnx
from mx2onnx.cli import app, main

DEMO = Path(__file__).parents[1] / "models" / "numbers"


@pytest.fixture(scope="session")
def demo_model():
    return DEMO


@pytest.fixture(scope="session")
def demo_bundle(tmp_path_factory):
    """Shared by many tests, so do not change it: take `demo_copy` for that."""
    return mx2onnx.convert(DEMO, tmp_path_factory.mktemp("demo") / "numbers-onnx", heads=4)


@pytest.fixture
def demo_copy(demo_bundle, tmp_path):
    return Path(shutil.copytree(demo_bundle, tmp_path / "copy-onnx"))


@pytest.fixture(scope="session")
def multi30k_bundle(shared, tmp_path_factory):
    return mx2onnx.convert(shared / "multi30k/model", tmp_path_factory.mktemp("multi30k"), heads=4)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@functools.cache
def flags_of(name):
    command = typer.main.get_command(app).commands[name]
    options = command.get_params(typer.Context(command))
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def unknown_flags(arguments, outcome):
    """Flags in a command's advice that it lacks. Every test of the command line checks this."""
    command = arguments[0] if arguments else "-"
    if command.startswith("-") or "Usage: " in outcome.out + outcome.err:
        return set()
    known = flags_of(command)
    if command == "migrate":  # With those of its flags file.
        known = known | flags_of("convert") | {"--skip", "--inputs", "--outputs", "--expect"}
    of_other_commands = r"`[^`\n]*`|mx2onnx (verify|convert) .*"
    said = re.sub(of_other_commands, "", outcome.out + outcome.err)
    return set(re.findall(r"(?<=\s)--[a-z][a-z-]+", said)) - known


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run the command line in this process."""

    def run(*arguments, stdin=b""):
        capfd.readouterr()
        monkeypatch.setattr(sys, "stdin", TextIOWrapper(BufferedReader(BytesIO(stdin))))
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        outcome = Outcome(ended.value.code, *capfd.readouterr())
        assert not unknown_flags([str(each) for each in arguments], outcome), outcome
        return outcome

    return run


class _MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (body := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path in self.server.cut else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback zoo and an empty cache. It serves `.files`, and breaks off those in `.cut`."""
    with HTTPServer(("127.0.0.1", 0), _MirrorHandler) as server:
        server.files, server.cut, server.requests = {}, set(), []
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MXNET_HOME", str(tmp_path / "mxnet-home"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()

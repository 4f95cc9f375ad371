"""examples/serve.py, started as its page says, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

import mx2onnx
from models.number_words import english, german
from tests.sockeyes import save_sockeye

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, ROOT / "examples/serve.py"]


def send(port, body, path="/translate", kind="application/json"):
    """The status, the answer, and the size of the batch that it was in."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", path, body, {"Content-Type": kind})
        response = connection.getresponse()
        return response.status, response.read(), int(response.getheader("X-Batch-Size", 0))


def request(text):
    return json.dumps({"text": text})


def send_together(port, bodies):
    barrier = threading.Barrier(len(bodies))

    def client(body):
        barrier.wait()
        return send(port, body)

    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(client, bodies))


@contextmanager
def serving(bundle, wait=0.5):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--port", str(port), "--batch-size", "16", "--wait", str(wait)]
    with (log := bundle.with_name("log")).open("w") as file:
        server = psutil.Popen(
            [*COMMAND, bundle, *flags], cwd=bundle.parent, stderr=file, start_new_session=True
        )
    processes = []
    try:
        for _ in range(1200):
            assert server.poll() is None, log.read_text()
            with suppress(ConnectionError):
                if send(port, None, "/health")[0] == 200:
                    break
            time.sleep(0.1)
        processes = server.children(recursive=True)
        yield port, server
        with suppress(psutil.NoSuchProcess):
            server.terminate()
        while "Shutting down" not in log.read_text() and server.poll() is None:
            time.sleep(0.01)
        with suppress(psutil.NoSuchProcess):
            server.terminate()  # An impatient second one must not break off the stopping.
        assert server.wait(120) == 0
        assert "Traceback" not in log.read_text()
        with pytest.raises(ConnectionError):
            send(port, None, "/health")
    finally:
        for process in (server, *processes):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    with serving(mx2onnx.convert(ROOT / "models/numbers", folder / "bundle", heads=4)) as started:
        yield started[0]
    assert sorted(path.name for path in folder.iterdir()) == ["bundle", "log"]


def test_sixteen_clients_each_get_their_own_translation(port):
    sizes = []
    for first in (3, 1_001, 52_000):
        numbers = [first + 37 * client**2 for client in range(16)]
        answers = send_together(port, [request(english(number)) for number in numbers])
        assert [json.loads(body)["text"] for _, body, _ in answers] == list(map(german, numbers))
        sizes += [size for _, _, size in answers]
    assert max(sizes) > 1


def test_lists_and_line_breaks_come_back_as_they_went(port):
    texts = ["twelve\r\n\nsixty\n", ["seven", "", "sixty\ntwelve"], [], "seven"]
    first, several, none, last = (
        json.loads(body) for _, body, _ in send_together(port, list(map(request, texts)))
    )
    assert first["text"] == "zwölf\r\n\nsechzig\n" and last["text"] == "sieben" and none == []
    assert [answer["text"] for answer in several] == ["sieben", "", "sechzig\nzwölf"]
    assert several[2]["score"] == pytest.approx(first["score"], abs=1e-3)


def test_bad_requests_get_a_4xx_and_harm_no_other(port):
    expected = {
        request("twelve"): 200,
        request(""): 200,
        request(12): 422,
        request(["twelve", 12]): 422,
        request(["twelve", "one " * 501]): 422,
        request("one " * 501): 422,
        request("one " * 10_000): 413,
        request("\ud800"): 422,
        '{"text": NaN}': 422,
        '{"text": "twelve", "beam": 2}': 422,
        '{"text": "twel': 422,
        "[]": 422,
        "": 422,
        request("zwölf").replace("\\u00f6", "ö").encode("latin-1"): 400,
    }
    answers = send_together(port, list(expected))
    assert [status for status, _, _ in answers] == list(expected.values())
    assert send(port, "zwölf".encode("latin-1"), kind="text/plain")[0] == 422
    answer = json.loads(send(port, request("twelve"))[1])
    assert answer == {"text": "zwölf", "score": pytest.approx(-0.19, abs=0.1), "truncated": False}


@pytest.mark.filterwarnings("ignore:Line .* reached the length limit")
def test_a_text_that_the_model_refuses_does_not_fail_its_batch(tmp_path):
    bundle = mx2onnx.convert(save_sockeye(tmp_path / "model", factors=True), tmp_path / "bundle")
    texts = ["a|x b|y", "c|y"]
    with serving(bundle) as (port, _):
        bad, *good = send_together(port, list(map(request, ["a b", *texts])))
    assert bad[0] == 422 and b"word|factor" in bad[1]
    for (_, body, _), best in zip(good, mx2onnx.Translator(bundle).translate(texts), strict=True):
        answer = json.loads(body)
        assert (answer["text"], answer["score"]) == (best.text, pytest.approx(best.score, abs=1e-4))


@pytest.mark.parametrize(
    ("kill", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.killpg, signal.SIGINT)],
    ids=["the main process", "systemd", "Ctrl+C"],
)
def test_a_request_in_flight_is_answered_before_stopping(tmp_path, kill, number):
    bundle = mx2onnx.convert(ROOT / "models/numbers", tmp_path / "bundle", heads=4)
    with serving(bundle, wait=6) as (port, server), ThreadPoolExecutor() as pool:
        answer = pool.submit(send, port, request("twelve"))
        time.sleep(2)  # It now waits for its batch to fill.
        assert not answer.done()
        kill(server.pid, number)
        assert json.loads(answer.result()[1])["text"] == "zwölf"


def test_a_wrong_path_is_a_message(tmp_path):
    outcome = subprocess.run([*COMMAND, tmp_path / "absent"], capture_output=True, text=True)
    assert outcome.returncode == 2 and "absent" in outcome.stderr
    assert "Traceback" not in outcome.stderr

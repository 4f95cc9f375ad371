"""Serve a translator on LitServe, which gathers requests into batches.

python examples/serve.py BUNDLE
curl 127.0.0.1:8000/translate -H 'Content-Type: application/json' -d '{"text": "twelve"}'
"""

import argparse
import multiprocessing
import re
import signal
import warnings
from multiprocessing.context import SpawnProcess
from typing import Annotated

import litserve
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import mx2onnx

MAX_CHARACTERS = 2_000  # One long text keeps its whole batch waiting.
MAX_BYTES = 32_000  # JSON can spend 12 on one character.
STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
LINE_BREAK = re.compile(r"([\n\r\v\f\x85\u2028\u2029]+)")

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class Request(BaseModel, extra="forbid"):
    text: Text | list[Text]


class Translate(litserve.LitAPI):
    def __init__(self, bundle: str, precision: str, batch_size: int, wait: float) -> None:
        super().__init__(max_batch_size=batch_size, batch_timeout=wait, api_path="/translate")
        self._arguments = bundle, precision

    def setup(self, device: str) -> None:
        ignore_stop_signals()  # Ctrl+C and systemd signal this process too, while requests wait.
        # These warnings number the lines of one batch, which is of no use in a log.
        warnings.filterwarnings("ignore", "Line |The vocabulary lacks", mx2onnx.Mx2onnxWarning)
        self._translator = mx2onnx.Translator(*self._arguments)

    def decode_request(self, request: Request) -> str | list[str]:
        return request.text

    def predict(self, requests: list[str | list[str]]) -> list[JSONResponse]:
        lists = [[each] if isinstance(each, str) else each for each in requests]
        try:
            answers = iter(self._translate([text for texts in lists for text in texts]))
        except mx2onnx.InputError as error:
            if len(requests) == 1:
                return [JSONResponse({"detail": str(error)}, 422)]
            # Raising would fail the whole batch, so each request is tried alone.
            return [response for each in requests for response in self.predict([each])]
        return [
            JSONResponse(
                next(answers) if isinstance(each, str) else [next(answers) for _ in each],
                headers={"X-Batch-Size": str(len(requests))},
            )
            for each in requests
        ]

    def _translate(self, texts: list[str]) -> list[dict[str, object]]:
        """All their lines go in one call, and each text gets its own line breaks back."""
        split = [LINE_BREAK.split(text) for text in texts]  # Lines and breaks take turns.
        found = iter(self._translator.translate([line for parts in split for line in parts[::2]]))
        answers = []
        for parts in split:
            lines = [next(found) for _ in parts[::2]]
            parts[::2] = [line.text for line in lines]
            score, cut = sum(line.score for line in lines), any(line.truncated for line in lines)
            answers.append({"text": "".join(parts), "score": score, "truncated": cut})
        return answers


def refuse(_: object, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer quotes the request, and becomes a 500 if that is not valid Unicode."""
    reasons = "; ".join(each["msg"] for each in error.errors()[:3])
    advice = 'Send application/json: {"text": "..."} or {"text": ["...", "..."]}'
    return JSONResponse({"detail": f"{reasons}. {advice}"}, 422)


def ignore_stop_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def stop(*_: object) -> None:
    """LitServe stops its processes on Ctrl+C alone, and a service manager sends SIGTERM."""
    if multiprocessing.parent_process() is None:  # The forked workers inherit this handler.
        ignore_stop_signals()  # A second one would break off stopping, and leave them running.
        raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", help="a translator that `mx2onnx convert` wrote")
    parser.add_argument("--host", default="127.0.0.1", choices=["127.0.0.1", "0.0.0.0", "::"])
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--precision", default="float32", choices=["float32", "int8"])
    parser.add_argument("--batch-size", type=int, default=32, help="the most requests in a batch")
    parser.add_argument("--wait", type=float, default=0.01, help="seconds for a batch to fill")
    given = parser.parse_args()
    if given.batch_size < 2 or given.wait < 0:
        parser.error("--batch-size must be at least 2, and --wait at least 0")
    try:
        mx2onnx.Translator(given.bundle, given.precision)  # In the worker, an error is a traceback.
    except mx2onnx.InputError as error:
        parser.error(str(error))

    api = Translate(given.bundle, given.precision, given.batch_size, given.wait)
    server = litserve.LitServer(api, accelerator="cpu", max_payload_size=MAX_BYTES)
    server.app.add_exception_handler(RequestValidationError, refuse)
    SpawnProcess.terminate = SpawnProcess.kill  # For the model's, once all requests are answered.
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        server.run(given.host, given.port, generate_client_file=False)
    except KeyboardInterrupt:  # It came while the model loaded, before LitServe looks for one.
        for child in multiprocessing.active_children():
            child.terminate()


if __name__ == "__main__":
    main()

"""Serve a translator on LitServe, which gathers requests into batches.

python examples/serve.py BUNDLE
curl 127.0.0.1:8000/translate -H 'Content-Type: application/json' -d '{"text": "twelve"}'
"""

import argparse
import multiprocessing
import signal
import warnings

import litserve
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import mx2onnx

MAX_CHARACTERS = 2_000  # One long text keeps its whole batch waiting.
MAX_BYTES = 32_000  # JSON can spend 12 on one character.


class Sentence(BaseModel, extra="forbid"):
    text: str = Field(max_length=MAX_CHARACTERS)


class Translate(litserve.LitAPI):
    def __init__(self, bundle: str, precision: str, batch_size: int, wait: float) -> None:
        super().__init__(max_batch_size=batch_size, batch_timeout=wait, api_path="/translate")
        self._arguments = bundle, precision

    def setup(self, device: str) -> None:
        # These warnings number the lines of one batch, which is of no use in a log.
        warnings.filterwarnings("ignore", "Line |The vocabulary lacks", mx2onnx.Mx2onnxWarning)
        self._translator = mx2onnx.Translator(*self._arguments)

    def decode_request(self, request: Sentence) -> str:
        return request.text

    def predict(self, texts: list[str]) -> list[JSONResponse]:
        try:
            results = self._translator.translate(texts)
        except mx2onnx.InputError as error:
            if len(texts) == 1:
                return [JSONResponse({"detail": str(error)}, 422)]
            # Raising would fail the whole batch, so each text is tried alone.
            return [response for text in texts for response in self.predict([text])]
        return [
            JSONResponse(
                {"text": result.text, "score": result.score, "truncated": result.truncated},
                headers={"X-Batch-Size": str(len(texts))},
            )
            for result in results
        ]


def refuse(_: object, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer quotes the request, and becomes a 500 if that is not valid Unicode."""
    reasons = "; ".join(each["msg"] for each in error.errors()[:3])
    return JSONResponse({"detail": f'{reasons}. Send application/json: {{"text": "..."}}'}, 422)


def stop(*_: object) -> None:
    """LitServe stops its processes on Ctrl+C alone, and a service manager sends SIGTERM."""
    if multiprocessing.parent_process() is None:  # The forked workers inherit this handler.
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
    signal.signal(signal.SIGTERM, stop)
    server.run(given.host, given.port, generate_client_file=False)


if __name__ == "__main__":
    main()

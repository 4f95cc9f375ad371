"""The log of a run: one JSON object a line."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from mx2onnx.errors import InputError
from mx2onnx.files.staging import staged
from mx2onnx.training.step import BatchLoss

Record = dict[str, float]
_LARGEST_EXPONENT = 700  # JSON has no infinity.


class Log:
    """Continues after `step`, dropping whatever a killed run logged beyond it.

    A run that starts afresh leaves an earlier run's log as it is, until `replace_earlier`.
    """

    def __init__(self, path: Path, step: int) -> None:
        self._path = path
        lines = path.read_bytes().splitlines(True) if step and path.is_file() else []
        self._unwritten: list[bytes] | None = [line for line in lines if _step(line) <= step]
        if step or not path.exists():
            self.replace_earlier()

    def replace_earlier(self) -> None:
        if self._unwritten is not None:
            with staged(self._path) as new:
                new.write_bytes(b"".join(self._unwritten))
            self._unwritten = None

    def add(self, record: Record) -> Record:
        if self._unwritten is not None:
            self._unwritten.append(json.dumps(record).encode() + b"\n")
            return record
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}.") from None
        return record


def is_log(path: Path) -> bool:
    """Whether `train` wrote this file. Other tools write a log.jsonl too."""
    try:
        with path.open("rb") as file:
            first = file.readline(1000)
    except OSError:
        return False
    return not first or b'"ms_per_batch"' in first or b'"valid_loss"' in first


def mean_losses(batches: Sequence[BatchLoss]) -> BatchLoss:
    """Means over the labels of several batches."""
    labels = sum(batch.labels for batch in batches)
    loss = sum(batch.loss * batch.labels for batch in batches) / labels
    return BatchLoss(loss, sum(b.unsmoothed * b.labels for b in batches) / labels, labels)


def perplexity(losses: BatchLoss) -> float:
    return math.exp(min(losses.unsmoothed, _LARGEST_EXPONENT))


def _step(line: bytes) -> float:
    try:
        return float(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):  # A kill can cut the last line short.
        return math.inf

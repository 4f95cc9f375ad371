"""A few of MXNet's inputs and outputs, kept in the bundle so that it can be verified anywhere."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from pydantic import BaseModel, NonNegativeInt, ValidationError

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.errors import DamagedBundleError, InputError, NoReferenceError
from mx2onnx.files.reading import file_hash
from mx2onnx.parity.reference import Reference, Sample
from mx2onnx.runtime.feeds import read_arrays, write_arrays

FILE = "reference.npz"
FORMAT_VERSION = 1
_BUDGET_BYTES = 4_500_000
_SAMPLES_PER_PIECE = 4
_VALUES_PER_SAMPLE = 32_768  # Of larger outputs, only evenly spaced values are kept.
_BYTES_PER_ARRAY = 400  # Its headers in the archive, and its entry in the index.
_MAX_OUTPUT_SIZE = 2**31


class Entry(BaseModel):
    """Entry n has its arrays under `n.in.0`, `n.out.0` and so on."""

    piece: str
    name: str
    inputs: list[str]
    shapes: list[list[NonNegativeInt] | None]  # Of the whole outputs; None for a random one.
    permute: bool


class Index(BaseModel):
    format_version: int = FORMAT_VERSION
    reference: str
    precision: str | None
    weights_sha256: str
    files: dict[str, str]  # The SHA-256 of what passed against live MXNet.
    entries: list[Entry] = []


class SampleRecorder:
    """Copies samples as they are compared, and stores those that fit the budget."""

    def __init__(self) -> None:
        self._seen: dict[str, list[tuple[Entry, dict[str, Array]]]] = defaultdict(list)

    def watch(self, piece: str, samples: Iterable[Sample]) -> Iterator[Sample]:
        seen = self._seen[piece]
        for sample in samples:
            arrays = {f"in.{index}": array for index, array in enumerate(sample.inputs.values())}
            count = max(_VALUES_PER_SAMPLE // len(sample.outputs), 1)
            for index, output in enumerate(sample.outputs):
                if output is not None:
                    arrays[f"out.{index}"] = output.flat[_kept_positions(output.size, count)]
            entry = Entry(
                piece=piece,
                name=sample.name,
                inputs=list(sample.inputs),
                shapes=[
                    None if output is None else list(output.shape) for output in sample.outputs
                ],
                permute=sample.permute,
            )
            if _stored_bytes(arrays) <= _BUDGET_BYTES:
                seen.append((entry, arrays))
            yield sample

    def drop(self, piece: str, cases: list[str]) -> None:
        """Forget cases whose outputs were not judged, since a replay would take them for faults."""
        self._seen[piece] = [each for each in self._seen[piece] if each[0].name not in cases]
        if not self._seen[piece]:
            del self._seen[piece]

    def store(self, bundle: Bundle, reference: str, precision: str | None) -> list[str]:
        """Write the file, and return the pieces of which no sample was small enough."""
        if not self._seen:
            return []
        index = Index(
            reference=reference,
            precision=precision,
            weights_sha256=bundle.manifest.weights_sha256,
            files=_file_hashes(bundle),
        )
        stored: dict[str, Array] = {}
        for done, seen in enumerate(self._seen.values()):
            share = _stored_bytes(stored) + (_BUDGET_BYTES - _stored_bytes(stored)) / (
                len(self._seen) - done
            )
            limit = len(index.entries) + _SAMPLES_PER_PIECE
            for entry, arrays in reversed(seen):  # The last cases are the most demanding.
                if (
                    len(index.entries) < limit
                    and _stored_bytes(stored) + _stored_bytes(arrays) <= share
                ):
                    stored |= {
                        f"{len(index.entries)}.{key}": array for key, array in arrays.items()
                    }
                    index.entries.append(entry)
        stored["index"] = np.frombuffer(index.model_dump_json().encode(), np.uint8)
        write_arrays(bundle.folder / FILE, stored)
        return [name for name in self._seen if all(e.piece != name for e in index.entries)]


class StoredReference(Reference):
    """Replays the file. The values of an output that were not kept are masked."""

    def __init__(self, bundle: Bundle) -> None:
        path = bundle.folder / FILE
        self._damaged = DamagedBundleError(
            f"{path} is damaged. Verify where MXNet is, to write it again."
        )
        if not path.is_file():
            raise NoReferenceError(
                f"{bundle.folder} has no {FILE} to replay. Verify where MXNet is, to write it."
            )
        try:
            self._arrays = read_arrays(path)
            self.index = Index.model_validate_json(self._arrays["index"].tobytes())
        except (InputError, KeyError, ValidationError):
            raise self._damaged from None
        if self.index.format_version > FORMAT_VERSION:
            raise InputError(f"{path} has a newer format version. Upgrade mx2onnx.")
        if self.index.weights_sha256 != bundle.manifest.weights_sha256:
            raise NoReferenceError(
                f"{path} was recorded for other weights. Verify where MXNet is, to write it again."
            )
        self.precision = self.index.precision
        now = _file_hashes(bundle)
        self.changed = [file for file in now if self.index.files.get(file) != now[file]]

    def samples(self, piece: str) -> Iterator[Sample]:
        for number, entry in enumerate(self.index.entries):
            if entry.piece == piece:
                try:
                    sample = self._sample(number, entry)
                except (KeyError, ValueError):
                    raise self._damaged from None
                yield sample

    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array | None]:
        raise NoReferenceError("stored samples say nothing about other inputs.")

    def version(self) -> str:
        return f"the stored outputs of {self.index.reference}, replayed"

    def notes(self) -> list[str]:
        return [
            f"{file} has changed since live MXNet passed it, and a replay sees only a sample."
            for file in self.changed
        ]

    def _sample(self, number: int, entry: Entry) -> Sample:
        inputs = {name: self._arrays[f"{number}.in.{i}"] for i, name in enumerate(entry.inputs)}
        outputs = [
            None if shape is None else _masked_output(self._arrays[f"{number}.out.{i}"], shape)
            for i, shape in enumerate(entry.shapes)
        ]
        return Sample(entry.name, inputs, outputs, entry.permute)


def _kept_positions(size: int, count: int) -> Array:
    count = min(size, count)
    return np.arange(count) * (size - 1) // max(count - 1, 1)


def _masked_output(values: Array, shape: Sequence[int]) -> Array:
    size = math.prod(shape)
    if size > _MAX_OUTPUT_SIZE or (size and not values.size):
        raise ValueError(shape)
    output: Array = np.zeros(shape, values.dtype).view(np.ma.MaskedArray)
    output[...] = np.ma.masked
    output.flat[_kept_positions(size, values.size)] = values
    return output


def _stored_bytes(arrays: Mapping[str, Array]) -> int:
    return sum(array.nbytes + _BYTES_PER_ARRAY for array in arrays.values())


def _file_hashes(bundle: Bundle) -> dict[str, str]:
    files = [piece.file for piece in bundle.manifest.pieces.values()]
    return {f: file_hash(bundle.path(f)) for f in [*files, bundle.manifest.weights_file] if f}

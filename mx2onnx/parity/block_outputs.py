"""What a live block computed while it was converted. A bundle never runs the user's code again."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mx2onnx.bundle import Piece
from mx2onnx.errors import DamagedBundleError, InputError
from mx2onnx.parity.reference import Sample
from mx2onnx.runtime.feeds import read_arrays, write_arrays

ROLE = "block_outputs"  # Among a bundle's sources.
FILE = "mxnet-outputs.npz"
_FORMAT_VERSION = 1


def write_block_outputs(path: Path, samples: Sequence[Sample]) -> None:
    arrays = {"format_version": np.array(_FORMAT_VERSION)}
    for number, sample in enumerate(samples):
        arrays[f"{number}.name"] = np.frombuffer(sample.name.encode(), np.uint8)
        arrays |= {f"{number}.in.{name}": array for name, array in sample.inputs.items()}
        arrays |= {f"{number}.out.{i}": y for i, y in enumerate(sample.known_outputs)}
    write_arrays(path, arrays)


def read_block_outputs(path: Path, piece: Piece) -> Iterator[Sample]:
    arrays = read_arrays(path)
    try:
        if int(arrays["format_version"]) > _FORMAT_VERSION:
            raise InputError(f"{path} has a newer format version. Upgrade mx2onnx.")
        for number in itertools.count():
            if number and f"{number}.name" not in arrays:
                return
            yield Sample(
                arrays[f"{number}.name"].tobytes().decode(errors="replace"),
                {spec.name: arrays[f"{number}.in.{spec.name}"] for spec in piece.inputs},
                [arrays[f"{number}.out.{place}"] for place in range(len(piece.outputs))],
            )
    except (KeyError, TypeError):
        raise DamagedBundleError(f"{path} is damaged. Convert the block again.") from None

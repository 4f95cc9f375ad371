"""Seeded weights and words, for running an architecture whose trained weights are not at hand."""

import itertools
import string
import zlib
from collections.abc import Collection, Iterator

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.source.weights import Shapes


def seeded_weight(name: str, shape: tuple[int, ...]) -> Array:
    """Gammas, betas and biases vary too: their defaults would hide a dropped or swapped one."""
    # numpy never changes RandomState's stream, so verification can make the same weights again.
    generator = np.random.RandomState(zlib.crc32(name.encode()))
    noise: Array = generator.uniform(-1, 1, shape).astype("f4")
    if len(shape) == 1:
        return 0.2 * noise + 1 if name.endswith("gamma") else 0.2 * noise
    noise *= np.float32(1 if "position" in name else (3 / shape[-1]) ** 0.5)
    return noise


def seeded_weights(shapes: Shapes, tied: Collection[str]) -> dict[str, Array]:
    """A whole checkpoint, without the second names of tied parameters."""
    return {name: seeded_weight(name, shape) for name, shape in shapes.items() if name not in tied}


def made_up_words(characters: str) -> Iterator[str]:
    """Each of `characters`, then every longer string of small letters."""
    yield from characters
    for length in itertools.count(2):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))

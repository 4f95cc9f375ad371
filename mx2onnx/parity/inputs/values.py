"""Values for a graph's inputs that suit what the graph does with them."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.parity.inputs.sizes import Sizes, shapes_at

Shape = tuple[int, ...]
LEAST_PIXEL_SCALE = 100  # A graph that subtracts 127.5 or divides by 255 takes raw pixels.


class Kind(Enum):
    IDS = auto()
    LENGTHS = auto()
    LENGTHS_FROM_0 = auto()
    FULL_LENGTHS = auto()  # MXNet's RNN ignores its lengths on a CPU.
    THRESHOLDS = auto()  # Compared with positions, as BERT's valid_length is.
    MASK = auto()
    FLAGS = auto()
    REGIONS = auto()
    PIXELS = auto()


class Meaning(NamedTuple):
    """One way in which an input is read."""

    kind: Kind
    limit: int = 1  # The number of ids or of images, or the longest length.
    extent: tuple[float, float] = (1, 1)  # The width and height that regions lie in.


def generate_inputs(
    rng: np.random.Generator,
    specs: Sequence[TensorSpec],
    sizes: Sizes,
    meanings: Mapping[str, Sequence[Meaning]],
    *,
    positive: bool = False,
) -> dict[str, Array]:
    """Random inputs at these sizes. Use `positive` for a graph with a logarithm or a root."""
    shapes = shapes_at(specs, sizes)
    return {
        spec.name: np.asarray(
            values_for(rng, shapes[spec.name], spec.dtype, meanings.get(spec.name, ()), positive)
        ).astype(spec.dtype)
        for spec in specs
    }


def values_for(
    rng: np.random.Generator, shape: Shape, dtype: str, meanings: Sequence[Meaning], positive: bool
) -> Array:
    def limit(kind: Kind) -> int | None:
        return min((meaning.limit for meaning in meanings if meaning.kind is kind), default=None)

    is_vector = sum(size > 1 for size in shape) <= 1
    number_kind = np.dtype(dtype).kind
    largest = np.iinfo(dtype).max if number_kind in "iu" else 2 ** np.finfo("f4").nmant
    if limit(Kind.MASK) and len(shape) == 2:
        return np.arange(shape[1]) < _varied_lengths((shape[0], 1), shape[1], 0)
    if number_kind == "b":
        return rng.integers(2, size=shape)
    if steps := limit(Kind.FULL_LENGTHS):
        return np.full(shape, steps)
    if steps := limit(Kind.LENGTHS) or (is_vector and limit(Kind.THRESHOLDS)):
        return _varied_lengths(shape, steps, 1)
    if steps := limit(Kind.LENGTHS_FROM_0):
        return _varied_lengths(shape, steps, 0)
    if rows := limit(Kind.IDS):
        return rng.integers(min(rows, int(largest)), size=shape)
    if limit(Kind.REGIONS) and shape[-1:] == (5,):
        return _regions(rng, shape, next(each for each in meanings if each.kind is Kind.REGIONS))
    if limit(Kind.FLAGS):
        return rng.permutation(np.arange(1, 1 + np.prod(shape, dtype=int)) % 2).reshape(shape)
    if limit(Kind.PIXELS) or dtype == "uint8":
        return rng.integers(1, min(256, int(largest)), size=shape)
    if number_kind != "f":  # No zeros: MXNet dies of an integer division by one.
        signs = rng.choice([1] if positive or number_kind == "u" else [-1, 1], shape)
        return np.asarray(rng.integers(1, 10, size=shape) * signs)
    return rng.uniform(0.05, 1, shape) if positive else rng.standard_normal(shape)


def _varied_lengths(shape: Shape, longest: int, shortest: int) -> Array:
    """Lengths such that batches of 2 and 3 together cover the shortest, longest and a middle."""
    half = (longest + 1) // 2
    kinds = [half, longest] if np.prod(shape) < 3 else [shortest, longest, 1, half]
    return np.resize(list(dict.fromkeys(kinds)), shape)


def _regions(rng: np.random.Generator, shape: Shape, images: Meaning) -> Array:
    """Rows of an image's index and two corners."""
    corners = np.sort(rng.uniform(0, 1, (*shape[:-1], 2, 2)), axis=-2) * images.extent
    index = rng.integers(images.limit, size=(*shape[:-1], 1))
    return np.concatenate([index, corners.reshape(*shape[:-1], 4)], axis=-1)

"""Operators that reshape, reorder, join and repeat."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import (
    permutation,
    reshaped,
    summed,
    transposed,
    unbroadcast,
    zeros_like,
)


@differentiates("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(g: Builder, dy: Value, y: Value, x: Value, how: Value | None = None, **_: Any) -> Value:
    return reshaped(g, dy, x)


@differentiates("Transpose")
def transpose(g: Builder, dy: Value, y: Value, x: Value, *, perm: Sequence[int] = ()) -> Value:
    return transposed(g, dy, np.argsort(permutation(y)).tolist())


@differentiates("Expand")
def expand(g: Builder, dy: Value, y: Value, x: Value, shape: Value) -> Value:
    return unbroadcast(g, dy, x, y)


@differentiates("Tile")
def tile(g: Builder, dy: Value, y: Value, x: Value, repeats: Value) -> Value:
    counts = [g.Gather(repeats, [axis]) for axis in range(x.rank)]
    copies = g.reshape(dy, [dim for pair in zip(counts, g.dims(x), strict=True) for dim in pair])
    return summed(g, copies, range(0, 2 * x.rank, 2))


@differentiates("Concat")
def concat(g: Builder, dy: Value, y: Value, *parts: Value, axis: int) -> list[Value]:
    sizes = [g.dim(part, axis) for part in parts]
    return g.node("Split", dy, sizes, axis=axis, outputs=len(parts))


@differentiates("Split", variadic=True)
def split(
    g: Builder,
    dys: Sequence[Value | None],
    ys: Sequence[Value],
    x: Value,
    sizes: Value | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
) -> Value:
    return g.Concat(*(dy or zeros_like(g, y) for dy, y in zip(dys, ys, strict=True)), axis=axis)


@differentiates("Trilu")
def triangle(
    g: Builder, dy: Value, y: Value, x: Value, k: Value | None = None, *, upper: int = 1
) -> Value:
    return g.Trilu(dy, k, upper=upper)


@differentiates("ReverseSequence")
def reverse_sequence(
    g: Builder, dy: Value, y: Value, x: Value, lengths: Value, **axes: int
) -> Value:
    return g.ReverseSequence(dy, lengths, **axes)

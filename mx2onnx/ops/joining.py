"""Operators that join, split and repeat tensors."""

import itertools
from collections.abc import Sequence

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims
from mx2onnx.ops.broadcasting import stretch
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along, product, reshape_to, resized


@translates("Concat", "concat", "_sparse_concat")
def concat(g: Builder, *data: Value, num_args: int | None = None, dim: int = 1) -> Value:
    if not data or num_args not in (None, len(data)):
        raise InputError(f"num_args={num_args}, but it has {len(data)} inputs")
    dim = data[0].axis(dim)
    if len(data) == 1:
        return data[0]
    joined = g.Concat(*data, axis=dim)
    # Inference takes the other sizes from the first input, unchecked.
    known = {}
    for axis in set(range(joined.rank)) - {dim}:
        fixed = {size for part in data if (size := part.sizes[axis]) is not None}
        if len(fixed) > 1:
            shapes = ", ".join(str(part.shape) for part in data)
            raise InputError(f"the shapes {shapes} cannot be joined on axis {dim}")
        if fixed:
            known[axis] = fixed.pop()
    return g.declare(joined, resized(joined, known))


@translates("stack")
def stack(g: Builder, *data: Value, axis: int = 0, num_args: int | None = None) -> Value:
    return concat(g, *(g.Unsqueeze(part, [axis]) for part in data), num_args=num_args, dim=axis)


@translates("SliceChannel", "split")
def split(
    g: Builder, data: Value, *, num_outputs: int, axis: int = 1, squeeze_axis: bool = False
) -> list[Value]:
    whole = g.dim(data, axis)
    if num_outputs < 1 or (isinstance(whole, int) and whole % num_outputs):
        raise InputError(f"axis {axis} of {data.shape} has no {num_outputs} equal parts")
    size = 1 if squeeze_axis else whole // num_outputs
    return _split_into(g, data, [size] * num_outputs, axis, squeeze_axis)


@translates("_split_v2", "_npi_split")
def split_v2(
    g: Builder,
    data: Value,
    *,
    indices: Dims,
    axis: int = 1,
    squeeze_axis: bool = False,
    sections: int = 0,
) -> list[Value]:
    whole = g.dim(data, axis)
    if sections > 0:  # Each of the first parts takes one of the elements left over.
        sizes = [(whole + later) // sections for later in reversed(range(sections))]
    else:
        bounds: list[Dim] = [*indices, whole]
        sizes = [stop - start for start, stop in itertools.pairwise(bounds)]
    return _split_into(g, data, sizes, axis, squeeze_axis)


def _split_into(
    g: Builder, data: Value, sizes: Sequence[Dim], axis: int, squeeze: bool
) -> list[Value]:
    whole = data.sizes[axis]
    fixed = [size for size in sizes if isinstance(size, int)]
    if (
        not sizes
        or min(fixed, default=0) < 0
        or (len(fixed) == len(sizes) and whole not in (None, sum(fixed)))
    ):
        raise InputError(f"axis {axis} of {data.shape} cannot be split into sizes {fixed}")
    parts = [data]
    if len(sizes) > 1:
        parts = g.node("Split", data, sizes, outputs=len(sizes), axis=data.axis(axis))
        # Inference takes sizes that are not constant to be equal.
        for part, size in zip(parts, sizes, strict=True):
            g.declare(part, resized(data, {axis: size if isinstance(size, int) else None}))
    return [g.Squeeze(part, [axis]) for part in parts] if squeeze else parts


@translates("tile", "_npi_tile")
def tile(g: Builder, data: Value, *, reps: Dims) -> Value:
    rank = max(data.rank, len(reps))
    data = along(g, data, rank - data.rank, rank)
    return data if set(reps) <= {1} else g.Tile(data, (1,) * (rank - len(reps)) + reps)


@translates("repeat", "_np_repeat")
def repeat(g: Builder, data: Value, *, repeats: Dim, axis: int | None = None) -> Value:
    if axis is None:
        data, axis = reshape_to(g, data, [-1]), 0
    axis, dims = data.axis(axis), g.dims(data)
    dims[axis] = product([dims[axis], repeats])
    return reshape_to(g, stretch(g, g.Unsqueeze(data, [axis + 1]), {axis + 1: repeats}), dims)

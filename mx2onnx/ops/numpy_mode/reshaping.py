"""Operators that change a tensor's shape, or the order of its axes."""

from typing import Literal

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops import identity, reshaping, transposing
from mx2onnx.ops.attributes import Dims, Ints
from mx2onnx.ops.broadcasting import stretch
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import along, least, reshape_to

_COPY, _DROP, _COPY_REST, _MERGE, _SPLIT = -2, -3, -4, -5, -6
# What the classic Reshape calls them. It cannot drop an axis.
_CLASSIC_CODES: dict[Dim, int] = {_COPY: 0, _COPY_REST: -2, _MERGE: -3, _SPLIT: -4}

translates("_np_copy", "_npi_copy")(identity.copy)
translates("_np_squeeze", "_npi_squeeze")(reshaping.squeeze)


@translates("_np_reshape")
def reshape(g: Builder, a: Value, *, newshape: Dims, order: Literal["C"] = "C") -> Value:
    if least(newshape) < -1:
        raise InputError(f"newshape={newshape} has a size below -1")
    return reshape_to(g, a, newshape)


@translates("_npx_reshape", "_npi_reshape")
def reshape_by_codes(
    g: Builder, a: Value, *, newshape: Dims, reverse: bool = False, order: Literal["C"] = "C"
) -> Value:
    if least(newshape) >= -1:
        return reshape_to(g, a, newshape)
    if 0 in newshape or least(newshape) < _SPLIT:
        raise InputError(f"newshape={newshape} does not fit its input {a.shape}")
    direction = -1 if reverse else 1
    dropped, read = [], 0
    for code in newshape[::direction]:
        if code == _DROP:
            dropped.append(a.axis(~read if reverse else read))
        # A split reads one axis, and each of the two sizes after it is counted as reading one.
        axes_read: dict[Dim, int] = {_COPY_REST: a.rank - read, _MERGE: 2, _SPLIT: -1}
        read += axes_read.get(code, 1)
    a = reshaping.squeeze(g, a, axis=tuple(dropped))
    shape = tuple(_CLASSIC_CODES.get(code, code) for code in newshape if code != _DROP)
    return reshaping.reshape(g, a, shape=shape, reverse=reverse) if shape else reshape_to(g, a, [])


@translates("_np_transpose", "_npi_transpose")
def transpose(g: Builder, a: Value, *, axes: Ints | None = None) -> Value:
    return transposing.transpose(g, a, axes=axes or ())


@translates("_np_moveaxis", "_npi_moveaxis")
def move_axes(g: Builder, a: Value, *, source: Ints, destination: Ints) -> Value:
    if len(source) != len(destination):
        raise InputError(f"source={source} and destination={destination} differ in length")
    moved = dict(zip(map(a.axis, destination), map(a.axis, source), strict=True))
    order = [axis for axis in range(a.rank) if axis not in moved.values()]
    for place in sorted(moved):
        order.insert(place, moved[place])
    return transposing.transpose(g, a, axes=tuple(order))


@translates("_npi_broadcast_to")
def broadcast_to(g: Builder, array: Value, *, shape: Dims = ()) -> Value:
    if len(shape) < array.rank or least(size for size in shape if size != _COPY) < 0:
        raise InputError(f"it cannot broadcast {array.shape} to {shape}")
    array = along(g, array, len(shape) - array.rank, len(shape))
    return stretch(g, array, {axis: size for axis, size in enumerate(shape) if size != _COPY})


def at_least(g: Builder, data: Value, rank: int) -> Value:
    """As numpy's `atleast_1d`, `atleast_2d` and `atleast_3d`: a vector becomes a row."""
    if data.rank >= rank:
        return data
    return along(g, data, int(data.rank == 1), rank)


def _register_at_least(rank: int) -> None:
    @translates(f"_np_atleast_{rank}d", f"_npi_atleast_{rank}d")
    def translation(g: Builder, *arys: Value, num_args: int | None = None) -> list[Value]:
        return [at_least(g, array, rank) for array in arys]


for _rank in (1, 2, 3):
    _register_at_least(_rank)

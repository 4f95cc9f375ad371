"""Operators that stretch axes of size 1."""

from collections.abc import Mapping

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Ints
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import least


def stretch(g: Builder, data: Value, sizes: Mapping[int, Dim]) -> Value:
    """Broadcast each of these axes to its size."""
    target: list[Dim] = [1] * data.rank
    for axis, size in sizes.items():
        have = data.sizes[data.axis(axis)]
        if have in (1, None):
            target[axis] = size
        elif isinstance(size, int) and size != have:
            raise InputError(f"it cannot broadcast axis {axis} of {data.shape} to {size}")
    return data if target == [1] * data.rank else g.Expand(data, target)


@translates("broadcast_axis", "broadcast_axes")
def broadcast_axis(g: Builder, data: Value, *, axis: Ints = (), size: Dims = ()) -> Value:
    if len(axis) != len(size):
        raise InputError(f"axis={axis} and size={size} differ in length")
    return stretch(g, data, dict(zip(axis, size, strict=True)))


@translates("broadcast_to")
def broadcast_to(g: Builder, data: Value, *, shape: Dims = ()) -> Value:
    if len(shape) != data.rank:
        raise InputError(f"shape={shape} and its input {data.shape} differ in rank")
    return stretch(g, data, {axis: size for axis, size in enumerate(shape) if least([size]) > 0})


@translates("broadcast_like")
def broadcast_like(
    g: Builder,
    lhs: Value,
    rhs: Value,
    *,
    lhs_axes: Ints | None = None,
    rhs_axes: Ints | None = None,
) -> Value:
    if lhs_axes is None and rhs_axes is None:
        lhs_axes, rhs_axes = tuple(range(lhs.rank)), tuple(range(rhs.rank))
    if lhs_axes is None or rhs_axes is None or len(lhs_axes) != len(rhs_axes):
        raise InputError(
            f"axes {lhs_axes} of {lhs.shape} do not pair with {rhs_axes} of {rhs.shape}"
        )
    pairs = zip(lhs_axes, rhs_axes, strict=True)
    return stretch(g, lhs, {ours: g.dim(rhs, theirs) for ours, theirs in pairs})

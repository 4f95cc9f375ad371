"""What several families of rules need."""

import math
from collections.abc import Sequence

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value


def known(value: Value | None) -> Array | None:
    """What a constant holds. A float weight can be trained or overridden, so it is not one."""
    if value is None or value.const_value is None:
        return None
    return (
        None if value.is_initializer() and value.np_type.kind == "f" else value.const_value.numpy()
    )


def made_by(value: Value, operator: str) -> list[Value]:
    """The inputs of the node that gives `value`, if it is of this kind, otherwise none."""
    node = value.producer()
    if node is None or node.op_type != operator:
        return []
    return [operand for operand in node.inputs if isinstance(operand, Value)]


def other_outputs(value: Value) -> list[Value]:
    """The outputs that follow `value` in its node."""
    node = value.producer()
    assert node is not None
    return [output for output in node.outputs[1:] if isinstance(output, Value)]


def product(dims: Sequence[Dim]) -> Dim:
    free = [dim for dim in dims if isinstance(dim, Value)]
    fixed = math.prod(dim for dim in dims if isinstance(dim, int))
    factors: list[Dim] = [*free, *([fixed] if fixed != 1 or not free else [])]
    return math.prod(factors[1:], start=factors[0])


def zeros_like(g: Builder, value: Value) -> Value:
    return g.declare(g.full(g.dims(value), 0, value.np_type), value.shape or ())


def reshaped(g: Builder, value: Value, like: Value) -> Value:
    return g.declare(g.reshape(value, g.dims(like)), like.shape or ())


def gated(g: Builder, value: Value, condition: Value) -> Value:
    """Zero where the condition fails. onnxruntime's Where takes six times as long."""
    return value * g.cast(condition, value.np_type)


def summed(g: Builder, value: Value, axes: Sequence[int], *, keepdims: bool = False) -> Value:
    return g.ReduceSum(value, list(axes), keepdims=int(keepdims)) if axes else value


def unbroadcast(g: Builder, gradient: Value, value: Value, *others: Value) -> Value:
    """Sum over the axes along which `value` was repeated to meet `others`."""
    shape = list(value.shape or ())
    extra = max(other.rank for other in (value, *others)) - value.rank
    gradient = summed(g, gradient, range(extra))
    repeated, unsure = [], False
    for axis, size in enumerate(value.sizes):
        back = axis - value.rank
        met = [list(other.shape or ())[back] for other in others if other.rank >= -back]
        if any(dim not in (1, shape[axis]) for dim in met):
            if size == 1:
                repeated.append(axis)
            unsure |= size is None
    if not unsure:
        return summed(g, gradient, repeated, keepdims=True)
    # A free size may turn out to be 1.
    axes = g.Compress(np.arange(value.rank), g.Equal(g.vector(g.dims(value)), 1), axis=0)
    return g.declare(g.ReduceSum(gradient, axes, noop_with_empty_axes=1), shape, value.np_type)


def transposed(g: Builder, value: Value, perm: Sequence[int]) -> Value:
    """A Transpose, merged with one that gave `value`."""
    if source := made_by(value, "Transpose"):
        earlier = permutation(value)
        value, perm = source[0], [earlier[axis] for axis in perm]
    return value if list(perm) == sorted(perm) else g.Transpose(value, perm=list(perm))


def permutation(value: Value) -> list[int]:
    """The order of axes in the Transpose that gives `value`."""
    node = value.producer()
    assert node is not None
    return list(node.attributes.get_ints("perm", range(value.rank)[::-1]))


def by_channel(g: Builder, vector: Value, data: Value) -> Value:
    """A vector, shaped to broadcast along axis 1."""
    return g.Unsqueeze(vector, range(1, data.rank - 1)) if data.rank > 2 else vector


def channel_sums(g: Builder, value: Value) -> Value:
    return summed(g, value, [0, *range(2, value.rank)])

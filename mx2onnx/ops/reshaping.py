"""Operators that change a tensor's shape and leave its elements in their order."""

import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence

import onnx_ir as ir

from mx2onnx.errors import InputError, warn
from mx2onnx.graph.builder import Builder, ShapeLike
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Dims, Ints
from mx2onnx.ops.registry import translates

# The codes in Reshape's `shape`.
_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def product(dims: Iterable[Dim]) -> Dim:
    """Like `math.prod`, but it adds no node that multiplies by 1."""
    fixed, free = _factors(dims)
    if not free:
        return fixed
    total: Value = functools.reduce(operator.mul, free)
    return total if fixed == 1 else total * fixed


def least(dims: Iterable[Dim]) -> int:
    """The smallest of the fixed sizes, or else 1."""
    return min((size for size in dims if isinstance(size, int)), default=1)


def _factors(dims: Iterable[Dim]) -> tuple[int, list[Value]]:
    """The product of the fixed sizes, and the free ones."""
    sizes = list(dims)
    fixed = math.prod(size for size in sizes if isinstance(size, int))
    return fixed, [size for size in sizes if isinstance(size, Value)]


def fits(data: Value, sizes: Sequence[int | None]) -> bool:
    """Whether `data` can have these sizes, where None is any."""
    return data.rank == len(sizes) and all(
        None in pair or pair[0] == pair[1] for pair in zip(data.sizes, sizes, strict=True)
    )


def resized(data: Value, sizes: Mapping[int, int | ir.SymbolicDim | None]) -> ShapeLike:
    """The shape of `data` with other sizes on some axes, for `g.declare`."""
    changes = {data.axis(axis): size for axis, size in sizes.items()}
    return [changes.get(axis, size) for axis, size in enumerate(data.shape or ())]


def reshape_to(g: Builder, data: Value, dims: Sequence[Dim]) -> Value:
    """Like `g.reshape`, but checked, and with as constant a shape as ONNX's 0 and -1 allow."""
    source = g.dims(data)
    target = _settle(data, source, list(dims))
    if target == source:
        return data
    if 0 in target:
        return g.reshape(data, target)
    for axis, (old, new) in enumerate(zip(source, target, strict=False)):
        if isinstance(new, Value) and new is old:
            target[axis] = _COPY
    free = [axis for axis, size in enumerate(target) if isinstance(size, Value)]
    if len(free) == 1 and _INFER not in target:
        target[free[0]] = _INFER
    return g.Reshape(data, target)


def _settle(data: Value, source: list[Dim], target: list[Dim]) -> list[Dim]:
    """Where the free sizes cancel, check the number of elements and work out the -1."""
    if target.count(_INFER) > 1:
        raise InputError("only one size can be -1")
    had, had_free = _factors(source)
    has, has_free = _factors(size for size in target if size != _INFER)
    if sorted(map(id, had_free)) != sorted(map(id, has_free)):
        return target
    if _INFER in target and has and had % has == 0:
        target[target.index(_INFER)] = had // has
    elif _INFER in target or had != has:
        wanted = ",".join(str(size) if isinstance(size, int) else "?" for size in target)
        raise InputError(f"it cannot reshape {data.shape} to [{wanted}]")
    return target


@translates("Reshape", "reshape")
def reshape(
    g: Builder,
    data: Value,
    *,
    shape: Dims = (),
    reverse: bool = False,
    target_shape: Ints = (),
    keep_highest: bool = False,
) -> Value:
    if shape:
        order = -1 if reverse else 1
        try:
            dims = _decode(shape[::order], g.dims(data)[::order])[::order]
        except StopIteration:
            raise InputError(f"shape={shape} does not fit its input {data.shape}") from None
    elif target_shape:
        dims = [size or _INFER for size in target_shape]
        if keep_highest:
            dims[0] = g.dim(data, 0)
    else:
        raise InputError("it lacks the attribute shape")
    return reshape_to(g, data, dims)


def _decode(shape: Dims, source: list[Dim]) -> list[Dim]:
    codes, sizes = iter(shape), iter(source)
    target: list[Dim] = []
    for code in codes:
        if code == _COPY:
            target.append(next(sizes))
        elif code == _COPY_REST:
            target.extend(sizes)
        elif code == _MERGE:
            target.append(product([next(sizes), next(sizes)]))
        elif code == _SPLIT:
            whole, parts = next(sizes), [next(codes), next(codes)]
            # A lone -1 can be left to ONNX, which needs no division and keeps the size's name.
            target.extend(_split_size(whole, parts, divide=shape.count(_INFER) > 1))
        elif isinstance(code, int) and code < _SPLIT:
            raise InputError(f"{code} has no meaning in a shape")
        else:
            target.append(code)
            next(sizes, None)
    return target


def _split_size(whole: Dim, parts: list[Dim], divide: bool) -> Sequence[Dim]:
    given = [part for part in parts if part != _INFER]
    fixed = [part for part in given if isinstance(part, int)]
    valid = bool(given) and least(given) > 0
    if valid and isinstance(whole, int) and fixed == given:
        valid = whole % fixed[0] == 0 if _INFER in parts else whole == math.prod(fixed)
    if not valid:
        raise InputError(f"it cannot split an axis into {parts[0]} by {parts[1]}")
    return [whole // given[0] if part == _INFER and divide else part for part in parts]


@translates("reshape_like", "_npx_reshape_like")
def reshape_like(
    g: Builder,
    lhs: Value,
    rhs: Value,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Value:
    dims = g.dims(lhs)
    dims[lhs_begin:lhs_end] = g.dims(rhs)[rhs_begin:rhs_end]
    return reshape_to(g, lhs, dims)


@translates("Flatten", "flatten", "_npx_batch_flatten")
def flatten(g: Builder, data: Value) -> Value:
    return data if data.rank == 2 else g.Flatten(data, axis=1)


@translates("expand_dims", "_npi_expand_dims")
def expand_dims(g: Builder, data: Value, *, axis: int) -> Value:
    return g.Unsqueeze(data, [axis])


@translates("squeeze")
def squeeze(g: Builder, data: Value, *, axis: Ints | None = None) -> Value:
    if axis is None:
        axis = tuple(index for index, size in enumerate(data.sizes) if size == 1)
        if None in data.sizes:
            warn(
                f"a squeeze names no axis, so it keeps the free axes of {data.shape}. "
                "MXNet would drop each of them whenever its size is 1."
            )
    return g.Squeeze(data, axis) if axis else data


def along(g: Builder, data: Value, axis: int, rank: int) -> Value:
    """Surround `data` with axes of size 1, so that it starts at `axis` of `rank` axes."""
    added = [*range(axis), *range(axis + data.rank, rank)]
    return g.Unsqueeze(data, added) if added else data


def flat_places(g: Builder, data: Value) -> Value:
    """Each element's place in row-major order, in the shape of `data`."""
    dims = g.dims(data)
    return reshape_to(g, g.arange(product(dims)), dims)


@translates("shape_array", "_npx_shape_array")
def shape_array(g: Builder, data: Value) -> Value:
    return g.Shape(data)


@translates("size_array")
def size_array(g: Builder, data: Value) -> Value:
    return g.Unsqueeze(g.Size(data), [0])

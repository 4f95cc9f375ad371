"""Operators that flip, roll and pad a tensor, or difference its neighbours."""

from collections.abc import Sequence
from typing import Literal

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Dims, Ints
from mx2onnx.ops.broadcasting import stretch
from mx2onnx.ops.joining import concat
from mx2onnx.ops.padding import padded
from mx2onnx.ops.reduction import REDUCTIONS
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import product, reshape_to
from mx2onnx.ops.slicing import reverse, sliced
from mx2onnx.ops.transposing import swap_axes


@translates("_npi_flip")
def flip(g: Builder, data: Value, *, axis: Ints | None) -> Value:
    return reverse(g, data, axis=tuple(range(data.rank)) if axis is None else axis)


@translates("_npi_rot90")
def rot90(g: Builder, data: Value, *, k: int = 1, axes: Ints | None = None) -> Value:
    if axes is None or len(axes) != 2 or data.axis(axes[0]) == data.axis(axes[1]):
        raise InputError(f"axes={axes} must be two different axes")
    flipped = reverse(g, data, axis=((), axes[1:], axes, axes[:1])[k % 4])
    return swap_axes(g, flipped, dim1=axes[0], dim2=axes[1]) if k % 2 else flipped


@translates("_np_roll", "_npi_roll")
def roll(g: Builder, data: Value, *, shift: Dims | None = None, axis: Ints | None = None) -> Value:
    if not shift or len(shift) not in (1, len(axis or ())):
        raise InputError(f"shift={shift} does not fit axis={axis}")
    if axis is None:
        flat = roll(g, g.reshape(data, [product(g.dims(data))]), shift=shift, axis=(0,))
        return g.declare(g.reshape(flat, g.dims(data)), data.shape or ())
    for along, distance in zip(axis, shift * len(axis), strict=False):
        size = g.dim(data, along)
        # Mod refuses a divisor of 0 even if there is nothing to divide.
        places = g.Mod(g.arange(size) - distance, g.Max(g.scalar(size), 1))
        data = g.declare(g.Gather(data, places, axis=along), data.shape or ())
    return data


@translates("_npi_pad")
def pad(
    g: Builder,
    data: Value,
    *,
    pad_width: tuple[Ints, ...],
    mode: Literal["constant", "edge", "reflect", "symmetric", "maximum", "minimum"] = "constant",
    constant_value: float = 0,
    constant_values: float = 0,
    reflect_type: Literal["even"] = "even",
) -> Value:
    """MXNet 2 writes `constant_values`."""
    flat = [width for group in pad_width for width in group]
    if len(flat) != 2 * data.rank or min(flat, default=0) < 0:
        raise InputError(f"pad_width={pad_width} needs two widths for each axis of {data.shape}")
    widths = list(zip(flat[::2], flat[1::2], strict=True))
    if mode in ("constant", "edge"):
        return padded(g, data, widths, mode, constant_value or constant_values)
    for axis, sides in enumerate(widths):
        if any(sides) and mode in ("reflect", "symmetric"):
            data = _mirrored(g, data, axis, sides, repeats_edge=mode == "symmetric")
        elif any(sides):
            extreme = REDUCTIONS[mode[:3]](g, data, [axis], True)
            before, after = ([stretch(g, extreme, {axis: n})] if n else [] for n in sides)
            data = concat(g, *before, data, *after, dim=axis)
    return data


def _mirrored(
    g: Builder, data: Value, axis: int, sides: Sequence[int], repeats_edge: bool
) -> Value:
    """Unlike ONNX's Pad, this goes back and forth when a side is wider than the data."""
    size = g.dim(data, axis)
    period = g.Max(g.scalar(2 * size if repeats_edge else 2 * size - 2), 1)
    phase = g.Mod(g.arange(size + sum(sides)) - sides[0], period)
    return g.Gather(data, g.Min(phase, period - int(repeats_edge) - phase), axis=axis)


@translates("_npi_diff")
def diff(g: Builder, a: Value, *, n: int = 1, axis: int = -1) -> Value:
    for _ in range(min(n, a.sizes[a.axis(axis)] or n)):
        a = sliced(g, a, {axis: slice(1, None)}) - sliced(g, a, {axis: slice(-1)})
    return a


@translates("_npi_ediff1d")
def flat_diff(
    g: Builder,
    data: Value,
    *ends: Value,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: float | None = None,
    to_end_scalar: float | None = None,
) -> Value:
    if len(ends) != to_begin_arr_given + to_end_arr_given:
        raise InputError("to_begin_arr_given and to_end_arr_given do not match its inputs")

    def end(arrays: Sequence[Value], number: float | None) -> list[Value]:
        if number is not None:
            return [g.constant([number], data.np_type)]
        return [reshape_to(g, array, [-1]) for array in arrays]

    before = end(ends[:to_begin_arr_given], to_begin_scalar)
    after = end(ends[to_begin_arr_given:], to_end_scalar)
    return concat(g, *before, diff(g, reshape_to(g, data, [-1])), *after, dim=0)

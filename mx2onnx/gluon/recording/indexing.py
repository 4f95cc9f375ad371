"""`x[key]` and `x[key] = value` as operators.

MXNet's own Python picks its way by the sizes at hand, so recording that would fix them all. It is
left only the rare keys: arrays of indices on several axes that are not the first ones.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mx2onnx.gluon.recording.sizes import Size, has_sizes, plain
from mx2onnx.gluon.recording.tape import Tape, View
from mx2onnx.source.symbol import Port


def get_item(tape: Tape, original: Callable[..., Any], array: Any, key: Any) -> Any:
    if (index := _Index.of(tape, array, key)) is None:
        return original(array, key)
    base, calls = tape.slot(array), tape.operator_calls
    try:
        result = tape.unrecorded(original, array, key)
    except IndexError:  # This is how `for row in x` ends.
        plain(array.shape[:1], Size.fixed)
        raise
    if result is not array:
        whole, view = tape.port(array), None
        if tape.operator_calls == calls:  # No operator ran, so MXNet shares the memory.
            write = functools.partial(index.write, rank=result.ndim)
            view = View(base, index.read, write, whole)
        tape.made([result], [index.read(whole)], view)
    return result


def set_item(tape: Tape, original: Callable[..., Any], array: Any, key: Any, value: Any) -> None:
    if _is_mxnets(key) and key.dtype == bool and isinstance(value, int | float):
        whole, mask = tape.port(array), tape.port(key)
        for axis in range(key.ndim, array.ndim):
            mask = tape.add("_npi_expand_dims", mask, axis=axis)
        filled = tape.add("_npi_full_like", whole, fill_value=value * 1.0)
        tape.unrecorded(original, array, key, value)
        tape.overwrote(array, tape.add("_npi_where", mask, filled, whole))
        return
    index = _Index.of(tape, array, key)
    if index is None or not index.is_writable:
        original(array, key, value)
        return
    whole, dtype = tape.port(array), np.dtype(array.dtype).name
    if _is_mxnets(value):
        part = tape.port(value)
        part = part if value.dtype == array.dtype else tape.add("Cast", part, dtype=dtype)
        written = index.write(whole, part, value.ndim)
    elif isinstance(value, int | float | np.number | np.bool_):
        written = index.fill(whole, value if isinstance(value, Size) else float(value))
    else:
        value = plain(value, Size.fixed)
        values = np.array(value, dtype, ndmin=1)
        is_all = index.is_whole and values.shape == array.shape  # As in `nd.array(values)`.
        part = tape.constant(values)
        written = part if is_all else index.write(whole, part, values.ndim)
    tape.unrecorded(original, array, key, value)
    tape.overwrote(array, written)


def _is_mxnets(item: object) -> bool:
    return hasattr(type(item), "asnumpy")


def _is_integer(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _is_basic(entry: object) -> bool:
    return entry is None or type(entry) is slice or _is_integer(entry)


def _ranks(entries: Sequence[Any]) -> list[int]:
    """Of the arrays and lists among them."""
    arrays = (each for each in entries if not _is_basic(each))
    return [each.ndim if _is_mxnets(each) else np.ndim(plain(each)) for each in arrays]


def _recordable(entries: list[Any]) -> list[Any] | None:
    """The entries as `_Index` takes them, or None for a key that is left to MXNet."""
    if not (ranks := _ranks(entries)):
        return entries
    if any(each is None for each in entries):
        return None
    places = [axis for axis, each in enumerate(entries) if type(each) is not slice]
    leads = places == list(range(len(places)))
    if not any(map(_is_integer, entries)):
        return entries if leads or len(ranks) == 1 else None
    if leads and any(ranks):  # Beside an array, an integer counts as one too.
        return [[each] if _is_integer(each) else each for each in entries]
    # Where a slice lies between the two, the array's axis moves to the front.
    stays = places[-1] - places[0] < len(places) or not _is_basic(entries[0])
    return entries if ranks == [1] and stays else None


def _port_of(tape: Tape, entry: Any) -> Port | None:
    """Of an array or a list of indices. A mask has none."""
    indices = entry if _is_mxnets(entry) else np.array(plain(entry))
    if np.dtype(indices.dtype).kind not in "iuf":
        return None
    if has_sizes(entry):
        return tape.table(entry, "int64")
    return tape.port(entry) if indices is entry else tape.constant(indices)


class _Index:
    """A key with an entry for each axis: an integer, a slice or the port of an array of indices."""

    def __init__(self, tape: Tape, array: Any, entries: Sequence[Any], ranks: Sequence[int]):
        self._tape, self._entries = tape, entries  # They include each None.
        self._is_numpy = hasattr(array, "reshape_view")
        axes = [entry for entry in entries if entry is not None]
        self._arrays = {axis: each for axis, each in enumerate(axes) if isinstance(each, Port)}
        parts = list(map(_as_slice, axes))
        self._bounds = {
            "begin": tuple(part.start for part in parts),
            "end": tuple(part.stop for part in parts),
            "step": tuple(plain(part.step, Size.fixed) for part in parts),
        }
        self._is_cut = any(each is not None for side in self._bounds.values() for each in side)
        self.is_whole = not self._is_cut and not self._arrays and len(axes) == len(entries)
        leads = list(self._arrays) == list(range(len(self._arrays)))
        self.is_writable = not ranks or (not self._is_cut and (leads or ranks == [1]))
        kept = sum(each is None or type(each) is slice for each in entries)
        self._rank = max(kept + max(ranks, default=0), not self._is_numpy)
        self._shape = array.shape

    @classmethod
    def of(cls, tape: Tape, array: Any, key: Any) -> "_Index | None":
        given = list(key) if type(key) is tuple else [key]
        rest = [slice(None)] * (array.ndim - sum(e is not None and e is not ... for e in given))
        at = next((place for place, each in enumerate(given) if each is ...), len(given))
        if (entries := _recordable([*given[:at], *rest, *given[at + 1 :]])) is None:
            return None
        ranks = _ranks(entries)
        for axis, entry in enumerate(entries):
            if not _is_basic(entry):
                if (port := _port_of(tape, entry)) is None:
                    return None
                entries[axis] = port
        return cls(tape, array, entries, ranks)

    def read(self, whole: Port) -> Port:
        add, part = self._tape.add, self._box(whole)
        if len(self._arrays) > 1:
            return add("gather_nd", part, self._coordinates())
        for axis, indices in self._arrays.items():
            part = add("take", part, indices, axis=axis, mode="wrap")
        for axis, entry in enumerate(self._entries):
            if entry is None:
                part = add("expand_dims", part, axis=axis)
        if dropped := tuple(axis for axis, each in enumerate(self._entries) if _is_integer(each)):
            part = add("_np_squeeze" if self._is_numpy else "squeeze", part, axis=dropped)
        return part

    def write(self, whole: Port, part: Port, rank: int) -> Port:
        """`whole` with `part`, which has this rank, stretched over the place that is indexed."""
        add = self._tape.add
        if rank > self._rank:
            squeeze = "_np_squeeze" if self._is_numpy else "squeeze"
            part = add(squeeze, part, axis=tuple(range(rank - self._rank)))
        for _ in range(self._rank - rank):
            part = add("expand_dims", part, axis=0)
        if self._rank:
            part = add("broadcast_like", part, self.read(whole))
        elif not self.is_whole:  # MXNet's reshape_like takes no scalar.
            part = add("_np_reshape", part, newshape=(1,))
        if self._arrays:
            return self._scatter(whole, part)
        if self.is_whole:
            return part
        part = add("reshape_like", part, self._box(whole))
        return add("_slice_assign", whole, part, **self._bounds) if self._is_cut else part

    def fill(self, whole: Port, number: Any) -> Port:
        add = self._tape.add
        if self._is_cut:
            return add("_slice_assign_scalar", whole, scalar=number, **self._bounds)
        filled = add("_npi_full_like", self.read(whole), fill_value=number)
        return self.write(whole, filled, self._rank)

    def _scatter(self, whole: Port, part: Port) -> Port:
        add, axis, shape = self._tape.add, min(self._arrays), list(self._shape)

        def swapped(port: Port) -> Port:
            return add("SwapAxis", port, dim1=0, dim2=axis) if axis else port

        shape[0], shape[axis] = shape[axis], shape[0]
        operands = swapped(whole), swapped(part), self._coordinates()
        return swapped(add("_scatter_set_nd", *operands, shape=shape))

    def _box(self, whole: Port) -> Port:
        return self._tape.add("slice", whole, **self._bounds) if self._is_cut else whole

    def _coordinates(self) -> Port:
        """The arrays of indices, broadcast against each other and stacked."""
        add = self._tape.add
        parts = [add("Cast", each, dtype="int32") for each in self._arrays.values()]
        zeros = [add("zeros_like", each) for each in parts]
        zero = functools.reduce(functools.partial(add, "broadcast_add"), zeros)
        parts = [add("broadcast_add", each, zero) for each in parts]
        return add("stack", *parts, num_args=len(parts))


def _as_slice(entry: Any) -> slice:
    if not _is_integer(entry):
        return entry if type(entry) is slice else slice(None)
    return slice(entry, None if entry == -1 else entry + 1)

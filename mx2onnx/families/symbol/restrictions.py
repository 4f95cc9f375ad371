"""Free sizes that a node fixes or restricts by way of arithmetic, such as a flattening."""

import bisect
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import onnx_ir as ir

from mx2onnx.graph.value import Value
from mx2onnx.ops.inference.solver import Solver
from mx2onnx.ops.registry import is_one_of, parsed_attributes
from mx2onnx.source.symbol import Node, Port

_Dims = list[int | ir.SymbolicDim]


class Restriction(NamedTuple):
    """The product of some sizes of a tensor, not all of them fixed, must be `total`."""

    node: Node | None
    tensor: Value
    dims: _Dims
    total: int

    def words(self, free: Collection[str]) -> list[str]:
        """The names of the inputs' free sizes that this may restrict."""
        symbols = _symbols(self.dims)
        if symbols <= set(free):
            return [word for word in free if word in symbols]
        elsewhere = _symbols([dim for dim in _dims(self.tensor) if dim not in self.dims])
        return [word for word in free if word not in elsewhere]

    def solution(self, free: Collection[str]) -> tuple[str, int] | None:
        """The one free size that this fixes and its value, or None."""
        symbols = _symbols(self.dims)
        if len(symbols) != 1 or (word := min(symbols)) not in free:
            return None

        def product(size: int) -> int:
            values = (
                dim if isinstance(dim, int) else dim.evaluate({word: size}) for dim in self.dims
            )
            return math.prod(value if isinstance(value, int) else 0 for value in values)

        size = bisect.bisect_left(range(2**31), self.total, lo=1, key=product)
        return (word, size) if product(size) == self.total < product(size + 1) else None


def restrictions(values: Mapping[Port, Value], solver: Solver) -> Iterator[Restriction]:
    """Each distinct restriction on free sizes, in the order of computation."""
    seen = set()
    for found in _restrictions(values, solver):
        if _symbols(found.dims) and (key := (tuple(found.dims), found.total)) not in seen:
            seen.add(key)
            yield found


def _restrictions(values: Mapping[Port, Value], solver: Solver) -> Iterator[Restriction]:
    for port, value in values.items():
        node = port.node
        yield from _fixed_by_attributes(node, values)
        if is_one_of(node, "FullyConnected") and (parsed_attributes(node) or {}).get("flatten"):
            data, weight = (values[source] for source in node.inputs[:2])
            if (width := weight.sizes[1]) is not None:
                yield Restriction(node, data, _dims(data)[1:], width)
        elif is_one_of(node, "Reshape"):
            data = values[node.inputs[0]]
            before, after = Counter(_dims(data)), Counter(_dims(value))
            made = list((after - before).elements())
            if not _symbols(made):
                total = math.prod(size for size in made if isinstance(size, int))
                yield Restriction(node, data, list((before - after).elements()), total)
        elif is_one_of(node, "SliceChannel") and (attrs := parsed_attributes(node)):
            data, part = values[node.inputs[0]], solver.sizes(port)
            if part and len(part) == data.rank > 1 and (length := part[attrs["axis"]]):
                whole = [_dims(data)[attrs["axis"]]]
                yield Restriction(node, data, whole, length * attrs["num_outputs"])
        for dim, size in zip(_dims(value), solver.shapes.get(port, ()), strict=False):
            if size.root.value is not None and not isinstance(dim, int):
                yield Restriction(size.root.cause, value, [dim], size.root.value)


def _fixed_by_attributes(node: Node, values: Mapping[Port, Value]) -> Iterator[Restriction]:
    attrs = parsed_attributes(node) if is_one_of(node, "Concat squeeze") else None
    parts = [values[port] for port in node.inputs] if attrs else []
    if attrs and "dim" in attrs:
        for axis in set(range(parts[0].rank)) - {parts[0].axis(attrs["dim"])}:
            if size := next(filter(None, (part.sizes[axis] for part in parts)), None):
                yield from (Restriction(node, part, [_dims(part)[axis]], size) for part in parts)
    elif attrs:
        yield from (
            Restriction(node, parts[0], [_dims(parts[0])[a]], 1) for a in attrs["axis"] or ()
        )


def _dims(value: Value) -> _Dims:
    return list(value.shape or ())


def _symbols(dims: _Dims) -> set[str]:
    return {symbol for dim in dims if not isinstance(dim, int) for symbol in dim.free_symbols()}

"""A tensor in a graph under construction."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import onnx_ir as ir

from mx2onnx.arrays import DType
from mx2onnx.errors import InputError, UnsupportedError, argument


class AddsNodes(Protocol):
    """What a value needs of its builder."""

    def node(self, op: str, *operands: Any) -> list[Value]: ...


class Value(ir.Value):
    """Knows its type and shape. Arithmetic on it adds nodes to its builder's graph."""

    __slots__ = ("builder",)
    __array_ufunc__ = None  # So that `np.float32(2) * value` reaches `__rmul__`.

    def __init__(self, builder: AddsNodes, name: str) -> None:
        super().__init__(name=name)
        self.builder = builder

    @property
    def np_type(self) -> DType:
        if self.dtype is None:
            raise UnsupportedError(f"the type of {self.name} cannot be inferred")
        return self.dtype.numpy()

    @property
    def sizes(self) -> tuple[int | None, ...]:
        """The shape, with None for each size that is only known at run time."""
        if self.shape is None:
            raise UnsupportedError(f"the rank of {self.name} cannot be inferred")
        return tuple(dim if isinstance(dim, int) else None for dim in self.shape)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def axis(self, axis: int) -> int:
        """Count an axis from the front."""
        if not -self.rank <= axis < self.rank:
            raise InputError(f"axis {axis} is out of range for a tensor of rank {self.rank}")
        return axis % self.rank

    def size(self, axis: int) -> int:
        """A size that has to be known while converting. Prefer `Builder.dim`, which need not."""
        size = self.sizes[self.axis(axis)]
        if size is None:
            raise UnsupportedError(
                f"axis {axis} of its input {self.shape} must have a fixed size: "
                f"give that dimension a number in {argument('inputs')}"
            )
        return size

    def __add__(self, other: Value | float, /) -> Value:
        return self.builder.node("Add", self, other)[0]

    def __radd__(self, other: float, /) -> Value:
        return self.builder.node("Add", other, self)[0]

    def __sub__(self, other: Value | float, /) -> Value:
        return self.builder.node("Sub", self, other)[0]

    def __rsub__(self, other: float, /) -> Value:
        return self.builder.node("Sub", other, self)[0]

    def __mul__(self, other: Value | float, /) -> Value:
        return self.builder.node("Mul", self, other)[0]

    def __rmul__(self, other: float, /) -> Value:
        return self.builder.node("Mul", other, self)[0]

    def __truediv__(self, other: Value | float, /) -> Value:
        return self.builder.node("Div", self, other)[0]

    def __rtruediv__(self, other: float, /) -> Value:
        return self.builder.node("Div", other, self)[0]

    def __floordiv__(self, other: Value | int, /) -> Value:
        """For sizes only: ONNX's integer division rounds a negative quotient toward zero."""
        return self.builder.node("Div", self, other)[0]

    def __rfloordiv__(self, other: int, /) -> Value:
        return self.builder.node("Div", other, self)[0]

    def __neg__(self) -> Value:
        return self.builder.node("Neg", self)[0]


# A size: a number where it is fixed, otherwise an int64 tensor of shape [1].
Dim: TypeAlias = int | Value

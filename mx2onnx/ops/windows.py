"""What the operators on images share: sliding windows, layouts and the sizes of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops.attributes import Ints

Layout: TypeAlias = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]


@dataclass(frozen=True)
class Window:
    """A sliding window, with one entry for each spatial axis in every field."""

    kernel: Ints
    stride: Ints
    dilate: Ints
    before: Ints
    after: Ints

    @classmethod
    def of(cls, kernel: Ints, stride: Ints, pad: Ints, dilate: Ints = ()) -> "Window":
        """From MXNet's attributes, in which an empty tuple stands for the default."""
        axes = len(kernel)
        if not 1 <= axes <= 3:
            raise InputError(f"kernel={kernel} should have 1 to 3 sizes")
        padding = per_axis("pad", pad, axes, least=0)
        return cls(
            per_axis("kernel", kernel, axes, least=1),
            per_axis("stride", stride, axes, least=1),
            per_axis("dilate", dilate, axes, least=1),
            padding,
            padding,
        )

    @property
    def axes(self) -> range:
        return range(2, 2 + len(self.kernel))

    @property
    def spans(self) -> Ints:
        return tuple(step * (k - 1) + 1 for k, step in zip(self.kernel, self.dilate, strict=True))

    @property
    def attributes(self) -> dict[str, Ints]:
        """As ONNX's convolution and pooling operators name them, without the dilations."""
        return {
            "kernel_shape": self.kernel,
            "strides": self.stride,
            "pads": self.before + self.after,
        }

    def counts(self, sizes: Sequence[Dim]) -> list[Dim]:
        """How many positions the window takes along axes of these sizes."""
        result: list[Dim] = []
        for size, span, stride, before, after in zip(
            sizes, self.spans, self.stride, self.before, self.after, strict=True
        ):
            if isinstance(size, int) and size + before + after < span:
                raise InputError(f"its window of {span} is larger than its input of {size}")
            result.append((size + (before + after - span + stride)) // stride)
        return result

    def padded(self, g: Builder, data: Value, fill: float = 0) -> Value:
        if not any(self.before + self.after):
            return data
        return g.Pad(data, [0, 0, *self.before, 0, 0, *self.after], fill)

    def unfold(self, g: Builder, padded: Value, axis: int, count: Dim) -> Value:
        """Replace a spatial axis by two: the place within the window, then the window."""
        index = axis - 2
        taps = np.arange(self.kernel[index])[:, None] * self.dilate[index]
        return g.Gather(padded, g.Add(g.arange(count) * self.stride[index], taps), axis=axis)


def per_axis(name: str, given: Ints, axes: int, least: int) -> Ints:
    """An attribute's entry for each axis: `least` by default. MXNet ignores any surplus."""
    values = given[:axes] or (least,) * axes
    if len(values) < axes or min(values) < least:
        raise InputError(f"{name}={given} should have {axes} entries of {least} or more")
    return values


def _fixed(sizes: Sequence[Dim | None]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]


def require_rank(data: Value, *ranks: int) -> None:
    if data.rank not in ranks:
        expected = " or ".join(map(str, ranks))
        raise InputError(f"its input {data.name} is {data.shape}, but should have rank {expected}")


def require_shape(value: Value, sizes: Sequence[Dim | None]) -> None:
    """Only fixed sizes are compared."""
    fixed = _fixed(sizes)
    if value.rank != len(fixed) or any(
        None not in (got, want) and got != want
        for got, want in zip(value.sizes, fixed, strict=True)
    ):
        expected = ",".join("?" if size is None else str(size) for size in fixed)
        raise InputError(f"its input {value.name} is {value.shape}, but should be [{expected}]")


def channels_first(g: Builder, value: Value, layout: Layout | None) -> Value:
    if layout is None or layout.startswith("NC"):
        return value
    require_rank(value, len(layout))
    return g.Transpose(value, perm=[0, value.rank - 1, *range(1, value.rank - 1)])


def in_layout(g: Builder, value: Value, layout: Layout | None) -> Value:
    """The reverse of `channels_first`."""
    if layout is None or layout.startswith("NC"):
        return value
    return g.Transpose(value, perm=[0, *range(2, value.rank), 1])


def declare_like(g: Builder, result: Value, like: Value, trailing: Sequence[Dim | None]) -> Value:
    """Declare a result to have the type and leading sizes of `like`, and then these sizes."""
    leading = list(like.shape or ())[: like.rank - len(trailing)]
    return g.declare(result, [*leading, *_fixed(trailing)], like.np_type)


def widened(g: Builder, value: Value) -> Value:
    """float16 as float32, for sums and squares, which would overflow."""
    return g.cast(value, np.float32) if value.np_type == np.float16 else value

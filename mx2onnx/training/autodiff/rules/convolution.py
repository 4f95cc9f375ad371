"""Convolution and its transpose, each of which is the other's gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import channel_sums, transposed


@dataclass(frozen=True)
class SlidingWindow:
    """How a kernel moves over an image to give a smaller one."""

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int]
    group: int

    @classmethod
    def over(
        cls,
        image: Value,
        kernel_shape: Sequence[int],
        *,
        auto_pad: str = "NOTSET",
        dilations: Sequence[int] = (),
        group: int = 1,
        pads: Sequence[int] = (),
        strides: Sequence[int] = (),
    ) -> "SlidingWindow":
        ones = [1] * len(kernel_shape)
        strides, dilations = strides or ones, dilations or ones
        if auto_pad.startswith("SAME"):
            totals = []
            for axis, (k, stride, gap) in enumerate(
                zip(kernel_shape, strides, dilations, strict=True)
            ):
                size = image.sizes[axis + 2]
                if size is None and stride > 1:
                    raise UnsupportedError(f"auto_pad={auto_pad} with a stride and a free size")
                totals.append(max((k - 1) * gap - ((size or 1) - 1) % stride, 0))
            before = [(total + (auto_pad == "SAME_LOWER")) // 2 for total in totals]
            pads = [*before, *(total - pad for total, pad in zip(totals, before, strict=True))]
        return cls(kernel_shape, strides, dilations, pads or [0] * 2 * len(ones), group)

    def slide(self, g: Builder, image: Value, weight: Value, extra: Sequence[int] = ()) -> Value:
        """`extra` is more padding at the end of each axis."""
        pads = list(self.pads)
        for axis, more in enumerate(extra, len(self.kernel)):
            pads[axis] += more
        return g.Conv(
            image,
            weight,
            strides=self.strides,
            dilations=self.dilations,
            pads=pads,
            group=self.group,
        )

    def image_gradient(self, g: Builder, dy: Value, weight: Value, sizes: Sequence[Dim]) -> Value:
        # No window reaches the last stride - 1 places, at most. Make room for them, then crop.
        before = self.pads[: len(self.kernel)]
        covered = g.ConvTranspose(
            dy,
            weight,
            strides=self.strides,
            dilations=self.dilations,
            pads=[*before, *[0] * len(before)],
            output_padding=[stride - 1 for stride in self.strides],
            group=self.group,
        )
        return cropped(g, covered, sizes)

    def weight_gradient(self, g: Builder, image: Value, dy: Value) -> Value:
        """Slide `dy` over the image, with the batch in the place of the channels."""
        swap = [1, 0, *range(2, image.rank)]
        batch, channels, *sizes = g.dims(image)
        if self.group == 1:
            image = transposed(g, image, swap)
        else:
            share = channels // self.group
            grouped = g.reshape(image, [batch, self.group, share, *sizes])
            grouped = g.Transpose(grouped, perm=[2, 1, 0, *range(3, image.rank + 1)])
            image = g.reshape(grouped, [share, batch * self.group, *sizes])
        exchanged = SlidingWindow(self.kernel, self.dilations, self.strides, self.pads, self.group)
        sums = exchanged.slide(g, image, transposed(g, dy, swap))
        return transposed(g, cropped(g, sums, self.kernel), swap)


def cropped(g: Builder, image: Value, sizes: Sequence[Dim]) -> Value:
    if all(isinstance(size, int) for size in sizes) and list(image.sizes[2:]) == list(sizes):
        return image
    # Shape inference would take long to simplify the sizes of a deep network, and none is needed.
    ends = g.Abs(g.vector(sizes)) if any(isinstance(size, Value) for size in sizes) else sizes
    return g.Slice(image, [0] * len(sizes), ends, range(2, 2 + len(sizes)))


def _kernel(weight: Value) -> list[int]:
    return [weight.size(axis) for axis in range(2, weight.rank)]


@differentiates("Conv")
def convolution(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Sequence[int] = (),
    **window: Any,
) -> list[Value]:
    sliding = SlidingWindow.over(x, kernel_shape or _kernel(weight), **window)
    dx = sliding.image_gradient(g, dy, weight, g.dims(x)[2:])
    return [dx, sliding.weight_gradient(g, x, dy), channel_sums(g, dy)]


@differentiates("ConvTranspose")
def transposed_convolution(
    g: Builder,
    dy: Value,
    y: Value,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **window: Any,
) -> list[Value]:
    if output_shape or auto_pad.startswith("SAME"):
        raise UnsupportedError("output_shape or auto_pad in the place of pads")
    sliding = SlidingWindow.over(y, kernel_shape or _kernel(weight), **window)
    dx = sliding.slide(g, dy, weight)
    if any(output_padding):
        dx = cropped(g, dx, g.dims(x)[2:])
    return [dx, sliding.weight_gradient(g, dy, x), channel_sums(g, dy)]

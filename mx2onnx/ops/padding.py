"""Padding."""

from collections.abc import Sequence
from typing import Literal

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Dims
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import resized
from mx2onnx.ops.slicing import sliced


def padded(
    g: Builder,
    data: Value,
    widths: Sequence[tuple[int, int]],
    mode: str = "constant",
    fill: float = 0.0,
) -> Value:
    """Pad each axis by its (before, after). A negative width crops."""
    pads = [max(width, 0) for side in zip(*widths, strict=True) for width in side]
    if any(pads):
        data = g.Pad(data, pads, fill if mode == "constant" and fill else None, mode=mode)
    # Crop second: a reflection may read the elements that go.
    crops = [slice(max(-before, 0), after if after < 0 else None) for before, after in widths]
    return sliced(g, data, dict(enumerate(crops)))


@translates("Pad", "pad")
def pad(
    g: Builder,
    data: Value,
    *,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Dims,
    constant_value: float = 0.0,
) -> Value:
    if len(pad_width) != 2 * data.rank:
        raise InputError(f"pad_width={pad_width} needs two widths for each axis of {data.shape}")
    fixed = [width for width in pad_width if isinstance(width, int)]
    if len(fixed) < len(pad_width):
        fill = constant_value if mode == "constant" else None
        result = g.Pad(data, pad_width[::2] + pad_width[1::2], fill, mode=mode)
        grown = {place // 2: None for place, width in enumerate(pad_width) if width != 0}
        return g.declare(result, resized(data, grown))
    widths = list(zip(fixed[::2], fixed[1::2], strict=True))
    if mode == "reflect" and any(
        size is not None and max(pair) >= size
        for size, pair in zip(data.sizes, widths, strict=True)
    ):
        raise InputError(f"pad_width={pad_width} reflects more than {data.shape} holds")
    return padded(g, data, widths, mode, constant_value)

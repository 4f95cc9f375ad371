"""Operators that choose elements by a condition or an index."""

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Number
from mx2onnx.ops.masking import boolean_mask
from mx2onnx.ops.numpy_mode.arithmetic import promoted
from mx2onnx.ops.numpy_mode.reshaping import at_least
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import resized


@translates("_npi_where")
def where(g: Builder, condition: Value, x: Value, y: Value) -> Value:
    return g.Where(g.cast(condition, np.bool_), *promoted(g, x, y))


@translates("_npi_where_lscalar")
def where_number_first(g: Builder, condition: Value, y: Value, *, scalar: Number = 0) -> Value:
    return where(g, condition, g.scalar(scalar, y.np_type), y)


@translates("_npi_where_rscalar")
def where_number_last(g: Builder, condition: Value, x: Value, *, scalar: Number = 0) -> Value:
    return where(g, condition, x, g.scalar(scalar, x.np_type))


@translates("_npi_where_scalar2")
def where_numbers(g: Builder, condition: Value, *, x: Number = 0, y: Number = 0) -> Value:
    return where(g, condition, g.scalar(x, np.float32), g.scalar(y, np.float32))


@translates("_npx_nonzero", "_npi_nonzero")
def nonzero(g: Builder, x: Value) -> Value:
    return g.Transpose(g.NonZero(g.cast(at_least(g, x, 1), np.bool_)), perm=[1, 0])


@translates("_npi_unique")
def unique(
    g: Builder,
    data: Value,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> list[Value]:
    results = g.node("Unique", at_least(g, data, 1), outputs=4, axis=axis, sorted=1)
    if axis is not None:  # Inference takes the result to be flat.
        g.declare(results[0], resized(data, {axis: None}))
    wanted = True, return_index, return_inverse, return_counts
    return [result for result, shown in zip(results, wanted, strict=True) if shown]


@translates("_npi_advanced_indexing")
def index_by_tensor(g: Builder, data: Value, indices: Value) -> Value:
    """MXNet 2's `data[indices]`."""
    if indices.np_type == np.bool_:
        return boolean_mask(g, data, indices)
    return g.Gather(data, g.cast(indices, np.int64))

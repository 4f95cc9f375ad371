"""Operators that write elements by index. Where an index repeats, any one of its values stays."""

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Dims
from mx2onnx.ops.indexing import flat_index
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import product, reshape_to


@translates("scatter_nd")
def scatter_nd(g: Builder, data: Value, indices: Value, *, shape: Dims) -> Value:
    return scatter_set_nd(g, g.full(shape, 0, data.np_type), data, indices, shape=shape)


@translates("_scatter_set_nd", "_npi_scatter_set_nd")
def scatter_set_nd(g: Builder, lhs: Value, rhs: Value, indices: Value, *, shape: Dims) -> Value:
    # MXNet only adds up offsets, so a column of -1 is the end of the row before.
    indexed, whole = shape[: indices.size(0)], shape[indices.size(0) :]
    rows = reshape_to(g, lhs, [product(indexed), *whole])
    return reshape_to(g, index_copy(g, rows, flat_index(g, indices, indexed), rhs), shape)


@translates("_contrib_index_copy")
def index_copy(g: Builder, old_tensor: Value, index_vector: Value, new_tensor: Value) -> Value:
    return g.ScatterND(old_tensor, g.Unsqueeze(g.cast(index_vector, np.int64), [-1]), new_tensor)

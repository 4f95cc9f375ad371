"""Matrix products and linear algebra."""

from typing import Literal, TypeAlias

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Number
from mx2onnx.ops.diagonals import diagonal
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import reshape_to
from mx2onnx.ops.transposing import move_axis, transpose_matrices

# How a result is stored makes no difference to its values.
Storage: TypeAlias = Literal["default", "csr", "row_sparse"] | None


@translates("dot", "_sparse_dot")
def dot(
    g: Builder,
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage = None,
) -> Value:
    """Sum over the last axis of `lhs` and the first of `rhs`; transposing takes the other end."""
    if transpose_a:
        lhs = move_axis(g, lhs, 0, -1)
    if transpose_b:
        rhs = move_axis(g, rhs, -1, 0)
    if rhs.rank == 2:
        return g.MatMul(lhs, rhs)
    # Also for a vector: onnxruntime gives wrong values for a transposed matrix times one.
    flat = g.MatMul(lhs, g.Flatten(rhs, axis=1))
    return reshape_to(g, flat, g.dims(flat)[:-1] + g.dims(rhs)[1:])


@translates("batch_dot", "_npx_batch_dot")
def batch_dot(
    g: Builder,
    lhs: Value,
    rhs: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage = None,
) -> Value:
    if lhs.rank != rhs.rank:
        raise InputError(f"its inputs {lhs.shape} and {rhs.shape} differ in rank")
    lhs, rhs = transpose_matrices(g, lhs, transpose_a), transpose_matrices(g, rhs, transpose_b)
    return g.MatMul(lhs, rhs)


def _scaled(g: Builder, data: Value, factor: Number) -> Value:
    return data if factor == 1 else data * g.scalar(factor, data.np_type)


@translates("_linalg_gemm2", "linalg_gemm2")
def gemm2(
    g: Builder,
    a: Value,
    b: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Number = 1.0,
    axis: int = -2,
) -> Value:
    """`axis` runs down the rows of each matrix."""
    a, b = move_axis(g, a, axis, -2), move_axis(g, b, axis, -2)
    result = batch_dot(g, a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return move_axis(g, _scaled(g, result, alpha), -2, axis)


@translates("_linalg_gemm", "linalg_gemm")
def gemm(
    g: Builder,
    a: Value,
    b: Value,
    c: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Number = 1.0,
    beta: float = 1.0,
    axis: int = -2,
) -> Value:
    result = gemm2(
        g, a, b, transpose_a=transpose_a, transpose_b=transpose_b, alpha=alpha, axis=axis
    )
    # With a beta of 0, BLAS does not read `c`, so a NaN there does not spread.
    return result + _scaled(g, c, beta) if beta else result


@translates("_linalg_syrk", "linalg_syrk")
def syrk(g: Builder, a: Value, *, transpose: bool = False, alpha: Number = 1.0) -> Value:
    return gemm2(g, a, a, transpose_a=transpose, transpose_b=not transpose, alpha=alpha)


@translates("_linalg_trmm", "linalg_trmm")
def trmm(
    g: Builder,
    a: Value,
    b: Value,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: Number = 1.0,
) -> Value:
    triangle = transpose_matrices(g, g.Trilu(a, upper=int(not lower)), transpose)
    left, right = (b, triangle) if rightside else (triangle, b)
    return gemm2(g, left, right, alpha=alpha)


@translates("_linalg_det", "linalg_det", "_npi_det")
def det(g: Builder, a: Value) -> Value:
    return g.Det(a)


@translates("_linalg_sumlogdiag", "linalg_sumlogdiag")
def sum_log_diagonal(g: Builder, a: Value) -> Value:
    return g.ReduceSum(g.Log(diagonal(g, a)), [a.rank - 2], keepdims=0)

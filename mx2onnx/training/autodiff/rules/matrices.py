"""Matrix products."""

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import (
    made_by,
    product,
    reshaped,
    transposed,
    unbroadcast,
)


def as_rows(g: Builder, value: Value) -> Value:
    """A matrix of the vectors along the last axis."""
    if value.rank == 2:
        return value
    *leading, width = g.dims(value)
    return g.reshape(value, [product(leading), width])


def _flipped(g: Builder, value: Value) -> Value:
    return transposed(g, value, [*range(value.rank - 2), value.rank - 1, value.rank - 2])


@differentiates("MatMul")
def matmul(g: Builder, dy: Value, y: Value, a: Value, b: Value) -> list[Value]:
    if b.rank == 1:
        da, db = matmul(g, g.Unsqueeze(dy, [-1]), y, a, g.Unsqueeze(b, [1]))
        return [da, reshaped(g, db, b)]
    if a.rank == 1:
        da, db = matmul(g, g.Unsqueeze(dy, [-2]), y, g.Unsqueeze(a, [0]), b)
        return [reshaped(g, da, a), db]
    da = g.MatMul(dy, _flipped(g, b))
    if b.rank > 2:
        return [_unbatched(g, da, a, b), _unbatched(g, g.MatMul(_flipped(g, a), dy), b, a)]
    rows, d_rows = as_rows(g, a), as_rows(g, dy)
    if made_by(b, "Transpose"):  # The two cancel, which leaves the weight's own layout.
        return [da, _flipped(g, g.Gemm(d_rows, rows, transA=1))]
    return [da, g.Gemm(rows, d_rows, transA=1)]


def _unbatched(g: Builder, gradient: Value, value: Value, other: Value) -> Value:
    """Only the axes before the last two broadcast."""
    batch = g.declare(g.Identity(other), [*list(other.shape or ())[:-2], 1, 1])
    return unbroadcast(g, gradient, value, batch)


@differentiates("Gemm")
def gemm(
    g: Builder,
    dy: Value,
    y: Value,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> list[Value | None]:
    def times(left: Value, flip_left: int, right: Value, flip_right: int) -> Value:
        return g.Gemm(left, right, alpha=alpha, transA=flip_left, transB=flip_right)

    da = times(b, transB, dy, 1) if transA else times(dy, 0, b, 1 - transB)
    db = times(dy, 1, a, transA) if transB else times(a, 1 - transA, dy, 0)
    dc = c and unbroadcast(g, dy, c, y)
    return [da, db, dc if dc is None or beta == 1 else dc * beta]

"""Diagonals and triangles of matrices."""

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Dim, Value
from mx2onnx.ops import diagonals
from mx2onnx.ops.reduction import REDUCTIONS
from mx2onnx.ops.registry import translates
from mx2onnx.ops.reshaping import reshape_to

translates("_np_diag", "_npi_diag")(diagonals.diag)


@translates("_np_diagflat", "_npi_diagflat")
def diagflat(g: Builder, data: Value, *, k: int = 0) -> Value:
    return diagonals.diagonal_matrix(g, reshape_to(g, data, [-1]), offset=k)


@translates("_np_diagonal", "_npi_diagonal")
def diagonal(g: Builder, data: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    return diagonals.diag(g, data, k=offset, axis1=data.axis(axis1), axis2=data.axis(axis2))


@translates("_np_trace", "_npi_trace")
def trace(g: Builder, data: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    elements = diagonal(g, data, offset=offset, axis1=axis1, axis2=axis2)
    return REDUCTIONS["sum"](g, elements, [elements.rank - 1], False)


def _register_triangle(name: str, upper: bool) -> None:
    @translates(name)
    def translation(g: Builder, data: Value, *, k: Dim = 0) -> Value:
        if data.rank == 1:  # A vector stands for each row of a square.
            data = g.Expand(data, g.dims(data) * 2)
        return g.Trilu(data, g.scalar(k), upper=int(upper))


_register_triangle("_npi_tril", upper=False)
_register_triangle("_npi_triu", upper=True)

"""Reductions, and running sums."""

from collections.abc import Callable

from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import differentiates
from mx2onnx.training.autodiff.rules.common import gated, known, product, zeros_like

# From dy and y with their reduced axes kept, x and those axes, to the gradient of x.
Slope = Callable[[Builder, Value, Value, Value, list[int]], Value]


def spread(g: Builder, dy: Value, x: Value) -> Value:
    # onnxruntime drops an Expand from a size of 1 to a fixed 0.
    return zeros_like(g, x) if 0 in x.sizes else g.Expand(dy, g.dims(x))


def spread_mean(g: Builder, dy: Value, x: Value, axes: list[int]) -> Value:
    return spread(g, dy / g.scalar(product([g.dim(x, axis) for axis in axes]), x.np_type), x)


def _product_slope(g: Builder, dy: Value, y: Value, x: Value, axes: list[int]) -> Value:
    """The product of the others. Dividing by an element would not do where it is zero."""
    zero = g.cast(g.Equal(x, 0), x.np_type)
    others = g.ReduceProd(x + zero, axes) / (x + zero)
    return gated(g, dy * others, g.Equal(g.ReduceSum(zero, axes), zero))


_SLOPES: dict[str, Slope] = {
    "ReduceSum": lambda g, dy, y, x, axes: spread(g, dy, x),
    "ReduceMean": lambda g, dy, y, x, axes: spread_mean(g, dy, x, axes),
    "ReduceSumSquare": lambda g, dy, y, x, axes: x * (dy + dy),
    "ReduceL1": lambda g, dy, y, x, axes: dy * g.Sign(x),
    "ReduceL2": lambda g, dy, y, x, axes: x * g.Where(g.Greater(y, 0), dy / y, 0),
    "ReduceLogSum": lambda g, dy, y, x, axes: spread(g, dy / g.Exp(y), x),
    "ReduceLogSumExp": lambda g, dy, y, x, axes: dy * g.Exp(x - y),
    "ReduceProd": _product_slope,
    # As in MXNet, every element of a tie gets the whole gradient.
    "ReduceMax": lambda g, dy, y, x, axes: gated(g, dy, g.Equal(x, y)),
    "ReduceMin": lambda g, dy, y, x, axes: gated(g, dy, g.Equal(x, y)),
}


def _register(operator: str, slope: Slope) -> None:
    @differentiates(operator)
    def reduce(
        g: Builder,
        dy: Value,
        y: Value,
        x: Value,
        axes: Value | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        given = known(axes)
        if axes is not None and given is None:
            raise UnsupportedError("its axes are computed")
        reduced = [] if given is None else [x.axis(axis) for axis in given.tolist()]
        if not reduced and not noop_with_empty_axes:
            reduced = list(range(x.rank))
        if reduced and not keepdims:
            dy, y = g.Unsqueeze(dy, reduced), g.Unsqueeze(y, reduced)
        return slope(g, dy, y, x, reduced)


for _operator, _slope in _SLOPES.items():
    _register(_operator, _slope)


@differentiates("CumSum")
def cumulative_sum(
    g: Builder, dy: Value, y: Value, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0
) -> Value:
    return g.CumSum(dy, axis, exclusive=exclusive, reverse=1 - reverse)

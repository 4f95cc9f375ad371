"""What the rules share: applying a pattern, and asking what is known of a value."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from onnxscript.rewriter import pattern as patterns

from mx2onnx.arrays import Array

CONTRIB = "com.microsoft"  # The domain of onnxruntime's own operators.

# onnxscript's builders and pattern values make up their attributes as they are asked for them.
Op: TypeAlias = Any
Term: TypeAlias = Any
Dims: TypeAlias = tuple[int | ir.SymbolicDim, ...]


def rewrite(
    model: ir.Model,
    pattern: Callable[..., Term],
    replacement: Callable[..., ir.Value | None],
    *,
    shared: bool = False,
) -> int:
    """Replace each match, unless `replacement` gives None.

    A match whose inner values have other readers is left alone, unless they may be `shared`.
    """
    rule = patterns.RewriteRule(pattern, replacement, remove_nodes=not shared)
    return patterns.RewriteRuleSet([rule]).apply_to_model(model)


def match(value: ir.Value, pattern: Callable[..., Term]) -> dict[str, Any] | None:
    """The pattern's variables, if it describes how `value` is computed."""
    node = value.producer()
    if node is None or node.graph is None:
        return None
    model: Any = None  # The matcher does not look at it.
    found = patterns.Pattern(pattern).match(
        model, node.graph, node, check_nodes_are_removable=False
    )
    return dict(found.bindings) if found else None


def any_of(*terms: Term) -> Term:
    return patterns.OrValue(terms)


def either_order(operator: Callable[..., Term], first: Term, second: Term) -> Term:
    return any_of(operator(first, second), operator(second, first))


def rewrite_either_order(
    model: ir.Model,
    operator: str,
    operands: Callable[[Op], tuple[Term, Term]],
    replacement: Callable[..., ir.Value | None],
) -> int:
    """`rewrite` for a pattern that ends in an Add or a Mul. A root cannot be `either_order`."""
    forward = rewrite(model, lambda op: getattr(op, operator)(*operands(op)), replacement)
    return forward + rewrite(
        model, lambda op: getattr(op, operator)(*reversed(operands(op))), replacement
    )


def var(name: str) -> Term:
    return patterns.Var(name)


def constant(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def number(value: ir.Value | None) -> float | None:
    array = constant(value)
    return float(array) if array is not None and array.ndim == 0 else None


def channel_vector(value: ir.Value | None, data: ir.Value) -> Array | None:
    """A constant with one number for each place on the last axis of `data`, and no other axis."""
    array, shape = constant(value), dims(data)
    if array is None or not shape or not 0 < array.ndim <= len(shape):
        return None
    return array.reshape(-1) if array.size == array.shape[-1] == shape[-1] else None


def dims(value: ir.Value | None) -> Dims:
    """Empty if the rank is unknown. Two free sizes are equal only where that is proven."""
    return () if value is None or value.shape is None else tuple(value.shape)


def is_float32(value: ir.Value) -> bool:
    """The only type for which onnxruntime has every fused kernel."""
    return value.dtype == ir.DataType.FLOAT


def made_by(value: ir.Value | None, *operators: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in operators else None


def literal(op: Op, data: Any, dtype: Any = None) -> ir.Value:
    """A constant for a replacement. `merge_duplicates` turns it into an initializer."""
    value: ir.Value = op.Constant(value=ir.tensor(np.array(data, dtype, order="C")))
    return value

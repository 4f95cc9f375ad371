"""Computing a recorded node's formulas of sizes in the graph. See source/size_formulas.py."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.binary import BINARY, PREDICATES
from mx2onnx.source.size_formulas import FUNCTIONS, evaluate

_COMPARISONS = {
    "Eq": "equal",
    "NotEq": "not_equal",
    "Lt": "lesser",
    "LtE": "lesser_equal",
    "Gt": "greater",
    "GtE": "greater_equal",
}
_KEEP_TYPE = {"Add": "Add", "Sub": "Sub", "Mult": "Mul", "USub": "Neg"}
_KEEP_TYPE |= {"abs": "Abs", "max": "Max", "min": "Min"}
_GIVE_FLOAT = {"Div": "Div", "exp": "Exp", "log": "Log", "pow": "Pow", "sqrt": "Sqrt"}
_GIVE_INTEGER = {"ceil": "Ceil", "floor": "Floor", "round": "Round"}


def compute(g: Builder, formula: str, tensors: Sequence[Value]) -> Any:
    """A number where the sizes are fixed, or else a tensor of shape [1], or a tuple of those."""

    def apply(name: str, *operands: Any) -> Any:
        if not any(isinstance(each, Value) for each in operands):
            return FUNCTIONS[name](*operands)
        if name in _COMPARISONS and g.same_size(*operands):
            return FUNCTIONS[name](0, 0)
        is_whole = name not in ("float", *_GIVE_FLOAT) and all(map(_is_whole, operands))
        dtype = np.int64 if is_whole else np.float64
        values = [
            g.cast(each, dtype) if isinstance(each, Value) else g.constant([each], dtype)
            for each in operands
        ]
        return _apply(g, name, values, is_whole)

    return evaluate(formula, lambda tensor, axis: g.dim(tensors[tensor], axis), apply)


def _is_whole(number: Value | float) -> bool:
    return number.np_type.kind != "f" if isinstance(number, Value) else isinstance(number, int)


def _apply(g: Builder, name: str, values: Sequence[Value], is_whole: bool) -> Value:
    if name in _COMPARISONS:
        return PREDICATES[_COMPARISONS[name]](g, *values)
    if op := (_KEEP_TYPE | _GIVE_FLOAT).get(name):
        return g.node(op, *values)[0]
    if name in ("Mod", "FloorDiv"):
        a, b = values
        rest = g.Mod(a, b) if is_whole else BINARY["mod"](g, a, b)
        return rest if name == "Mod" else (a - rest) / b
    (value,) = values
    if name == "float" or (is_whole and name in ("int", *_GIVE_INTEGER)):
        return value
    return g.cast(value if name == "int" else g.node(_GIVE_INTEGER[name], value)[0], np.int64)


def require(
    g: Builder, data: Value, conditions: Sequence[tuple[str, str]], tensors: Sequence[Value]
) -> Value:
    """`data`, by way of nodes that fail at any sizes for which a condition does not hold."""
    checks = []
    for origin, condition in conditions:
        with g.scope(f"{origin} needs other sizes"):  # onnxruntime's error names the node.
            if isinstance(holds := compute(g, condition, tensors), Value):
                # ONNX has no assertion, so index out of range. Optimizers would drop a bad reshape.
                broken = g.cast(g.Not(holds), np.int64)
                checks += [broken, g.Gather(g.constant([0], np.int64), broken)]
            elif not holds:
                raise InputError(f"at these sizes {origin} does not do what was recorded")
    if not checks:
        return data
    zero = g.ReduceMax(g.Concat(*checks, axis=0), keepdims=0)
    return g.declare(g.Gather(g.Unsqueeze(data, [0]), zero), data.shape or ())

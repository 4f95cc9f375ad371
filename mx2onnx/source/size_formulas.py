"""Attributes that follow the sizes of tensors, in a symbol that was recorded from a plain block.

A node with `__sizes__="2"` reads only the shapes of its last two inputs, `s0` and `s1`. Its
attributes may be formulas of them in Python's syntax, as in `shape="(s0[0], s1[2] * s1[3])"`.
`__requires__` lists the conditions under which the recording holds, as JSON, by their origin.
"""

import ast
import json
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mx2onnx.errors import InputError
from mx2onnx.source.nodes import Node, Port

SIZES = "__sizes__"
REQUIRES = "__requires__"
SIZE = re.compile(r"\bs(\d+)\[(\d+)\]")

# All that a formula may do, by the names of Python's syntax tree and of functions.
FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "USub": operator.neg,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    **{each.__name__: each for each in (abs, float, int, max, min)},
    "round": lambda number: round(number),  # With digits, it can be made to take hours.
    **{name: getattr(math, name) for name in ("ceil", "exp", "floor", "log", "pow", "sqrt")},
}


def size_inputs(node: Node) -> list[Port]:
    """The inputs of which only the shape is read."""
    count = node.attrs.get(SIZES, "")
    return node.inputs[-int(count) :] if re.fullmatch("[1-9][0-9]{0,8}", count) else []


def formulas(node: Node) -> dict[str, str]:
    attrs = node.attrs.items() if SIZES in node.attrs else ()
    return {name: text for name, text in attrs if name != REQUIRES and SIZE.search(text)}


def conditions(node: Node) -> list[tuple[str, str]]:
    """Each as the line that it comes from, and its formula."""
    try:
        return [(str(a), str(b)) for a, b in json.loads(node.attrs.get(REQUIRES, "[]"))]
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"its attribute {REQUIRES} is malformed") from None


def with_values(node: Node, values: Mapping[str, object]) -> Node:
    """A node as MXNet knows it. `values` stand in for its formulas; any others are left out."""
    gone = {SIZES, REQUIRES, *formulas(node)}
    attrs = {name: text for name, text in node.attrs.items() if name not in gone}
    attrs |= {name: str(value) for name, value in values.items()}
    return replace(
        node, attrs=attrs, inputs=node.inputs[: len(node.inputs) - len(size_inputs(node))]
    )


def at_shapes(node: Node, shapes: Sequence[Sequence[int]]) -> Node:
    """The node where its `size_inputs` have these shapes."""

    def value(formula: str) -> Any:
        return evaluate(formula, lambda tensor, axis: shapes[tensor][axis])

    for origin, condition in conditions(node):
        if not value(condition):
            raise InputError(f"at these sizes {origin} does not do what was recorded")
    return with_values(node, {name: value(text) for name, text in formulas(node).items()})


def evaluate(
    formula: str,
    size: Callable[[int, int], Any],
    apply: Callable[..., Any] = lambda name, *operands: FUNCTIONS[name](*operands),
) -> Any:
    """`size(tensor, axis)` gives a size, and `apply(name, *operands)` one of the `FUNCTIONS`."""

    def value(part: ast.expr) -> Any:
        match part:
            case ast.Constant(int() | float() | None as constant):
                return constant
            case ast.Tuple(items):
                return tuple(map(value, items))
            case ast.Subscript(ast.Name(name), ast.Constant(int(axis))):
                return size(int(name.removeprefix("s")), axis)
            case ast.UnaryOp(sign, operand):
                return apply(type(sign).__name__, number(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return apply(type(op).__name__, number(left), number(right))
            case ast.Call(ast.Name(name), operands, []):
                return apply(name, *map(number, operands))
        raise ValueError(type(part).__name__)

    def number(part: ast.expr) -> Any:
        if isinstance(part, ast.Tuple):  # `(0,) * n` could fill the memory.
            raise ValueError("arithmetic on a tuple")
        return value(part)

    try:
        return value(ast.parse(formula, mode="eval").body)
    except InputError:
        raise
    except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError) as e:
        raise InputError(f"cannot compute {formula[:80]} ({type(e).__name__}: {e})") from None

"""Elementwise operators of two tensors, or of a tensor and a number."""

import functools
import operator

import numpy as np

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops import elementary
from mx2onnx.ops.attributes import Number
from mx2onnx.ops.precision import Elementwise, computed_in, integers_through_float32, is_float
from mx2onnx.ops.registry import translates


def _modulo(g: Builder, a: Value, b: Value) -> Value:
    """With the sign of the divisor, as in Python, and 0 where the divisor is 0."""
    by_zero = g.Equal(b, 0)
    if not is_float(a):
        return g.Mod(a, g.Where(by_zero, 1, b))
    rest = g.Mod(a, b, fmod=1)
    return g.Where(by_zero, 0, g.Where(g.Less(g.Sign(rest) * g.Sign(b), 0), rest + b, rest))


def _logical(op: str) -> Elementwise:
    return lambda g, a, b: g.node(op, g.cast(a, bool), g.cast(b, bool))[0]


def _as_number(predicate: Elementwise) -> Elementwise:
    return lambda g, a, b: g.cast(predicate(g, a, b), a.np_type)


# Each takes (g, a, b), two values of one type that broadcast, and returns a bool value.
PREDICATES: dict[str, Elementwise] = {
    "equal": lambda g, a, b: g.Equal(a, b),
    "not_equal": lambda g, a, b: g.Not(g.Equal(a, b)),
    "greater": lambda g, a, b: g.Greater(a, b),
    "greater_equal": lambda g, a, b: g.GreaterOrEqual(a, b),
    "lesser": lambda g, a, b: g.Less(a, b),
    "lesser_equal": lambda g, a, b: g.LessOrEqual(a, b),
    "logical_and": _logical("And"),
    "logical_or": _logical("Or"),
    "logical_xor": _logical("Xor"),
}

# Likewise, but these return a value of the inputs' type.
BINARY: dict[str, Elementwise] = {
    "add": lambda g, a, b: a + b,
    "sub": lambda g, a, b: a - b,
    "mul": lambda g, a, b: a * b,
    "div": lambda g, a, b: a / b,
    "mod": _modulo,
    "power": integers_through_float32(lambda g, a, b: g.Pow(a, b)),
    "maximum": lambda g, a, b: g.Max(a, b),
    "minimum": lambda g, a, b: g.Min(a, b),
    "hypot": integers_through_float32(computed_in(np.float64, elementary.hypot)),
    **{name: _as_number(predicate) for name, predicate in PREDICATES.items()},
}

# The names beyond those that `_register` spells out, such as `broadcast_mul`, `_mul` and `_Mul`.
_ALIASES = {
    "add": """elemwise_add broadcast_plus _plus _grad_add
        _sparse_elemwise_add _sparse_broadcast_add _sparse_broadcast_plus""",
    "sub": """elemwise_sub broadcast_minus _minus
        _sparse_elemwise_sub _sparse_broadcast_sub _sparse_broadcast_minus""",
    "mul": "elemwise_mul _sparse_elemwise_mul _sparse_broadcast_mul",
    "div": "elemwise_div _sparse_elemwise_div _sparse_broadcast_div",
    "maximum": "_npi_maximum",
    "minimum": "_npi_minimum",
}
_OLD_NAMES = {"add": "plus", "sub": "minus"}
_WITH_NUMPY_ALIAS = ("maximum", "minimum", "hypot")
_NUMBER_FIRST: dict[str, Elementwise] = {
    "minus": BINARY["sub"],
    "div": integers_through_float32(BINARY["div"]),
    "mod": BINARY["mod"],
    "power": BINARY["power"],
}


def scalar_operands(g: Builder, data: Value, scalar: Number, is_int: bool) -> tuple[Value, Value]:
    """A tensor and a number in one type. An integer tensor truncates the number if `is_int`."""
    if not is_float(data) and not is_int:
        data = g.cast(data, np.float64)
    elif data.np_type == np.bool_:
        data = g.cast(data, np.int64)
    return data, g.scalar(scalar, data.np_type)


def _register(name: str, function: Elementwise) -> None:
    old = _OLD_NAMES.get(name, name)
    aliases = _ALIASES.get(name, "").split()

    @translates(f"broadcast_{name}", f"_{name}", f"_{old.title()}", *aliases)
    def two_tensors(g: Builder, lhs: Value, rhs: Value, *, axis: str = "") -> Value:
        # MXNet ignores `axis`, which Gluon's CosineEmbeddingLoss and GluonTS's mixtures give.
        if lhs.np_type != rhs.np_type:
            raise InputError(f"its inputs mix {lhs.np_type} and {rhs.np_type}")
        for sizes in zip(reversed(lhs.sizes), reversed(rhs.sizes), strict=False):
            if len(set(sizes) - {1, None}) > 1:
                raise InputError(f"the shapes {lhs.shape} and {rhs.shape} do not fit")
        return function(g, lhs, rhs)

    camel = old.title().replace("_", "")
    numpy_alias = [f"_npi_{name}_scalar"] if name in _WITH_NUMPY_ALIAS else []

    @translates(f"_{old}_scalar", f"_{camel}Scalar", *numpy_alias)
    def number_last(g: Builder, data: Value, *, scalar: Number = 1, is_int: bool = True) -> Value:
        return function(g, *scalar_operands(g, data, scalar, is_int))

    if old not in _NUMBER_FIRST:
        return

    @translates(f"_r{old}_scalar", f"_R{camel}Scalar")
    def number_first(g: Builder, data: Value, *, scalar: Number = 1, is_int: bool = True) -> Value:
        return _NUMBER_FIRST[old](g, *reversed(scalar_operands(g, data, scalar, is_int)))


for _name, _function in BINARY.items():
    _register(_name, _function)


@translates("add_n", "ElementWiseSum", "_sparse_add_n", "_sparse_ElementWiseSum")
def add_n(g: Builder, first: Value, *rest: Value, num_args: int | None = None) -> Value:
    return functools.reduce(operator.add, rest, first)

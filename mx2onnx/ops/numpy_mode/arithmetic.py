"""Elementwise operators of two tensors, or of a tensor and a number, with type promotion."""

import math

import numpy as np

from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import Number
from mx2onnx.ops.binary import BINARY, PREDICATES, scalar_operands
from mx2onnx.ops.precision import Elementwise, computed_in, integers_through_float32, is_float
from mx2onnx.ops.registry import translates
from mx2onnx.ops.unary import UNARY


def promoted(g: Builder, *values: Value) -> list[Value]:
    """In one type. Unlike in numpy, any float outranks any integer: float16 + int64 is float16."""
    floats = [value for value in values if is_float(value)]
    dtype = np.result_type(*(value.np_type for value in floats or values))
    if dtype == np.int16:
        raise UnsupportedError("its inputs mix int8 and uint8")
    return [g.cast(value, dtype) for value in values]


def _through_integers(function: Elementwise) -> Elementwise:
    """ONNX has no arithmetic on bool."""
    widened = computed_in(np.int32, function)
    return lambda g, a, b: (widened if a.np_type == np.bool_ else function)(g, a, b)


def _ordering(predicate: Elementwise) -> Elementwise:
    def apply(g: Builder, *pair: Value) -> Value:
        return predicate(g, *(g.cast(x, np.uint8) if x.np_type == np.bool_ else x for x in pair))

    return apply


def _true_divide(g: Builder, a: Value, b: Value) -> Value:
    return a / b if is_float(a) else g.cast(a, np.float32) / g.cast(b, np.float32)


def _floor_divide(g: Builder, a: Value, b: Value) -> Value:
    return g.Floor(a / b) if is_float(a) else (a - BINARY["mod"](g, a, b)) / b


def _copy_sign(g: Builder, a: Value, b: Value) -> Value:
    """MXNet compares with 0, so -0.0 counts as positive."""
    both_positive = g.And(g.GreaterOrEqual(a, 0), g.GreaterOrEqual(b, 0))
    both_negative = g.And(g.Less(a, 0), g.Less(b, 0))
    return g.Where(g.Or(both_positive, both_negative), a, UNARY["negative"](g, a))


def _arctan2(g: Builder, y: Value, x: Value) -> Value:
    def has_sign_bit(value: Value) -> Value:
        return g.Less(value + g.Reciprocal(value), 0)

    # Neither Abs nor a division by the smaller side, so that the gradient holds on the axes.
    rise, run = (g.Where(has_sign_bit(side), -side, side) for side in (y, x))
    steep = g.Greater(rise, run)
    slope = g.Where(steep, run, rise) / g.Where(steep, rise, run)
    # 0/0 and inf/inf are NaN.
    slope = g.Where(g.And(g.Equal(rise, run), g.IsNaN(slope)), g.Sign(rise), slope)
    angle = UNARY["arctan"](g, slope)
    angle = g.Where(steep, math.pi / 2 - angle, angle)
    angle = g.Where(has_sign_bit(x), math.pi - angle, angle)
    return g.Where(has_sign_bit(y), -angle, angle)


def _bitwise(name: str) -> Elementwise:
    def apply(g: Builder, a: Value, b: Value) -> Value:
        if is_float(a):
            raise InputError(f"it takes integers or bool, not {a.np_type}")
        return g.node(name if a.np_type == np.bool_ else f"Bitwise{name}", a, b)[0]

    return apply


def _ignoring_nan(op: str) -> Elementwise:
    def apply(g: Builder, a: Value, b: Value) -> Value:
        if is_float(a):
            a, b = g.Where(g.IsNaN(a), b, a), g.Where(g.IsNaN(b), a, b)
        return g.node(op, a, b)[0]

    return apply


# Each takes (g, a, b), two values of one type that broadcast.
_ARITHMETIC: dict[str, Elementwise] = {
    "add": BINARY["add"],
    "subtract": BINARY["sub"],
    "multiply": BINARY["mul"],
    "mod": BINARY["mod"],
    "power": BINARY["power"],
    "floor_divide": _floor_divide,
    "copysign": _copy_sign,
    "arctan2": integers_through_float32(computed_in(np.float32, _arctan2)),
    "ldexp": integers_through_float32(lambda g, a, b: a * g.Pow(g.constant(2, b.np_type), b)),
    "fmax": _ignoring_nan("Max"),
    "fmin": _ignoring_nan("Min"),
}
_LOGIC: dict[str, Elementwise] = {
    **{name.replace("lesser", "less"): _ordering(test) for name, test in PREDICATES.items()},
    **{f"bitwise_{name.lower()}": _bitwise(name) for name in ("And", "Or", "Xor")},
}
_NUMBER_FIRST = "subtract", "mod", "power", "floor_divide", "copysign", "arctan2", "ldexp"


def _register_tensors(name: str, function: Elementwise) -> None:
    @translates(f"_npi_{name}")
    def two_tensors(g: Builder, lhs: Value, rhs: Value) -> Value:
        return function(g, *promoted(g, lhs, rhs))


def _register_number(name: str, function: Elementwise, order: int = 1) -> None:
    @translates(f"_npi_{name}_scalar")
    def with_number(g: Builder, data: Value, *, scalar: Number = 1, is_int: bool = True) -> Value:
        if "true_divide" in name and not is_float(data):
            data = g.cast(data, np.float32)
        # These take the number in the tensor's type: True == 2 holds.
        if name.startswith("bitwise") or (name in _LOGIC and data.np_type == np.bool_):
            return function(g, data, g.scalar(scalar, data.np_type))
        return function(g, *scalar_operands(g, data, scalar, is_int)[::order])


for _name, _function in _ARITHMETIC.items():
    _register_tensors(_name, _through_integers(_function))
    _register_number(_name, _function)
for _name in _NUMBER_FIRST:
    _register_number(f"r{_name}", _ARITHMETIC[_name], order=-1)
for _name, _function in (*_LOGIC.items(), ("true_divide", _true_divide)):
    _register_tensors(_name, _function)
    _register_number(_name, _function)
_register_number("rtrue_divide", _true_divide, order=-1)
_register_tensors("hypot", BINARY["hypot"])

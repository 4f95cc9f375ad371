"""Sizes that remember how they were computed.

`Size` is no subclass of int, because Python would then read its value without asking, as in
`range(n)`. Every way to a plain number leads through a method here, and leaves a condition.
"""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from mx2onnx.gluon.nested import leaves

_LONGEST_FORMULA = 400  # Python's parser allows 200 nested brackets.


class Listener(Protocol):
    is_open: bool

    def require(self, formula: str, values: tuple[float, ...], fixes: bool) -> None: ...


class Size:
    """A number, and its formula in the notation of source/size_formulas.py."""

    def __init__(self, value: float, formula: str, listener: Listener) -> None:
        self.value, self.formula, self.listener = value, formula, listener

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # So that `isinstance(size, int)` holds.
        return type(self.value)

    def fixed(self) -> Any:
        """The plain number. From here on, the recording holds for this number alone."""
        if self.listener.is_open:
            self.listener.require(f"{self.formula} == {self.value!r}", (self.value,), fixes=True)
        return self.value

    def __index__(self) -> int:
        return operator.index(self.fixed())

    def __int__(self) -> int:
        return int(self.fixed())

    def __float__(self) -> float:
        return float(self.fixed())

    def __hash__(self) -> int:
        return hash(self.fixed())

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))

    def __repr__(self) -> str:
        return repr(self.value)  # So that printing a shape fixes nothing.

    def __str__(self) -> str:
        return str(self.fixed())  # It may be a key, as in `self.heads[str(n)]`.

    def __format__(self, specification: str) -> str:
        return format(self.fixed(), specification)

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return type(self.value), (self.fixed(),)

    def __getattr__(self, name: str) -> Any:
        getattr(self.value, name)  # Asking for one that numbers lack fixes nothing.
        return getattr(self.fixed(), name)

    def __array__(self, dtype: Any = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        follow = _UFUNCS.get(ufunc.__name__)
        if follow and method == "__call__" and not options and all(map(_is_number, operands)):
            return follow(*map(_as_python, operands))
        return getattr(ufunc, method)(*plain(operands, Size.fixed), **options)

    def __neg__(self) -> Any:
        return _derive(operator.neg, "(-{})", self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return _derive(abs, "abs({})", self)

    def __ceil__(self) -> Any:
        return _derive(math.ceil, "ceil({})", self)

    def __floor__(self) -> Any:
        return _derive(math.floor, "floor({})", self)

    def __trunc__(self) -> Any:
        return _derive(int, "int({})", self)

    def __round__(self, digits: int | None = None) -> Any:
        return _derive(round, "round({})", self) if digits is None else round(self.fixed(), digits)

    def __pow__(self, other: Any) -> Any:
        return _power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return _power(other, self)

    def __divmod__(self, other: Any) -> Any:
        return _derive(operator.floordiv, "({} // {})", self, other), operator.mod(self, other)


def _is_number(item: object) -> bool:
    return isinstance(item, int | float | np.integer | np.floating)


def has_sizes(item: Any) -> bool:
    """Whether these are numbers, nested or bare, and at least one is a size."""
    numbers = list(leaves(item))
    return all(map(_is_number, numbers)) and any(isinstance(each, Size) for each in numbers)


def _as_python(number: Any) -> Any:
    """A size that outlived its recording, as in an attribute of the block, is a plain number."""
    if isinstance(number, Size):
        return number if number.listener.is_open else number.value
    return number.item() if isinstance(number, np.generic) else number


def plain(item: Any, number: Callable[[Size], Any] = lambda size: size.value) -> Any:
    """`item` with a number in place of each size."""
    if isinstance(item, Size):
        return number(item)
    if type(item) is slice:
        return slice(*plain((item.start, item.stop, item.step), number))
    if type(item) is dict:
        return {key: plain(each, number) for key, each in item.items()}
    if type(item) in (list, tuple):
        return type(item)(plain(each, number) for each in item)
    return item


def formula_of(item: Any) -> str:
    """Of a number or a sequence of them. Of anything else, what MXNet would be given."""
    if type(item) in (list, tuple):
        return f"({', '.join(map(formula_of, item))}{',' * (len(item) == 1)})"
    item = _as_python(item)
    return item.formula if isinstance(item, Size) else str(item)


def _derive(function: Callable[..., Any], template: str, *operands: Any) -> Any:
    if not all(map(_is_number, operands)):
        return NotImplemented
    operands = tuple(map(_as_python, operands))
    value = function(*plain(operands))
    sizes = [each for each in operands if isinstance(each, Size)]
    formula = template.format(*map(formula_of, operands))
    is_writable = _is_number(value) and np.isfinite([*plain(operands), value, 0.0]).all()
    if not sizes or not is_writable or len(formula) > _LONGEST_FORMULA:
        return function(*plain(operands, Size.fixed))
    return Size(value, formula, sizes[0].listener)


def _power(base: Any, exponent: Any) -> Any:
    is_whole = all(isinstance(each, int) for each in (base, exponent)) and exponent >= 0
    return _derive(operator.pow, "int(pow({}, {}))" if is_whole else "pow({}, {})", base, exponent)


def _compare(function: Callable[..., bool], sign: str, opposite: str, *pair: Any) -> Any:
    if not all(map(_is_number, pair)):
        return NotImplemented
    pair = tuple(map(_as_python, pair))
    holds, (left, right) = function(*plain(pair)), map(formula_of, pair)
    size = next((each for each in pair if isinstance(each, Size)), None)
    if size is not None and left != right and np.isfinite(plain(pair)).all():
        formula = f"{left} {sign if holds else opposite} {right}"
        size.listener.require(formula, plain(pair), fixes=False)
    return holds


def _add_operators() -> None:
    signs = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
    for name, sign in signs.items():
        apply = functools.partial(_derive, getattr(operator, name), f"({{}} {sign} {{}})")
        setattr(Size, f"__{name}__", lambda a, b, apply=apply: apply(a, b))
        setattr(Size, f"__r{name}__", lambda a, b, apply=apply: apply(b, a))
    for name, sign, opposite in (
        *(("eq", "==", "!="), ("ne", "!=", "=="), ("lt", "<", ">=")),
        *(("ge", ">=", "<"), ("gt", ">", "<="), ("le", "<=", ">")),
    ):
        apply = functools.partial(_compare, getattr(operator, name), sign, opposite)
        setattr(Size, f"__{name}__", lambda a, b, apply=apply: apply(a, b))
    for name in ("and", "or", "xor", "lshift", "rshift"):
        for method in (f"__{name}__", f"__r{name}__"):
            setattr(Size, method, lambda a, b, m=method: getattr(a.fixed(), m)(operator.index(b)))


_add_operators()


def _following(function: Callable[..., Any], template: str) -> Callable[..., Any]:
    """`function`, but of sizes it gives a size."""

    def follow(*operands: Any, **options: Any) -> Any:
        fits = len(operands) == template.count("{}") and all(map(_is_number, operands))
        if fits and not options and any(isinstance(each, Size) for each in operands):
            return _derive(function, template, *operands)
        return function(*operands, **options)

    return follow


def _following_type(kind: type) -> type:
    """Stands in for int or float: as a function, in `isinstance`, and as a dtype."""
    convert = _following(kind, f"{kind.__name__}({{}})")
    methods = {
        "__call__": lambda _, *operands, **options: convert(*operands, **options),
        "__instancecheck__": lambda _, item: isinstance(item, kind),
        "__subclasscheck__": lambda _, other: issubclass(other, kind),
        "__eq__": lambda own, other: other is own or other is kind,
        "__hash__": lambda _: hash(kind),
    }
    stand_in: type = type("Following", (type,), methods)(
        kind.__name__, (kind,), {"dtype": np.dtype(kind)}
    )
    return stand_in


def _length(item: Any) -> Any:
    """`len` itself turns what it is told into a plain int."""
    return item.shape[0] if hasattr(type(item), "asnumpy") and item.ndim else len(item)


def _product(original: Callable[..., Any]) -> Callable[..., Any]:
    def follow(*operands: Any, **options: Any) -> Any:
        items = operands[0] if len(operands) == 1 and not options else None
        if isinstance(items, list | tuple) and any(isinstance(each, Size) for each in items):
            return functools.reduce(operator.mul, items)
        return original(*operands, **options)

    return follow


def _extreme(original: Callable[..., Any]) -> Callable[..., Any]:
    """`max` or `min`, of several numbers or of a sequence such as a shape."""
    of_two = _following(original, f"{original.__name__}({{}}, {{}})")

    def follow(*operands: Any, **options: Any) -> Any:
        items = operands[0] if len(operands) == 1 else operands
        if not options and isinstance(items, list | tuple) and has_sizes(items):
            return functools.reduce(of_two, items)
        return original(*operands, **options)

    return follow


# What would turn a size into a plain number, and what to call instead.
STAND_INS: dict[tuple[Any, str], Any] = {
    (builtins, "int"): _following_type(int),
    (builtins, "float"): _following_type(float),
    (builtins, "len"): _length,
    (builtins, "max"): _extreme(max),
    (builtins, "min"): _extreme(min),
    (math, "exp"): _following(math.exp, "exp({})"),
    (math, "log"): _following(math.log, "log({})"),
    (math, "pow"): _following(math.pow, "pow({}, {})"),
    (math, "sqrt"): _following(math.sqrt, "sqrt({})"),
    (np, "prod"): _product(np.prod),
}
_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: STAND_INS[math, name] for name in ("exp", "log", "sqrt")},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "absolute": abs,
    "maximum": STAND_INS[builtins, "max"],
    "minimum": STAND_INS[builtins, "min"],
    "ceil": lambda number: math.ceil(number) * 1.0,
    "floor": lambda number: math.floor(number) * 1.0,
}

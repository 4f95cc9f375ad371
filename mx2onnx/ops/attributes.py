"""Parsing MXNet's attributes, which are all strings, by the types in a translation's signature."""

import functools
import re
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np

from mx2onnx.arrays import DType
from mx2onnx.graph.value import Dim, Value

Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
# In a recorded block, an attribute of these types, or a `Dim`, may follow the sizes of tensors.
Dims: TypeAlias = tuple[Dim, ...]
Number: TypeAlias = float | Value

# These steer training, memory or cuDNN, and cannot change a result. Nor can any `__name__`.
_INERT = re.compile(
    r"__\w+__|(\w+_)?(lr_mult|wd_mult|ctx_group|force_mirroring|mirror_stage)"
    r"|workspace|cudnn_tune|cudnn_off|sparse_grad|ctx"
)
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_TYPE_NAME = re.compile(r"float(16|32|64)|u?int(8|16|32|64)|bool")


def is_inert(name: str) -> bool:
    return _INERT.fullmatch(name) is not None


def takes_tensors(annotation: Any) -> bool:
    return annotation is Value or any(map(takes_tensors, get_args(annotation)))


def shaped(computed: Any, annotation: Any) -> Any:
    """The value of a formula. As in `parse`, a bare number stands for a tuple of one."""
    is_tuple = any(get_origin(each) is tuple for each in (annotation, *get_args(annotation)))
    return (computed,) if is_tuple and not isinstance(computed, tuple) else computed


@functools.lru_cache(maxsize=2**12)  # A large graph repeats a few attributes over and over.
def parse(text: str, annotation: Any) -> Any:
    """Read `text` as the annotated type, or raise a ValueError that says what was expected."""
    text = text.strip()
    origin, options = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        if NoneType in options and text in ("None", ""):
            return None
        return parse(text, next(option for option in options if option is not NoneType))
    if origin is Literal:
        kind: Any = type(options[0])
        value = parse(text, kind)
        if value not in options:
            raise ValueError(f"only {', '.join(map(str, options))} can be translated")
        return value
    if origin is tuple:
        return tuple(parse(item, options[0]) for item in _items(text))
    return _SCALARS[origin or annotation](text)


def _items(text: str) -> list[str]:
    """Split `(1, 2)`, `[1,2]` or `((1, 2), (3, 4))` one level deep. A bare `1` is one item."""
    if text[:1] in ("(", "[") and text[-1:] in (")", "]"):
        text = text[1:-1]
    return re.findall(r"[(\[][^()\[\]]*[)\]]|[^,\s]+", text)


def _integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?\d+L?", text):  # Python 2 wrote its long integers as 128L.
        raise ValueError("expected an integer")
    return int(text.removesuffix("L"))


def _real(text: str) -> float:
    try:
        return float(_TRUTH.get(text.lower(), text.removesuffix("L")))
    except ValueError:
        raise ValueError("expected a number") from None


def _boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError("expected True or False")
    return _TRUTH[text.lower()]


def _dtype(text: str) -> DType:
    if not _TYPE_NAME.fullmatch(text):
        raise ValueError("expected a type such as float32")
    return np.dtype(text)


_SCALARS: dict[Any, Callable[[str], Any]] = {
    int: _integer,
    float: _real,
    bool: _boolean,
    str: str,
    np.dtype: _dtype,
}

"""Parsing `NAME:DTYPE[DIMS]`, in which the user states an input's type and shape."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mx2onnx.arrays import DTYPES, DType
from mx2onnx.errors import Give, InputError, argument

_FORM = re.compile(r"([^][(),=]+?)\s*(?::\s*(\w*))?\s*(?:[\[(](.*)[\])])?", re.DOTALL)
_UNNAMED = ("?", "*", "-1", "0", "None")
_WORD = re.compile(r"[^\W\d_]\w*")
_TYPES: dict[str, DType] = {
    **{dtype.name: dtype for dtype in DTYPES},
    "half": np.dtype("f2"),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
}


@dataclass(frozen=True)
class InputSpec:
    """What is known of one input. A field or a size that is None is left to inference."""

    name: str
    dtype: DType | None = None
    dims: Sequence[int | str | None] | None = None
    example: Sequence[int] | None = None  # Sizes at which the model is known to run.
    from_files: bool = False  # If so, the user did not ask for its named sizes to stay free.

    def __str__(self) -> str:
        dtype = "" if self.dtype is None else f":{self.dtype}"
        return self.name + dtype + ("" if self.dims is None else show_dims(self.dims))


def show_dims(dims: Sequence[object]) -> str:
    return f"[{','.join('?' if dim is None else str(dim) for dim in dims)}]"


def parse_inputs(texts: Sequence[str]) -> list[InputSpec]:
    specs = list(map(_parse_input, texts))
    names = [spec.name for spec in specs]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"{argument('inputs')} names {', '.join(twice)} more than once. Give each input once.",
            Give("inputs"),
        )
    return specs


def _parse_input(text: str) -> InputSpec:
    if not (found := _FORM.fullmatch(text.strip())):
        raise _malformed(f"cannot read {argument('inputs', text)}")
    name, dtype, dims = found.groups()
    if dtype and dtype.lower() not in _TYPES:
        known = ", ".join(sorted(each.name for each in DTYPES))
        raise _malformed(f"{argument('inputs', text)}: the type {dtype} is not one of {known}")
    items = dims.strip().removesuffix(",").split(",") if dims and dims.strip() else []
    return InputSpec(
        name,
        _TYPES[dtype.lower()] if dtype else None,
        None if dims is None else [_parse_dim(item.strip(), text) for item in items],
    )


def _parse_dim(item: str, text: str) -> int | str | None:
    if item in _UNNAMED:
        return None
    if re.fullmatch(r"[0-9]{1,18}", item):
        return int(item)
    if item == "DIMS":
        raise _malformed(f"{argument('inputs', text)}: put the sizes in place of DIMS")
    if not _WORD.fullmatch(item) or not item.isidentifier():
        raise _malformed(f"{argument('inputs', text)}: {item!r} is not a size, a word or a ?")
    return item


def _malformed(problem: str) -> InputError:
    advice = "Write NAME:DTYPE[DIMS], such as 'data:float32[batch,3,224,224]'."
    return InputError(f"{problem}. {advice}", Give("inputs"))

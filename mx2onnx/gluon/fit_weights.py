"""Checking that a file's weights fit a block that was built without them, and loading them."""

from collections.abc import Mapping
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, listing
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.symbols import to_ndarray
from mx2onnx.source.input_specs import show_dims
from mx2onnx.source.matching import Shape, fits, match_weights


def parameters_of(block: Any, stored: Mapping[str, Array]) -> dict[str, Any]:
    """The block's parameters, named as in the file: by attribute path, or by Gluon's name."""
    by_path, by_name = block._collect_params_with_prefix(), dict(block.collect_params().items())
    if any("." in name for name in stored) or not by_path.keys().isdisjoint(stored):
        return by_path if by_name.keys().isdisjoint(stored) else by_name
    names = match_weights({name: shape_of(p) for name, p in by_name.items()}, stored, "the file")
    return {names.get(name, name): parameter for name, parameter in by_name.items()}


def shape_of(parameter: Any) -> Shape:
    """The shape, with None for each size that Gluon leaves open until the first call."""
    shape = parameter.shape
    return None if shape is None else [size if size > 0 else None for size in shape]


def weight_problems(block: Any, stored: Mapping[str, Array]) -> list[str]:
    parameters = parameters_of(block, stored)
    found = {id(p) for name, p in parameters.items() if name in stored}  # Tied ones count once.
    constant = load_mxnet().gluon.Constant
    return [
        *(
            f"missing     {name}"
            for name, parameter in parameters.items()
            if id(parameter) not in found and not isinstance(parameter, constant)
        ),
        *(f"unexpected  {name}" for name in stored if name not in parameters),
        *(
            f"misshapen   {name} is {show_dims(stored[name].shape)}, "
            f"should be {show_dims(shape_of(parameter) or ())}"
            for name, parameter in parameters.items()
            if name in stored and not fits(shape_of(parameter), stored[name].shape)
        ),
    ]


def wrong_weights(
    origin: str, model: str, problems: list[str], advice: str, remedy: Give
) -> InputError:
    return InputError(
        f"{origin} does not hold the weights of {model}{listing(problems, 12)}{advice}", remedy
    )


def load_checked_weights(block: Any, stored: Mapping[str, Array]) -> None:
    """Load the weights in the block's types, so those trained in float16 become float32."""
    mx = load_mxnet()
    for name, parameter in parameters_of(block, stored).items():
        if name in stored:
            array = to_ndarray(stored[name])
            array = array.as_np_ndarray() if mx.is_np_array() else array
            parameter._load_init(array, mx.cpu(), cast_dtype=True)
        elif isinstance(parameter, mx.gluon.Constant):
            parameter.initialize(force_reinit=True)

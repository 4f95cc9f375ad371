"""Saving a live Gluon block as a checkpoint, and leaving the block as it was."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import InputError
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.symbols import complaint, to_ndarray
from mx2onnx.source.locate import Checkpoint


def is_block(model: object) -> bool:
    return hasattr(model, "collect_params")


def input_names(block: Any) -> list[str]:
    """Gluon's names for the arguments that the block cannot be called without."""
    forward = getattr(block, "hybrid_forward", lambda F: None)
    count = sum(
        argument.default is argument.empty
        and argument.kind is argument.POSITIONAL_OR_KEYWORD
        and argument.name not in block._reg_params
        for argument in list(inspect.signature(forward).parameters.values())[1:]
    )
    return _default_names(max(count, 1))


def _default_names(count: int) -> list[str]:
    """The names that Gluon's `export` gives to the inputs."""
    return ["data"] if count == 1 else [f"data{index}" for index in range(count)]


def run_examples(
    block: Any, examples: Sequence[Any], names: Sequence[str] = ()
) -> list[TensorSpec]:
    """Call the block, which also gives deferred weights their shapes. Examples may be nested."""
    mx = load_mxnet()

    def as_ndarray(example: Any) -> Any:
        if isinstance(example, np.ndarray):
            array = to_ndarray(example)
            return array.as_np_ndarray() if mx.is_np_array() else array
        if not isinstance(example, mx.nd.NDArray):
            raise InputError(f"an example input must be an array, not {type(example).__name__}.")
        return example

    arguments = _map_nested(as_ndarray, examples)
    arrays = list(_leaves(arguments))
    try:
        with mx.autograd.pause():
            for output in _leaves([block(*arguments)]):
                output.wait_to_read()
    except Exception as error:  # It is the user's code.
        raise InputError(f"the block does not run on the examples: {complaint(error)}") from error
    if len(names) != len(arrays):
        names = _default_names(len(arrays))
    return [
        TensorSpec(name=name, dtype=np.dtype(array.dtype).name, shape=array.shape)
        for name, array in zip(names, arrays, strict=True)
    ]


def save_block(
    block: Any, names: Sequence[str], folder: Path, examples: Sequence[Any] = ()
) -> Checkpoint:
    """Trace the block on inputs of these names, nested as the examples are."""
    mx = load_mxnet()
    remaining = iter(names)

    def variable(_: object) -> Any:
        symbol = mx.sym.var(next(remaining))
        return symbol.as_np_ndarray() if mx.is_np_array() else symbol

    checkpoint = Checkpoint(
        block.name or "model", folder / "mxnet-symbol.json", folder / "mxnet-0000.params", folder
    )
    try:
        outputs = _leaves([block(*_map_nested(variable, examples or names))])
        symbol = mx.sym.Group([output.as_nd_ndarray() for output in outputs])
        used = set(symbol.list_inputs())
        # `_reduce` is what Gluon saves: a dense copy on the CPU, wherever the weight lives.
        weights = {
            name: parameter._reduce().as_nd_ndarray()
            for name, parameter in block.collect_params().items()
            if name in used
        }
    except Exception as error:
        raise InputError(
            f"cannot trace {type(block).__name__}: {complaint(error)}. It must be a HybridBlock "
            "that works when hybridized, and its weights must be loaded."
        ) from error
    symbol.save(str(checkpoint.symbol), remove_amp_cast=False)
    mx.nd.save(str(checkpoint.params), weights)
    return checkpoint


def _map_nested(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [
        _map_nested(function, item)
        if isinstance(item, list | tuple)
        else (None if item is None else function(item))
        for item in items
    ]


def _leaves(items: Sequence[Any]) -> Iterator[Any]:
    nested = (_leaves(item) if isinstance(item, list | tuple) else [item] for item in items)
    return (leaf for leaf in itertools.chain.from_iterable(nested) if leaf is not None)

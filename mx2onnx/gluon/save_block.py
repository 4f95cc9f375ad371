"""Saving a live Gluon block as a checkpoint, and leaving the block as it was."""

import inspect
import itertools
import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import InputError
from mx2onnx.gluon.attributes import restoring
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.nested import leaves, map_nested
from mx2onnx.gluon.recording.refusals import DecisionError, draws_in_python, watching_random_numbers
from mx2onnx.gluon.recording.source_lines import call_block
from mx2onnx.gluon.symbols import complaint, to_ndarray
from mx2onnx.source.locate import Checkpoint


class TraceError(InputError):
    """The block has no symbol that computes what it does."""


def is_block(model: object) -> bool:
    return hasattr(model, "collect_params")


def is_plain(block: Any) -> bool:
    return not isinstance(block, load_mxnet().gluon.HybridBlock)


def runs_as_symbol(block: Any) -> bool:
    return not _has_own_forward(block) and bool(block._active)


def _has_own_forward(block: Any) -> bool:
    return is_plain(block) or not type(block).forward.__module__.startswith("mxnet.")


def takes_numpy_arrays(block: Any, examples: Sequence[Any]) -> bool:
    """Whether it is written for MXNet's numpy interface."""
    mx = load_mxnet()
    weights = (array for each in block.collect_params().values() for array in each._data or ())
    arrays = itertools.chain(leaves(examples), weights)
    return bool(mx.is_np_array()) or any(isinstance(array, mx.np.ndarray) for array in arrays)


def argument_names(block: Any) -> list[str]:
    """The arguments that the block cannot be called without."""
    forward, skipped = (block.forward, 0) if _has_own_forward(block) else (block.hybrid_forward, 1)
    return [
        argument.name
        for argument in list(inspect.signature(forward).parameters.values())[skipped:]
        if argument.default is argument.empty
        and argument.kind is argument.POSITIONAL_OR_KEYWORD
        and (not skipped or argument.name not in block._reg_params)
    ] or ["data"]


def input_names(block: Any) -> list[str]:
    """Gluon's names for those arguments."""
    return _default_names(len(argument_names(block)))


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
            return array.as_np_ndarray() if takes_numpy_arrays(block, examples) else array
        if not isinstance(example, mx.nd.NDArray):
            raise InputError(f"an example input must be an array, not {type(example).__name__}.")
        return example

    arguments = map_nested(as_ndarray, examples)
    arrays = list(leaves(arguments))
    try:
        with restoring(block), mx.autograd.pause():
            for output in leaves([block(*arguments)]):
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

    def on_draw() -> None:
        raise draws_in_python()

    checkpoint = _checkpoint(block, folder)
    with restoring(block):  # Until the weights are read, since a first call may set them.
        try:
            with watching_random_numbers(on_draw):
                outputs = leaves([call_block(block, map_nested(variable, examples or names))])
            symbol = mx.sym.Group([output.as_nd_ndarray() for output in outputs])
        except DecisionError:
            raise
        except Exception as error:
            problem = complaint(error)
            raise TraceError(f"{type(block).__name__} has no symbol ({problem}).") from error
        weights = _weights(block, set(symbol.list_inputs()))
    if mx.is_np_shape() and _leaves_a_size_open(symbol):
        raise TraceError(f"{type(block).__name__} has no symbol in which 0 is a size.")
    symbol.save(str(checkpoint.symbol), remove_amp_cast=False)
    mx.nd.save(str(checkpoint.params), weights)
    return checkpoint


def _weights(block: Any, used: Collection[str]) -> dict[str, Any]:
    try:
        # `_reduce` is what Gluon saves: a dense copy on the CPU, wherever the weight lives.
        return {
            name: parameter._reduce().as_nd_ndarray()
            for name, parameter in block.collect_params().items()
            if name in used
        }
    except (RuntimeError, load_mxnet().MXNetError) as error:
        raise InputError(
            f"cannot trace {type(block).__name__}: {complaint(error)}. Its weights must be loaded."
        ) from error


def _leaves_a_size_open(symbol: Any) -> bool:
    """As a recurrent layer does for its first state. With numpy's shapes, running that crashes."""
    nodes = json.loads(symbol.tojson())["nodes"]
    return any(n["op"] == "_zeros" and re.search(r"\b0\b", n["attrs"]["shape"]) for n in nodes)


def save_recording(block: Any, symbol: str, weights: Mapping[str, Any], folder: Path) -> Checkpoint:
    """`symbol` is JSON, and each weight is an array of MXNet's or of numpy's."""
    mx, checkpoint = load_mxnet(), _checkpoint(block, folder)
    assert checkpoint.symbol is not None
    checkpoint.symbol.write_text(symbol, encoding="utf-8")
    with mx.np_shape(True):  # A constant may be a scalar.
        dense = {n: w if isinstance(w, np.ndarray) else w.asnumpy() for n, w in weights.items()}
        mx.nd.save(str(checkpoint.params), {name: to_ndarray(w) for name, w in dense.items()})
    return checkpoint


def _checkpoint(block: Any, folder: Path) -> Checkpoint:
    return Checkpoint(
        block.name or "model", folder / "mxnet-symbol.json", folder / "mxnet-0000.params", folder
    )

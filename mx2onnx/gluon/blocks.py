"""Giving a Gluon block its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.symbols import complaint, to_ndarray
from mx2onnx.source.block_names import Naming, attribute_paths, has_block_names
from mx2onnx.source.params import by_bare_name, read_params


def load_weights(block: Any, params: Path, naming: Naming | None = None) -> None:
    """Load with MXNet's own reader, so that a fault in ours shows in a comparison."""
    mx = load_mxnet()
    try:
        if naming is not None and has_block_names(read_params(params)):
            _load_by_block_names(block, by_bare_name(mx.nd.load(str(params))), naming)
        else:
            block.load_parameters(str(params), cast_dtype=True)
    except (AssertionError, ValueError, mx.MXNetError) as error:
        raise InputError(
            f"MXNet cannot load {params} into this model: {complaint(error)}"
        ) from None


def _load_by_block_names(block: Any, saved: Mapping[str, Any], naming: Naming) -> None:
    """Match by rules, since Gluon numbers prefixes anew and its loader would find nothing.

    The block's names and the file's go through the same rules. So a rule that gives a wrong path
    still loads the right weight here, and shows in a comparison.
    """
    own, arrays = dict(block.collect_params()), attribute_paths(saved, naming)
    for path, name in attribute_paths(own, naming).items():
        if path not in arrays:
            raise ValueError(f"it has nothing for {path}")
        own[name]._load_init(saved[arrays[path]], load_mxnet().cpu(), cast_dtype=True)


def assign_weights(block: Any, weights: Mapping[str, Array]) -> None:
    """`weights` are named as `save_parameters` names them."""
    parameters = block._collect_params_with_prefix()
    for name, array in weights.items():
        parameters[name]._load_init(to_ndarray(array), load_mxnet().cpu())


def weight_of(block: Any, name: str) -> Array | None:
    parameter = block._collect_params_with_prefix().get(name)
    return None if parameter is None else parameter.data().asnumpy()

"""`export_model` and `get_operator_support`, which stand in for those of `mxnet.onnx`."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, plural
from mx2onnx.families.symbol.assembly import Network, assemble
from mx2onnx.families.symbol.outputs import output_names, output_suffixes
from mx2onnx.families.symbol.training_heads import training_heads, without
from mx2onnx.families.symbol.variables import read_variables, sort_variables
from mx2onnx.files.paths import user_path
from mx2onnx.graph.model_file import write_model
from mx2onnx.ops.registry import REGISTRY
from mx2onnx.source.input_specs import InputSpec
from mx2onnx.source.params import by_bare_name, read_params
from mx2onnx.source.symbol import Port, Symbol, parse_symbol, read_symbol

_Path = TypeVar("_Path", bound=str | PathLike[str])
Shapes = Sequence[Sequence[int | str | None]]


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """The names of the MXNet operators that convert. They are the same for every opset."""
    return sorted(["null", *REGISTRY])  # "null" is what a symbol file calls a variable.


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Shapes | None = None,
    in_types: Any = np.float32,
    onnx_file_path: _Path = "model.onnx",  # type: ignore[assignment]
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Shapes | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Shapes | None = None,
    large_model: bool = False,
) -> _Path:
    """Write one ONNX file, and return `onnx_file_path`.

    `sym` is a Symbol or its file. `params` is a dict of arrays, a list of such dicts, or a file.
    Shapes and types are in MXNet's order of the inputs, which the graph keeps. `input_type` and
    `input_shape` are older names for them. `dynamic` frees each None in `dynamic_input_shapes`,
    or every size if that is not given.
    """
    if dynamic_input_shapes is not None and not dynamic:
        raise InputError("dynamic_input_shapes has no effect unless dynamic=True.")
    whole, weights, origin = _read_symbol(sym), _read_weights(params), _origin(sym, "the symbol")
    symbol = without(whole, training_heads(whole, origin))
    shapes = in_shapes if input_shape is None else input_shape
    types = in_types if input_type is None else input_type
    read = {node.name for node in read_variables(symbol)}
    listed = _inputs(whole, symbol, weights, shapes, types, dynamic, dynamic_input_shapes)
    network = Network(symbol, weights, origin, _origin(params, "params"))
    given = [spec for spec in listed if spec.name in read]
    model = assemble(network, given, output_names(symbol, _node_names)).graph.model
    for place, spec in enumerate(listed):
        if spec.name not in read:
            _accept_label(model.graph, place, spec)
    files = [user_path(each) for each in (sym, params) if isinstance(each, str | PathLike)]
    write_model(
        user_path(onnx_file_path), model, files, external=large_model, shapes=run_shape_inference
    )
    if verbose:
        for kind, values in (("input ", model.graph.inputs), ("output", model.graph.outputs)):
            print(
                *(f"{kind} {value.name}: {value.dtype}{value.shape}" for value in values), sep="\n"
            )
        print(f"Wrote {onnx_file_path}: {plural(len(model.graph), 'node')}")
    return onnx_file_path


def _accept_label(graph: ir.Graph, place: int, label: InputSpec) -> None:
    """Keep the label as an optional input, since callers of `mxnet.onnx` feed it."""
    dims = list(label.dims or ())
    zeros = np.zeros([dim if isinstance(dim, int) else 1 for dim in dims], label.dtype)
    default = ir.tensor(zeros, name=label.name)
    kind = ir.TensorType(default.dtype)
    value = ir.Value(name=label.name, type=kind, shape=ir.Shape(dims), const_value=default)
    graph.inputs.insert(place, value)
    graph.register_initializer(value)


def _origin(given: object, otherwise: str) -> str:
    return str(given) if isinstance(given, str | PathLike) else otherwise


def _read_symbol(sym: Any) -> Symbol:
    if isinstance(sym, str | PathLike):
        return read_symbol(user_path(sym))
    if not hasattr(sym, "tojson"):
        raise InputError(f"sym must be a Symbol or the path of one, not {type(sym).__name__}.")
    return parse_symbol(json.loads(sym.tojson(), strict=False))


def _read_weights(params: Any) -> dict[str, Array]:
    if isinstance(params, str | PathLike):
        return read_params(user_path(params))
    parts = params if isinstance(params, list | tuple) else [params]
    if not all(isinstance(part, Mapping) for part in parts):
        raise InputError("params must be a dict of arrays, a list of such dicts, or a path.")
    items = by_bare_name({name: item for part in parts for name, item in part.items()})
    return {
        name: item.asnumpy() if hasattr(item, "asnumpy") else np.asarray(item)
        for name, item in items.items()
    }


def _inputs(
    whole: Symbol,
    symbol: Symbol,
    weights: Mapping[str, Array],
    shapes: Shapes | None,
    types: Any,
    dynamic: bool,
    dynamic_shapes: Shapes | None,
) -> list[InputSpec]:
    shapes, dynamic_shapes = _listed(shapes), _listed(dynamic_shapes)
    count = len(shapes or dynamic_shapes or ())
    names = _input_names(whole, symbol, weights, count)
    types = types if isinstance(types, list | tuple) else [types] * max(count, len(names))
    for argument, given in (
        ("in_shapes", shapes),
        ("in_types", types),
        ("dynamic_input_shapes", dynamic_shapes),
    ):
        if given is not None and len(given) < len(names):
            raise InputError(
                f"{argument} covers {plural(len(given), 'input')}, but the graph has {len(names)}: "
                f"{', '.join(names)}. If one of these is a weight, params lacks it."
            )
    specs = []
    for index, name in enumerate(names):
        dims = example = None if shapes is None else list(map(_size, shapes[index]))
        if dynamic_shapes is not None:
            dims = list(map(_size, dynamic_shapes[index]))
        elif dynamic and example is not None:
            dims = [None] * len(example)
        sizes = [size for size in example or () if isinstance(size, int)]
        usable = sizes if sizes == example and len(sizes) == len(dims or ()) else None
        specs.append(InputSpec(name, np.dtype(types[index]), dims, usable))
    return specs


def _listed(shapes: Any) -> Shapes | None:
    """A lone shape stands for a list of one."""
    if shapes is None or all(isinstance(shape, list | tuple | np.ndarray) for shape in shapes):
        return None if shapes is None else list(shapes)
    return [shapes]


def _size(size: Any) -> int | str | None:
    return size if size is None or isinstance(size, str) else (int(size) if size >= 0 else None)


def _input_names(
    whole: Symbol, symbol: Symbol, weights: Mapping[str, Array], count: int
) -> list[str]:
    """The variables that `count` shapes are for, in MXNet's order."""
    unstored = [node for node in whole.variables() if node.name not in weights]
    read = set(read_variables(symbol))
    # A caller may have given shapes for the labels, or for weights that are to be fed as inputs.
    for nodes in (unstored, [node for node in unstored if node in read]):
        if count >= len(nodes):
            return [node.name for node in nodes]
    inputs = set(sort_variables(symbol, weights, ()).inputs)
    return [node.name for node in unstored if node in inputs]


def _node_names(heads: Sequence[Port]) -> list[str]:
    """As `mxnet.onnx` names outputs: after the node, with the index of one of several."""
    return [
        node.name + ("" if output_suffixes(node)[output:][:1] == ["output"] else str(output))
        for node, output in heads
    ]

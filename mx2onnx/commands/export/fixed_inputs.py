"""`inputs=`: fixing the sizes that a graph takes, and changing their types."""

from collections.abc import Sequence

import onnx_ir as ir

from mx2onnx.errors import InputError, argument
from mx2onnx.graph.passes.matching import dims
from mx2onnx.graph.reader import spec_of
from mx2onnx.source.input_specs import InputSpec, parse_inputs


def set_inputs(graph: ir.Graph, texts: Sequence[str]) -> None:
    set_specs(graph, parse_inputs(texts))


def set_specs(graph: ir.Graph, specs: Sequence[InputSpec]) -> None:
    """A number given for a named size, such as `batch`, replaces that name everywhere."""
    by_name = {value.name: value for value in graph.inputs}
    takes = f"The graph takes {' '.join(str(spec_of(value)) for value in graph.inputs)}"
    renamed: dict[str | None, int | str] = {}
    for spec in specs:
        if (value := by_name.get(spec.name)) is None:
            raise InputError(
                f"{argument('inputs')} names {spec.name}, which is not an input. {takes}"
            )
        if problem := _resize(value, spec, renamed):
            raise InputError(f"{argument('inputs', str(spec))} {problem}. {takes}")
        if spec.dtype is not None and ir.DataType.from_numpy(spec.dtype) != value.dtype:
            _retype(graph, value, ir.DataType.from_numpy(spec.dtype))
    renamed.pop(None, None)
    for value in (*graph.inputs, *graph.outputs):
        if value.shape is not None:
            sizes = (d if isinstance(d, int) else renamed.get(d.value, d) for d in value.shape)
            value.shape = ir.Shape(sizes)


def _resize(value: ir.Value, spec: InputSpec, renamed: dict[str | None, int | str]) -> str | None:
    if spec.dims is None:
        return None
    sizes: list[int | str | ir.SymbolicDim] = list(dims(value))
    if len(spec.dims) != len(sizes):
        return f"has {len(spec.dims)} axes, not {len(sizes)}"
    for axis, (old, new) in enumerate(zip(dims(value), spec.dims, strict=True)):
        if new is None or new == old:
            continue
        if isinstance(old, int):
            return f"changes axis {axis}, which has been {old} since the model was converted"
        if old.value is None:
            sizes[axis] = new
        elif renamed.setdefault(old.value, new) != new:
            return f"makes {old.value} both {renamed[old.value]} and {new}"
    value.shape = ir.Shape(sizes)
    return None


def _retype(graph: ir.Graph, value: ir.Value, dtype: ir.DataType) -> None:
    assert value.dtype is not None
    uses = list(value.uses())
    cast = ir.node("Cast", [value], {"to": int(value.dtype)}, name=f"{value.name}/Cast")
    graph.insert_before(graph[0], cast)
    for reader, index in uses:
        reader.replace_input_with(index, cast.outputs[0])
    value.type = ir.TensorType(dtype)

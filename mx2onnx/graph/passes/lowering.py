"""Rewriting a graph, which is built in opset 18, for an older opset.

First, newer operators are spelt out in older ones. Then each node is fitted to its older schema,
which also says what has no older form, so that nothing is lost unnoticed.
"""

from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir as ir

from mx2onnx.errors import UnsupportedError, argument, first_few, listing, plural
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.opset import set_opset
from mx2onnx.graph.passes.constants import fold_for_export, merge_duplicates
from mx2onnx.graph.passes.editing import (
    ANY,
    Editor,
    NodeRule,
    Replacement,
    attributes_of,
    edit,
    operands,
    tidy,
    type_of,
)
from mx2onnx.graph.passes.matching import constant, dims

LOWEST_OPSET = 11
_ONCE_ATTRIBUTES = ("axes", "split")  # Inputs that older schemas have as attributes.
_EXACT_STAND_INS = ("int32", "float32", "float64")


def write_in_opset(model: ir.Model, opset: int) -> None:
    """The last step before a model is saved."""
    if opset >= OPSET:
        _unshare_joined_constants(model)
        tidy(model)
        set_opset(model, opset)
        return
    fold_for_export(model)
    merge_duplicates(model)
    rules = {op: rule for op, (since, rule) in _SPELT_OUT.items() if opset < since}
    while edit(model, rules, {ANY: lambda e, node: _in_older_types(e, node, opset)}):
        fold_for_export(model)
        merge_duplicates(model)
    _require_older_forms(model, opset)
    _unshare_joined_constants(model)
    for node in _standard_nodes(model):
        _respell(node, opset)
    for name, value in list(model.graph.initializers.items()):
        if not value.uses() and not value.is_graph_output():
            del model.graph.initializers[name]
    tidy(model)
    model.opset_imports[""] = opset
    model.ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])


def _unshare_joined_constants(model: ir.Model) -> None:
    """OpenCV cannot read one constant into two Concats."""
    editor = Editor(model)
    for value in list(model.graph.initializers.values()):
        for node, index in [use for use in value.uses() if use.node.op_type == "Concat"][1:]:
            node.replace_input_with(index, editor.constant(np.asarray(constant(value))))


def _standard_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for node in model.graph.all_nodes() if not node.domain]


def _schema(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    exists = onnx.defs.has(node.op_type, opset, node.domain)
    return onnx.defs.get_schema(node.op_type, opset, node.domain) if exists else None


def _require_older_forms(model: ir.Model, opset: int) -> None:
    lacking: dict[tuple[int, str], list[str]] = {}
    for node in _standard_nodes(model):
        if lack := next(_lacks(node, opset), None):
            lowest = next((v for v in range(opset, OPSET) if not any(_lacks(node, v))), OPSET)
            lacking.setdefault((lowest, lack), []).append(str(node.name))
    if lacking:
        rows = [
            f"{lack} needs opset {lowest}: {plural(len(names), 'node')}, {first_few(names)}"
            for (lowest, lack), names in sorted(lacking.items(), reverse=True)
        ]
        raise UnsupportedError(
            f"opset {opset} cannot express this graph{listing(rows)}"
            f"The lowest that can is {argument('opset', max(lacking)[0])}."
        )


def _lacks(node: ir.Node, opset: int) -> Iterator[str]:
    op, old, new = node.op_type, _schema(node, opset), _schema(node, OPSET)
    if old is None or new is None:
        yield op
        return
    for name, value in attributes_of(node).items():
        if name not in old.attributes and not _was_implied(node, name, value, new):
            yield f"{op} with {name}={value}"
    for index, value in enumerate(node.inputs):
        name = new.inputs[min(index, len(new.inputs) - 1)].name
        if value is None:
            continue
        if index >= old.max_input:
            if name not in _ONCE_ATTRIBUTES or name not in old.attributes:
                yield f"{op} with {name}"
            elif constant(value) is None:
                yield f"{op} with {name} that depends on a size"
        elif value.dtype is not None and not _takes(old, index, value.dtype):
            yield f"{op} of {type_of(value)}"


def _was_implied(node: ir.Node, name: str, value: object, new: onnx.defs.OpSchema) -> bool:
    """Whether the operator did what this attribute asks for, before it had the attribute."""
    match node.op_type, name:
        case "RoiAlign", "coordinate_transformation_mode":
            return value == "output_half_pixel"
        case "Split", "num_outputs":  # An uneven split then fails.
            return True
        case "Reshape", "allowzero":  # So does a free size that turns out to be 0.
            shape = constant(node.inputs[1])
            return shape is None or bool(shape.all()) or not value
    default = new.attributes[name].default_value
    implied = onnx.helper.get_attribute_value(default) if default.name else None
    return value == (implied.decode() if isinstance(implied, bytes) else implied)


def _takes(schema: onnx.defs.OpSchema, index: int, dtype: ir.DataType) -> bool:
    formal = schema.inputs[min(index, len(schema.inputs) - 1)]
    return f"tensor({dtype.name.lower()})" in formal.types


def _respell(node: ir.Node, opset: int) -> None:
    old, new = _schema(node, opset), _schema(node, OPSET)
    assert old is not None and new is not None
    for name in set(node.attributes) - set(old.attributes):
        del node.attributes[name]
    for index in range(old.max_input, len(node.inputs)):
        if (numbers := constant(node.inputs[index])) is not None and numbers.size:
            node.attributes.add(ir.AttrInt64s(new.inputs[index].name, numbers.ravel().tolist()))
    node.resize_inputs(min(old.max_input, len(node.inputs)))


def _in_older_types(e: Editor, node: ir.Node, opset: int) -> Replacement:
    """If the older operator lacks the node's type, run it in a wider one that is exact."""
    old, data = _schema(node, opset), next(iter(node.inputs), None)
    if old is None or data is None or data.dtype is None or _takes(old, 0, data.dtype):
        return None
    own = type_of(data)
    for wider in map(np.dtype, _EXACT_STAND_INS):
        holds = np.can_cast(own, wider) and own.itemsize < wider.itemsize
        if holds and _takes(old, 0, ir.DataType.from_numpy(wider)) and len(node.outputs) == 1:
            inputs = [
                e.cast(value, wider) if value is not None and value.dtype == data.dtype else value
                for value in node.inputs
            ]
            result = getattr(e, node.op_type)(*inputs, **attributes_of(node))
            return e.cast(result, type_of(node.outputs[0]))
    return None


def _shape(e: Editor, node: ir.Node) -> Replacement:
    if not node.attributes:
        return None
    start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end", 2**31 - 1)
    return e.Slice(e.Shape(node.inputs[0]), [start], [end], [0])


def _layer_norm(e: Editor, node: ir.Node) -> Replacement:
    data, scale, *shift = operands(node)
    if node.attributes.get_int("axis", -1) != -1 or len(node.outputs) > 1:
        return None
    wide, last = e.cast(data, np.float32), [len(dims(data)) - 1]
    centred = e.Sub(wide, e.ReduceMean(wide, last))
    variance = e.ReduceMean(e.Pow(centred, np.float32(2)), last)
    deviation = e.Sqrt(e.Add(variance, np.float32(node.attributes.get_float("epsilon", 1e-5))))
    scaled = e.Mul(e.cast(e.Div(centred, deviation), type_of(data)), scale)
    return e.Add(scaled, *shift) if shift else scaled


def _triangle(e: Editor, node: ir.Node) -> Replacement:
    data, *offset = operands(node)
    rows, columns = (e.Range(0, e.Gather(e.Shape(data), axis), 1) for axis in (-2, -1))
    diagonals = e.Sub(columns, e.Unsqueeze(rows, [1]))
    beyond = e.Less if node.attributes.get_int("upper", 1) else e.Greater
    return e.Where(
        beyond(diagonals, offset[0] if offset else 0), e.constant(0, type_of(data)), data
    )


def _softmax(e: Editor, node: ir.Node) -> Replacement:
    """Before opset 13, it spans every axis from `axis` on, and that defaults to 1."""
    (data,), given = operands(node), node.attributes.get_int("axis")
    rank, softmax = len(dims(data)), getattr(e, node.op_type)
    if given == rank - 1:
        return None
    if given is None or given == -1:
        return [softmax(data, axis=rank - 1)]
    if not rank:
        raise UnsupportedError(
            f"{node.name} has an input of unknown rank, so it needs {argument('opset', 13)}."
        )
    order = list(range(rank))
    order[given], order[-1] = order[-1], order[given]
    return e.Transpose(softmax(e.Transpose(data, perm=order), axis=rank - 1), perm=order)


def _resize(e: Editor, node: ir.Node) -> Replacement:
    """Before opset 13, unused inputs must be given as empty tensors."""
    if None not in node.inputs:
        return None
    inputs = [np.zeros(0, np.float32) if value is None else value for value in node.inputs]
    return e.Resize(*inputs, **attributes_of(node))


def _or_equal(e: Editor, node: ir.Node) -> Replacement:
    strictly = getattr(e, node.op_type.removesuffix("OrEqual"))
    return e.Or(strictly(*node.inputs), e.Equal(*node.inputs))


def _gather_in_batches(e: Editor, node: ir.Node) -> Replacement:
    """Without `batch_dims`, each index has to begin with the number of its row."""
    data, indices = operands(node)
    if node.attributes.get_int("batch_dims") != 1 or not dims(indices):
        return None
    shape = e.Shape(indices)
    rows = e.Unsqueeze(e.Range(0, e.Gather(shape, 0), 1), list(range(1, len(dims(indices)))))
    rows = e.Expand(rows, e.Concat(e.Slice(shape, [0], [-1], [0]), [1], axis=0))
    return e.GatherND(data, e.Concat(rows, indices, axis=-1))


def _bounded_integers(e: Editor, node: ir.Node) -> Replacement:
    """Clip, Max and Min took only floating-point numbers, which do not hold every int64."""
    result, *bounds = node.inputs
    assert result is not None
    if result.dtype is None or ((own := type_of(result)).kind == "f" and own.itemsize < 8):
        return None
    if own.kind == "f" and node.op_type != "Clip":  # onnxruntime lacks only Clip for float64.
        return None
    wide = own if own.itemsize == 8 else np.dtype(np.int32)
    result = e.cast(result, wide)
    for index, bound in enumerate(bounds):
        if bound is not None:
            is_floor = node.op_type == "Max" or (node.op_type, index) == ("Clip", 0)
            bound = e.cast(bound, wide)
            result = e.Where((e.Less if is_floor else e.Greater)(result, bound), bound, result)
    return e.cast(result, own)


def _power(e: Editor, node: ir.Node) -> Replacement:
    """Base and exponent had to have the same type."""
    base, exponent = operands(node)
    if base.dtype == exponent.dtype:
        return None
    return e.cast(e.Pow(e.cast(base, np.float64), e.cast(exponent, np.float64)), type_of(base))


# The opset from which each can stay as it is.
_SPELT_OUT: dict[str, tuple[int, NodeRule]] = {
    "LayerNormalization": (17, _layer_norm),
    "Shape": (15, _shape),
    "Trilu": (14, _triangle),
    "LogSoftmax": (13, _softmax),
    "Resize": (13, _resize),
    "Softmax": (13, _softmax),
    "Clip": (12, _bounded_integers),
    "GatherND": (12, _gather_in_batches),
    "GreaterOrEqual": (12, _or_equal),
    "LessOrEqual": (12, _or_equal),
    "Max": (12, _bounded_integers),
    "Min": (12, _bounded_integers),
    "Pow": (12, _power),
}

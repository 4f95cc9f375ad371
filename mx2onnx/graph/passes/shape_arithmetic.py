"""Removing shape arithmetic that has no effect."""

import onnx_ir as ir

from mx2onnx.graph.passes.matching import constant, dims, made_by

_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
_BROADCASTING = ("Add", "Div", "Mul", "Sub", "Where")


def read_sizes_at_source(model: ir.Model) -> int:
    """Read each free size off the first value that has it, so that no layer runs just for that."""
    sources: dict[ir.SymbolicDim, tuple[ir.Value, int]] = {}

    def note(value: ir.Value) -> None:
        for axis, dim in enumerate(dims(value)):
            if isinstance(dim, ir.SymbolicDim) and dim.value is not None:
                sources.setdefault(dim, (value, axis))

    count = 0
    for value in model.graph.inputs:
        note(value)
    for node in model.graph:
        if node.op_type == "Shape":
            start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end")
            read = dims(node.inputs[0])[start:end]
            source = sources.get(read[0]) if len(read) == 1 else None  # type: ignore[arg-type]
            if source is not None and source[0] is not node.inputs[0]:
                value, axis = source
                node.replace_input_with(0, value)
                node.attributes.add(ir.AttrInt64("start", axis))
                node.attributes.add(ir.AttrInt64("end", axis + 1))
                count += 1
        for value in node.outputs:
            note(value)
    return count


def drop_redundant_reshapes(model: ir.Model) -> int:
    """Drop a run of reshapes that ends in the shape that it began with."""
    count = 0
    for node in model.graph:
        result = earlier = node.outputs[0]
        while not result.is_graph_output() and (step := made_by(earlier, *_RESHAPING)):
            assert step.inputs[0] is not None
            earlier = step.inputs[0]
            if dims(result) and dims(earlier) == dims(result) and result.uses():
                result.replace_all_uses_with(earlier)
                count += 1
    return count


def drop_redundant_broadcasts(model: ir.Model) -> int:
    """Do not expand a number to a shape that its reader would broadcast it to anyway."""
    count = 0
    for node in model.graph:
        if node.op_type not in _BROADCASTING:
            continue
        for index, operand in enumerate(node.inputs):
            others = [dims(other) for other in node.inputs if other is not operand]
            if dims(operand) and dims(operand) in others and (fill := _fill(operand, node)):
                node.replace_input_with(index, fill)
                count += 1
    return count


def _fill(value: ir.Value | None, reader: ir.Node) -> ir.Value | None:
    """The one number that `value` repeats. MXNet spells it `ones_like(x) * number`."""
    if (expand := made_by(value, "Expand")) and _is_number(expand.inputs[0]):
        return expand.inputs[0]
    product = made_by(value, "Mul")
    if product and _is_number(product.inputs[1]) and (fill := _fill(product.inputs[0], reader)):
        scaled = ir.node("Mul", [fill, product.inputs[1]])
        reader.prepend(scaled)
        return scaled.outputs[0]
    return None


def _is_number(value: ir.Value | None) -> bool:
    array = constant(value)
    return array is not None and array.ndim == 0

"""Types and symbolic shapes for a finished graph, which stores none."""

from collections.abc import Iterator
from contextlib import suppress

import onnx_ir as ir

from mx2onnx.errors import InputError
from mx2onnx.graph.passes.matching import dims
from mx2onnx.graph.shapes import Shapes

_SUBGRAPHS = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


def infer_shapes(model: ir.Model) -> None:
    """Start afresh from the inputs. What cannot be inferred stays unknown, and no rule fires."""
    shapes = Shapes(model.opset_imports)
    for value in model.graph.inputs:
        value.shape = shapes.shape(
            dim if isinstance(dim, int) else dim.value for dim in value.shape or ()
        )
    for node in model.graph:
        for value in node.outputs:
            value.shape = value.type = None
            value.metadata_props.clear()
        if not any(attribute.type in _SUBGRAPHS for attribute in node.attributes.values()):
            with suppress(InputError):
                shapes.infer(node)
        if node.op_type == "Slice" and node.outputs[0].shape is not None:
            node.outputs[0].shape = shapes.shape(_proven_sizes(node))


def _proven_sizes(slicing: ir.Node) -> Iterator[int | ir.SymbolicDim | None]:
    # The library takes x[:8] to have 8 rows, though a free size may be smaller.
    for whole, part in zip(dims(slicing.inputs[0]), dims(slicing.outputs[0]), strict=True):
        yield part if part == whole or (isinstance(part, int) and isinstance(whole, int)) else None

"""A hash of what ONNX nodes compute. Names and documentation do not count."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import onnx_ir as ir

_SEAL = "mx2onnx.digest"


def digest(
    inputs: Sequence[ir.Value], nodes: Iterable[ir.Node], outputs: Sequence[ir.Value]
) -> str:
    """The hash includes the contents of initializers, unless they are among the `inputs`."""
    state = hashlib.sha256()
    numbers: dict[ir.Value | None, int] = {None: 0}

    def add(*parts: object) -> None:
        state.update(repr(parts).encode())

    def add_tensor(tensor: ir.TensorProtocol) -> None:
        add(int(tensor.dtype), tensor.shape.numpy())
        state.update(tensor.tobytes())

    def number(value: ir.Value | None) -> int:
        if value not in numbers and value is not None and value.const_value is not None:
            add_tensor(value.const_value)
        return numbers.setdefault(value, len(numbers))

    def add_graph(
        inputs: Iterable[ir.Value], nodes: Iterable[ir.Node], outputs: Iterable[ir.Value]
    ) -> None:
        add([numbers.setdefault(value, len(numbers)) for value in inputs])
        for node in nodes:
            add(node.domain, node.op_type, list(map(number, node.inputs)))
            for name, attribute in sorted(node.attributes.items()):
                add(name)
                if attribute.type == ir.AttributeType.GRAPH:
                    add_graph(attribute.value.inputs, attribute.value, attribute.value.outputs)
                elif attribute.type == ir.AttributeType.TENSOR:
                    add_tensor(attribute.value)
                elif attribute.type == ir.AttributeType.FLOAT:
                    add(float(np.float32(attribute.value)))  # As a file holds it.
                else:
                    add(attribute.value)
            add([numbers.setdefault(value, len(numbers)) for value in node.outputs])
        add(list(map(number, outputs)))

    add_graph(inputs, nodes, outputs)
    return state.hexdigest()


def model_digest(model: ir.Model) -> str:
    return digest(model.graph.inputs, model.graph, model.graph.outputs)


def seal(model: ir.Model) -> None:
    """Store the model's hash in its metadata, so that later damage can be detected."""
    model.metadata_props[_SEAL] = model_digest(model)


def is_as_sealed(model: ir.Model) -> bool | None:
    """Whether the model still has the hash that `seal` stored, or None if it has none."""
    return model_digest(model) == known if (known := model.metadata_props.get(_SEAL)) else None

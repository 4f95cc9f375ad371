"""A graph replayed into the builder, so that gradients can be built onto it."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import IR_VERSION, Builder
from mx2onnx.graph.shapes import drop_inferred_shapes, plain_dims
from mx2onnx.graph.value import Dim, Value
from mx2onnx.training.autodiff.rules import RULES
from mx2onnx.version import __version__


class Tape(Builder):
    """The forward pass of `model`, which it consumes. Values keep their names, and gain shapes."""

    def __init__(self, model: ir.Model) -> None:
        graph = model.graph
        names = set(ir.convenience.create_value_mapping(graph))
        self.prefix = "grad"  # Of every new value's name.
        while any(name.startswith(self.prefix) for name in names):
            self.prefix += "_"
        super().__init__(self.prefix)
        self._names |= names
        self._opsets.update(model.opset_imports)
        self._sizes: dict[object, Value] = {}
        self._results: dict[ir.Value, Value] = {}
        self.weights = {
            name: self._weight(name, value) for name, value in list(graph.initializers.items())
        }
        self.inputs = {
            str(value.name): self._input(value)
            for value in graph.inputs
            if value.name not in self.weights
        }
        for value in self.inputs.values():
            self.dims(value)  # A free size is read from the input that names it.
        for node in graph:
            with self.scope(f"{self.prefix}/{node.name}"):
                if (result := self.rewrite(node)) is not None:
                    self._substitute(node.outputs[0], result)
                else:
                    self._replay(node)
        self.outputs = {str(value.name): self._output(value) for value in graph.outputs}
        self.forward = list(self._root)

    def rewrite(self, node: ir.Node) -> Value | None:
        """A subclass may build a replacement for the node, and return its first output."""
        return None

    def dim(self, value: Value, axis: int) -> Dim:
        """Each free size is read once, so that no tensor is kept for its shape alone."""
        if (size := value.sizes[value.axis(axis)]) is not None:
            return size
        assert value.shape is not None
        symbol = value.shape[axis]
        key = (value, axis) if value.shape.is_unknown_dim(axis) else symbol
        if key not in self._sizes:
            size_value = super().dim(value, axis)
            assert isinstance(size_value, Value)
            self._sizes[key] = size_value
        return self._sizes[key]

    def like(self, value: Value, other: Value) -> Value:
        """State that `value` has the shape of `other`."""
        return value if other.shape is None else self.declare(value, other.shape)

    def rename(self, value: Value, name: str) -> Value:
        """Name a new input or output. An inner value that has this name is renamed."""
        if name in self._names:
            holder = ir.convenience.create_value_mapping(self._root).get(name)
            if name in (*self.inputs, *self.weights, *self.outputs) or holder is None:
                raise InputError(f"the name {name} is needed, but the graph has taken it.")
            holder.name = self.unique(name)
        self._names.add(name)
        value.name = name
        return value

    def extract(self, name: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> ir.Model:
        """A model of the nodes between these values. A weight among the inputs is a default."""
        graph = ir.convenience.extract(self._root, inputs, outputs)
        graph.name = name
        for key in sorted(graph.initializers):  # They come in the order of a set.
            graph.register_initializer(graph.initializers.pop(key))
        model = ir.Model(
            graph, ir_version=IR_VERSION, producer_name="mx2onnx", producer_version=__version__
        )
        model.opset_imports[""] = self._opsets[""]
        RemoveUnusedNodesPass()(model)
        for domain in sorted({node.domain for node in graph.all_nodes()}):
            model.opset_imports[domain] = self._opsets[domain]
        needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", self.opset)])
        model.ir_version = max(IR_VERSION, needed)
        drop_inferred_shapes(graph, self.inputs.values())
        return model

    @property
    def opset(self) -> int:
        return self._opsets[""]

    def _weight(self, name: str, old: ir.Value) -> Value:
        assert old.const_value is not None
        value = Value(self, name)
        value.const_value, value.doc_string = old.const_value, old.doc_string
        value.dtype, value.shape = old.const_value.dtype, ir.Shape(old.const_value.shape.numpy())
        self._root.register_initializer(value)
        self._substitute(old, value)
        return value

    def _input(self, old: ir.Value) -> Value:
        if old.shape is None or not isinstance(old.type, ir.TensorType):
            raise InputError(f"the input {old.name} must be a tensor with a known type and rank.")
        value = self.declare(Value(self, str(old.name)), _declared_dims(old))
        value.dtype = old.type.dtype
        self._root.inputs.append(value)
        self._substitute(old, value)
        return value

    def _replay(self, node: ir.Node) -> None:
        if lost := [str(v.name) for v in node.inputs if not isinstance(v, Value | None)]:
            raise InputError(f"the graph is damaged: nothing computes {', '.join(lost)}.")
        rule = None if node.domain else RULES.get(node.op_type)
        outputs = [Value(self, old.name or self._spare_name()) for old in node.outputs]
        while rule and len(outputs) < rule.outputs:
            outputs.append(Value(self, self._spare_name()))
        copy = ir.Node(
            node.domain,
            node.op_type,
            node.inputs,
            list(node.attributes.values()),
            outputs=outputs,
            name=node.name,
            doc_string=node.doc_string,
        )
        self._root.append(copy)
        if node.op_type == "Constant":
            outputs[0].const_value = ir.convenience.get_const_tensor(outputs[0])
        for value in _subgraph_interfaces([copy]):  # Inference needs named sizes.
            value.shape = value.shape and self._shapes.shape(_declared_dims(value))
        # The model may be right where inference is not, and then the stored shapes serve.
        with contextlib.suppress(InputError):
            self._shapes.infer(copy)
        for old, value in zip(node.outputs, outputs, strict=False):
            value.type = value.type or old.type
            if value.shape is None and old.shape is not None:
                self.declare(value, _declared_dims(old))
            self._substitute(old, value)

    def _spare_name(self) -> str:
        return self.unique(f"{self._scope}/output")

    def _substitute(self, old: ir.Value, value: Value) -> None:
        self._results[old] = value
        for node, index in old.uses():
            node.replace_input_with(index, value)

    def _output(self, old: ir.Value) -> Value:
        if (value := self._results.get(old)) is None:
            raise InputError(f"the graph is damaged: nothing computes {old.name}.")
        if old.shape is not None and value.shape is not None and value.rank == len(old.shape):
            # The model may know that a size is an input's where inference does not.
            pairs = zip(_declared_dims(old), value.shape, strict=True)
            named = {d for x in self.inputs.values() for d in plain_dims(x) if isinstance(d, str)}
            self.declare(
                value, [a if a in named and not isinstance(b, int) else b for a, b in pairs]
            )
        return value


def _subgraph_interfaces(nodes: Iterable[ir.Node]) -> Iterator[ir.Value]:
    """The inputs and outputs of the nodes' subgraphs, at any depth."""
    for node in nodes:
        for attribute in node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH:
                body = attribute.as_graph()
                yield from (*body.inputs, *body.outputs, *_subgraph_interfaces(body))


def _declared_dims(value: ir.Value) -> list[int | str | None]:
    """Exporters also write an unknown size as -1 or "?", and two of those need not be equal."""
    return [
        dim if (dim >= 0 if isinstance(dim, int) else dim not in ("", "?", "None")) else None
        for dim in plain_dims(value)
    ]


def by_name(values: Mapping[str, Value], names: Iterable[str], kind: str) -> list[Value]:
    if unknown := [name for name in names if name not in values]:
        raise InputError(
            f"the graph has no {kind} {', '.join(unknown)}. Its {kind}s are: {', '.join(values)}."
        )
    return [values[name] for name in names]

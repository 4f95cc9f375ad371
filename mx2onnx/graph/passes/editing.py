"""Adding and replacing nodes in a finished graph, with types and shapes inferred on the way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir
from onnx_ir.passes import common as passes

from mx2onnx.arrays import Array, DType
from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.shapes import Shapes, drop_inferred_shapes

# What takes the place of a node's outputs, or None to keep the node.
Replacement: TypeAlias = ir.Value | Sequence[ir.Value] | None
NodeRule: TypeAlias = Callable[["Editor", ir.Node], Replacement]
ANY = "*"  # In a table of rules, the key for every operator that has no rule of its own.


class Editor:
    """`e.Add(x, y)` adds a node. Operands that are not values become initializers.

    The node goes before the one that is being visited, or else at the end of the graph.
    """

    def __init__(self, model: ir.Model) -> None:
        self._root, self._shapes = model.graph, Shapes(model.opset_imports)
        self._site: ir.Node | None = None
        self._serial = len(model.graph.initializers)

    def __getattr__(self, op: str) -> Callable[..., ir.Value]:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *given, **attributes: self.add(op, given, attributes).outputs[0]

    def add(
        self,
        op: str,
        given: Sequence[Any],
        attributes: Mapping[str, Any],
        outputs: int = 1,
        domain: str = "",
    ) -> ir.Node:
        inputs = [x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in given]
        node = ir.node(op, inputs, attributes, num_outputs=outputs, domain=domain)
        if self._site is None:
            self._root.append(node)
        else:
            node.name = f"{self._site.name}/{op}"
            self._site.prepend(node)
        self._shapes.infer_again(node)
        return node

    def constant(self, data: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> ir.Value:
        array: Array = np.asarray(data, dtype, order="C")
        while (name := f"constant_{self._serial}") in self._root.initializers:
            self._serial += 1
        self._serial += 1
        tensor = ir.Tensor(array, name=name)
        value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
        self._root.register_initializer(value)
        return value

    def cast(self, value: ir.Value, dtype: npt.DTypeLike) -> ir.Value:
        to = ir.DataType.from_numpy(np.dtype(dtype))
        return value if value.dtype == to else self.Cast(value, to=int(to))

    def visit(self) -> Iterator[ir.Node]:
        """Each node once its results are inferred. Those added meanwhile are not visited."""
        for node in self._shapes.walk(self._root):
            self._site = node
            yield node

    def replace(self, node: ir.Node, results: Sequence[ir.Value]) -> None:
        for old, new in zip(node.outputs, results, strict=False):
            if old.is_graph_output():
                new = self.Identity(new)
                new.name, new.type, new.shape = old.name, old.type, old.shape
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        assert node.graph is not None
        weights = {value for value in operands(node) if value.is_initializer()}
        node.graph.remove(node, safe=True)
        for value in weights:  # At once, or each step of a folded chain would hold a copy.
            if not value.uses() and not value.is_graph_output():
                self._root.initializers.pop(str(value.name), None)


def edit(model: ir.Model, *tables: Mapping[str, NodeRule]) -> int:
    """Apply to each node the first of its operator's rules that replaces it, and count those."""
    editor, count = Editor(model), 0
    for node in editor.visit():
        rules = (table.get(node.op_type, table.get(ANY)) for table in tables)
        for rule in filter(None, rules):
            if (found := rule(editor, node)) is not None:
                editor.replace(node, [found] if isinstance(found, ir.Value) else found)
                count += 1
                break
    passes.RemoveUnusedNodesPass()(model)
    return count


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def attributes_of(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def type_of(value: ir.Value) -> DType:
    if value.dtype is None:
        raise UnsupportedError(f"the type of {value.name} cannot be inferred.")
    return value.dtype.numpy()


def fixed_shape(value: ir.Value | None) -> tuple[int, ...] | None:
    is_fixed = value is not None and value.shape is not None and value.shape.is_static()
    return value.shape.numpy() if is_fixed else None  # type: ignore[union-attr]


def upstream(value: ir.Value | None, operator: str) -> ir.Node | None:
    """The nearest node of this kind that `value` is computed from."""
    queue = [node] if value is not None and (node := value.producer()) else []
    seen = set(queue)
    for node in queue:
        if node.op_type == operator:
            return node
        queue += [earlier for earlier in node.predecessors() if earlier not in seen]
        seen.update(node.predecessors())
    return None


def drop_output_identities(graph: ir.Graph) -> None:
    """Where an output is only a copy of an inner value, make that value the output."""
    for index, output in enumerate(graph.outputs):
        last = output.producer()
        if last is not None and last.op_type == "Identity" and not output.uses():
            (value,) = operands(last)
            if value.graph is graph and value.producer() and not value.is_graph_output():
                value.name, value.type, value.shape = output.name, output.type, output.shape
                graph.outputs[index] = value
                graph.remove(last, safe=True)


def tidy(model: ir.Model) -> None:
    """Prepare an edited model for saving: unique names, and no inferred shapes."""
    passes.RemoveUnusedOpsetsPass()(model)
    drop_output_identities(model.graph)
    drop_inferred_shapes(model.graph)
    passes.NameFixPass()(model)

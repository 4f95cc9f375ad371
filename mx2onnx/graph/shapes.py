"""Inferring types and symbolic shapes. This is the only user of onnx-shape-inference."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import onnx_ir as ir
import onnx_shape_inference as inference

from mx2onnx.errors import InputError

_LONGEST_SHAPE = 256
_BROADCASTING = frozenset(
    """Add And Div Equal Expand Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Or Pow Sub
    Sum Where Xor""".split()  # noqa: SIM905
)


class _Context(inference.ShapeInferenceContext):  # type: ignore[misc]
    def set_symbolic_value(self, value: ir.Value, data: list[int | ir.SymbolicDim]) -> None:
        # The library computes as on a flat list of integers, whatever the rank and the type.
        is_flat = value.shape is not None and len(value.shape) <= 1
        if is_flat and value.dtype in (ir.DataType.INT32, ir.DataType.INT64):
            super().set_symbolic_value(value, data)


class Shapes:
    """The inference for one graph, with corrections where the library assumes too much."""

    def __init__(self, opsets: Mapping[str, int]) -> None:
        inference.registry.collect()
        self._context = _Context(opsets, policy="override")

    def shape(self, dims: Iterable[int | str | ir.SymbolicDim | None]) -> ir.Shape:
        """A shape in which each None is a size of its own."""
        return ir.Shape([self._context.new_symbolic_dim() if dim is None else dim for dim in dims])

    def symbol(self, size: ir.Value) -> int | ir.SymbolicDim | None:
        """What is known of the number that a one-element tensor holds."""
        known = self._context.get_symbolic_value(size)
        return known[0] if known else None

    def infer(self, node: ir.Node) -> None:
        if node.op_type == "Concat" and self._join_long_vectors(node):
            return
        version = self._context.get_opset_version(node.domain)
        rule = inference.registry.get(node.domain, node.op_type, version)
        if rule is None:
            return
        try:
            rule(self._context, node)
        except (inference.ShapeInferenceError, inference.OpUsageError) as error:
            shapes = ", ".join(str(value.shape) for value in node.inputs if value is not None)
            raise InputError(f"the shapes {shapes} do not fit: {error.message}") from None
        if node.op_type in _BROADCASTING:
            self._forget_guessed_sizes(node)
        elif node.op_type == "Slice":
            self._forget_assumed_bounds(node)
        elif node.op_type == "Loop":
            self._forget_assumed_steps(node)
        for value in node.outputs:
            # A size whose free factors cancel, as in 6*b/b, comes back as the symbol "6".
            if value.shape is not None and not value.shape.is_static():
                value.shape = ir.Shape(
                    [int(str(dim)) if str(dim).isdecimal() else dim for dim in value.shape]
                )

    def walk(self, root: ir.Graph) -> Iterator[ir.Node]:
        """Infer a finished graph afresh from its inputs, and yield each node once that is done.

        A node comes after those of its subgraphs. What cannot be inferred stays unknown.
        """
        named = {dim for value in root.inputs for dim in plain_dims(value) if isinstance(dim, str)}
        self._context.reserve_symbol_names(named)
        return self._walk(root, named)

    def _walk(self, graph: ir.Graph, named: Collection[str]) -> Iterator[ir.Node]:
        for value in graph.inputs:
            if value.shape is not None:
                value.shape = self.shape(_only(named, value))
        for node in graph:
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.GRAPH:
                    yield from self._walk(attribute.as_graph(), named)
            self.infer_again(node, named)
            yield node

    def infer_again(self, node: ir.Node, named: Collection[str] = ()) -> None:
        """Infer a node of a finished graph. A graph's output keeps its fixed and `named` sizes."""
        declared = {
            value: (value.type, None if value.shape is None else _only(named, value))
            for value in node.outputs
            if value.is_graph_output()
        }
        for value in node.outputs:
            value.shape = value.type = None
            value.metadata_props.clear()
        with suppress(InputError):
            self.infer(node)
        if node.op_type == "Slice":
            self._forget_free_bounds(node)
        for value, (kind, sizes) in declared.items():
            value.type = kind or value.type
            if sizes is None:
                continue
            if value.shape is not None and len(value.shape) == len(sizes):
                pairs = zip(plain_dims(value), sizes, strict=True)
                sizes = [new if isinstance(new, int) or old is None else old for new, old in pairs]
            value.shape = self.shape(sizes)

    def _join_long_vectors(self, node: ir.Node) -> bool:
        # The library takes any vector for a shape and makes a symbol for each of its elements,
        # which takes minutes for an RNN's flat weights.
        parts = [value for value in node.inputs if value is not None]
        lengths = [part.shape[0] for part in parts if part.shape and len(part.shape) == 1]
        fixed = [length for length in lengths if isinstance(length, int)]
        if len(lengths) < len(parts) or sum(fixed) <= _LONGEST_SHAPE:
            return False
        node.outputs[0].type = parts[0].type
        node.outputs[0].shape = self.shape([sum(fixed) if len(fixed) == len(parts) else None])
        return True

    def _forget_assumed_bounds(self, node: ir.Node) -> None:
        # The library takes x[:8] to have 8 rows, though a free size may be smaller.
        data, result = node.inputs[0], node.outputs[0]
        if data is not None and data.shape is not None and result.shape is not None:
            result.shape = self.shape(
                None if isinstance(part, int) and not isinstance(whole, int) else part
                for whole, part in zip(data.shape, result.shape, strict=True)
            )

    def _forget_free_bounds(self, node: ir.Node) -> None:
        # The library takes x[:n] to have n rows. A rewrite must not rely on that.
        data, result = node.inputs[0], node.outputs[0]
        if data is not None and data.shape is not None and result.shape is not None:
            result.shape = self.shape(
                part if isinstance(part, int) or part == whole else None
                for whole, part in zip(data.shape, result.shape, strict=True)
            )

    def _forget_assumed_steps(self, node: ir.Node) -> None:
        # The library takes a loop to run all of its steps, and a state to keep its first shape.
        states = list(node.attributes["body"].as_graph().inputs)[2:]
        for state, result in zip(states, node.outputs, strict=False):
            if state.shape is not None and not state.shape.is_static():
                result.shape = self.shape(d if isinstance(d, int) else None for d in state.shape)
        for stacked in node.outputs[len(states) :] if node.inputs[1] is not None else ():
            if stacked.shape is not None:
                stacked.shape = self.shape([None, *stacked.shape[1:]])

    def _forget_guessed_sizes(self, node: ir.Node) -> None:
        # Where two different free sizes meet, the library takes the first, but it might be the 1.
        result = node.outputs[0]
        shapes = [list(value.shape or ()) for value in node.inputs if value is not None]
        if node.op_type == "Expand" and node.inputs[1] is not None:
            shapes[1] = self._context.get_symbolic_value(node.inputs[1]) or []
        if result.shape is None or len(shapes) < 2:
            return
        dims: list[int | ir.SymbolicDim | None] = list(result.shape)
        for axis in range(-len(dims), 0):
            met = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
            if len(met) > 1 and not isinstance(dims[axis], int):
                dims[axis] = None
        if any(dim is None for dim in dims):
            result.shape = self.shape(dims)


def infer_shapes(model: ir.Model) -> None:
    for _ in Shapes(model.opset_imports).walk(model.graph):
        pass


def drop_inferred_shapes(root: ir.Graph, inputs: Iterable[ir.Value] | None = None) -> None:
    """Keep shapes only on inputs and outputs, and only the names that `inputs` give their sizes.

    onnxruntime trusts stored shapes when it reuses buffers, so it should infer its own.
    """
    named = {dim for v in (root.inputs if inputs is None else inputs) for dim in plain_dims(v)}
    for graph in (root, *root.subgraphs()):
        for value in (*graph.inputs, *graph.outputs):
            value.metadata_props.clear()
            if value.shape is not None:
                value.shape = ir.Shape(_only(named if graph is root else (), value))
        for node in graph:
            for value in node.outputs:
                value.metadata_props.clear()
                if not value.is_graph_output():
                    value.shape = value.type = None


def plain_dims(value: ir.Value) -> list[int | str | None]:
    """Each size as a number, a name, or None if it has neither."""
    return [dim if isinstance(dim, int) else dim.value for dim in value.shape or ()]


def _only(names: Collection[object], value: ir.Value) -> list[int | str | None]:
    return [dim if isinstance(dim, int) or dim in names else None for dim in plain_dims(value)]

"""The graph builder: it names values, makes constants, and knows each value's type and shape."""

import functools
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from mx2onnx.arrays import Array, DType
from mx2onnx.errors import InputError, warn
from mx2onnx.graph.kernels import KERNEL_TYPES, kernel_type
from mx2onnx.graph.shapes import Shapes, drop_inferred_shapes
from mx2onnx.graph.value import Dim, Value
from mx2onnx.version import __version__

# onnx's own defaults are newer than onnxruntime loads.
OPSET = 18
IR_VERSION = 8

# A number takes the type of the value that it meets; a sequence of sizes is an int64 vector.
Operand: TypeAlias = Value | float | Array | Sequence[Dim] | None
# A string names a free size. None is a free size without a name.
ShapeLike: TypeAlias = Iterable[int | str | ir.SymbolicDim | None]


class Builder:
    """`g.Add(x, 1)` adds a standard ONNX node and returns its output; `g.node` gives several."""

    def __init__(self, name: str = "model") -> None:
        self._opsets = {"": OPSET, "com.microsoft": 1}
        self._shapes = Shapes(self._opsets)
        self._root = self._graph = ir.Graph([], [], nodes=[], name=name)
        self._memo: ChainMap[object, Value] = ChainMap()
        self._names: set[str] = set()
        self._serial = itertools.count()
        self._scope = name
        self._narrowed: set[tuple[str, DType, DType]] = set()

    @property
    def stand_ins(self) -> set[DType]:
        """The narrower types that nodes run in because onnxruntime lacks a wider kernel."""
        return {stand_in for _, _, stand_in in self._narrowed}

    # Where values come from.

    def input(self, name: str, dtype: npt.DTypeLike, shape: ShapeLike) -> Value:
        """Add an input to the graph, or to the subgraph that is open."""
        value = self.declare(Value(self, self.unique(name)), shape, dtype)
        self._graph.inputs.append(value)
        return value

    def weight(self, name: str, array: Array) -> Value:
        """The initializer of this name, made on first use."""
        known = self._root.initializers.get(name)
        if isinstance(known, Value):
            return known
        value = self.declare(Value(self, self.unique(name)), array.shape, array.dtype)
        value.const_value = ir.Tensor(array, name=value.name)
        self._root.register_initializer(value)
        return value

    def constant(self, data: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Value:
        with np.errstate(over="ignore"):  # A mask value such as -1e18 is -inf in float16.
            array = np.asarray(data) if dtype is None else np.asarray(data).astype(dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._memo:
            tensor = ir.Tensor(array)
            self._memo[key] = self._append("Constant", [], {"value": tensor}, 1)[0]
            self._memo[key].const_value = tensor
        return self._memo[key]

    # Nodes.

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attrs: self.node(op, *operands, **attrs)[0]

    def node(self, op: str, *operands: Operand, outputs: int = 1, **attrs: Any) -> list[Value]:
        """Add a standard node, casting around it if onnxruntime has no kernel for its type."""
        input_types, output_types = _type_variables(op, len(operands), outputs)
        bound: dict[str, DType] = {}
        for variable, operand in zip(input_types, operands, strict=True):
            if (
                isinstance(operand, Value)
                and op not in ("If", "Loop", "Scan")
                and bound.setdefault(variable, operand.np_type) != operand.np_type
            ):
                raise InputError(f"its inputs mix {bound[variable]} and {operand.np_type}")
        if op == "Pow":  # The exponent has a type of its own, but a number should match the base.
            bound.setdefault(input_types[1], bound.get(input_types[0], np.dtype("f4")))
        inputs = [
            self._as_value(operand, bound.get(variable))
            for variable, operand in zip(input_types, operands, strict=True)
        ]
        main = input_types[op == "Where"] if op in KERNEL_TYPES else None
        if main not in bound or (stand_in := kernel_type(op, bound[main])) == bound[main]:
            return self._append(op, inputs, attrs, outputs)

        if not np.can_cast(bound[main], stand_in):
            self._narrowed.add((op, bound[main], stand_in))
        inputs = [
            self.cast(value, stand_in) if value is not None and variable == main else value
            for variable, value in zip(input_types, inputs, strict=True)
        ]
        results = self._append(op, inputs, attrs, outputs)
        return [
            self.cast(value, bound[main]) if variable == main else value
            for variable, value in zip(output_types, results, strict=True)
        ]

    def contrib(self, op: str, *operands: Operand, outputs: int = 1, **attrs: Any) -> list[Value]:
        """Add one of onnxruntime's own operators. The caller declares what comes out."""
        inputs = [self._as_value(operand, None) for operand in operands]
        return self._append(op, inputs, attrs, outputs, "com.microsoft")

    def cast(self, value: Value, dtype: npt.DTypeLike) -> Value:
        if value.np_type == dtype:
            return value
        return self.Cast(value, to=int(ir.DataType.from_numpy(np.dtype(dtype))))

    def declare(self, value: Value, shape: ShapeLike, dtype: npt.DTypeLike | None = None) -> Value:
        """State what inference cannot know about a value."""
        value.shape = self._shapes.shape(shape)
        if dtype is not None:
            value.dtype = ir.DataType.from_numpy(np.dtype(dtype))
        return value

    # Sizes, which stay symbolic unless they are fixed.

    def dim(self, value: Value, axis: int) -> Dim:
        axis = value.axis(axis)
        if (size := value.sizes[axis]) is not None:
            return size
        if (value, axis) not in self._memo:
            self._memo[value, axis] = self.Shape(value, start=axis, end=axis + 1)
        return self._memo[value, axis]

    def dims(self, value: Value) -> list[Dim]:
        return [self.dim(value, axis) for axis in range(value.rank)]

    def same_size(self, one: Dim, other: Dim) -> bool:
        """Whether these are known to be equal at every size of the inputs."""
        a, b = (self._shapes.symbol(d) if isinstance(d, Value) else d for d in (one, other))
        return one is other or (a is not None and a == b)

    def vector(self, dims: Sequence[Dim]) -> Value:
        if all(not isinstance(dim, Value) for dim in dims):
            return self.constant(np.array(dims, np.int64))
        parts = [dim if isinstance(dim, Value) else self.vector([dim]) for dim in dims]
        return parts[0] if len(parts) == 1 else self.Concat(*parts, axis=0)

    def scalar(self, dim: Dim | float, dtype: npt.DTypeLike = np.int64) -> Value:
        if isinstance(dim, Value):
            return self.cast(self.Squeeze(dim, [0]), dtype)
        return self.constant(dim, dtype)

    def reshape(self, value: Value, dims: Sequence[Dim]) -> Value:
        """Reshape to exactly these sizes, of which one may be -1. A 0 is a size, not a copy."""
        has_rest = any(not isinstance(dim, Value) and dim == -1 for dim in dims)
        return self.Reshape(value, dims, allowzero=None if has_rest else 1)

    def full(self, dims: Sequence[Dim], fill: float, dtype: npt.DTypeLike) -> Value:
        return self.Expand(self.constant(fill, dtype), dims)

    def arange(self, size: Dim) -> Value:
        """0, 1, ..., size - 1 as int64."""
        steps = self.Range(0, self.scalar(size), 1)
        return self.declare(steps, [self._shapes.symbol(size) if isinstance(size, Value) else size])

    # Names and structure.

    def unique(self, name: str) -> str:
        while name in self._names:
            name = f"{name}#{next(self._serial)}"
        self._names.add(name)
        return name

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Name the nodes made inside after `name`, so that a viewer shows where they came from."""
        outer, self._scope = self._scope, name
        try:
            yield
        finally:
            self._scope = outer

    def subgraph(self, body: Callable[[], Sequence[Value]]) -> ir.Graph:
        """The graph that `body` builds, for If, Loop or Scan. It may read the values around it."""
        outer = self._graph, self._memo
        self._graph = ir.Graph([], [], nodes=[], name=self.unique(f"{self._scope}/body"))
        self._memo = self._memo.new_child()
        try:
            self._graph.outputs.extend([self.Identity(value) for value in body()])
            return self._graph
        finally:
            self._graph, self._memo = outer

    def model(self, outputs: Mapping[str, Value]) -> ir.Model:
        """Finish the graph. Nothing can be added afterwards."""
        for name, value in outputs.items():
            if value.name != name or value.producer() is None:
                producer = value.producer()
                if producer is None or producer.op_type == "Constant" or value.is_graph_output():
                    value = self.Identity(value)
                value.name = self.unique(name)
            self._root.outputs.append(value)
        model = ir.Model(
            self._root, ir_version=IR_VERSION, producer_name="mx2onnx", producer_version=__version__
        )
        RemoveUnusedNodesPass()(model)
        domains = {"", *(node.domain for node in self._root.all_nodes())}
        model.opset_imports.update({domain: self._opsets[domain] for domain in sorted(domains)})
        drop_inferred_shapes(self._root)
        for op, dtype, stand_in in sorted(self._narrowed, key=str):
            warn(f"onnxruntime has no {op} for {dtype}: it runs in {stand_in}, losing precision.")
        return model

    def _as_value(self, operand: Operand, dtype: DType | None) -> Value | None:
        if operand is None or isinstance(operand, Value):
            return operand
        if isinstance(operand, Sequence):
            return self.vector(operand)
        if dtype is None and type(operand) is float:
            dtype = np.dtype(np.float32)
        return self.constant(operand, dtype)

    def _append(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attrs: Mapping[str, Any],
        outputs: int,
        domain: str = "",
    ) -> list[Value]:
        name = f"{self._scope}/{op}_{next(self._serial)}"
        results = [Value(self, f"{name}:{index}") for index in range(outputs)]
        given = {key: value for key, value in attrs.items() if value is not None}
        attributes = ir.convenience.convert_attributes(given)
        node = ir.Node(domain, op, inputs, attributes, outputs=results, name=name)
        self._graph.append(node)
        if not domain:
            self._shapes.infer(node)
        return results


@functools.cache
def _type_variables(op: str, inputs: int, outputs: int) -> tuple[list[str], list[str]]:
    """The schema's type variable, such as T, for each input and output."""
    schema = onnx.defs.get_schema(op, OPSET)
    return (
        [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in range(inputs)],
        [schema.outputs[min(i, len(schema.outputs) - 1)].type_str for i in range(outputs)],
    )

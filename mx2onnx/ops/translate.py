"""Sending a whole symbol through the registry."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mx2onnx.errors import (
    Give,
    InputError,
    UnsupportedError,
    UnsupportedOperatorError,
    argument,
    call,
    first_few,
    listing,
    plural,
)
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.training_marks import FIXED
from mx2onnx.graph.value import Value
from mx2onnx.ops.inference.open_sizes import Axis, OpenShape, settle_open_sizes
from mx2onnx.ops.registry import (
    NUMPY_SHAPES,
    REGISTRY,
    SUBGRAPHS,
    attributes_of,
    inputs_read,
    operator_name,
)
from mx2onnx.ops.size_formulas import compute, require
from mx2onnx.ops.tails import plain_kernels
from mx2onnx.source.old_operators import float_for
from mx2onnx.source.size_formulas import conditions, formulas, size_inputs, with_values
from mx2onnx.source.symbol import Node, Port, Symbol


class Translated(dict[Port, Value]):
    """The value of each output of each node."""

    def __init__(self, values: Mapping[Port, Value]) -> None:
        super().__init__(values)
        self.subgraphs: dict[Node, list[Subgraph]] = {}

    def __missing__(self, port: Port) -> Value:
        raise UnsupportedError(
            f"output {port.output} of {port.node.op} node {port.node.name} has no translation."
        )


@dataclass(frozen=True)
class Subgraph:
    """A branch or loop body. Calling it translates it, on inputs in MXNet's order."""

    g: Builder
    symbol: Symbol
    translations: list[Translated] = field(default_factory=list)  # One for each call.

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        variables = self.symbol.variables()
        if len(variables) != len(inputs):
            raise InputError(f"its subgraph has {len(variables)} inputs, but gets {len(inputs)}")
        bound = dict(zip(variables, inputs, strict=True))
        self.translations.append(values := translate_ports(self.g, self.symbol, bound.__getitem__))
        return [values[head] for head in self.symbol.heads]


def translate_ports(g: Builder, symbol: Symbol, bind: Callable[[Node], Value]) -> Translated:
    """Add `symbol` to the graph, and return every node's outputs. `bind` gives a variable's."""
    variables = {node: bind(node) for node in symbol.nodes(inputs_read) if node.is_variable}
    for node, value in variables.items():
        if _is_fixed(node) and value.is_initializer():
            value.doc_string = FIXED
    open_shapes = settle_open_sizes(symbol, variables)
    kernels = plain_kernels(symbol)
    values = Translated({Port(node): value for node, value in variables.items()})

    def needed(node: Node) -> list[Port]:
        sizes = open_shapes.get(node, ())
        return inputs_read(node) + [size.port for size in sizes if isinstance(size, Axis)]

    for node in symbol.nodes(needed):
        if node.is_variable:
            continue
        inputs = [values[port] for port in inputs_read(node)]
        try:
            if node in open_shapes:
                results = [_translate_open(g, node, open_shapes[node], values)]
            elif node in kernels and _is_one_narrow_float(inputs):
                with g.scope(node.name):
                    results = g.node(kernels[node], *inputs)
            else:
                bodies = values.subgraphs[node] = [Subgraph(g, each) for each in node.subgraphs]
                results = translate_node(g, node, inputs, symbol.numpy_shapes, bodies)
        except InputError as error:
            raise type(error)(f"{node.op} node {node.name}: {error}") from None
        except (ArithmeticError, LookupError, ValueError) as error:
            shapes = ", ".join(str(value.shape) for value in inputs)
            raise InputError(
                f"{node.op} node {node.name}: its attributes do not fit its inputs {shapes} "
                f"({type(error).__name__}: {error})"
            ) from error
        values.update({Port(node, output): value for output, value in enumerate(results)})
    return values


def _is_fixed(variable: Node) -> bool:
    """A Gluon constant, or a weight whose learning rate is multiplied by 0."""
    constant = variable.attrs.get("__init__", "").startswith("Constant_")
    return constant or variable.attrs.get("__lr_mult__") in ("0", "0.0")


def _is_one_narrow_float(inputs: Sequence[Value]) -> bool:
    return len(inputs) == 1 and inputs[0].np_type in (np.float16, np.float32)


def _translate_open(
    g: Builder, node: Node, shape: OpenShape, values: Mapping[Port, Value]
) -> Value:
    """Fill one element, and stretch it to the shape that the nodes around it settle."""
    element = replace(node, attrs=node.attrs | {"shape": "(1,)"})
    (value,) = translate_node(g, element, [], numpy_shapes=False)
    with g.scope(node.name):
        return g.Expand(
            value,
            [
                size if isinstance(size, int) else g.dim(values[size.port], size.axis)
                for size in shape
            ],
        )


def translate_node(
    g: Builder,
    node: Node,
    inputs: list[Value],
    numpy_shapes: bool,
    subgraphs: Sequence[Subgraph] = (),
) -> list[Value]:
    translation = REGISTRY.get(operator_name(node))
    if translation is None:
        raise UnsupportedError("this operator has no translation")
    inputs, plain, computed = _with_formulas_computed(g, node, inputs)
    keywords = translation.keywords(attributes_of(plain), computed)
    if SUBGRAPHS in translation.signature.parameters:
        keywords[SUBGRAPHS] = subgraphs
    if NUMPY_SHAPES in translation.signature.parameters:
        keywords[NUMPY_SHAPES] = numpy_shapes
    try:
        translation.signature.bind(g, *inputs, **keywords)
    except TypeError:
        raise InputError(f"it cannot take {plural(len(inputs), 'input')}") from None
    with g.scope(node.name):
        if node.floats_integers:
            inputs = [g.cast(value, float_for(value.np_type)) for value in inputs]
        result = translation.function(g, *inputs, **keywords)
        outputs = [result] if isinstance(result, Value) else list(result)
        if numpy_shapes or node.op.startswith("_np"):
            return outputs
        return [g.reshape(value, [1]) if value.rank == 0 else value for value in outputs]


def _with_formulas_computed(
    g: Builder, node: Node, inputs: list[Value]
) -> tuple[list[Value], Node, dict[str, Any]]:
    """The operator's own inputs, the node with its fixed attributes, and the other attributes."""
    if not (count := len(size_inputs(node))):
        return inputs, node, {}
    inputs, sized = inputs[:-count], inputs[-count:]
    with g.scope(node.name):
        values = {name: compute(g, formula, sized) for name, formula in formulas(node).items()}
        inputs[:1] = [require(g, first, conditions(node), sized) for first in inputs[:1]]
    computed = {
        name: value
        for name, value in values.items()
        if any(isinstance(each, Value) for each in (value if type(value) is tuple else [value]))
    }
    fixed = {name: value for name, value in values.items() if name not in computed}
    return inputs, with_values(node, fixed), computed


def untranslatable(symbol: Symbol) -> dict[str, list[str]]:
    """Each operator or attribute that has no translation, with the nodes that use it."""
    problems: dict[str, list[str]] = defaultdict(list)
    for node in operator_nodes(symbol):
        translation = REGISTRY.get(operator_name(node))
        if translation is None:
            custom = f" (op_type={node.attrs.get('op_type')})" if node.op == "Custom" else ""
            problems[node.op + custom].append(node.name)
            continue
        try:
            translation.keywords(attributes_of(with_values(node, {})), formulas(node))
        except InputError as error:
            problems[f"{node.op} ({error})"].append(node.name)
    return dict(problems)


def untranslatable_rows(problems: Mapping[str, list[str]]) -> list[str]:
    width = max(map(len, problems), default=0)
    return [
        f"{problem:{width}}  {plural(len(names), 'node')}: {first_few(names)}"
        for problem, names in problems.items()
    ]


def require_translatable(symbol: Symbol, origin: str) -> None:
    """Report every such problem in one message, before any work is done."""
    if not (problems := untranslatable(symbol)):
        return
    if any(node.is_quantized and node.op in problems for node in operator_nodes(symbol)):
        raise UnsupportedOperatorError(
            f"{origin} is an MXNet int8 model, whose quantized operators have no translation. "
            "Convert the float original, and quantize its bundle with "
            f"{call('optimize', 'BUNDLE', precision='int8')}. For convolutions, also give sample "
            f"inputs with {argument('data', to='optimize')}.",
            problems,
        )
    rows = untranslatable_rows(problems)
    raise UnsupportedOperatorError(
        f"{plural(len(problems), 'operator')} in {origin} "
        f"{'has' if len(problems) == 1 else 'have'} no translation{listing(rows, len(problems))}"
        f"Stop the graph before them with {argument('cut_at')}, or register your own: "
        "see docs/operators.md.",
        problems,
        Give("cut_at"),
    )


def operator_nodes(symbol: Symbol) -> Iterator[Node]:
    """The operators that inference runs, including those in subgraphs."""
    for node in symbol.nodes(inputs_read):
        if not node.is_variable:
            yield node
            for subgraph in node.subgraphs:
                yield from operator_nodes(subgraph)

"""The backward pass: from the gradients of outputs to those of weights and inputs."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import onnx_ir as ir

from mx2onnx.errors import InputError, UnsupportedError, argument, first_few, listing, plural
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.registry import Placed, Scattered, Term
from mx2onnx.training.autodiff.rules import RULES
from mx2onnx.training.autodiff.rules.common import zeros_like
from mx2onnx.training.autodiff.tape import Tape


def backpropagate(
    g: Tape, seeds: Mapping[Value, Value], wanted: Collection[Value]
) -> dict[Value, Value]:
    """The gradient of each wanted value that the seeded ones depend on."""
    active = _depending_on(g.forward, wanted)
    terms: defaultdict[ir.Value, list[Term]] = defaultdict(list)
    for value, seed in seeds.items():
        if value in active:
            terms[value].append(seed)
    refused: defaultdict[str, list[str]] = defaultdict(list)
    for node in reversed(g.forward):
        if not any(value in terms for value in node.outputs):
            continue
        found: Sequence[Term | None]
        with g.scope(f"{g.prefix}/{node.name}"):
            try:
                found = _apply_rule(
                    g, node, [_total(g, y, terms.pop(y, [])) for y in _outputs(node)]
                )
            except InputError as error:
                refused[f"{_operator(node)}: {error}".removesuffix(": ")].append(str(node.name))
                # Any value of the right shape lets the search for further problems go on.
                found = _reads(node)
        for read, term in zip(_reads(node), found, strict=False):
            if read in active and term is not None:
                terms[read].append(term)
    if refused:
        raise _no_rules(refused)
    totals = {value: _total(g, value, terms[value]) for value in wanted}
    return {value: total for value, total in totals.items() if total is not None}


def is_float(value: ir.Value) -> bool:
    return value.dtype is None or value.dtype.is_floating_point()


def _depending_on(nodes: Sequence[ir.Node], sources: Collection[Value]) -> set[ir.Value]:
    active: set[ir.Value] = set(sources)
    for node in nodes:
        if any(value in active for value in _reads(node)):
            active.update(filter(is_float, node.outputs))
    return active


def _outputs(node: ir.Node) -> list[Value]:
    return [value for value in node.outputs if isinstance(value, Value)]


def _reads(node: ir.Node) -> list[Value | None]:
    """A node's inputs, then what its subgraphs read from around them."""
    bodies = (a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH)
    inner = (value for body in bodies for step in body.all_nodes() for value in step.inputs)
    return [value if isinstance(value, Value) else None for value in (*node.inputs, *inner)]


def _operator(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def _apply_rule(g: Tape, node: ir.Node, dys: list[Value | None]) -> Sequence[Term | None]:
    rule = RULES.get(_operator(node))
    if rule is None:
        raise UnsupportedError
    attributes: dict[str, Any] = {name: attr.value for name, attr in node.attributes.items()}
    if not rule.variadic and any(dy is not None for dy in dys[1:]):
        raise UnsupportedError("only its first output has a rule")
    arguments = (dys, node.outputs) if rule.variadic else (dys[0], node.outputs[0])
    try:
        call = _signature(rule.function).bind(g, *arguments, *node.inputs, **attributes)
    except TypeError as error:
        raise UnsupportedError(f"its rule {error}") from None
    found = rule.function(*call.args, **call.kwargs)
    return found if isinstance(found, Sequence) else [found]


_signature = functools.cache(inspect.signature)


def _total(g: Tape, value: Value, terms: Sequence[Term]) -> Value | None:
    if not terms:
        return None
    dense = [term for term in terms if isinstance(term, Value)]
    placed = [term for term in terms if isinstance(term, Placed)]
    for axis in sorted({term.axis for term in placed}):
        dense.append(_joined(g, value, [term for term in placed if term.axis == axis]))
    total = functools.reduce(g.Add, dense) if dense else zeros_like(g, value)
    for term in terms:
        if isinstance(term, Scattered):
            # ScatterND would be shorter, but onnxruntime's races on an index that repeats.
            total = g.ScatterElements(
                total, term.indices, term.updates, axis=term.axis, reduction="add"
            )
    return g.like(total, value)


def _joined(g: Tape, value: Value, terms: Sequence[Placed]) -> Value:
    axis = terms[0].axis
    parts = []
    for index in range(value.size(axis)):
        here = [term.part for term in terms if term.index == index]
        parts.append(functools.reduce(g.Add, here) if here else zeros_like(g, terms[0].part))
    return g.Concat(*parts, axis=axis)


def _no_rules(refused: Mapping[str, list[str]]) -> UnsupportedError:
    lines = [
        f"{problem}  ({plural(len(nodes), 'node')}: {first_few(nodes[::-1], 1)})"
        for problem, nodes in sorted(refused.items())
    ]
    return UnsupportedError(
        f"no gradient rule for {plural(len(lines), 'operator')}{listing(lines, len(lines))}"
        f"Choose weights that come after them with {argument('train')}."
    )

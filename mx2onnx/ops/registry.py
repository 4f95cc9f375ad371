"""The registry: one function for each MXNet operator, whose signature parses the attributes."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from mx2onnx.errors import InputError, UnsupportedError
from mx2onnx.graph.value import Value
from mx2onnx.ops.attributes import is_inert, parse, shaped, takes_tensors
from mx2onnx.source.size_formulas import SIZES
from mx2onnx.source.symbol import Node, Port

Function = TypeVar("Function", bound=Callable[..., Value | Sequence[Value]])

# A keyword parameter of this name receives the node's subgraphs instead of an attribute.
SUBGRAPHS = "subgraphs"
# One of this name receives whether the symbol has numpy's shapes, in which 0 is a size.
NUMPY_SHAPES = "numpy_shapes"


@dataclass(frozen=True)
class Operator:
    """What the registry knows of one of MXNet's operators."""

    function: Callable[..., Value | Sequence[Value]]
    reads: int | None = None  # How many inputs inference reads, where the rest are labels.
    random: bool = False

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        """By MXNet's name, which is the parameter's without a trailing underscore."""
        hints = get_type_hints(self.function)
        return {
            name.removesuffix("_"): parameter.replace(annotation=hints[name])
            for name, parameter in self.signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY and name not in (SUBGRAPHS, NUMPY_SHAPES)
        }

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        parameters = self.attributes.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    def follows_sizes(self, attribute: str) -> bool:
        """Whether the attribute may be computed in the graph."""
        return attribute in self.attributes and takes_tensors(self.attributes[attribute].annotation)

    def keywords(
        self, attrs: Mapping[str, str], computed: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """Parse a node's attributes, refusing by name any that is not translated exactly.

        `computed` has those that follow sizes, and so are tensors.
        """
        parsed, refused = {}, []
        for name, value in computed.items():
            if self.follows_sizes(name):
                parsed[self.attributes[name].name] = shaped(value, self.attributes[name].annotation)
            else:
                refused.append(f"{name}: it cannot follow a size")
        for name, text in attrs.items():
            if parameter := self.attributes.get(name):
                try:
                    parsed[parameter.name] = parse(text, parameter.annotation)
                except ValueError as error:
                    refused.append(f"{name}={text}: {error}")
            elif not is_inert(name):
                refused.append(f"{name}={text}: this attribute has no translation")
        if refused:
            raise UnsupportedError("; ".join(refused))
        missing = [
            name
            for name, parameter in self.attributes.items()
            if parameter.default is parameter.empty and name not in {*attrs, *computed}
        ]
        if missing:
            raise InputError(f"it lacks the attribute {', '.join(missing)}")
        return parsed


REGISTRY: dict[str, Operator] = {}


def translates(
    *names: str, reads: int | None = None, random: bool = False
) -> Callable[[Function], Function]:
    """Register `function(g, *inputs, **attributes)` for an operator and its aliases.

    A `Custom` operator goes by `Custom:` and its `op_type`.
    """

    def register(function: Function) -> Function:
        translation = Operator(function, reads, random)
        for name in names:
            if name in REGISTRY and not name.startswith("Custom:"):
                raise ValueError(f"{name} already has a translation")
            REGISTRY[name] = translation
        return function

    return register


def operator_name(node: Node) -> str:
    return f"Custom:{node.attrs.get('op_type')}" if node.op == "Custom" else node.op


def attributes_of(node: Node) -> dict[str, str]:
    return {k: v for k, v in node.attrs.items() if (node.op, k) != ("Custom", "op_type")}


def inputs_read(node: Node) -> list[Port]:
    """A node's inputs without its labels."""
    translation = REGISTRY.get(operator_name(node))
    return node.inputs[: translation.reads] if translation else node.inputs


def is_one_of(node: Node, operators: str) -> bool:
    """Whether a node's operator is among these, which are split at spaces, or is an alias."""
    return node.op in REGISTRY and REGISTRY[node.op].function in _functions(operators)


@functools.cache
def _functions(operators: str) -> frozenset[object]:
    return frozenset(REGISTRY[name].function for name in operators.split())


def parsed_attributes(node: Node) -> dict[str, Any] | None:
    """By parameter name, with the defaults. None if it has formulas, or no translation."""
    if SIZES in node.attrs or (translation := REGISTRY.get(operator_name(node))) is None:
        return None
    try:
        return translation.defaults | translation.keywords(attributes_of(node))
    except InputError:
        return None

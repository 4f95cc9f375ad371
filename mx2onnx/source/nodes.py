"""A symbol as a graph of plain nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# Each of MKLDNN's fused operators, and the operator that its subgraph starts with.
FUSED = {
    "_sg_mkldnn_conv": "Convolution",
    "_sg_mkldnn_fully_connected": "FullyConnected",
    "_sg_mkldnn_selfatt_qk": "_contrib_interleaved_matmul_selfatt_qk",
    "_sg_mkldnn_selfatt_valatt": "_contrib_interleaved_matmul_selfatt_valatt",
}
# The operators whose results have sizes that depend on the values of their inputs.
SIZED_BY_VALUES = {
    "_contrib_boolean_mask",
    "_npi_boolean_mask",
    "_npi_delete",
    "_npi_nonzero",
    "_npi_unique",
    "_npx_nonzero",
}
_QUANTIZING = ("_contrib_quantize", "_contrib_dequantize", "_contrib_requantize")


class Port(NamedTuple):
    """One output of a node."""

    node: "Node"
    output: int = 0


@dataclass(eq=False, repr=False)
class Node:
    op: str
    name: str
    attrs: dict[str, str] = field(default_factory=dict)
    inputs: list[Port] = field(default_factory=list)
    subgraphs: list["Symbol"] = field(default_factory=list)
    index: int | None = None  # Its place in the file's list of nodes, if it stands there.
    revised: bool = False  # Whether it was rewritten to keep the meaning of another version.
    floats_integers: bool = False  # Whether it turns integers into floats first, as in MXNet 2.

    @property
    def is_variable(self) -> bool:
        return self.op == "null"

    @property
    def is_quantized(self) -> bool:
        flagged = self.op in FUSED and self.attrs.get("quantized", "").lower() in ("true", "1")
        return flagged or self.op.startswith(_QUANTIZING)


@dataclass(frozen=True)
class Symbol:
    heads: list[Port]
    numpy_shapes: bool = False  # Without them, MXNet has no scalars: they have the shape (1,).

    def nodes(
        self, inputs_of: Callable[[Node], Sequence[Port]] = lambda node: node.inputs
    ) -> list[Node]:
        """What the heads depend on, in MXNet's order: depth first, each node after its inputs."""
        order: list[Node] = []
        seen: set[Node] = set()
        stack = [(head.node, False) for head in reversed(self.heads)]
        while stack:
            node, expanded = stack.pop()
            if expanded:
                order.append(node)
            elif node not in seen:
                seen.add(node)
                stack.append((node, True))
                stack.extend((port.node, False) for port in reversed(inputs_of(node)))
        return order

    def variables(self) -> list[Node]:
        """Inputs and weights, as MXNet's `list_inputs` orders them."""
        return [node for node in self.nodes() if node.is_variable]

"""Finding the inputs of a symbol that are used as ids, lengths and the like."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from mx2onnx.ops.registry import inputs_read, is_one_of, parsed_attributes
from mx2onnx.parity.inputs.values import LEAST_PIXEL_SCALE, Kind, Meaning, Shape
from mx2onnx.source.size_formulas import size_inputs
from mx2onnx.source.symbol import Node, Port, Symbol


class Use(NamedTuple):
    """One node's use of an input as an index of some kind."""

    kind: Kind
    reader: Node
    bound: Port  # The tensor whose size limits the values.
    axis: int | None  # None for any.

    def meaning(self, bound: Shape) -> Meaning:
        """`bound` is the shape of the limiting tensor, or empty if MXNet cannot infer it."""
        if not bound or min(bound) < 1:
            return Meaning(self.kind)
        if self.kind is Kind.REGIONS:
            scale = (parsed_attributes(self.reader) or {}).get("spatial_scale") or 1
            return Meaning(self.kind, bound[0], (bound[-1] / scale, bound[-2] / scale))
        if self.axis is None:
            return Meaning(self.kind, max(bound) if self.kind is Kind.THRESHOLDS else min(bound))
        return Meaning(self.kind, bound[self.axis % len(bound)])


class _Slot(NamedTuple):
    """Which input of an operator is an index, and which tensor and axis limit its values."""

    position: int
    kind: Kind
    bound: int | None = 0  # An input's position, or None for the result.
    axis: int | None = 0  # Unless the node has an attribute of this name.


_SLOTS = {
    "Embedding": _Slot(0, Kind.IDS, 1),
    "one_hot": _Slot(0, Kind.IDS, None, -1),
    "take pick _contrib_index_copy": _Slot(1, Kind.IDS),
    "batch_take softmax_cross_entropy": _Slot(1, Kind.IDS, axis=1),
    "gather_nd": _Slot(1, Kind.IDS, axis=None),
    "scatter_nd": _Slot(1, Kind.IDS, None, None),
    "_scatter_set_nd": _Slot(2, Kind.IDS, None, None),
    "SequenceMask SequenceLast SequenceReverse softmax": _Slot(1, Kind.LENGTHS),
    "where _ravel_multi_index": _Slot(0, Kind.FLAGS),
    "_contrib_boolean_mask": _Slot(1, Kind.FLAGS),
    "_contrib_PSROIPooling _contrib_DeformablePSROIPooling": _Slot(1, Kind.REGIONS, axis=None),
    "ROIPooling _contrib_ROIAlign": _Slot(1, Kind.REGIONS, axis=None),
}
_KEEP_VALUES = """Reshape Flatten expand_dims squeeze transpose SwapAxis SliceChannel slice
    slice_axis slice_like Concat stack tile repeat reverse broadcast_to broadcast_axis
    broadcast_like Cast amp_cast BlockGrad _copy broadcast_add _plus_scalar _minus_scalar
    _np_reshape _npx_reshape _np_transpose _npi_concatenate _npi_add _npi_add_scalar"""
_COMPARISONS = """broadcast_lesser broadcast_lesser_equal broadcast_greater broadcast_greater_equal
    _npi_less _npi_less_equal _npi_greater _npi_greater_equal"""


def index_use(node: Node, position: int) -> Use | None:
    """How a node uses this input, or None if it is an ordinary number to the node."""
    slot = next((slot for ops, slot in _SLOTS.items() if is_one_of(node, ops)), None)
    if is_one_of(node, "RNN") and (parsed_attributes(node) or {}).get("use_sequence_length"):
        slot = _Slot(len(node.inputs) - 1, Kind.FULL_LENGTHS)
    if slot is None or slot.position != position or (slot.bound or 0) >= len(node.inputs):
        return None
    bound = Port(node) if slot.bound is None else node.inputs[slot.bound]
    return Use(slot.kind, node, bound, (parsed_attributes(node) or {}).get("axis", slot.axis))


def readers(symbol: Symbol) -> dict[Node, list[tuple[Node, int]]]:
    """The nodes that read each node, with the position at which they do."""
    found = defaultdict(list)
    for node in symbol.nodes(inputs_read):
        ports = inputs_read(node)
        for position, port in enumerate(ports[: len(ports) - len(size_inputs(node))]):
            found[port.node].append((node, position))
    return found


def uses_of(variable: Node, read_by: dict[Node, list[tuple[Node, int]]]) -> Iterator[Use]:
    """Follow a variable through the nodes that only move or shift its values."""
    pending, seen = [variable], {variable}
    while pending:
        for node, position in read_by[pending.pop()]:
            if use := index_use(node, position):
                yield use
            elif is_one_of(node, _COMPARISONS) and len(node.inputs) == 2:
                yield Use(Kind.THRESHOLDS, node, node.inputs[1 - position], None)
            elif _counts_steps(node, read_by):
                yield Use(Kind.MASK, node, Port(node), None)
            elif _scales_pixels(node):
                yield Use(Kind.PIXELS, node, Port(node), None)
            elif node not in seen and is_one_of(node, _KEEP_VALUES):
                seen.add(node)
                pending.append(node)


def input_meanings(
    symbol: Symbol, names: Collection[str], shape_of: Callable[[Port], Shape]
) -> dict[str, list[Meaning]]:
    """`shape_of` gives the shape of a limiting tensor, or an empty one if it is unknown."""
    read_by = readers(symbol)
    return {
        node.name: [use.meaning(shape_of(use.bound)) for use in uses_of(node, read_by)]
        for node in symbol.variables()
        if node.name in names
    }


def _counts_steps(node: Node, read_by: dict[Node, list[tuple[Node, int]]]) -> bool:
    """Whether it adds up the rows of a mask to make lengths."""
    if not is_one_of(node, "sum _np_sum"):
        return False
    is_by_row = (parsed_attributes(node) or {}).get("axis") in ((1,), (-1,))
    return is_by_row and any(use.kind is Kind.LENGTHS for use in uses_of(node, read_by))


def _scales_pixels(node: Node) -> bool:
    if is_one_of(node, "_minus_scalar _div_scalar"):
        return bool((parsed_attributes(node) or {}).get("scalar", 0) >= LEAST_PIXEL_SCALE)
    return is_one_of(node, "_image_to_tensor")

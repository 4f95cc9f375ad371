"""Operators whose meaning depends on the version of MXNet that saved the file.

MXNet 1.9 loads most such nodes without a word, and computes something else. Each is rewritten here
as nodes to which 1.9 gives the old meaning. A version is MXNet's own number: 1.4.1 is 10401.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mx2onnx.arrays import DType
from mx2onnx.source.nodes import Node, Port, Symbol

_REAL_IN_MXNET_2 = re.compile(
    r"_npi_(sqrt|cbrt|exp|expm1|log|log1p|log2|log10|degrees|radians|(arc)?(sin|cos|tan)h?"
    r"|ceil|floor|rint|trunc|fix)"
)
_POOLING_OF_2015 = {"kernel", "pad", "pool_type", "stride"}
_JOINS = ("Concat", "ElementWiseSum", "_Plus")
# Set as a `pooling_convention`. It has no translation, so the refusal quotes these words.
_UNSUPPORTED_CONVENTION = "that of files from before July 2016, with a stride beyond the kernel"
_NO_CLASS = "-9999"


def is_saved_before_0_9(entries: Sequence[Mapping[str, Any]]) -> bool:
    """Versions before 0.9 wrote `backward_source_id`, and spelt out each default under `param`."""
    if any("backward_source_id" in entry for entry in entries):
        return True
    pools = [entry for entry in entries if entry["op"] == "Pooling"]
    return bool(pools) and all(
        entry.get("param", {}).keys() >= _POOLING_OF_2015 and len(entry["inputs"][0]) == 2
        for entry in pools
    )


def float_for(dtype: DType) -> DType:
    """The type in which MXNet 2 takes a square root or the like."""
    if dtype.kind == "f":
        return dtype
    return np.dtype(np.float16 if dtype.itemsize == 1 else np.float32)


def keep_meaning(symbol: Symbol, version: int) -> None:
    """Rewrite the nodes in place, those of subgraphs too."""
    nodes = symbol.nodes()
    rounds_up = version < 900 and _pooling_rounds_up(nodes)
    for node in nodes:
        before = node.op, dict(node.attrs)
        if node.op == "Pooling" and version < 904:
            _old_pooling(node, rounds_up)
        _old_attributes(node, version)
        _old_results(node, version)
        node.floats_integers = version >= 20000 and bool(_REAL_IN_MXNET_2.fullmatch(node.op))
        node.revised = node.floats_integers or before != (node.op, node.attrs)
        for subgraph in node.subgraphs:
            keep_meaning(subgraph, version)


def _old_attributes(node: Node, version: int) -> None:
    op, attrs = node.op, node.attrs
    if op == "BatchNorm" and version < 900:  # Until December 2015, gamma was always learnt.
        attrs.setdefault("fix_gamma", "False")
    if op in ("sum_axis", "max_axis", "min_axis", "sum", "max", "min") and version < 900:
        node.attrs = {k: v for k, v in attrs.items() if (k, v) != ("axis", "-1")}  # Every axis.
    if op == "expand_dims" and version < 10000 and re.fullmatch(r"-\d+", attrs.get("axis", "")):
        attrs["axis"] = str(int(attrs["axis"]) - 1)  # It counted among the input's axes.
    if op == "norm" and version < 10200:  # It took any attributes, and ignored them.
        node.attrs = {k: v for k, v in attrs.items() if k not in ("axis", "keepdims", "ord")}
    if op == "_contrib_MultiBoxPrior" and version < 10500:  # The first ratio was taken for 1.
        first, *others = _numbers(attrs.get("ratios", "")) or ["1"]
        if not re.fullmatch(r"1\.?0*", first):
            attrs["ratios"] = f"({', '.join(['1', *others])})"
    if op == "_contrib_box_nms" and version < 10300:  # No score was too low.
        attrs.setdefault("valid_thresh", "-1e30")
    if op == "_contrib_box_nms" and version < 10500 and attrs.get("id_index", "-1") != "-1":
        attrs.setdefault("background_id", _NO_CLASS)  # A box of class -1 was kept.
    if op == "_npi_indices" and version >= 20000 and attrs.get("dtype", "None") == "None":
        attrs["dtype"] = "int64"


def _old_results(node: Node, version: int) -> None:
    """Rewrite the operators whose old meaning takes several of today's nodes."""
    if node.op == "_contrib_MultiBoxPrior" and version < 1200:
        _replace_with(node, _anchors_without_aspect(node))
    elif node.op in ("_npi_argmax", "_npi_argmin") and version < 10700:
        places = _helper_node(node, node.op, *node.inputs, **node.attrs)
        _replace_with(node, _helper_node(node, "Cast", places, dtype="float32"))
    elif node.op in ("_unravel_index", "unravel_index") and version >= 20000:
        # MXNet 2 keeps the axes of the input.
        flat = _helper_node(node, "Reshape", *node.inputs, shape="(-1,)")
        places = _helper_node(node, node.op, flat, **node.attrs)
        _replace_with(node, _helper_node(node, "reshape_like", places, *node.inputs, lhs_begin="1"))


def _anchors_without_aspect(node: Node) -> Port:
    """Old anchors ignored the map's aspect ratio. Today's do so on a map of one pixel."""
    shapes = {name: text for name, text in node.attrs.items() if name in ("sizes", "ratios")}
    places = {name: text for name, text in node.attrs.items() if name in ("steps", "offsets")}
    pixel = _helper_node(node, "_zeros", shape="(1, 1, 1, 1)")
    spread = _helper_node(node, node.op, pixel, offsets="(0, 0)", **shapes)
    middles = _helper_node(node, node.op, *node.inputs, sizes="(0,)", **places)
    boxes = _helper_node(
        node, "broadcast_add", _helper_node(node, "SwapAxis", middles, dim2="1"), spread
    )
    boxes = _helper_node(
        node, "Reshape", _helper_node(node, "expand_dims", boxes, axis="0"), shape="(1, -3, 4)"
    )
    clips = node.attrs.get("clip", "").lower() in ("true", "1")
    return _helper_node(node, "clip", boxes, a_min="0", a_max="1") if clips else boxes


def _helper_node(owner: Node, op: str, /, *inputs: Port, **attrs: str) -> Port:
    return Port(Node(op, f"{owner.name}_{op.strip('_')}", attrs, list(inputs)))


def _replace_with(node: Node, last: Port) -> None:
    """Turn the node into `last`, in place, so that it keeps its name and its readers."""
    node.op, node.attrs, node.inputs = last.node.op, last.node.attrs, last.node.inputs


def _pooling_rounds_up(nodes: Sequence[Node]) -> bool:
    """Pooling rounded up until July 2016. Attributes added just before then date a file."""
    pools = [node for node in nodes if node.op == "Pooling"]
    if any("pooling_convention" in node.attrs for node in pools):
        return False
    convolutions = [node.attrs.keys() for node in nodes if node.op == "Convolution"]
    is_older = any("global_pool" not in node.attrs for node in pools) or any(
        {"dilate", "workspace"} <= names and "cudnn_tune" not in names for names in convolutions
    )
    return is_older and not _is_padded_for_rounding_down(nodes)


def _is_padded_for_rounding_down(nodes: Sequence[Node]) -> bool:
    """Whether the pooling was padded to match a convolution, as in repaired Inception files."""
    strided: dict[Node, list[Node]] = defaultdict(list)  # Each node's last steps with a stride.
    for node in nodes:
        if set(_sizes(node, "stride")) - {1}:
            strided[node] = [node]
        elif node.op in _JOINS:
            steps = [step for port in node.inputs for step in strided[port.node]]
            pools, convolutions = (
                {_window(step) for step in steps if step.op == op and any(_sizes(step, "pad"))}
                for op in ("Pooling", "Convolution")
            )
            if pools & convolutions:
                return True
        elif node.inputs:
            strided[node] = strided[node.inputs[0].node]
    return False


def _old_pooling(node: Node, rounds_up: bool) -> None:
    """`Pooling_v1` is the kernel of those years: it pads with zeros, and divides by the window.

    From July 2016, cuDNN left the padding out of a maximum, as `Pooling` does today.
    """
    kernel, stride, pad = _window(node)
    if node.attrs.get("global_pool", "").lower() in ("true", "1") or len(kernel) != 2:
        return
    if rounds_up and set(stride) - {1} and kernel != (1, 1):  # A window of 1 could not overhang.
        is_exact = all(k >= s for k, s in zip(kernel, stride, strict=False))
        node.attrs["pooling_convention"] = "full" if is_exact else _UNSUPPORTED_CONVENTION
    if node.attrs.get("pool_type") == "max":
        is_v1 = rounds_up and any(pad)
    else:
        is_v1 = node.attrs.get("pooling_convention") == "full"
    if is_v1:
        node.op = "Pooling_v1"
        node.attrs.pop("cudnn_off", None)


def _window(node: Node) -> tuple[tuple[int, ...], ...]:
    return _sizes(node, "kernel"), _sizes(node, "stride"), _sizes(node, "pad")


def _sizes(node: Node, name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,18}", node.attrs.get(name, ""))))


def _numbers(text: str) -> list[str]:
    return re.findall(r"[^\s,()\[\]]+", text)

"""Leaving out the outputs that only training can compute."""

from collections.abc import Sequence
from dataclasses import replace

from mx2onnx.errors import Give, InputError, UnsupportedOperatorError, first_few, warn
from mx2onnx.families.symbol.outputs import output_names
from mx2onnx.ops.registry import REGISTRY, inputs_read
from mx2onnx.ops.translate import untranslatable
from mx2onnx.source.symbol import Node, Symbol

# Operators that compute a loss or its targets from labels, and which input is the prediction.
_TRAINING = {
    **dict.fromkeys(("CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"), 0),
    "_npx_ctc_loss": 0,
    "_contrib_MultiBoxTarget": 2,
    "_npx_multibox_target": 2,
    "_contrib_box_encode": 2,
}
_LAYERS = ("FullyConnected", "Convolution", "Deconvolution", "RNN", "softmax")
_LOSSES = ("MakeLoss", "make_loss", "_sparse_make_loss")
# What adds up the terms of a loss, or shows one of them.
_SUMMING = {
    *_LOSSES,
    *("BlockGrad", "stop_gradient", "sum", "mean", "negative", "add_n"),
    *("elemwise_add", "elemwise_sub", "broadcast_add", "broadcast_sub", "_Plus", "_Minus"),
    *("_mul_scalar", "_div_scalar"),
}


def training_heads(symbol: Symbol, origin: str) -> list[int]:
    """The indices of the outputs that only training can compute. Warns of them."""
    needs: dict[Node, Node] = {}
    for node in symbol.nodes(inputs_read):
        if causes := [needs[port.node] for port in inputs_read(node) if port.node in needs]:
            needs[node] = causes[0]
        elif node.op in _TRAINING and node.op not in REGISTRY:  # A plugin may translate it.
            needs[node] = node
    dropped = {place: needs[node] for place, (node, _) in enumerate(symbol.heads) if node in needs}
    operators = " and ".join(dict.fromkeys(node.op for node in dropped.values()))
    if len(dropped) == len(symbol.heads):
        remedy = _cut_before(list(dropped.values()), symbol)
        raise UnsupportedOperatorError(
            f"every output of {origin} needs {operators}, which is for training and has no "
            f"translation. Stop at the prediction with {remedy}.",
            untranslatable(symbol),
            remedy,
        )
    if dropped:
        names = output_names(symbol)
        warn(
            f"Dropping the outputs that need {operators}, which is for training: "
            + ", ".join(names[place] for place in dropped)
        )
    return list(dropped)


def require_prediction(symbol: Symbol, origin: str) -> None:
    """Refuse a graph whose outputs are all losses, or sums that are terms of one."""
    nodes = symbol.nodes(inputs_read)
    terms = {node for node in nodes if node.op in _LOSSES}
    for node in reversed(nodes):
        if node in terms and node.op in _SUMMING:
            terms |= {port.node for port in inputs_read(node)}

    def is_loss(node: Node) -> bool:
        shown = node.inputs[0].node if node.op in ("BlockGrad", "stop_gradient") else node
        return shown in terms and shown.op in _SUMMING

    if not all(is_loss(node) for node, _ in symbol.heads):
        return
    layers = [node for node in nodes if node.op in _LAYERS]
    if layers:  # Without one it is no model, but a formula.
        names = [_unique_name(node, symbol) for node in reversed(layers)]
        remedy = Give("cut_at", names[:1])
        losses = [_unique_name(node, symbol) for node, _ in symbol.heads]
        raise InputError(
            f"every output of {origin} is a loss, so it predicts nothing. Stop at the prediction, "
            f"such as with {remedy}. Its layers, from the last: "
            f"{first_few(names, 8)}. To keep the losses, cut at them: {', '.join(losses)}.",
            remedy,
        )


def _unique_name(node: Node, symbol: Symbol) -> str:
    """The node's name as `cut_at` takes it, with a number if others share it."""
    namesakes = [other for other in symbol.nodes() if other.name == node.name]
    return node.name + (f"#{namesakes.index(node) + 1}" if namesakes[1:] else "")


def without(symbol: Symbol, dropped: Sequence[int]) -> Symbol:
    return replace(symbol, heads=[head for n, head in enumerate(symbol.heads) if n not in dropped])


def _cut_before(losses: Sequence[Node], symbol: Symbol) -> Give:
    names = {}
    for node, _ in (port for loss in losses for port in loss.inputs[_TRAINING[loss.op] :][:1]):
        names[node] = _unique_name(node, symbol)
    return Give("cut_at", list(names.values()))

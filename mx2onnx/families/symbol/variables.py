"""Telling a symbol's variables apart: inputs, weights and labels."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mx2onnx.errors import Give, InputError, argument, first_few, warn
from mx2onnx.ops.registry import inputs_read, is_one_of
from mx2onnx.source.symbol import Node, Symbol

_GLUON_INPUT = re.compile(r"data([0-9]*)")
_WEIGHT_NAME = re.compile(r".*[_.](weight|bias|gamma|beta|parameters|(moving|running)_(mean|var))")
_TAKE_WEIGHTS = """Convolution Deconvolution FullyConnected Embedding BatchNorm BatchNorm_v1
    _contrib_BatchNormWithReLU InstanceNorm LayerNorm GroupNorm LeakyReLU"""


@dataclass(frozen=True)
class Variables:
    inputs: list[Node]  # In the order of the Python call.
    weights: list[Node]
    missing: list[Node]  # Weights that the file lacks.
    labels: list[Node]


def read_variables(symbol: Symbol) -> list[Node]:
    """The variables that inference reads, in MXNet's order."""
    read = set(symbol.nodes(inputs_read))
    return [node for node in symbol.variables() if node in read]


def sort_variables(symbol: Symbol, stored: Collection[str], named: Sequence[str]) -> Variables:
    """`stored` are the names in the weights file, and `named` those in `inputs`."""
    read = read_variables(symbol)
    likely_weights = _likely_weights(symbol)
    inputs: list[Node] = []
    weights: list[Node] = []
    missing: list[Node] = []
    for node in read:
        if node.name in named:
            inputs.append(node)
        elif node.name in stored:
            weights.append(node)
        else:
            (missing if node in likely_weights else inputs).append(node)
    if not inputs:  # Some training scripts saved their last batch along with the weights.
        inputs = [node for node in weights if _GLUON_INPUT.fullmatch(node.name)]
        weights = [node for node in weights if node not in inputs]
    if len(inputs) == len(named):
        inputs.sort(key=lambda node: named.index(node.name))
    else:
        inputs.sort(key=_place_in_call)
    unread = set(symbol.variables()).difference(read)
    labels = [node for node in symbol.variables() if node in unread and node.name not in stored]
    return Variables(inputs, weights, missing, labels)


def check_names(whole: Symbol, symbol: Symbol, named: Sequence[str]) -> None:
    """The names in `inputs` must be in `whole`, and should be read by `symbol`, a part of it."""
    known = {node.name for node in whole.variables()}
    read = {node.name for node in read_variables(symbol)}
    if unknown := [name for name in named if name not in known]:
        likely = set(_likely_weights(whole))
        choices = [node.name for node in read_variables(symbol) if node not in likely]
        raise InputError(
            f"{argument('inputs')} names {', '.join(unknown)}, which the graph does not have. "
            f"Its inputs are among: {first_few(choices, 20) or 'none'}.",
            Give("inputs"),
        )
    if idle := [name for name in named if name not in read]:
        warn(f"Leaving out {', '.join(idle)}: no output depends on it at inference.")


def _place_in_call(node: Node) -> tuple[bool, int]:
    """Gluon numbers the arguments of the call. Other names keep MXNet's order, after these."""
    found = _GLUON_INPUT.fullmatch(node.name)
    return (False, int(found[1] or 0)) if found else (True, 0)


def _likely_weights(symbol: Symbol) -> set[Node]:
    likely: set[Node] = set()
    for node in symbol.nodes():
        if is_one_of(node, _TAKE_WEIGHTS):
            likely.update(port.node for port in node.inputs[1:])
        elif is_one_of(node, "RNN"):
            likely.update(port.node for port in node.inputs[1:2])
        elif node.is_variable and "__layout__" not in node.attrs:  # An RNN's state has a layout.
            is_parameter = {"__lr_mult__", "__wd_mult__"} <= node.attrs.keys()
            if is_parameter or "__init__" in node.attrs or _WEIGHT_NAME.fullmatch(node.name):
                likely.add(node)
    return likely

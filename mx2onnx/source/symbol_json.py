"""Writing a symbol as MXNet's JSON."""

import json
import re
from dataclasses import replace
from typing import Any

from mx2onnx.source.symbol import Node, Port, Symbol

LABEL = "mx2onnx_label"  # A variable whose name starts so stands for a label, which nothing reads.
# Marks a node that turns integers into floats. No operator of 1.9 picks the type as MXNet 2 does.
TO_FLOAT = "__mx2onnx_to_float__"
# MXNet 2's names, and those of 1.9 for the same operators.
_SAME = """all amax amin any atleast_1d atleast_2d atleast_3d copy cumsum diag diagflat diagonal dot
    max min moveaxis prod roll squeeze sum trace transpose"""
_NAMES = {f"_npi_{name}": f"_np_{name}" for name in _SAME.split()}
_NAMES |= {f"_npx_{name}": f"_{name}" for name in ("cond", "foreach", "while_loop")}
# Settings for training, as files before 0.9 spell them. MXNet reads them only from such files.
_OLD_HINT = re.compile(r"(?!__)(\w+_)?(lr_mult|wd_mult|ctx_group|force_mirroring|mirror_stage)")


def symbol_json(symbol: Symbol) -> str:
    """The symbol as MXNet 1.9 spells it, with only the nodes that the outputs depend on."""
    attrs = {"mxnet_version": ["int", 10901]}
    if symbol.numpy_shapes:
        attrs["is_np_shape"] = ["int", 1]
    return json.dumps(_document(symbol) | {"attrs": attrs}, ensure_ascii=False)


def _attrs(node: Node) -> dict[str, str]:
    return {name: text for name, text in node.attrs.items() if not _OLD_HINT.fullmatch(name)}


def _with_conversions(symbol: Symbol) -> Symbol:
    """Where MXNet 2 turns integers into floats, divide by 1. That leaves floats unchanged."""
    copies: dict[Node, Node] = {}

    def copied(ports: list[Port]) -> list[Port]:
        return [Port(copies[port.node], port.output) for port in ports]

    for node in symbol.nodes():
        inputs = copied(node.inputs)
        if node.floats_integers:
            attrs = {"scalar": "1", TO_FLOAT: "1"}
            inputs = [Port(Node("_npi_true_divide_scalar", f"{node.name}_float", attrs, inputs))]
        copies[node] = replace(node, inputs=inputs)
    return replace(symbol, heads=copied(symbol.heads))


def _document(symbol: Symbol) -> dict[str, Any]:
    symbol = _with_conversions(symbol)
    places = {node: place for place, node in enumerate(symbol.nodes())}

    def references(ports: list[Port]) -> list[list[int]]:
        return [[places[port.node], port.output, 0] for port in ports]

    entries = [
        {"op": _NAMES.get(node.op, node.op), "name": node.name}
        | {"attrs": _attrs(node), "inputs": references(node.inputs)}
        | ({"subgraphs": list(map(_document, node.subgraphs))} if node.subgraphs else {})
        for node in places
    ]
    variables = [place for node, place in places.items() if node.is_variable]
    return {"nodes": entries, "arg_nodes": variables, "heads": references(symbol.heads)}

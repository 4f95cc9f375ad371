"""A symbol's outputs: their names, and `cut_at`, which makes inner nodes the outputs."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from mx2onnx.errors import Give, InputError, argument, listing
from mx2onnx.ops.registry import parsed_attributes
from mx2onnx.source.symbol import Node, Port, Symbol

_ADD_AN_OUTPUT = ("get_prob", "returned", "return_index", "return_inverse", "return_counts")


def output_suffixes(node: Node) -> list[str]:
    """What follows a node's name for each output that it shows, as in MXNet.

    A few operators call their only output "out" or "output0" there. Here it is always "output".
    """
    attrs = parsed_attributes(node) or {}
    if attrs.get("state_outputs"):
        return ["output", "state_output", "statecell_output"][: 2 + (attrs["mode"] == "lstm")]
    if attrs.get("output_mean_var"):
        return ["output", "mean", "var" if "fix_gamma" in attrs else "std"]
    if attrs.get("output_score"):
        return ["output", "score"]
    count = attrs.get("num_outputs", 1) + sum(bool(attrs.get(flag)) for flag in _ADD_AN_OUTPUT)
    if "sections" in attrs:
        count = attrs["sections"] or len(attrs["indices"])
    elif attrs.get("ret_typ") == "both" or node.op in ("moments", "_histogram"):
        count = 2
    elif node.op.startswith("_np_atleast"):
        count = len(node.inputs)
    return [f"output{index}" for index in range(count)] if count > 1 else ["output"]


def mxnet_names(ports: Sequence[Port]) -> list[str]:
    """A variable gets a suffix too, so that an output never has an input's name."""
    suffixes = {node: output_suffixes(node) for node in {port.node for port in ports}}
    return [
        f"{node.name}_"
        + (suffixes[node][output] if output < len(suffixes[node]) else f"output{output}")
        for node, output in ports
    ]


def output_names(
    symbol: Symbol, naming: Callable[[Sequence[Port]], list[str]] = mxnet_names
) -> list[str]:
    """MXNet lets outputs share a name, with each other and with variables. ONNX does not."""
    return distinct(naming(symbol.heads), (node.name for node in symbol.variables()))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with `_2`, `_3` and so on after those that repeat or are taken."""
    used, last, result = set(taken), defaultdict[str, int](lambda: 1), []
    for wanted in names:
        name = wanted
        while name in used:
            last[wanted] += 1
            name = f"{wanted}_{last[wanted]}"
        used.add(name)
        result.append(name)
    return result


def cut(symbol: Symbol, names: Sequence[str]) -> Symbol:
    """The symbol with these nodes as its outputs. A name is a node's, or one of its outputs'."""
    if not names:
        return symbol
    by_node: dict[str, list[list[Port]]] = defaultdict(list)
    by_output: dict[str, list[list[Port]]] = defaultdict(list)
    for node in symbol.nodes():
        ports = [Port(node, output) for output in range(len(output_suffixes(node)))]
        by_node[node.name].append(ports)
        for name, port in zip(mxnet_names(ports), ports, strict=True):
            for spelling in {name, f"{node.name}_output{port.output}"}:
                by_output[spelling].append([port])
    choices = by_output | by_node
    heads: list[Port] = []
    problems = []
    for name in names:
        numbered = None if name in choices else re.fullmatch(r"(.+)#([1-9][0-9]{0,8})", name)
        found = choices.get(numbered[1] if numbered else name, [])
        found = found[int(numbered[2]) - 1 :][:1] if numbered else found
        if len(found) == 1:
            heads += found[0]
        elif found:
            count = len(found)
            problems.append(f"{name}: {count} nodes have this name. Say {name}#1 to {name}#{count}")
        else:
            close = ", ".join(difflib.get_close_matches(name, by_node))
            problems.append(f"{name}: no node has this name{close and f'. Similar: {close}'}")
    if problems:
        raise InputError(
            f"{argument('cut_at')} cannot find its nodes{listing(problems)}".rstrip(),
            Give("cut_at"),
        )
    return replace(symbol, heads=heads)

"""Reading MXNet's symbol JSON."""

from pathlib import Path
from typing import Any

from mx2onnx.files.reading import read_json, wrong_kind
from mx2onnx.source.nodes import Node, Port, Symbol
from mx2onnx.source.old_operators import is_saved_before_0_9, keep_meaning
from mx2onnx.source.operator_aliases import normalize_spelling

__all__ = ["MAX_NESTING", "MAX_NODES", "Node", "Port", "Symbol", "parse_symbol", "read_symbol"]

MAX_NESTING = 32
MAX_NODES = 1_000_000
_EXPECTED = "an MXNet symbol in JSON"


def read_symbol(path: Path) -> Symbol:
    document = read_json(path, _EXPECTED)
    try:
        return parse_symbol(document)
    except ValueError as error:
        raise wrong_kind(path, _EXPECTED, f"{error}. Export it from MXNet again") from None


def parse_symbol(document: Any) -> Symbol:
    """Build a symbol from parsed JSON. A ValueError completes the sentence "It ..."."""
    if not isinstance(document, dict) or not {"nodes", "heads"} <= document.keys():
        raise ValueError('has no "nodes" and "heads"')
    try:
        graph_attrs = {key: value[-1] for key, value in document.get("attrs", {}).items()}
        version = int(graph_attrs.get("mxnet_version", 800))
        symbol = _parse_graph(document, version, bool(graph_attrs.get("is_np_shape")), depth=0)
        # Other tools state no version either, and mean what MXNet does today.
        if "mxnet_version" in graph_attrs or is_saved_before_0_9(document["nodes"]):
            keep_meaning(symbol, version)
        return symbol
    except (
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
        TypeError,
        UnicodeError,
    ) as error:
        raise ValueError(f"has a malformed entry ({type(error).__name__}: {error})") from None


def _parse_graph(document: Any, version: int, numpy_shapes: bool, depth: int) -> Symbol:
    if depth > MAX_NESTING:
        raise ValueError(f"nests subgraphs deeper than the limit of {MAX_NESTING}")
    if len(document["nodes"]) > MAX_NODES:
        raise ValueError(f"has more nodes than the limit of {MAX_NODES:,}")
    nodes: list[Node] = []

    def port(reference: Any, user: str) -> Port:
        index, output = reference[:2]
        # MXNet saves each node after its inputs, which also rules out cycles.
        if type(output) is not int or output < 0 or not 0 <= index < len(nodes):
            raise ValueError(f"has a cycle or a dangling reference: {user} reads {reference}")
        return Port(nodes[index], output)

    variables: dict[str, Node] = {}
    for index, entry in enumerate(document["nodes"]):
        node = Node(_text(entry["op"]), _text(entry["name"]), index=index)
        for key in ("attr", "attrs", "param"):
            node.attrs.update({name: _text(value) for name, value in entry.get(key, {}).items()})
        node.inputs = [port(reference, f"node {node.name}") for reference in entry["inputs"]]
        node.subgraphs = [
            _parse_graph(subgraph, version, numpy_shapes, depth + 1)
            for subgraph in entry.get("subgraphs", ())
        ]
        normalize_spelling(node, version)
        # MXNet binds variables by name, except in a subgraph, where it goes by position.
        shared = node.is_variable and depth == 0
        nodes.append(variables.setdefault(node.name, node) if shared else node)
    if not document["heads"]:
        raise ValueError("has no outputs")
    return Symbol([port(head, "an output") for head in document["heads"]], numpy_shapes)


def _text(value: Any) -> str:
    """Raise UnicodeError for half of a surrogate pair, which JSON allows and ONNX does not."""
    return str(value).encode().decode()

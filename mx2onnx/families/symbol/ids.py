"""The inputs that hold ids. A lookup runs at any rank, so their shapes follow convention."""

from collections.abc import Collection

from mx2onnx.ops.registry import inputs_read, is_one_of
from mx2onnx.source.symbol import Node, Symbol

_LOOKUPS = {"Embedding": 0, "one_hot": 0, "take": 1}  # And which input has the ids.
_KEEP_VECTORS = "Activation Dropout relu sigmoid tanh BlockGrad"


def id_inputs(symbol: Symbol, weights: Collection[Node]) -> list[Node]:
    """The variables that reach a lookup through no layer with weights."""
    found: dict[Node, None] = {}
    source: dict[Node, Node] = {}
    for node in symbol.nodes(inputs_read):
        read = [port.node for port in inputs_read(node)]
        if node.is_variable and node not in weights:
            source[node] = node
        elif read and read[0] in source and not any(each in weights for each in read):
            source[node] = source[read[0]]
        for operator, place in _LOOKUPS.items():
            if is_one_of(node, operator) and place < len(read) and read[place] in source:
                found[source[read[place]]] = None
    return list(found)


def multiplies_embeddings(symbol: Symbol) -> bool:
    """Whether two lookups are multiplied, as in a recommender. Then a row has one id."""
    vectors: set[Node] = set()
    for node in symbol.nodes(inputs_read):
        read = {port.node for port in inputs_read(node)}
        if is_one_of(node, "Embedding") or (is_one_of(node, _KEEP_VECTORS) and read <= vectors):
            vectors.add(node)
        elif is_one_of(node, "broadcast_mul _npi_multiply") and len(read & vectors) == 2:
            return True
    return False

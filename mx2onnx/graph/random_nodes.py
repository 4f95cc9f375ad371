"""Finding a graph's random nodes, and keeping their draws independent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx_ir as ir

RANDOM_OPERATORS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)


def is_draw(op_type: str) -> bool:
    return op_type in RANDOM_OPERATORS


def random_nodes(graph: "ir.Graph") -> list["ir.Node"]:
    """The nodes that draw random numbers, including those in subgraphs."""
    return [node for node in graph.all_nodes() if is_draw(node.op_type)]


def separate_draws(root: "ir.Graph") -> None:
    """Insert Identity nodes until no two random nodes have the same index in their graphs.

    onnxruntime seeds a node by that index, so the bodies of two similar loops would draw the same.
    """
    import onnx_ir as ir  # Slow to import, and running a bundle needs only the names above.

    taken: set[int] = set()
    for graph in (root, *root.subgraphs()):
        added = 0
        counted = [node for node in graph if node.op_type != "Constant"]  # Those get no index.
        for place, node in enumerate(counted):
            if not (is_draw(node.op_type) and node.inputs):
                continue
            while place + added in taken:
                added += 1
                spacer = ir.node("Identity", node.inputs[:1], name=f"{node.name}/spacer_{added}")
                spacer.outputs[0].name = spacer.name
                graph.insert_before(node, spacer)
                node.replace_input_with(0, spacer.outputs[0])
            taken.add(place + added)

"""Keeping a graph's random nodes independent where plain onnxruntime runs it."""

import onnx_ir as ir


def separate_draws(root: ir.Graph) -> None:
    """Give each random node another place in its own graph, with Identity nodes before it.

    onnxruntime seeds a node by that place, so the bodies of two like loops would draw the same.
    """
    taken: set[int] = set()
    for graph in (root, *root.subgraphs()):
        added = 0
        counted = [node for node in graph if node.op_type != "Constant"]  # Those get no place.
        for place, node in enumerate(counted):
            if node.op_type not in ("RandomNormalLike", "RandomUniformLike"):
                continue
            while place + added in taken:
                added += 1
                spacer = ir.node("Identity", node.inputs[:1], name=f"{node.name}/spacer_{added}")
                spacer.outputs[0].name = spacer.name
                graph.insert_before(node, spacer)
                node.replace_input_with(0, spacer.outputs[0])
            taken.add(place + added)

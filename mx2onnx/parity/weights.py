"""Comparing a graph's weights with MXNet's. No set of inputs reaches every row of an embedding."""

from pathlib import Path

import onnx_ir as ir

from mx2onnx.graph.reader import read_weights
from mx2onnx.parity.compare import compare
from mx2onnx.parity.reference import Reference


def weight_problems(graph: Path, reference: Reference, agreed: set[object]) -> dict[str, str]:
    """What is wrong with each weight, by name. Weights are copied, so they must match exactly.

    `agreed` collects those that match, so that weights which pieces share are compared once.
    """
    problems = {}
    for name, tensor in read_weights([graph]).items():
        stored = isinstance(tensor, ir.ExternalTensor) and (tensor.path, tensor.offset)
        place = name, stored or graph, tensor.dtype, tensor.shape.numpy()
        if place in agreed or (want := reference.weight(name)) is None:
            continue
        if problem := compare(tensor.numpy(), want, rtol=0).problem:
            problems[name] = f"the weight {name} {problem}"
        else:
            agreed.add(place)
    return problems

"""What `inspect` says of a checkpoint, without converting it."""

from collections import Counter

from mx2onnx.families.base import Options
from mx2onnx.families.description import Description, Input
from mx2onnx.families.symbol.conversion import read_checkpoint
from mx2onnx.families.symbol.interface import find_interface
from mx2onnx.families.symbol.outputs import output_names
from mx2onnx.ops.translate import operator_nodes, untranslatable
from mx2onnx.source.locate import Checkpoint


def describe(checkpoint: Checkpoint, options: Options) -> Description:
    read = read_checkpoint(checkpoint, options)
    network = read.network
    symbol = network.symbol
    interface = find_interface(symbol, network.weights, read.given)
    used = {node.name: network.weights[node.name] for node in interface.variables.weights}
    graph = {
        "inputs": [
            Input(name=spec.name, dtype=str(spec.dtype), shape=spec.dims)
            for spec in interface.inputs
        ],
        "input_line": str(interface.as_argument()),
        "labels": [node.name for node in interface.variables.labels],
        "outputs": output_names(symbol),
        "unused_parameters": read.unused,
        "weight_problems": interface.weight_problems,
        "operators": dict(Counter(node.op for node in operator_nodes(symbol)).most_common()),
        "untranslatable": untranslatable(symbol),
    }
    return Description.of(read.checkpoint, used).model_copy(update=graph)

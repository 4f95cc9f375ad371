"""Finding the nodes for which onnxruntime's own Sigmoid and Selu are accurate enough.

Both are exact only to 1e-7 absolutely, so a result near 0 has no correct digit. That is lost
beside a bias, but a logarithm, a ranking or an output would show it.
"""

from collections import defaultdict

from mx2onnx.ops.registry import inputs_read, is_one_of, parsed_attributes
from mx2onnx.source.symbol import Node, Symbol

_LAYERS = "FullyConnected Convolution Deconvolution"
_PRODUCTS = "elemwise_mul _npi_multiply"
# These pass an error on without magnifying it.
_CARRIERS = f"""{_LAYERS} {_PRODUCTS} elemwise_add elemwise_sub add_n _npi_add _npi_subtract
    relu tanh _npx_relu Pooling _contrib_AdaptiveAvgPooling2D mean Dropout identity Reshape Flatten
    expand_dims squeeze transpose SwapAxis Concat stack SliceChannel slice slice_axis"""


def plain_kernels(symbol: Symbol) -> dict[Node, str]:
    """The nodes that one ONNX operator translates well enough, each with that operator."""
    nodes = symbol.nodes(inputs_read)
    readers: defaultdict[Node, list[Node]] = defaultdict(list)
    exposed = {head.node for head in symbol.heads}  # An absolute error in these could show.
    for node in reversed(nodes):
        hides = _adds_bias(node) or (node not in exposed and _carries(node))
        for port in inputs_read(node):
            readers[port.node].append(node)
            if not hides:
                exposed.add(port.node)

    def is_gate(node: Node) -> bool:
        return all(
            is_one_of(reader, _PRODUCTS) or _is_complement(reader) for reader in readers[node]
        )

    kernels = {}
    for node in nodes:
        if node in exposed:
            continue
        if _activation(node) == "selu":
            kernels[node] = "Selu"
        elif _activation(node) == "sigmoid" and is_gate(node):
            kernels[node] = "Sigmoid"
    return kernels


def _attribute(node: Node, name: str) -> object:
    return (parsed_attributes(node) or {}).get(name)


def _activation(node: Node) -> object:
    if is_one_of(node, "Activation LeakyReLU"):
        return _attribute(node, "act_type")
    return "sigmoid" if is_one_of(node, "sigmoid _npx_sigmoid") else None


def _is_complement(node: Node) -> bool:
    return is_one_of(node, "_rminus_scalar") and _attribute(node, "scalar") == 1


def _adds_bias(node: Node) -> bool:
    return is_one_of(node, "BatchNorm") or (
        is_one_of(node, _LAYERS) and _attribute(node, "no_bias") is False
    )


def _carries(node: Node) -> bool:
    return (
        is_one_of(node, _CARRIERS) or _is_complement(node) or _activation(node) in ("relu", "tanh")
    )

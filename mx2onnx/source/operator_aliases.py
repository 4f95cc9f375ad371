"""Other spellings of operators that MXNet 1.9 has. For changed meanings, see `old_operators`."""

import re

from mx2onnx.source.nodes import FUSED, Node, Port

# Before 0.9, a file did not list auxiliary states among a node's inputs.
_UNLISTED_STATES = {
    "BatchNorm": ("moving_mean", "moving_var"),
    "CuDNNBatchNorm": ("moving_mean", "moving_inv_var"),
    "IdentityAttachKLSparseReg": ("moving_avg",),
}
# These began in examples and forks, and later moved into MXNet under `_contrib_`.
_ADOPTED = re.compile(
    r"MultiBox(Prior|Detection|Target)|(Multi)?Proposal|(Deformable)?PSROIPooling"
    r"|(Modulated)?DeformableConvolution"
)
# MXNet 2 writes None for these, which 1.9 cannot read.
_UNSET = {"Pooling": "output_size", "Deconvolution": "target_shape"}
_CREATION_OPS = re.compile(
    r"(_npi)?_(arange|eye|full|linspace|ones|zeros)"
    r"|_npi_(bernoulli|blackman|gamma|ha(mm|nn)ing|identity|logspace|(normal|uniform)(_n)?)"
)


def normalize_spelling(node: Node, version: int) -> None:
    """Rewrite a node of another version, a plugin or a fused graph as MXNet 1.9 would spell it."""
    if node.op in FUSED and not node.is_quantized:
        _unfuse(node)
    if _ADOPTED.fullmatch(node.op):
        node.op = f"_contrib_{node.op}"
    if node.op == "SoftmaxActivation" and "type" in node.attrs:
        node.attrs.setdefault("mode", node.attrs.pop("type"))
    if node.op in _UNSET and node.attrs.get(_UNSET[node.op]) == "None":
        del node.attrs[_UNSET[node.op]]
    if version >= 20000 and _CREATION_OPS.fullmatch(node.op) and node.attrs.get("dtype") == "None":
        del node.attrs["dtype"]
    if node.op == "_contrib_AdaptiveAvgPooling2D":  # MXNet 2 demands a kernel, and ignores it.
        node.attrs.pop("kernel", None)
    if node.op.startswith("_sample_") and not node.inputs:  # Their names before 0.12.
        node.op = node.op.replace("_sample_", "_random_")
    if node.op == "WarpCTC":  # At inference, a softmax over the last axis.
        kept = {k: v for k, v in node.attrs.items() if k not in ("label_length", "input_length")}
        node.op, node.attrs = "SoftmaxOutput", kept | {"preserve_shape": "True"}
    states = _UNLISTED_STATES.get(node.op, ())
    if version < 900 and len(node.inputs) == 2 * len(states) - 1:
        node.inputs += [Port(Node("null", f"{node.name}_{state}")) for state in states]
    if version < 905 and node.op in ("argmin", "argmax") and node.attrs.get("axis") == "-1":
        del node.attrs["axis"]


def _unfuse(node: Node) -> None:
    """Become the last node of the subgraph, under the same name. Any other form stays fused."""
    if len(node.subgraphs) != 1 or len(node.subgraphs[0].heads) != 1:
        return
    steps = [inner for inner in node.subgraphs[0].nodes() if not inner.is_variable]
    # The kernel takes its inputs step by step, so the other operand of a sum comes last.
    ports = [port for step in steps for port in step.inputs if port.node.is_variable]
    variables = list(dict.fromkeys(ports))
    if not steps or steps[0].op != FUSED[node.op] or len(variables) != len(node.inputs):
        return
    outer = dict(zip(variables, node.inputs, strict=True))
    for step in steps:
        step.inputs, step.index = [outer.get(port, port) for port in step.inputs], None
    last = steps[-1]
    node.op, node.attrs, node.inputs, node.subgraphs = last.op, last.attrs, last.inputs, []

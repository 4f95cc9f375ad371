"""Folding BatchNorm into the layer before it."""

from collections.abc import Iterable

import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass
from onnxscript.rewriter import RewriteRuleSet
from onnxscript.rewriter.rules import common as rules

from mx2onnx.graph.passes.matching import made_by

_RULES = {
    "Conv": rules.fuse_batchnorm_into_conv_rule,
    "ConvTranspose": rules.fuse_batchnorm_into_conv_transpose_rule,
    "Gemm": rules.fuse_batchnorm_into_gemm_rule,
}


def fold_batch_norm(model: ir.Model, layers: Iterable[str] = tuple(_RULES)) -> int:
    """A layer that shares a weight with another is left alone, so merge duplicates only later."""
    names = {
        node.outputs[0].name: layer.name
        for node in model.graph
        if node.op_type == "BatchNormalization" and (layer := made_by(node.inputs[0], *_RULES))
    }
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    count = RewriteRuleSet([_RULES[layer] for layer in layers]).apply_to_model(model)
    for node in model.graph:  # A folded layer keeps its name, by which messages refer to it.
        if node.op_type in _RULES:
            node.name = names.get(node.outputs[0].name, node.name)
            node.metadata_props.clear()  # The rule leaves its own name there.
    return count

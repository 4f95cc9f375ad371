"""The order of the rules. Each prepares the graph for those after it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import onnx_ir as ir
from onnx_ir.passes import common as passes

from mx2onnx.graph.passes import (
    attention,
    gelu,
    normalization,
    projections,
    shape_arithmetic,
    transposes,
)
from mx2onnx.graph.passes.constants import fold_constants, inline_small_constants, merge_duplicates
from mx2onnx.graph.passes.matching import CONTRIB
from mx2onnx.graph.passes.quantization import quantize_products
from mx2onnx.graph.shapes import drop_inferred_shapes, infer_shapes

# The label in a report, or None to leave it out, and the function, which returns a count.
Rule: TypeAlias = tuple[str | None, Callable[[ir.Model], int]]

_TIDYING: Sequence[Rule] = (
    ("constant or idle nodes folded", fold_constants),
    ("duplicate nodes merged", merge_duplicates),
)
SIMPLIFYING: Sequence[Rule] = (
    *_TIDYING,
    ("shape computations simplified", shape_arithmetic.read_sizes_at_source),
    ("shape computations simplified", shape_arithmetic.drop_redundant_reshapes),
    ("shape computations simplified", shape_arithmetic.drop_redundant_broadcasts),
    *_TIDYING,
)
FUSING: Sequence[Rule] = (
    *SIMPLIFYING,
    ("LayerNorm recognised", normalization.recognise_layer_norm),
    ("GELU recognised", gelu.recognise_gelu),
    ("attention fused", attention.fuse_batch_dot_attention),
    ("attention fused", attention.fuse_interleaved_attention),
    (None, projections.separate_interleaved),
    *_TIDYING,
    ("transposes removed", transposes.cancel_axis_swaps),
    ("transposes removed", transposes.merge_transposes),
    *_TIDYING,
    ("QKV fused", projections.fuse_qkv),
    ("bias + GELU fused", gelu.fuse_bias_gelu),
    *_TIDYING,
)
FUSING_RESIDUALS: Sequence[Rule] = (
    ("residual + LayerNorm fused", normalization.fuse_residual_layer_norm),
)
QUANTIZING: Sequence[Rule] = (("products quantized", quantize_products), *_TIDYING)
# Calibration takes the large Gemms, and leaves a classifier's last one in float32.
QUANTIZING_MATMULS: Sequence[Rule] = (
    ("products quantized", partial(quantize_products, gemms=False)),
    *_TIDYING,
)
# For a decoder's step, which is so short that evening out its activations would show in its time.
QUANTIZING_PLAINLY: Sequence[Rule] = (
    (None, fold_constants),
    (None, partial(quantize_products, even_out=False)),
    (None, merge_duplicates),
)


def transform(original: ir.Model, rules: Sequence[Rule]) -> tuple[ir.Model, Counter[str]]:
    """A rewritten copy with the same inputs and outputs, and how often each rule applied."""
    model = original.clone()
    model.opset_imports[CONTRIB] = 1
    counts: Counter[str] = Counter()
    changed = True
    for name, rule in rules:
        if changed and rule is not fold_constants:  # Folding infers shapes as it goes.
            infer_shapes(model)
        count = rule(model)
        if changed := count > 0:
            passes.RemoveUnusedNodesPass()(model)
        if name:
            counts[name] += count
    inline_small_constants(model)
    _restore_interface(model, original)
    return model, +counts


def _restore_interface(model: ir.Model, original: ir.Model) -> None:
    graph = model.graph
    drop_inferred_shapes(graph)
    for node in graph:
        for value in node.outputs:
            value.name = None
    passes.OutputFixPass()(model)
    pairs = zip(
        (*graph.inputs, *graph.outputs),
        (*original.graph.inputs, *original.graph.outputs),
        strict=True,
    )
    for value, declared in pairs:
        value.name, value.type, value.shape = declared.name, declared.type, declared.shape
    passes.NameFixPass()(model)
    passes.RemoveUnusedOpsetsPass()(model)

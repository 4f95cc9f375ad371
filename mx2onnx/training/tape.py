"""The forward pass as a trainer runs it, in the forms that are fastest on onnxruntime's CPU."""

from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.rules.common import known, made_by
from mx2onnx.training.autodiff.tape import Tape
from mx2onnx.training.dropout import DropoutMasks

_LOWEST_SCORE = -1e30  # Finite, so that it can be multiplied by 0.


class TrainingTape(Tape):
    def __init__(self, model: ir.Model, masks: DropoutMasks) -> None:
        self.masks = masks
        self._finite_scores: set[Value] = set()
        super().__init__(model)

    def rewrite(self, node: ir.Node) -> Value | None:
        inputs = [value for value in node.inputs if isinstance(value, Value)]
        if node.op_type == "Dropout":
            return self.masks.apply(self, node, inputs[0])
        if node.op_type == "Where" and inputs[1].dtype == ir.DataType.FLOAT:
            return self._masked_attention(node, *inputs)
        return None

    def _masked_attention(self, node: ir.Node, valid: Value, x: Value, fill: Value) -> Value | None:
        """Replaces a slow Where by products, which is safe around a Softmax, as nothing is NaN."""
        readers = {reader.op_type for reader in node.outputs[0].consumers()}
        if readers == {"Softmax"} and not node.outputs[0].is_graph_output():
            fill = self.Max(fill, _LOWEST_SCORE)
        elif self._finite_scores.isdisjoint(made_by(x, "Softmax")):
            return None
        keep = self.cast(valid, np.float32)
        result = x * keep
        if fill.rank or known(fill) != 0:
            result += fill - fill * keep
        self._finite_scores.add(result)
        return result

    def Gemm(self, a: Value, b: Value, *c: Value, transA: int = 0, **attrs: Any) -> Value:
        """For a weight's gradient. Transposing the narrower factor first is faster than transA."""
        if not transA or c or attrs.get("transB"):
            return self.node("Gemm", a, b, *c, transA=transA, **attrs)[0]
        if (a.sizes[1] or 0) > (b.sizes[1] or 0):
            return self.Transpose(self.Gemm(b, a, transA=1, **attrs), perm=[1, 0])
        return self.Gemm(self.Transpose(a, perm=[1, 0]), b, **attrs)

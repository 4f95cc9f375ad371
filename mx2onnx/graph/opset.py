"""Upgrading a finished graph to a later opset."""

import onnx_ir as ir

from mx2onnx.errors import InputError, argument
from mx2onnx.graph.builder import IR_VERSION, OPSET

_IR_VERSIONS = {OPSET: IR_VERSION, 19: 9, 20: 9, 21: 10}


def require_opset(opset: int, lowest: int = OPSET) -> None:
    if opset not in range(lowest, max(_IR_VERSIONS) + 1):
        raise InputError(
            f"{argument('opset')} must be from {lowest} to {max(_IR_VERSIONS)}, not {opset}."
        )


def set_opset(model: ir.Model, opset: int) -> None:
    if opset == OPSET:
        return
    from onnxscript import version_converter  # Slow to import, and seldom needed.

    version_converter.convert_version(model, opset)
    model.ir_version = _IR_VERSIONS[opset]

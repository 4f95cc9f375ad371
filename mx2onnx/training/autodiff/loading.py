"""Reading any ONNX model into the one form that the rules are written for."""

from contextlib import suppress
from typing import TypeAlias

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import InlinePass, NameFixPass

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.errors import InputError, warn
from mx2onnx.files.paths import user_path
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.reader import unmap_weights

# An ONNX file, a bundle with one graph, or a model in memory.
ModelArg: TypeAlias = PathArg | onnx.ModelProto | ir.Model
RANDOM_MARK = "mx2onnx.random_weights"  # In the metadata of a graph that leaves such a bundle.


def load_model(model: ModelArg) -> ir.Model:
    """A copy without functions, at opset 18 or later. External weights stay on disk."""
    if isinstance(model, ir.Model):
        return _normalised(model.clone(), "the model")
    if isinstance(model, onnx.ModelProto):
        return _normalised(ir.from_proto(model), "the model")
    path = user_path(model)
    if path.is_dir():
        bundle = Bundle.open(path)
        if len(pieces := bundle.manifest.pieces) > 1 and "model" not in pieces:
            files = ", ".join(piece.file for piece in pieces.values())
            raise InputError(f"{path} has several graphs. Name one of its files: {files}.")
        path = bundle.path(bundle.piece().file)
    try:
        loaded = ir.load(path.absolute(), format="protobuf")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except (DecodeError, ir.serde.SerdeError):
        raise InputError(f"{path} is not an ONNX file. Make one with `convert`.") from None
    unmap_weights(loaded)
    with suppress(InputError):  # A lone graph has no manifest beside it.
        bundle = Bundle.open(path.parent)
        if bundle.manifest.random_weights and path.absolute() in bundle.own_files():
            loaded.metadata_props[RANDOM_MARK] = "true"
    return _normalised(loaded, str(path))


def _normalised(model: ir.Model, name: str) -> ir.Model:
    opset = model.opset_imports.get("")
    if opset is None or not model.graph.outputs:
        raise InputError(f"{name} holds no ONNX graph. Make one with `convert`.")
    _require_weights(model, name)
    if RANDOM_MARK in model.metadata_props:
        warn(f"{name} comes from a bundle that was converted with RANDOM WEIGHTS.")
    try:
        if model.functions:
            InlinePass()(model)
        if opset < OPSET:
            model = _upgraded(model, opset)
        model.graph.sort()
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError) as error:
        raise InputError(f"cannot read {name} at opset {OPSET}: {error}") from None
    NameFixPass()(model)
    for node in model.graph:  # A tensor that was parsed keeps the whole file in memory.
        if (tensor := node.attributes.get_tensor("value")) is not None:
            node.attributes.add(ir.AttrTensor("value", ir.tensor(tensor.numpy().copy())))
    return model


def _upgraded(model: ir.Model, opset: int) -> ir.Model:
    ir.external_data.load_to_model(model)
    model.ir_version = max(model.ir_version, 4)  # Before, every initializer had to be an input.
    model = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), OPSET))
    if opset < 11:  # Resize's defaults changed then, and onnx's converter leaves that out.
        for node in model.graph.all_nodes():
            if node.op_type == "Resize":
                if opset == 10 and node.attributes.get_string("mode", "nearest") == "nearest":
                    _require_enlarging(node)
                node.attributes.add(ir.AttrString("coordinate_transformation_mode", "asymmetric"))
                node.attributes.add(ir.AttrString("nearest_mode", "floor"))
    return model


def _require_enlarging(resize: ir.Node) -> None:
    given = resize.inputs[2]
    scales = None if given is None else ir.convenience.get_const_tensor(given)
    if scales is None or scales.numpy().min() < 1:
        raise ValueError("opset 10 does not say how a Resize that may shrink rounds")


def _require_weights(model: ir.Model, name: str) -> None:
    for value in model.graph.initializers.values():
        if isinstance(tensor := value.const_value, ir.ExternalTensor):
            try:
                tensor.numpy()
            except (OSError, ValueError) as error:
                raise InputError(
                    f"cannot read the weight {value.name} of {name} from {tensor.location}: "
                    f"{error}. Keep the whole file beside the graph."
                ) from None

"""From a translator's bundle to the graphs that its engines run."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.graph.passes.int8 import quantize_pairs
from mx2onnx.graph.reader import read_weights
from mx2onnx.translation.graphs import fused, portable, static
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.network import Network


def derive(model: TranslationModel, name: str) -> bytes:
    """Build a graph by name: a helper of the portable engine, or one such as "encoder-int8"."""
    kind, _, precision = name.partition("-")
    if precision:
        graph = _fused(model, kind, precision)
    elif kind == "top":
        graph = portable.top_graph()
    elif kind == "narrow":
        graph = portable.narrow_graph()
    else:
        graph = portable.select_graph(model.cache._replace(recurrent=kind == "select_states"))
    if precision == "int8" and kind != "columns":
        from mx2onnx.graph.passes.pipeline import QUANTIZING_PLAINLY, transform  # Slow to import.

        graph = transform(graph, QUANTIZING_PLAINLY)[0]
    return ir.to_proto(graph).SerializeToString()


def static_graphs(model: TranslationModel, dtype: str, beam: int) -> tuple[ir.Model, ir.Model]:
    """The static engine's encoder and step."""
    network, stored = _shapes_only(model)
    encoder = static.encoder_graph(network, dtype)
    step = static.step_graph(model, network, dtype, beam)
    return _pointing_at(stored, encoder), _pointing_at(stored, step)


def _fused(model: TranslationModel, kind: str, precision: str) -> ir.Model:
    network, stored = _shapes_only(model)
    if kind == "encoder":
        graph = fused.encoder_graph(network)
    elif kind == "columns":
        matrix = stored[network.find(f"{network.projection}.weight")[0]]
        quantized = quantize_pairs(matrix.numpy().T) if precision == "int8" else None
        graph = fused.columns_graph(network, quantized)
    else:
        graph = fused.decoder_graph(network, precision, shortlisted=kind == "short_decoder")
    return _pointing_at(stored, graph)


def _shapes_only(model: TranslationModel) -> tuple[Network, Mapping[str, ir.TensorProtocol]]:
    """A network that has read none of the weights, and where the bundle keeps them."""
    bundle, zero = model.bundle, np.float32(0)
    stored = read_weights(bundle.path(bundle.piece(piece).file) for piece in (ENCODER, DECODER))
    shapes = {name: np.broadcast_to(zero, tensor.shape.numpy()) for name, tensor in stored.items()}
    return model.network(shapes), stored


def _pointing_at(stored: Mapping[str, ir.TensorProtocol], graph: ir.Model) -> ir.Model:
    for name, value in graph.graph.initializers.items():
        value.const_value = stored.get(name, value.const_value)
    return graph

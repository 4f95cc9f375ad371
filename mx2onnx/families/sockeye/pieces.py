"""The five pieces, with the names and inputs that GluonNLP's have. No symbol stands behind them."""

import onnx_ir as ir

from mx2onnx.families.sockeye.architecture import Sockeye
from mx2onnx.families.sockeye.settings import Embedding
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.ops.control_flow import scan
from mx2onnx.translation.network import Layers


def piece_graphs(network: Sockeye) -> dict[str, ir.Model]:
    graphs = {}
    for name, build in {
        "src_embed": _source_embedding,
        "tgt_embed": _target_embedding,
        "encoder": _encoder,
        "one_step_ahead_decoder": _decoder,
        "tgt_proj": _projection,
    }.items():
        g = Builder(name)
        graphs[name] = g.model({"output": build(g, Layers(g, network), network)})
    return graphs


def _source_embedding(g: Builder, layers: Layers, network: Sockeye) -> Value:
    embedding = network.settings.config_embed_source
    tokens = g.input("tokens", "int64", ["batch", "seq", *network.token_shape])
    embedded = network.embed_source(layers, _clipped(g, tokens, embedding))
    return g.declare(embedded, ["batch", "seq", embedding.width])


def _target_embedding(g: Builder, layers: Layers, network: Sockeye) -> Value:
    tokens = g.input("tokens", "int64", ["batch", "seq"])
    return network.embed_target(layers, _clipped(g, tokens, network.settings.config_embed_target))


def _clipped(g: Builder, tokens: Value, embedding: Embedding) -> Value:
    # MXNet clips an id that is out of range; Gather would wrap a negative one.
    return g.Max(g.Min(tokens, [size - 1 for size in embedding.vocab_sizes]), 0)


def _encoder(g: Builder, layers: Layers, network: Sockeye) -> Value:
    shape: list[int | str] = ["batch", "seq", network.settings.config_encoder.model_size]
    inputs = g.input("inputs", "float32", shape)
    valid_length = g.cast(g.input("valid_length", "float32", ["batch"]), "int64")
    positions = g.arange(g.dim(inputs, 1))
    mask = layers.padding_mask(layers.valid_positions(positions, valid_length))
    return g.declare(network.encoder(layers, inputs, positions, layers.attend_within(mask)), shape)


def _decoder(g: Builder, layers: Layers, network: Sockeye) -> Value:
    """From the whole prefix to the last step's output."""
    width, read = network.cache.width, network.settings.config_encoder.model_size
    inputs = g.input("inputs", "float32", ["batch", "steps", width])
    memory = g.input("mem_value", "float32", ["batch", "seq", read])
    mask = layers.padding_mask(g.Greater(g.input("mem_mask", "float32", ["batch", "seq"]), 0))
    steps = g.arange(g.dim(inputs, 1))

    def recur(name: str, x: Value) -> Value:
        def step(slices: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
            output, state = network.recur(layers, name, slices[0], states[0])
            return [output], [state]

        start = g.declare(g.full([g.dim(inputs, 0), width], 0, "float32"), ["batch", width])
        (outputs,), _ = scan(g, step, [g.Transpose(x, perm=[1, 0, 2])], [start])
        return g.Transpose(g.declare(outputs, ["steps", "batch", width], "float32"), perm=[1, 0, 2])

    look_back = (
        recur if network.cache.recurrent else layers.attend_within(layers.future_mask(steps))
    )
    hidden = network.decoder(layers, inputs, steps, look_back, layers.attend_to(memory, mask))
    return g.declare(g.Gather(hidden, g.scalar(-1), axis=1), ["batch", width])


def _projection(g: Builder, layers: Layers, network: Sockeye) -> Value:
    return layers.logits(g.input("inputs", "float32", ["batch", "seq", network.cache.width]))

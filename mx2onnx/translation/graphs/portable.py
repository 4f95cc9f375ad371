"""The translator's portable graphs: an encoder, and a one-token decoder with a key/value cache.

A toolkit's own one-step decoder may run the whole prefix again, so these are not traced.
"""

import onnx_ir as ir

from mx2onnx.bundle import DECODER, ENCODER
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.translation.cache import ROLES, Cache
from mx2onnx.translation.network import Layers, Network


def encoder_graph(network: Network, kind: type[Layers] = Layers) -> ir.Model:
    """From source ids to the keys and values that each decoder layer attends to."""
    g = Builder(ENCODER)
    layers, cache = kind(g, network), network.cache
    tokens = g.input("tokens", "int64", ["batch", "seq", *network.token_shape])
    valid_length = g.input("valid_length", "int64", ["batch"])
    positions = g.arange(g.dim(tokens, 1))
    valid = layers.valid_positions(positions, valid_length)
    memory = network.encode(
        layers, tokens, positions, layers.attend_within(layers.padding_mask(valid))
    )
    memory = g.Where(g.Unsqueeze(valid, [2]), memory, 0.0)
    shape = cache.shape("batch", "seq")
    heads = [
        g.declare(layers.heads(attention, role, memory), shape)
        for attention in network.memory_attentions
        for role in ROLES
    ]
    return g.model(dict(zip(cache.names("memory"), heads, strict=True)))


def decoder_graph(network: Network, kind: type[Layers] = Layers) -> ir.Model:
    """From each beam's last token to the next one's log probabilities. Rows are batch * beam."""
    g = Builder(DECODER)
    layers, cache = kind(g, network), network.cache
    tokens = g.input("tokens", "int64", ["batch", "beam"])
    valid_length = g.input("valid_length", "int64", ["batch"])
    memory, past = (
        [g.input(name, "float32", shape) for name in cache.names(kind)]
        for kind, shape in (
            ("memory", cache.shape("batch", "seq")),
            ("past", cache.past_shape("rows", "past")),
        )
    )
    mask = layers.padding_mask(layers.valid_positions(g.arange(g.dim(memory[0], 2)), valid_length))
    # A state does not tell how many steps it has seen.
    position = g.input("position", "int64", [1]) if cache.recurrent else g.scalar(g.dim(past[0], 2))
    present: list[Value] = []

    def recur(name: str, x: Value) -> Value:
        output, state = network.recur(layers, name, g.reshape(x, [-1, cache.width]), past.pop(0))
        present.append(g.declare(state, cache.past_shape("rows", "past")))
        return g.reshape(output, g.dims(x))

    def attend_self(name: str, x: Value) -> Value:
        rows = g.reshape(x, [-1, 1, cache.width])
        for role in ROLES:
            present.append(g.Concat(past.pop(0), layers.heads(name, role, rows), axis=2))
        return g.reshape(layers.attend(layers.heads(name, "query", rows), *present[-2:]), g.dims(x))

    def attend_memory(name: str, x: Value) -> Value:
        # A sentence's beams are its queries, so its memory is never repeated.
        return layers.attend(layers.heads(name, "query", x), memory.pop(0), memory.pop(0), mask)

    hidden = network.decode(
        layers, tokens, position, recur if cache.recurrent else attend_self, attend_memory
    )
    log_probs = g.LogSoftmax(layers.logits(hidden), axis=-1)
    outputs = {"log_probs": g.declare(log_probs, ["batch", "beam", network.vocab])}
    return g.model(outputs | dict(zip(cache.names("present"), present, strict=True)))


def select_graph(cache: Cache) -> ir.Model:
    """Picks rows of the portable decoder's keys and values or states, wherever they are."""
    g = Builder("select")
    rows, shape = g.input("rows", "int64", ["kept"]), cache.past_shape("rows", "length")
    caches = [g.input(name, "float32", shape) for name in cache.names("past")]
    return g.model({f"kept_{each.name}": g.Gather(each, rows) for each in caches})


def top_graph() -> ir.Model:
    """Picks the portable decoder's best candidates, so that only they leave the device."""
    g = Builder("top")
    log_probs = g.input("log_probs", "float32", ["batch", "beam", "vocab"])
    candidates = g.Min(g.input("candidates", "int64", [1]), g.dim(log_probs, 2))
    best, ids = g.node("TopK", log_probs, candidates, outputs=2)
    return g.model({"best": best, "ids": ids})


def narrow_graph() -> ir.Model:
    """The portable decoder's log probabilities, among a batch's `Columns` alone."""
    g = Builder("narrow")
    log_probs = g.input("log_probs", "float32", ["batch", "beam", "vocab"])
    ids = g.input("ids", "int64", ["chosen"])
    mask = g.Unsqueeze(g.input("mask", "float32", ["batch", "chosen"]), [1])
    return g.model({"narrowed": g.LogSoftmax(g.Gather(log_probs, ids, axis=2) + mask, axis=-1)})

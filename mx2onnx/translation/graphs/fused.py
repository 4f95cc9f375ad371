"""The graphs that `Translator` runs on a CPU: the same network, in onnxruntime's fused operators.

Activations are flat, one row for each real token or live beam, so no layer works on padding or on
a finished beam. Only attention needs a grid of [sentence, position or beam]: the input `grid` has
the row for each cell, and `cells` has the cell for each row.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.translation.cache import ROLES
from mx2onnx.translation.model import BLOCK, NARROW
from mx2onnx.translation.network import MASKED, Layers, Network


class FusedLayers(Layers):
    def __init__(self, network: Network, token_shape: tuple[int, ...] = ()) -> None:
        super().__init__(Builder("fused"), network)
        self.tokens = self.g.input("tokens", "int64", ["rows", *token_shape])
        self.grid = self.g.input("grid", "int64", ["batch", "columns"])
        self._cells = self.g.input("cells", "int64", ["rows"])
        self._lengths = self.g.input("lengths", "int32", ["batch"])

    def product(self, layers: Sequence[str], x: Value, bias: Value | None = None) -> Value:
        return self.g.Gemm(x, self.joined_weight(layers), bias, transB=1)

    def padded_logits(self, x: Value, precision: str) -> Value:
        """They are padded to whole blocks with tokens that are never chosen."""
        g, projection, padding = self.g, self.network.projection, -self.network.vocab % BLOCK
        weight = self.weight(f"{projection}.weight")
        weight = g.Pad(weight, [0, 0, padding, 0]) if padding else weight
        bias = g.Pad(self.weight(f"{projection}.bias"), [0, padding], MASKED)
        if precision == "float32" and x.size(1) <= NARROW:
            # Gemm spends a pass over its result on the bias, a tenth of so short a product.
            weight = g.Concat(weight, g.Unsqueeze(bias, [1]), axis=1)
            logits = g.Gemm(g.Pad(x, [0, 0, 0, 1], 1.0), weight, transB=1)
        else:
            logits = g.Gemm(x, weight, bias, transB=1)
        return g.declare(logits, ["rows", self.network.vocab + padding])

    def shortlisted_logits(self, x: Value, precision: str) -> Value:
        """Uses the layer from `columns_graph`. Only in int8 may each sentence have its own."""
        g = self.g
        weight = g.input("weight", precision, ["lists", x.size(1), "chosen"])
        biases = g.input("biases", "float32", ["batch", "chosen"])
        if precision == "int8":
            scales = g.input("scales", "float32", ["lists", 1, "chosen"])
            (product,) = g.contrib("DynamicQuantizeMatMul", g.Gather(x, self.grid), weight, scales)
            product = g.declare(product, ["batch", "columns", "chosen"], "float32")
            logits = g.Gather(g.Flatten(product + g.Unsqueeze(biases, [1]), axis=2), self._cells)
        else:
            slots = g.Div(self._cells, g.dim(self.grid, 1))
            logits = g.Flatten(g.MatMul(x, weight), axis=2) + g.Gather(biases, slots)
        return logits

    def best_tokens(self, log_probs: Value, count: Value) -> list[Value]:
        """Log probabilities and ids. The best `count` lie in the `count` best blocks.

        A maximum is vectorised and TopK is not, so this is three times as fast as TopK alone.
        """
        g = self.g
        blocks = g.Reshape(log_probs, [0, -1, BLOCK])
        maxima = g.ReduceMax(blocks, [2], keepdims=0)
        chosen = g.node("TopK", maxima, g.Min(count, g.dim(log_probs, 1) // BLOCK), outputs=2)[1]
        contenders = g.Flatten(g.GatherND(blocks, g.Unsqueeze(chosen, [2]), batch_dims=1))
        best, places = g.node("TopK", contenders, count, outputs=2)
        block = g.GatherElements(chosen, places // BLOCK, axis=1)
        return [best, block * BLOCK + g.Mod(places, BLOCK)]

    def spread(self, attention: str, roles: Sequence[str], x: Value) -> list[Value]:
        """The "query", "key" or "value" of each row, in its cell."""
        joined = self.product([f"{attention}.proj_{role}" for role in roles], x)
        cells, count = self.g.Gather(joined, self.grid), len(roles)
        return (
            self.g.node("Split", cells, axis=2, num_outputs=count, outputs=count)
            if roles[1:]
            else [cells]
        )

    def attend_source(self, attention: str, query: Value, key: Value, value: Value) -> Value:
        return self.attend_cells(attention, query, key, value, self._lengths)

    def attend_cells(
        self, attention: str, query: Value, key: Value, value: Value, mask: Value
    ) -> Value:
        """`mask` is the number of keys [batch], or 1 for those seen [batch, columns, keys]."""
        width, heads = query.size(-1), self.network.head_count(attention)
        (attended,) = self.g.contrib(
            "MultiHeadAttention",
            *(query, key, value, None, mask),
            num_heads=heads,
            scale=self.scale(width // heads),
            mask_filter_value=MASKED,
        )
        attended = self.g.declare(attended, [None, None, width], "float32")
        return self.g.Gather(self.g.reshape(attended, [-1, width]), self._cells)


def encoder_graph(network: Network) -> ir.Model:
    layers = FusedLayers(network, network.token_shape)
    g, cache = layers.g, network.cache

    def attend(name: str, x: Value) -> Value:
        return layers.attend_source(name, *layers.spread(name, ("query", *ROLES), x))

    memory = network.encode(layers, layers.tokens, g.input("positions", "int64", ["rows"]), attend)
    heads = [
        layers.split_heads(attention, projected)
        for attention in network.memory_attentions
        for projected in layers.spread(attention, ROLES, memory)
    ]
    return g.model(dict(zip(cache.names("memory"), heads, strict=True)))


def decoder_graph(network: Network, precision: str, *, shortlisted: bool) -> ir.Model:
    """One step. If it is `shortlisted`, the output layer is an input."""
    layers = FusedLayers(network)
    g, cache = layers.g, network.cache
    position = g.input("position", "int64", [1])
    candidates = g.input("candidates", "int64", [1])
    if not cache.recurrent:
        visible = g.input("visible", "int32", ["batch", "columns", "capacity"])
        places = g.input("places", "int64", ["rows", cache.heads, 3])
    memory, past = (
        [g.input(name, "float32", shape) for name in cache.names(kind)]
        for kind, shape in (
            ("memory", cache.shape("batch", "seq")),
            ("past", cache.past_shape("rows" if cache.recurrent else "batch", "capacity")),
        )
    )
    present: list[Value] = []

    def recur(name: str, x: Value) -> Value:
        output, state = network.recur(layers, name, x, past.pop(0))
        present.append(state)
        return output

    def attend_self(name: str, x: Value) -> Value:
        query, *new = layers.project(name, ("query", *ROLES), x)
        heads = [-1, cache.heads, cache.width // cache.heads]
        # Each is bound to the same buffer as its past, so only the new rows are written.
        key, value = (g.ScatterND(past.pop(0), places, g.reshape(each, heads)) for each in new)
        present.extend([key, value])
        return layers.attend_cells(name, g.Gather(query, layers.grid), key, value, visible)

    def attend_memory(name: str, x: Value) -> Value:
        (query,) = layers.spread(name, ["query"], x)
        return layers.attend_source(name, query, memory.pop(0), memory.pop(0))

    look_back = recur if cache.recurrent else attend_self
    hidden = network.decode(layers, layers.tokens, position, look_back, attend_memory)
    logits = (layers.shortlisted_logits if shortlisted else layers.padded_logits)(hidden, precision)
    distributions = g.LogSoftmax(logits)
    best = layers.best_tokens(distributions, candidates)
    names = ["logits", "distributions", "log_probs", "ids", *cache.names("present")]
    return g.model(dict(zip(names, [logits, distributions, *best, *present], strict=True)))


def columns_graph(network: Network, quantized: tuple[Array, Array] | None) -> ir.Model:
    """The output layer for a batch's `Columns`, from its int8 matrix and scales if given."""
    g = Builder("columns")
    layers, name = Layers(g, network), network.projection
    ids = g.input("ids", "int64", ["lists", "chosen"])
    mask = g.input("mask", "float32", ["batch", "chosen"])
    outputs = {"biases": layers.lookup(f"{name}.bias", ids) + mask}
    if quantized:
        rows = g.Gather(g.weight("int8.weight", np.ascontiguousarray(quantized[0].T)), ids)
        outputs["scales"] = g.Gather(g.weight("int8.scales", quantized[1]), g.Unsqueeze(ids, [1]))
    else:
        rows = layers.lookup(f"{name}.weight", ids)
    return g.model(outputs | {"weight": g.Transpose(rows, perm=[0, 2, 1])})

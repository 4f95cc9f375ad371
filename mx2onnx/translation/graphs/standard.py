"""The network inside an exported translator, in standard operators alone.

As in the fused graphs, activations have one row for each real token or live beam. That saves work,
and keeps padding and finished beams out of int8's scales.
"""

from collections.abc import Sequence

import numpy as np

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.passes.int8 import quantize_pairs
from mx2onnx.graph.value import Value
from mx2onnx.translation.cache import ROLES
from mx2onnx.translation.network import Layers, Network


class Grid:
    """Converts between a padded [batch, columns, ...] and flat rows for its `occupied` cells."""

    def __init__(self, g: Builder, occupied: Value) -> None:
        self._g, flat = g, g.reshape(occupied, [-1])
        self._cells = g.declare(g.reshape(g.NonZero(flat), [-1]), [None])
        # An empty cell gets some other cell's row, and its result is never used.
        rows = g.CumSum(g.cast(flat, "int64"), g.scalar(0)) - 1
        self.rows = g.reshape(rows, g.dims(occupied))

    def spread(self, rows: Value) -> Value:
        return self._g.Gather(rows, self.rows)

    def collect(self, cells: Value) -> Value:
        rest = [cells.size(axis) for axis in range(2, cells.rank)]
        return self._g.Gather(self._g.reshape(cells, [-1, *rest]), self._cells)


class StandardLayers(Layers):
    def __init__(self, g: Builder, network: Network, precision: str) -> None:
        super().__init__(g, network)
        self._precision = precision

    def product(self, layers: Sequence[str], x: Value, bias: Value | None = None) -> Value:
        names, parts = zip(*(self.network.find(f"{each}.weight") for each in layers), strict=True)
        g, name, matrix = self.g, "+".join(names), np.concatenate(parts) if parts[1:] else parts[0]
        if self._precision != "int8":  # Gemm transposes, so a tied embedding is stored once.
            return g.Gemm(x, g.weight(name, matrix), bias, transB=1)
        # onnxruntime fuses just this pattern into its DynamicQuantizeMatMul.
        weights, scales = quantize_pairs(matrix.T)
        quantized, scale, zero = g.node("DynamicQuantizeLinear", x, outputs=3)
        product = g.MatMulInteger(quantized, g.weight(f"{name}.int8", weights), zero)
        product = g.cast(product, "float32") * (scale * g.weight(f"{name}.scales", scales))
        return product if bias is None else product + bias


class Decoder:
    """Adds the encoder to the graph, and then a `step` wherever one is asked for."""

    def __init__(self, layers: StandardLayers, tokens: Value, valid_length: Value) -> None:
        g, network = layers.g, layers.network
        positions = g.arange(g.dim(tokens, 1))
        valid = layers.valid_positions(positions, valid_length)
        grid, mask = Grid(g, valid), layers.padding_mask(valid)

        def heads(name: str, roles: Sequence[str], x: Value) -> list[Value]:
            projected = layers.project(name, roles, x)
            return [layers.split_heads(name, grid.spread(each)) for each in projected]

        def attend(name: str, x: Value) -> Value:
            query, key, value = heads(name, ("query", *ROLES), x)
            return grid.collect(layers.attend(query, key, value, mask))

        places = grid.collect(g.Expand(positions, g.dims(valid)))
        memory = network.encode(layers, grid.collect(tokens), places, attend)
        self._memory = {name: heads(name, ROLES, memory) for name in network.memory_attentions}
        self._layers, self._mask = layers, mask

    def empty_past(self) -> list[Value]:
        """The cache before the first step, with a single row."""
        cache = self._layers.network.cache
        sizes = {"rows": 1, "past": 0}
        shape = [sizes[n] if isinstance(n, str) else n for n in cache.past_shape("rows", "past")]
        return [self._layers.g.constant(np.zeros(shape, np.float32))] * len(cache.names("past"))

    def step(
        self, grid: Grid, tokens: Value, position: Value, past: Sequence[Value]
    ) -> tuple[Value, list[Value]]:
        """The log probabilities and the new cache. All have a row for each live beam of `grid`."""
        layers, earlier = self._layers, iter(past)
        g, network, cache = layers.g, layers.network, layers.network.cache
        present: list[Value] = []

        def recur(name: str, x: Value) -> Value:
            output, state = network.recur(layers, name, x, next(earlier))
            present.append(state)
            return output

        def attend_self(name: str, x: Value) -> Value:
            query, *new = (
                g.reshape(each, [-1, cache.heads, 1, cache.width // cache.heads])
                for each in layers.project(name, ("query", *ROLES), x)
            )
            key, value = (g.Concat(next(earlier), each, axis=2) for each in new)
            present.extend([key, value])
            return g.reshape(layers.attend(query, key, value), [-1, cache.width])

        def attend_memory(name: str, x: Value) -> Value:
            # A sentence's beams are its queries, so its memory is never repeated.
            query = layers.split_heads(name, grid.spread(layers.dense(f"{name}.proj_query", x)))
            key, value = self._memory[name]
            return grid.collect(layers.attend(query, key, value, self._mask))

        look_back = recur if cache.recurrent else attend_self
        hidden = network.decode(layers, tokens, position, look_back, attend_memory)
        with g.scope(network.projection):
            return g.LogSoftmax(layers.logits(hidden), axis=-1), present

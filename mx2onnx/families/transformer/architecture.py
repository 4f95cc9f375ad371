"""GluonNLP's transformer: post-norm, with one more LayerNorm on the input."""

import math
from collections.abc import Mapping

from mx2onnx.arrays import Array
from mx2onnx.families.transformer.checkpoint import Settings, Stack
from mx2onnx.graph.value import Value
from mx2onnx.translation.network import Attention, Layers, Network


class Transformer(Network):
    epsilon = 1e-5
    projection = "tgt_proj"

    def __init__(self, settings: Settings, arrays: Mapping[str, Array]) -> None:
        self.settings, self._weights = settings, settings.weights(arrays)
        self.cache, self.vocab = settings.cache, settings.decoder.vocab
        self.scaled = settings.scaled
        cells = _cells("decoder", settings.decoder)
        self.memory_attentions = [f"{cell}.attention_cell_inter" for cell in cells]

    def find(self, name: str) -> tuple[str, Array]:
        return self._weights.find(name)

    def encode(self, layers: Layers, tokens: Value, positions: Value, attend: Attention) -> Value:
        stack = self.settings.encoder
        x = self._embed(layers, "encoder", stack, "src_embed", tokens, positions)
        for cell in _cells("encoder", stack):
            x = self._feed_forward(layers, cell, self._attention(layers, cell, "", x, attend))
        return x

    def decode(
        self,
        layers: Layers,
        tokens: Value,
        positions: Value,
        attend_self: Attention,
        attend_memory: Attention,
    ) -> Value:
        stack = self.settings.decoder
        x = self._embed(layers, "decoder", stack, "tgt_embed", tokens, positions)
        for cell in _cells("decoder", stack):
            x = self._attention(layers, cell, "_in", x, attend_self)
            x = self._attention(layers, cell, "_inter", x, attend_memory)
            x = self._feed_forward(layers, cell, x)
        return x

    def _embed(
        self, layers: Layers, name: str, stack: Stack, table: str, tokens: Value, positions: Value
    ) -> Value:
        g = layers.g
        with g.scope(name):
            words = layers.lookup(f"{table}.0.weight", tokens)
            # As in MXNet, every position past the table gets its last row.
            places = layers.lookup(f"{name}.position_weight", g.Min(positions, stack.positions - 1))
            if self.settings.scale_embed:
                words = words * math.sqrt(stack.width)
            return layers.norm(f"{name}.layer_norm", layers.dropout(words + places))

    def _attention(
        self, layers: Layers, cell: str, suffix: str, x: Value, attend: Attention
    ) -> Value:
        with layers.g.scope(f"{cell}.attention_cell{suffix}"):
            heads = attend(f"{cell}.attention_cell{suffix}", x)
            update = layers.dropout(layers.dense(f"{cell}.proj{suffix}", heads))
            return layers.norm(f"{cell}.layer_norm{suffix}", update, self._residual(x))

    def _feed_forward(self, layers: Layers, cell: str, x: Value) -> Value:
        with layers.g.scope(f"{cell}.ffn"):
            hidden = layers.g.Relu(layers.dense(f"{cell}.ffn.ffn_1", x, bias=True))
            update = layers.dropout(layers.dense(f"{cell}.ffn.ffn_2", hidden, bias=True))
            return layers.norm(f"{cell}.ffn.layer_norm", update, self._residual(x))

    def _residual(self, x: Value) -> Value | None:
        return x if self.settings.residual else None


def _cells(name: str, stack: Stack) -> list[str]:
    return [f"{name}.transformer_cells.{index}" for index in range(stack.layers)]

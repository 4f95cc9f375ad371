"""Sockeye's transformer, with all that its training flags can change."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from operator import add

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.families.sockeye import weights
from mx2onnx.families.sockeye.settings import Settings, Stack
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.translation.network import Attention, Layers, Network

_ACTIVATIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "relu": lambda g, x: g.Relu(x),
    "gelu": lambda g, x: x * (g.Erf(x / math.sqrt(2)) + 1) * 0.5,
    "tanh gelu": lambda g, x: (
        x * (g.Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5
    ),
    "swish1": lambda g, x: x * g.Sigmoid(x),
    "sigmoid": lambda g, x: g.Sigmoid(x),
    "tanh": lambda g, x: g.Tanh(x),
    "softrelu": lambda g, x: g.Softplus(x),
    "softsign": lambda g, x: g.Softsign(x),
}


class Sockeye(Network):
    epsilon = 1e-6
    scaled = True
    projection = weights.PROJECTION

    def __init__(self, settings: Settings, arrays: Mapping[str, Array]) -> None:
        self.settings, self._arrays, self._tied = settings, arrays, weights.tied(settings)
        self.cache, self.vocab = settings.cache, settings.config_embed_target.vocab_size
        self.token_shape = settings.token_shape
        self.memory_attentions = [
            f"decoder.layers.{index}.enc_attention" for index in range(self.cache.layers)
        ]

    def find(self, name: str) -> tuple[str, Array]:
        name = self._tied.get(name, name)
        return name, self._arrays[name]

    def head_count(self, attention: str) -> int:
        return self.settings.stacks[attention.partition(".")[0]].attention_heads

    def encode(self, layers: Layers, tokens: Value, positions: Value, attend: Attention) -> Value:
        rate = self.settings.config_embed_source.dropout
        embedded = self.dropout(layers, self.embed_source(layers, tokens), rate)
        return self.encoder(layers, embedded, positions, attend)

    def decode(
        self,
        layers: Layers,
        tokens: Value,
        positions: Value,
        attend_self: Attention,
        attend_memory: Attention,
    ) -> Value:
        rate = self.settings.config_embed_target.dropout
        embedded = self.dropout(layers, self.embed_target(layers, tokens), rate)
        return self.decoder(layers, embedded, positions, attend_self, attend_memory)

    def recur(self, layers: Layers, name: str, x: Value, state: Value) -> tuple[Value, Value]:
        """An SSRU, a simpler simple recurrent unit."""
        kept, added = self.gates(layers, name, x)
        state = kept * state + added
        return layers.g.Relu(state), state

    def gates(self, layers: Layers, name: str, x: Value) -> tuple[Value, Value]:
        """The share of its state that an SSRU keeps, and what it adds."""
        kept = layers.g.Sigmoid(layers.dense(f"{name}.forget_gate", x, bias=True))
        return kept, (1 - kept) * layers.dense(f"{name}.linear", x)

    def dropout(self, layers: Layers, x: Value, rate: float) -> Value:
        """Marks where training drops out, apart from the attentions."""
        return x

    # The pieces.

    def embed_source(self, layers: Layers, tokens: Value) -> Value:
        g, factors = layers.g, self.settings.config_embed_source.factors
        if not factors:
            return layers.lookup(weights.SOURCE_EMBED, tokens)
        tables = [weights.SOURCE_EMBED, *map(weights.factor_table, range(1, len(factors) + 1))]
        x, *embedded = (
            layers.lookup(table, g.Gather(tokens, g.scalar(column), axis=tokens.rank - 1))
            for column, table in enumerate(tables)
        )
        averaged, summed, joined = (
            [each for each, factor in zip(embedded, factors, strict=True) if factor.combine == way]
            for way in ("average", "sum", "concat")
        )
        x = reduce(add, averaged, x) / (len(averaged) + 1) if averaged else x
        x = reduce(add, summed, x)
        return g.Concat(x, *joined, axis=-1) if joined else x

    def embed_target(self, layers: Layers, tokens: Value) -> Value:
        return layers.lookup(weights.TARGET_EMBED, tokens)

    def encoder(self, layers: Layers, x: Value, positions: Value, attend: Attention) -> Value:
        sublayers = {"self_attention": partial(_attention, layers, attend)}
        return self._stack(layers, "encoder", x, positions, sublayers)

    def decoder(
        self,
        layers: Layers,
        x: Value,
        positions: Value,
        attend_self: Attention,
        attend_memory: Attention,
    ) -> Value:
        first = attend_self if self.cache.recurrent else partial(_attention, layers, attend_self)
        sublayers = {
            "autoregr_layer": first,
            "enc_attention": partial(_attention, layers, attend_memory),
        }
        return self._stack(layers, "decoder", x, positions, sublayers)

    def _stack(
        self, layers: Layers, side: str, x: Value, positions: Value, first: Mapping[str, Attention]
    ) -> Value:
        g, stack = layers.g, self.settings.stacks[side]
        sublayers: dict[str, Attention] = {
            **first,
            "ff": partial(self._feed_forward, layers, stack),
        }
        before, after = (
            partial(self._process, layers, sequence, stack.dropout_prepost)
            for sequence in (stack.preprocess_sequence, stack.postprocess_sequence)
        )
        with g.scope(side):
            x = self._add_positions(layers, side, x, positions)
            x = self.dropout(layers, x, stack.dropout_prepost)
        for layer in (f"{side}.layers.{index}" for index in range(stack.num_layers)):
            for name, sublayer in sublayers.items():
                with g.scope(f"{layer}.{name}"):
                    update = sublayer(f"{layer}.{name}", before(f"{layer}.pre_{name}", x))
                    x = after(f"{layer}.post_{name}", update, x)
            if stack.use_lhuc:
                x = x * (g.Sigmoid(layers.weight(f"{layer}.lhuc.weight")) * 2)
        return before(f"{side}.final_process", x)

    def _process(
        self,
        layers: Layers,
        sequence: str,
        rate: float,
        name: str,
        x: Value,
        residual: Value | None = None,
    ) -> Value:
        for step in sequence:
            if step == "n":
                x = layers.norm(f"{name}.layer_norm", x)
            elif step == "d":
                x = self.dropout(layers, x, rate)
            elif residual is not None:
                x = x + residual
        return x

    def _add_positions(self, layers: Layers, side: str, x: Value, positions: Value) -> Value:
        g, stack = layers.g, self.settings.stacks[side]
        kind, width = stack.positional_embedding_type, stack.model_size
        if kind == "none":
            return x
        if kind == "fixed" or not self.settings.symbolic:
            x = x * math.sqrt(width)
        if rows := self.settings.table_rows(side):
            # As in MXNet, every position past the table gets its last row.
            return x + layers.lookup(f"{side}.pos_embedding.weight", g.Min(positions, rows - 1))
        rates = g.constant(10000 ** -(np.arange(0, width, 2) / width), np.float32)
        angles = g.Unsqueeze(g.cast(positions, "float32"), [-1]) * rates
        return x + g.cast(g.Concat(g.Sin(angles), g.Cos(angles), axis=-1), x.np_type)

    def _feed_forward(self, layers: Layers, stack: Stack, name: str, x: Value) -> Value:
        approximate = stack.act_type == "gelu" and self.settings.symbolic
        activation = _ACTIVATIONS["tanh gelu" if approximate else stack.act_type]
        hidden = activation(layers.g, layers.dense(f"{name}.ff1", x, bias=True))
        if stack.use_glu:
            hidden = hidden * layers.dense(f"{name}.linear", x, bias=True)
        hidden = self.dropout(layers, hidden, stack.dropout_act)
        return layers.dense(f"{name}.ff2", hidden, bias=True)


def _attention(layers: Layers, attend: Attention, name: str, x: Value) -> Value:
    return layers.dense(f"{name}.ff_out", attend(name, x))

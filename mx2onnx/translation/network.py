"""An encoder-decoder, described once for every graph that is built from its weights.

Layers and attention are passed in: that is where portable, fused and training graphs differ.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from mx2onnx.arrays import Array
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.translation.cache import ROLES, Cache

MASKED = -1e18

# From an attention's name and its queries' input to the heads' outputs, side by side.
Attention: TypeAlias = Callable[[str, Value], Value]


class Network(ABC):
    """An attention NAME has the dense layers NAME.proj_query, .proj_key and .proj_value."""

    cache: Cache
    vocab: int  # The size of the target's.
    scaled: bool  # Whether attention divides its scores by the root of a head's width.
    epsilon: float  # LayerNorm's.
    projection: str  # The dense layer, with a bias, that gives the logits.
    memory_attentions: list[str]  # Those of the decoder that read the source, in order.
    token_shape: tuple[int, ...] = ()  # Of one source token: its number of ids, if it has factors.

    def head_count(self, attention: str) -> int:
        return self.cache.heads

    def recur(self, layers: "Layers", name: str, x: Value, state: Value) -> tuple[Value, Value]:
        """One step of what a recurrent decoder has for self-attention: its output and new state."""
        raise NotImplementedError

    @abstractmethod
    def find(self, name: str) -> tuple[str, Array]:
        """A weight's name in the bundle, and its array."""

    @abstractmethod
    def encode(self, layers: "Layers", tokens: Value, positions: Value, attend: Attention) -> Value:
        """From source ids to what the decoder attends to."""

    @abstractmethod
    def decode(
        self,
        layers: "Layers",
        tokens: Value,
        positions: Value,
        attend_self: Attention,
        attend_memory: Attention,
    ) -> Value:
        """From target ids to the input of the projection."""


class Layers:
    """In standard operators. A subclass may compute a layer its own way."""

    def __init__(self, g: Builder, network: Network) -> None:
        self.g, self.network = g, network

    def weight(self, name: str) -> Value:
        return self.g.weight(*self.network.find(name))

    def lookup(self, table: str, rows: Value) -> Value:
        return self.g.Gather(self.weight(table), rows)

    def dense(self, name: str, x: Value, *, bias: bool = False) -> Value:
        return self.product([name], x, self.weight(f"{name}.bias") if bias else None)

    def product(self, layers: Sequence[str], x: Value, bias: Value | None = None) -> Value:
        """Dense layers of the same input as one, with their results side by side."""
        result = self.g.MatMul(x, self.g.Transpose(self.joined_weight(layers), perm=[1, 0]))
        return result if bias is None else result + bias

    def joined_weight(self, layers: Sequence[str]) -> Value:
        """onnxruntime joins the stored weights as it loads."""
        weights = [self.weight(f"{layer}.weight") for layer in layers]
        return self.g.Concat(*weights, axis=0) if weights[1:] else weights[0]

    def logits(self, x: Value) -> Value:
        return self.dense(self.network.projection, x, bias=True)

    def norm(self, name: str, x: Value, residual: Value | None = None) -> Value:
        gamma, beta = self.weight(f"{name}.gamma"), self.weight(f"{name}.beta")
        x = x if residual is None else x + residual
        return self.g.LayerNormalization(x, gamma, beta, epsilon=self.network.epsilon)

    def dropout(self, x: Value) -> Value:
        """Marks where training drops out."""
        return x

    # The parts of an attention.

    def scale(self, head_size: int) -> float:
        return 1 / math.sqrt(head_size) if self.network.scaled else 1.0

    def project(self, attention: str, roles: Sequence[str], x: Value) -> list[Value]:
        """Several of "query", "key" and "value", in one product."""
        joined = self.product([f"{attention}.proj_{role}" for role in roles], x)
        return self.g.node("Split", joined, axis=-1, num_outputs=len(roles), outputs=len(roles))

    def heads(self, attention: str, role: str, x: Value) -> Value:
        """The "query", "key" or "value" of [batch, length, width], as [batch, heads, length, d]."""
        return self.split_heads(attention, self.dense(f"{attention}.proj_{role}", x))

    def split_heads(self, attention: str, projected: Value) -> Value:
        heads = self.network.head_count(attention)
        split = self.g.Reshape(projected, [0, 0, heads, projected.size(-1) // heads])
        return self.g.Transpose(split, perm=[0, 2, 1, 3])

    def attend(self, query: Value, key: Value, value: Value, mask: Value | None = None) -> Value:
        """Dot-product attention, to [batch, length, width]. `mask` is added to the scores."""
        g, width = self.g, query.size(1) * query.size(-1)
        scores = g.MatMul(query * self.scale(query.size(-1)), g.Transpose(key, perm=[0, 1, 3, 2]))
        shares = self.dropout(g.Softmax(scores if mask is None else scores + mask, axis=-1))
        return g.Reshape(g.Transpose(g.MatMul(shares, value), perm=[0, 2, 1, 3]), [0, 0, width])

    def attend_within(self, mask: Value) -> Attention:
        """Self-attention over a whole sequence."""

        def attention(name: str, x: Value) -> Value:
            query, key, value = (self.heads(name, role, x) for role in ("query", "key", "value"))
            return self.attend(query, key, value, mask)

        return attention

    def attend_to(self, memory: Value, mask: Value) -> Attention:
        """Attention to the encoder's output."""

        def attention(name: str, x: Value) -> Value:
            key, value = (self.heads(name, role, memory) for role in ROLES)
            return self.attend(self.heads(name, "query", x), key, value, mask)

        return attention

    def future_mask(self, steps: Value) -> Value:
        return self.g.Where(self.g.Greater(steps, self.g.Unsqueeze(steps, [1])), MASKED, 0.0)

    def valid_positions(self, positions: Value, valid_length: Value) -> Value:
        """True where [batch, length] is no padding."""
        return self.g.Less(positions, self.g.Unsqueeze(valid_length, [1]))

    def padding_mask(self, valid: Value) -> Value:
        return self.g.Unsqueeze(self.g.Where(valid, 0.0, MASKED), [1, 2])

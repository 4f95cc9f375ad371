"""GPT-2 in Gluon, with a key/value cache. GluonNLP has this model in its scripts only."""

import math
from typing import NamedTuple

import numpy as np

import mx2onnx
from mx2onnx.families.random_weights import seeded_weight
from mx2onnx.gluon.blocks import assign_weights
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet

mx, nlp = load_mxnet(), load_gluonnlp()
nn = mx.gluon.nn


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    positions: int
    vocab: int


SMALL = Sizes(layers=2, width=24, heads=4, positions=40, vocab=90)
DISTILLED = Sizes(layers=6, width=768, heads=12, positions=1024, vocab=50257)


class Layer(mx.gluon.HybridBlock):
    def __init__(self, sizes):
        super().__init__()
        self._heads, width = sizes.heads, sizes.width
        with self.name_scope():
            self.attention_norm = nn.LayerNorm(in_channels=width)
            self.qkv = nn.Dense(3 * width, in_units=width, flatten=False)
            self.attention = nlp.model.DotProductAttentionCell(scaled=True, dropout=0.1)
            self.mix = nn.Dense(width, in_units=width, flatten=False)
            self.ffn_norm = nn.LayerNorm(in_channels=width)
            self.widen = nn.Dense(4 * width, in_units=width, flatten=False)
            self.gelu = nlp.model.GELU(approximate=True)
            self.narrow = nn.Dense(width, in_units=4 * width, flatten=False)

    def hybrid_forward(self, F, x, mask, *past):
        query, *present = (
            part.reshape((0, 0, self._heads, -1)).swapaxes(1, 2)
            for part in self.qkv(self.attention_norm(x)).split(3, axis=-1)
        )
        if past:
            present = [F.concat(*pair, dim=2) for pair in zip(past, present, strict=True)]
        query, key, value = (part.reshape((-3, 0, 0)) for part in (query, *present))
        mask = F.broadcast_like(mask.expand_dims(0), query, lhs_axes=(0,), rhs_axes=(0,))
        heads = self.attention(query, key, value, mask)[0].reshape((-4, -1, self._heads, 0, 0))
        x = x + self.mix(heads.swapaxes(1, 2).reshape((0, 0, -1)))
        return x + self.narrow(self.gelu(self.widen(self.ffn_norm(x)))), *present


class GPT2(mx.gluon.HybridBlock):
    """From tokens and each layer's past key and value, if any, to logits and the longer cache."""

    def __init__(self, sizes):
        super().__init__()
        self.sizes = sizes
        with self.name_scope():
            self.words = nn.Embedding(sizes.vocab, sizes.width)
            self.places = nn.Embedding(sizes.positions, sizes.width)
            self.layers = nn.HybridSequential()
            self.layers.add(*(Layer(sizes) for _ in range(sizes.layers)))
            self.norm = nn.LayerNorm(in_channels=sizes.width)
            tied = {"params": self.words.params, "in_units": sizes.width}
            self.logits = nn.Dense(sizes.vocab, use_bias=False, flatten=False, **tied)

    def hybrid_forward(self, F, tokens, *past):
        x = self.words(tokens)
        seen = new = F.contrib.arange_like(x, axis=1)
        if past:
            new = F.broadcast_add(new, past[0].shape_array().slice(2, 3).astype("float32"))
            seen = F.concat(F.contrib.arange_like(past[0], axis=2), new, dim=0)
        mask = F.broadcast_lesser_equal(seen.expand_dims(0), new.expand_dims(1))
        x, cache = F.broadcast_add(x, self.places(new).expand_dims(0)), []
        for index, layer in enumerate(self.layers):
            x, *present = layer(x, mask, *past[2 * index : 2 * index + 2])
            cache += present
        return self.logits(self.norm(x)), *cache

    def run(self, *arrays):
        return [output.asnumpy() for output in self(*map(mx.nd.array, arrays))]

    def example(self, batch=2, length=3, past=5):
        rng, sizes = np.random.default_rng(0), self.sizes
        shape = (2 * sizes.layers, batch, sizes.heads, past, sizes.width // sizes.heads)
        tokens = rng.integers(sizes.vocab, size=(batch, length)).astype("f4")
        return [tokens, *rng.standard_normal(shape, np.float32)]

    def convert_exported(self, folder):
        """Export the symbol that takes a cache, as a user would, and convert its files."""
        self.hybridize()
        self.run(*(example := self.example()))
        self.export(str(folder / "gpt2"))
        self.hybridize(False)
        _, heads, _, size = example[1].shape
        cache = [f"data{i}:float32[batch,{heads},past,{size}]" for i in range(1, len(example))]
        inputs = ["data0:float32[batch,seq]", *cache]
        return mx2onnx.convert(folder / "gpt2", folder / "bundle", inputs=inputs)


def seeded_gpt2(sizes):
    net = GPT2(sizes)
    shapes = {name: weight.shape for name, weight in net._collect_params_with_prefix().items()}
    del shapes["logits.weight"]
    weights = {name: seeded_weight(name, shape) for name, shape in shapes.items()}
    # Positions that outweigh the words keep a random model from repeating one token.
    weights["places.weight"] *= math.sqrt(sizes.width)
    assign_weights(net, weights)
    return net


def cached_runner(bundle):
    """The bundle's graph as a function like `GPT2.run`. No cache is an empty one."""
    session = mx2onnx.Session(bundle)
    names, (_, heads, _, size) = [spec.name for spec in session.inputs], session.inputs[1].shape

    def run(tokens, *past):
        past = past or np.zeros((len(names) - 1, len(tokens), heads, 0, size), "f4")
        return session.run(dict(zip(names, [tokens, *past], strict=True)))

    return run


def greedy(run, prompts, steps):
    """Each prompt's continuation. After the first step only the cache remembers the prompt."""
    tokens, cache, chosen = np.array(prompts), [], []
    for _ in range(steps):
        logits, *cache = run(tokens, *cache)
        tokens = logits[:, -1:].argmax(axis=-1)
        chosen.append(tokens)
    return np.concatenate(chosen, axis=1).tolist()

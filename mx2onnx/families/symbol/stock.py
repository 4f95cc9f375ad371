"""Recognising GPT-2 in a symbol's graph, whatever its weights are called.

The order of the graph's layers suggests which weight is which. The suggestion counts only if
GPT-2, computed here with those weights, gives the graph's logits.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.families import stock
from mx2onnx.graph.reader import load_graph
from mx2onnx.parity.tolerance import Tolerance, relative_error
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.source.weights import same

_CLASS = "GPT2LMHeadModel"
_LAYER = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu_new": lambda x: x * (np.tanh((x + x * x * x * 0.044715) * 0.7978845608) + 1) / 2,
    "gelu": lambda x: x * (np.vectorize(math.erf, "f")(x / math.sqrt(2)) + 1) / 2,
    "relu": lambda x: np.maximum(x, 0),
}
_OPENAI_VOCAB = 50257  # Its last token starts and ends a text.
_SHORT = 8  # Tokens. That many are compared, at the end of each text.
_NOT_GPT2 = "of the models that came as a symbol or a block, only GPT-2 has one, and "


@dataclass(frozen=True)
class _GPT2:
    weights: Mapping[str, Array]  # Under their stock names, without "transformer.".
    layers: int
    epsilon: float
    activation: str
    heads: int = 1
    scaled: bool = True

    def __call__(self, tokens: Array) -> tuple[Array, list[Array]]:
        """The logits of the last few tokens, and each layer's keys and values."""
        (batch, length), cache = tokens.shape, []
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][:length]
        future = np.triu(np.full((length, length), -np.inf, np.float32), 1)
        for layer in (f"h.{index}" for index in range(self.layers)):
            fused = self._dense(f"{layer}.attn.c_attn", self._norm(f"{layer}.ln_1", x))
            query, key, value = fused.reshape(batch, length, 3, self.heads, -1).transpose(
                2, 0, 3, 1, 4
            )
            cache += [key, value]
            scale = query.shape[-1] ** -0.5 if self.scaled else 1
            scores = query @ key.swapaxes(2, 3) * scale + future
            shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
            mixed = (shares / shares.sum(axis=-1, keepdims=True)) @ value
            x = x + self._dense(f"{layer}.attn.c_proj", mixed.swapaxes(1, 2).reshape(x.shape))
            hidden = self._dense(f"{layer}.mlp.c_fc", self._norm(f"{layer}.ln_2", x))
            x = x + self._dense(f"{layer}.mlp.c_proj", _ACTIVATIONS[self.activation](hidden))
        return self._norm("ln_f", x[:, -_SHORT:]) @ self.weights["lm_head.weight"].T, cache

    def _dense(self, name: str, x: Array) -> Array:
        return np.asarray(x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"])

    def _norm(self, name: str, x: Array) -> Array:
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.epsilon)
        return np.asarray(x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"])


def stock_model(bundle: Bundle) -> stock.StockModel:
    piece = bundle.piece()
    network = _suggested(load_graph(bundle.path(piece.file)).graph)
    if network is None:
        raise stock.inexpressible(bundle, f"{_NOT_GPT2}this has other layers")
    ids = [spec for spec in piece.inputs if len(spec.shape) == 2]
    cache = [spec for spec in piece.inputs if len(spec.shape) == 4]
    if len(ids) != 1 or len(cache) not in (0, 2 * network.layers) or piece.inputs[len(cache) + 1 :]:
        reason = "this takes more than token ids, and a key and a value for each layer"
        raise stock.inexpressible(bundle, _NOT_GPT2 + reason)
    session = open_graph(bundle.path(piece.file))
    (vocab, width), positions = (
        network.weights["wte.weight"].shape,
        len(network.weights["wpe.weight"]),
    )

    def logits(gpt2: _GPT2, length: int) -> tuple[Array, Array, Array]:
        """Tokens, and their last logits from `gpt2` and from the graph."""
        # GluonNLP's script fails on an empty cache, so the first token is put there.
        past = _size(cache[0].shape[2], 1) if cache else 0
        batch, new = (
            _size(ids[0].shape[0], 1),
            _size(ids[0].shape[1], min(length, positions) - past),
        )
        tokens = np.random.default_rng(0).integers(vocab, size=(batch, past + new))
        computed, states = gpt2(tokens)
        arrays = zip(
            [*ids, *cache], [tokens[:, past:], *(s[:, :, :past] for s in states)], strict=False
        )
        feeds = {spec.name: np.ascontiguousarray(array, spec.dtype) for spec, array in arrays}
        own, count = run_graph(session, feeds)[0], min(new, _SHORT)
        return tokens, computed[:, -count:], own[:, -count:].copy() if own.ndim == 3 else own

    counts = [cache[0].shape[1]] if cache else range(1, width + 1)
    guesses = (
        replace(network, heads=heads, scaled=scaled)
        for heads in counts
        if isinstance(heads, int) and width % heads == 0
        for scaled in (True, False)
    )
    best = min(guesses, key=lambda guess: relative_error([logits(guess, _SHORT)[1:]]), default=None)
    runs = [logits(best, length) for length in (_SHORT, positions)] if best else []
    if best is None or any(Tolerance("float32").difference(*run[1:]).problem for run in runs):
        raise stock.inexpressible(bundle, f"{_NOT_GPT2}this has its layers but other results")

    def probes() -> Iterator[stock.Probe]:
        for tokens, _, own in runs:

            def read(got: Mapping[str, Array], count: int = own.shape[1]) -> list[Array]:
                return [got["logits"][:, -count:]]

            yield stock.Probe(_CLASS, {"input_ids": tokens}, {"logits": own}, read)

    return replace(_described(best), probes=probes)


def _size(declared: int | str | None, otherwise: int) -> int:
    return declared if isinstance(declared, int) else otherwise


def _described(gpt2: _GPT2) -> stock.StockModel:
    weights = {f"transformer.{name}": array for name, array in gpt2.weights.items()}
    projection = weights.pop("transformer.lm_head.weight")
    if not (tied := same(projection, gpt2.weights["wte.weight"])):
        weights["lm_head.weight"] = projection
    vocab, width = projection.shape
    ends = dict.fromkeys(
        ["bos_token_id", "eos_token_id"], vocab - 1 if vocab == _OPENAI_VOCAB else None
    )
    config: dict[str, Any] = {
        "model_type": "gpt2",
        "vocab_size": vocab,
        "n_positions": len(gpt2.weights["wpe.weight"]),
        "n_embd": width,
        "n_layer": gpt2.layers,
        "n_head": gpt2.heads,
        "n_inner": len(gpt2.weights["h.0.mlp.c_fc.bias"]),
        "activation_function": gpt2.activation,
        "layer_norm_epsilon": gpt2.epsilon,
        "scale_attn_weights": gpt2.scaled,
        "tie_word_embeddings": tied,
    }
    return stock.StockModel(_CLASS, config | ends, weights, generation=ends)


def _suggested(graph: ir.Graph) -> _GPT2 | None:
    """None unless the graph reads weights of GPT-2's shapes, in GPT-2's order."""
    tables, read, norms = [], [], []
    for node in graph:
        used = [v for v in node.inputs if v and v.is_initializer() and v.const_value is not None]
        if node.op_type == "Gather" and used:
            tables.append((_reads_ids(node.inputs[1]), used[0]))
        elif node.op_type != "Shape":
            read += used
        if node.op_type == "LayerNormalization":
            norms.append(node.attributes.get_float("epsilon", 1e-5))
    layers = len(norms) // 2
    parts = [*(f"h.{index}.{part}" for index in range(layers) for part in _LAYER), "ln_f"]
    names = ["wte.weight", "wpe.weight", *(f"{p}.{k}" for p in parts for k in ("weight", "bias"))]
    names.append("lm_head.weight")
    values = [*(table for _, table in sorted(tables, key=lambda each: not each[0])), *read]
    if not layers or len(tables) != 2 or len(values) != len(names):
        return None
    arrays = (value.const_value.numpy() for value in values if value.const_value is not None)
    weights = {
        name: (array.T if ".c_" in name else array).astype(np.float32, copy=False)
        for name, array in zip(names, arrays, strict=True)
    }
    if any(weights[name].shape != shape for name, shape in _shapes(weights, layers)):
        return None
    operators = {node.op_type for node in graph}
    activation = "gelu_new" if "Tanh" in operators else "relu" if "Relu" in operators else "gelu"
    return _GPT2(weights, layers, float(f"{norms[0]:.6g}"), activation)


def _shapes(weights: Mapping[str, Array], layers: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, hidden = weights["ln_f.bias"].size, weights["h.0.mlp.c_fc.bias"].size
    yield "wpe.weight", (*weights["wpe.weight"].shape[:1], width)
    for table in ("wte.weight", "lm_head.weight"):
        yield table, (*weights["wte.weight"].shape[:1], width)
    sizes = [
        (width,),
        (width, 3 * width),
        (width, width),
        (width,),
        (width, hidden),
        (hidden, width),
    ]
    for index in range(layers):
        for part, shape in zip(_LAYER, sizes, strict=True):
            yield f"h.{index}.{part}.weight", shape
            yield f"h.{index}.{part}.bias", shape[-1:]
    yield "ln_f.weight", (width,)


def _reads_ids(rows: ir.Value | None) -> bool:
    """Whether these rows of a table are a graph input's values, rather than positions."""
    while rows and (node := rows.producer()) and node.op_type != "Shape" and node.inputs:
        rows = node.inputs[0]
    return bool(rows and rows.is_graph_input())

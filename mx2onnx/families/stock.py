"""A model in the terms of a stock class of transformers, as a family describes it to `export`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.errors import UnsupportedError, argument, listing
from mx2onnx.graph.reader import read_weights
from mx2onnx.text.tokenizer_json import Document

SOURCE_TABLE = "model.encoder.embed_tokens.weight"
TARGET_TABLE = "model.decoder.embed_tokens.weight"
PROJECTION, PROJECTION_BIAS = "lm_head.weight", "final_logits_bias"


class Probe(NamedTuple):
    """One call of a stock class, and what the bundle gives for the same input."""

    stock_class: str
    inputs: dict[str, Array]
    expected: dict[str, Array]
    read: Callable[[Mapping[str, Array]], Sequence[Array]]  # From its outputs to the expected.


@dataclass
class StockModel:
    """A translator gives only its network, in its own vocabularies. `export` adds the rest."""

    stock_class: str  # Such as "BertForMaskedLM".
    config: dict[str, Any]
    weights: dict[str, Array]
    probes: Callable[[], Iterable[Probe]] = tuple
    generation: dict[str, Any] = field(default_factory=dict)
    tokenizer: Document | None = None  # `export` fills this in.
    tokenizer_config: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def inexpressible(bundle: Bundle, *reasons: str) -> UnsupportedError:
    return UnsupportedError(
        f"no stock class of transformers can express {bundle.folder}{listing(reasons)}"
        f"Leave out {argument('format')} to export it as ONNX."
    )


def stored_weights(bundle: Bundle, pieces: Iterable[str]) -> dict[str, Array]:
    stored = read_weights(bundle.path(bundle.piece(piece).file) for piece in pieces)
    return {name: tensor.numpy() for name, tensor in stored.items()}


def layer_weights(layers: Mapping[str, str], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """`layers` maps the stock name of each dense or LayerNorm layer to its name in `arrays`.

    A layer without a bias gets one of zeros.
    """
    weights = {}
    for stock, own in layers.items():
        matrix, bias = ("gamma", "beta") if f"{own}.gamma" in arrays else ("weight", "bias")
        weights[f"{stock}.weight"] = array = arrays[f"{own}.{matrix}"]
        weights[f"{stock}.bias"] = arrays.get(f"{own}.{bias}", np.zeros(len(array), np.float32))
    return weights


def attention_layers(stock: str, own: str, output: str, norm: str) -> dict[str, str]:
    """For `layer_weights`: one attention of BART, Pegasus or Marian, with its LayerNorm."""
    roles = {f"{stock}.{role[0]}_proj": f"{own}.proj_{role}" for role in ("query", "key", "value")}
    return roles | {f"{stock}.out_proj": output, f"{stock}_layer_norm": norm}

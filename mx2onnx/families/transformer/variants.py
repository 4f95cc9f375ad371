"""Running one set of weights under the settings that leave no trace in their shapes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.families.transformer.architecture import Transformer
from mx2onnx.families.transformer.checkpoint import SRC_EMBED, TGT_EMBED, Settings
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.source.vocab import Vocab
from mx2onnx.translation.graphs.portable import decoder_graph, encoder_graph
from mx2onnx.translation.network import Layers, Network


class Variant(NamedTuple):
    scaled: bool
    residual: bool
    scale_embed: bool


class Decoded(NamedTuple):
    rows: list[list[int]]  # Without BOS and EOS.
    sureness: float  # The mean log probability of its tokens.
    spreads: list[float]  # By layer: the standard deviation of the scores over the source.


class _VariableLayers(Layers):
    """The variant is an input, so that the weights are loaded only once."""

    def __init__(self, g: Builder, network: Network) -> None:
        super().__init__(g, network)
        self._on = {name: g.input(name, "float32", []) for name in Variant._fields}

    def lookup(self, table: str, rows: Value) -> Value:
        found = super().lookup(table, rows)
        if table not in (SRC_EMBED, TGT_EMBED):
            return found
        return found * self.g.Pow(found.size(-1) ** 0.5, self._on["scale_embed"])

    def norm(self, name: str, x: Value, residual: Value | None = None) -> Value:
        return super().norm(name, x, None if residual is None else residual * self._on["residual"])

    def attend(self, query: Value, key: Value, value: Value, mask: Value | None = None) -> Value:
        scale = self.g.Pow(query.size(-1) ** -0.5, self._on["scaled"])
        return super().attend(query * scale, key, value, mask)


class Variants:
    def __init__(self, settings: Settings, arrays: Mapping[str, Array], target: Vocab) -> None:
        plain = {"scaled": False, "residual": True, "scale_embed": False}
        network = Transformer(settings.model_copy(update=plain), arrays)
        self._cache, self._bos, self._eos = settings.cache, *map(target.required_id, ("bos", "eos"))
        decoder = decoder_graph(network, _VariableLayers)
        scores = [node.inputs[0] for node in decoder.graph if node.op_type == "Softmax"]
        decoder.graph.outputs.extend(filter(None, scores[1::2]))  # Of the attention to the source.
        self._decoder = _session(decoder)
        self._encoder = _session(encoder_graph(network, _VariableLayers))

    def decode(self, variant: Variant, sources: Array) -> Decoded:
        """Decode greedily, for as many steps as a source has tokens."""
        cache, (batch, length) = self._cache, sources.shape
        feeds: dict[str, Array] = {
            name: np.array(on, np.float32) for name, on in variant._asdict().items()
        }
        feeds["valid_length"] = np.full(batch, length, np.int64)
        memory = run_graph(self._encoder, feeds | {"tokens": sources})
        feeds |= dict(zip(cache.names("memory"), memory, strict=True))
        past = [np.ascontiguousarray(memory[0][:, :, :0])] * len(memory)
        tokens, log_probs, spreads = [np.full((batch, 1), self._bos, np.int64)], [], []
        for _ in range(length):
            feeds |= dict(zip(cache.names("past"), past, strict=True), tokens=tokens[-1])
            every, *others = run_graph(self._decoder, feeds)
            past, scores = others[: len(past)], np.array(others[len(past) :])
            tokens.append(every.argmax(axis=2))
            log_probs.append(every.max(axis=2))
            spreads.append(scores.std(axis=4).mean(axis=2))
        ids = np.hstack(tokens[1:])
        is_word = np.cumsum(ids == self._eos, axis=1) == 0
        is_step = np.hstack([np.ones((batch, 1), bool), is_word[:, :-1]])  # With the one of EOS.
        return Decoded(
            [row[kept].tolist() for row, kept in zip(ids, is_word, strict=True)],
            float(np.hstack(log_probs)[is_step].mean()),
            np.concatenate(spreads, axis=2)[:, is_step].mean(axis=1).tolist(),
        )


def _session(model: ir.Model) -> Any:
    return open_graph(ir.to_proto(model).SerializeToString())

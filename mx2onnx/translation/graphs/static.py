"""The static engine's graphs: an encoder, and one step of the decoder together with the search.

No node reads a shape or branches, so CUDA can run every one of them, and replay a whole step.

The cache has a cell for each step and beam, and is never reordered. Each beam attends to all of its
sentence's cells, under a mask that shows only those of its ancestors.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.passes.float16 import MASKED_IN_FLOAT16
from mx2onnx.graph.value import Value
from mx2onnx.translation.cache import NEXT, ROLES
from mx2onnx.translation.graphs.beam_step import NEVER, BeamStep, Candidates
from mx2onnx.translation.model import TranslationModel
from mx2onnx.translation.network import MASKED, Layers, Network


class _StaticLayers(Layers):
    """Activations are [batch, positions or beams, width], in `dtype`."""

    def __init__(self, name: str, network: Network, dtype: str) -> None:
        super().__init__(Builder(name), network)
        self.dtype = dtype

    def weight(self, name: str) -> Value:
        return self.g.cast(super().weight(name), self.dtype)  # onnxruntime casts it as it loads.

    def mask(self, visible: Value) -> Value:
        hidden = MASKED_IN_FLOAT16 if self.dtype == "float16" else MASKED
        return self.g.Where(visible, self.g.constant(0, self.dtype), hidden)

    def all_heads(self, attention: str, roles: Sequence[str], x: Value) -> list[Value]:
        return [self.split_heads(attention, part) for part in self.project(attention, roles, x)]


def encoder_graph(network: Network, dtype: str) -> ir.Model:
    """Its outputs are inputs of the step, under the same names."""
    layers = _StaticLayers("encoder", network, dtype)
    g = layers.g
    tokens = g.input("source", "int64", ["batch", "length", *network.token_shape])
    slots = g.input("slots", "int64", ["length"])
    valid = layers.valid_positions(slots, g.input("valid_length", "int64", ["batch"]))
    mask = g.Unsqueeze(layers.mask(valid), [1, 2])

    def attend(name: str, x: Value) -> Value:
        query, key, value = layers.all_heads(name, ("query", *ROLES), x)
        return layers.attend(query, key, value, mask)

    memory = network.encode(layers, tokens, slots, attend)
    heads = [h for name in network.memory_attentions for h in layers.all_heads(name, ROLES, memory)]
    return g.model(dict(zip(network.cache.names("memory"), heads, strict=True)) | {"mask": mask})


def step_graph(model: TranslationModel, network: Network, dtype: str, beam: int) -> ir.Model:
    """`status` is each sentence's number of live beams, or NaN after overflow."""
    layers = _StaticLayers("step", network, dtype)
    g, eos_id = layers.g, model.target_vocab.required_id("eos")
    slots, position = g.input("slots", "int64", ["length"]), g.input("position", "int64", [1])
    tokens = g.input("tokens", "int64", ["batch", beam])
    sums, finals = (g.input(name, "float64", ["batch", beam]) for name in ("sums", "finals"))
    history, ancestors = (
        g.input(name, "int64", ["batch", beam, "length"]) for name in ("history", "ancestors")
    )
    is_now = g.Equal(slots, position)
    ancestors = g.Where(is_now, g.constant(np.arange(beam)[:, None], "int64"), ancestors)
    hidden, present = _decode(layers, tokens, slots, position, ancestors)

    log_probs = g.LogSoftmax(g.cast(layers.logits(hidden), "float32"), axis=-1)
    # Two more than the beam, for the ends that `min_length` may forbid.
    best, ids = g.node("TopK", log_probs, [min(beam + 2, network.vocab)], outputs=2)
    eos = g.Gather(log_probs, [eos_id], axis=2)
    overflow = g.ReduceSum((best + eos) * 0, [1, 2], keepdims=0)
    best, eos = (g.Where(g.IsNaN(each), NEVER, each) for each in (best, eos))  # TopK needs order.

    search = BeamStep(
        g,
        model,
        g.input("penalties", "float64", ["lengths"]),
        g.input("limits", "int64", ["batch", 1]),
        g.input("last_penalties", "float64", ["batch", 1]),
        g.input("min_length", "int64", [1]),
    )
    length = position + 1
    ranked = search.advance(sums, finals, Candidates(best, ids, eos), length)

    def of_parents(rows: Value, columns: Value) -> Value:
        return g.GatherElements(rows, g.Unsqueeze(ranked.parents, [2]) + columns * 0, axis=1)

    if network.cache.recurrent:
        present = [of_parents(s, g.constant(np.arange(s.size(2)), "int64")) for s in present]
    # Whether the limit stopped a live beam that would not have ended by itself.
    goes_on = g.And(g.Greater(sums, NEVER), g.Not(g.Equal(g.Gather(ids, 0, axis=2), eos_id)))
    is_cut = g.cast(g.And(goes_on, g.Equal(search.limits, length)), "int64")
    was_cut = g.input("was_cut", "int64", ["batch", beam]) + is_cut
    state = {
        "position": length,
        "tokens": ranked.tokens,
        "sums": ranked.sums,
        "finals": ranked.finals,
        "history": g.Where(is_now, g.Unsqueeze(ranked.tokens, [2]), of_parents(history, slots)),
        "ancestors": of_parents(ancestors, slots),
        "was_cut": g.GatherElements(was_cut, ranked.parents, axis=1),
        **dict(zip(network.cache.names("past"), present, strict=True)),
    }
    # Not the best sum: on CUDA, the maximum of a row of -inf is a finite number.
    alive = g.cast(g.Greater(ranked.sums, NEVER), "float32")
    status = g.ReduceSum(alive, [1], keepdims=0) + overflow
    return g.model({"status": status} | {NEXT + name: value for name, value in state.items()})


def _decode(
    layers: _StaticLayers, tokens: Value, slots: Value, position: Value, ancestors: Value
) -> tuple[Value, list[Value]]:
    """The input of the projection, and the cache after this step."""
    g, network, cache = layers.g, layers.network, layers.network.cache
    beam, size = tokens.size(1), cache.width // cache.heads
    source_mask = g.input("mask", layers.dtype, ["batch", 1, 1, "length"])
    cells = [beam, cache.width] if cache.recurrent else [cache.heads, "length", beam, size]
    memory, past = (
        [g.input(name, layers.dtype, shape) for name in cache.names(kind)]
        for kind, shape in (("memory", cache.shape("batch", "length")), ("past", ["batch", *cells]))
    )
    is_ancestor = g.Equal(g.Unsqueeze(ancestors, [3]), g.constant(np.arange(beam), "int64"))
    mask = g.Reshape(layers.mask(is_ancestor), [0, 1, beam, -1])
    # Later cells are written too, so that nothing of an earlier batch stays behind the mask.
    is_written = g.Unsqueeze(g.GreaterOrEqual(slots, position), [1, 2])
    present: list[Value] = []

    def recur(name: str, x: Value) -> Value:
        before = g.Where(g.Equal(position, 0), 0, past.pop(0))
        output, state = network.recur(layers, name, x, before)
        present.append(state)
        return output

    def attend_self(name: str, x: Value) -> Value:
        query, *new = layers.all_heads(name, ("query", *ROLES), x)
        present.extend(g.Where(is_written, g.Unsqueeze(each, [2]), past.pop(0)) for each in new)
        key, value = (g.Reshape(each, [0, 0, -1, size]) for each in present[-2:])
        return layers.attend(query, key, value, mask)

    def attend_memory(name: str, x: Value) -> Value:
        query = layers.heads(name, "query", x)
        return layers.attend(query, memory.pop(0), memory.pop(0), source_mask)

    look_back = recur if cache.recurrent else attend_self
    return network.decode(layers, tokens, position, look_back, attend_memory), present

"""The graph on which a Sockeye model trains, and the way back to Sockeye's own files."""

import json

import onnx_ir as ir

from mx2onnx.bundle import Bundle
from mx2onnx.families.sockeye import weights
from mx2onnx.families.sockeye.architecture import Sockeye
from mx2onnx.families.sockeye.settings import Stack
from mx2onnx.families.sockeye.translation_model import stored_settings, translation_model
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.new_weights import NewWeights, Weights, original_params
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.sentence_pairs import (
    SentencePairs,
    TrainingLayers,
    teacher_forcing_graph,
)
from mx2onnx.translation.network import Attention, Layers


class _WithDropout(Sockeye):
    def dropout(self, layers: Layers, x: Value, rate: float) -> Value:
        return layers.g.Dropout(x, rate)


class _Layers(TrainingLayers):
    network: Sockeye

    def __init__(self, g: Builder, network: Sockeye, stack: Stack) -> None:
        super().__init__(g, network)
        self.rate, self._longest = stack.dropout_attention, stack.max_seq_len_target

    def logits(self, x: Value) -> Value:
        if not self.network.settings.weight_normalization:
            return super().logits(x)
        g, direction = self.g, self.weight(weights.direction_name(self.network.settings))
        lengths = g.Sqrt(g.ReduceSum(direction * direction, [1]) + weights.NORM_EPSILON)
        matrix = direction / lengths * self.weight(weights.NORM_SCALE)
        product = g.MatMul(x, g.Transpose(matrix, perm=[1, 0]))
        return product + self.weight(f"{weights.PROJECTION}.bias")

    def look_back(self, steps: Value) -> Attention:
        if not self.network.cache.recurrent:
            return super().look_back(steps)
        g = self.g
        back = g.Unsqueeze(steps, [1]) - steps

        # A loop has no gradient. But the state is linear in the last one, so each round can
        # double the number of steps that every state has summed.
        def recur(name: str, x: Value) -> Value:
            kept, state = self.network.gates(self, name, x)
            for doubling in range((self._longest - 1).bit_length()):
                shift = g.cast(g.Equal(back, 2**doubling), "float32")
                state = state + kept * g.MatMul(shift, state)
                kept = kept * g.MatMul(shift, kept)
            return g.Relu(state)

        return recur


class SockeyePairs(SentencePairs):
    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        self._settings = stored_settings(bundle)
        super().__init__(bundle, recipe, self._settings.config_decoder.max_seq_len_target)

    def graph(self) -> ir.Model:
        arrays = self.weights()
        self.model.network(arrays)  # It refuses settings that do not fit the weights.
        network = _WithDropout(self._settings, weights.trainable(self._settings, arrays))
        g, stacks = Builder("translator_training"), self._settings.stacks.values()
        return teacher_forcing_graph(*(_Layers(g, network, stack) for stack in stacks))


def new_weights(bundle: Bundle, old: Weights, trained: Weights) -> NewWeights:
    settings, model = stored_settings(bundle), translation_model(bundle)
    folded = f"{weights.PROJECTION}.weight"  # `Trainer` changes it whole, in the bundle's graphs.
    before = {**old, folded: trained[folded]} if folded in trained else old
    arrays = weights.trainable(settings, before) | dict(trained)
    params = weights.checkpoint_arrays(settings, arrays, original_params(bundle))
    prefix = "arg:" if settings.symbolic else ""
    sources = enumerate((model.source_vocab, *model.factor_vocabs))
    vocabs = {f"src.{number}": vocab for number, vocab in sources} | {"trg.0": model.target_vocab}
    return NewWeights(
        weights.bundle_weights(settings, params, "the trained checkpoint"),
        {prefix + name: array for name, array in params.items()},
        {f"vocab.{name}.json": json.dumps(vocab.ids) for name, vocab in vocabs.items()},
    )

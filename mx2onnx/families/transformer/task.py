"""The graph on which GluonNLP's translator trains."""

import onnx_ir as ir

from mx2onnx.bundle import Bundle
from mx2onnx.families.transformer.architecture import Transformer
from mx2onnx.families.transformer.translation_model import stored_network, stored_settings
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.tasks.sentence_pairs import (
    SentencePairs,
    TrainingLayers,
    teacher_forcing_graph,
)


class _Layers(TrainingLayers):
    def __init__(self, g: Builder, network: Transformer) -> None:
        super().__init__(g, network)
        self._tied, self.rate = network.settings.tied, network.settings.dropout

    def weight(self, name: str) -> Value:
        return self.g.weight(self._tied.get(name, name), self.network.find(name)[1])


def full_sequence_graph(network: Transformer) -> ir.Model:
    layers = _Layers(Builder("translator_training"), network)
    return teacher_forcing_graph(layers, layers)


class TransformerPairs(SentencePairs):
    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        super().__init__(bundle, recipe, stored_settings(bundle).decoder.positions)

    def graph(self) -> ir.Model:
        return full_sequence_graph(stored_network(self.bundle, self.weights()))

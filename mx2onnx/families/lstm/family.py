"""What the rest of the package may ask of an LSTM language model."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mx2onnx.bundle import Bundle
from mx2onnx.families.base import Converted, Family, Options
from mx2onnx.families.lstm.checkpoint import Settings, naming
from mx2onnx.parity.reference import Reference
from mx2onnx.source.block_names import attribute_paths
from mx2onnx.source.locate import Checkpoint

if TYPE_CHECKING:
    from mx2onnx.training.new_weights import NewWeights, Weights


class LstmFamily(Family):
    name = "lstm"
    zoo_names = (
        "standard_lstm_lm_200",
        "standard_lstm_lm_650",
        "standard_lstm_lm_1500",
        "awd_lstm_lm_600",
        "awd_lstm_lm_1150",
    )
    options = ("params", "vocab", "dataset", "random_weights", "token_dtype")
    independent_rows = True

    def recognises(self, weight_names: Collection[str]) -> bool:
        recurrent = {"encoder._unfused.0.h2h_weight", "encoder.0._unfused.0.h2h_weight"}
        paths = attribute_paths(weight_names, naming)
        return "decoder.0.bias" in paths and not recurrent.isdisjoint(paths)

    def convert(self, model: Checkpoint | str, options: Options) -> Converted:
        from mx2onnx.families.lstm.conversion import convert

        return convert(model, options)

    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
        from mx2onnx.families.lstm.reference import LstmReference

        return LstmReference(bundle.settings(Settings), sources)

    def new_weights(self, bundle: Bundle, old: "Weights", trained: "Weights") -> "NewWeights":
        from mx2onnx.training.new_weights import gluon_weights

        settings = bundle.settings(Settings)
        return gluon_weights(old, trained, settings.shapes(), settings.tied)


FAMILY = LstmFamily()

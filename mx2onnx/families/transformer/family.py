"""What the rest of the package may ask of GluonNLP's translation model."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mx2onnx.bundle import Bundle
from mx2onnx.families.base import Converted, Family, Options
from mx2onnx.families.transformer import zoo
from mx2onnx.families.transformer.block_names import naming
from mx2onnx.families.transformer.options import OPTIONS
from mx2onnx.families.transformer.translation_model import stored_settings, translation_model
from mx2onnx.parity.reference import Reference, TextProbe
from mx2onnx.source.block_names import attribute_paths
from mx2onnx.source.locate import Checkpoint
from mx2onnx.translation.model import TranslationModel

if TYPE_CHECKING:
    from mx2onnx.families.stock import StockModel
    from mx2onnx.training.new_weights import NewWeights, Weights
    from mx2onnx.training.tasks.base import Task


class TransformerFamily(Family):
    name = "transformer"
    zoo_names = (zoo.NAME,)
    options = (
        *("params", "vocab", "bpe", "log", "heads", "lowercase"),
        *("dataset", "random_weights", "token_dtype"),
        *OPTIONS,
    )
    independent_rows = True

    def recognises(self, weight_names: Collection[str]) -> bool:
        paths = attribute_paths(weight_names, naming)
        return any(path.startswith(("tgt_proj.", "decoder.transformer_")) for path in paths)

    def convert(self, model: Checkpoint | str, options: Options) -> Converted:
        from mx2onnx.families.transformer.conversion import convert

        return convert(model, options)

    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
        from mx2onnx.families.transformer.reference import TransformerReference

        return TransformerReference(bundle, sources)

    def translation_model(self, bundle: Bundle) -> TranslationModel:
        return translation_model(bundle)

    def text_probe(self, bundle: Bundle, device: str) -> TextProbe | None:
        from mx2onnx.families.transformer.text_probe import text_probe

        return text_probe(bundle, device)

    def task(self, bundle: Bundle) -> "type[Task]":
        from mx2onnx.families.transformer.task import TransformerPairs

        return TransformerPairs

    def stock_model(self, bundle: Bundle) -> "StockModel":
        from mx2onnx.families.transformer.stock import stock_model

        return stock_model(bundle)

    def new_weights(self, bundle: Bundle, old: "Weights", trained: "Weights") -> "NewWeights":
        from mx2onnx.training.new_weights import gluon_weights

        settings = stored_settings(bundle)
        return gluon_weights(old, trained, settings.shapes(), settings.tied)


FAMILY = TransformerFamily()

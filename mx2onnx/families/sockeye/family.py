"""What the rest of the package may ask of a Sockeye model."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mx2onnx.bundle import Bundle
from mx2onnx.families.base import Converted, Family, Options
from mx2onnx.families.sockeye.folder import best_params, is_model
from mx2onnx.families.sockeye.translation_model import stored_settings, translation_model
from mx2onnx.parity.reference import Reference, TextProbe
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.params import read_params
from mx2onnx.translation.model import TranslationModel

if TYPE_CHECKING:
    from mx2onnx.families.description import Description
    from mx2onnx.families.stock import StockModel
    from mx2onnx.training.new_weights import NewWeights, Weights
    from mx2onnx.training.tasks.base import Task


class SockeyeFamily(Family):
    name = "sockeye"
    options = ("params", "bpe")
    packages = ()  # Which Sockeye it takes depends on the model, so the reference says that.
    independent_rows = True

    def takes_folder(self, folder: Path) -> bool:
        return is_model(folder)

    def reference_roles(self, recorded: Collection[str]) -> list[str]:
        return [role for role in recorded if role != "bpe"]

    def describe(self, checkpoint: Checkpoint, options: Options) -> "Description":
        from mx2onnx.families.description import Description

        params = checkpoint.params or best_params(checkpoint.folder)
        return Description.of(replace(checkpoint, params=params), read_params(params))

    def convert(self, model: Checkpoint | str, options: Options) -> Converted:
        from mx2onnx.families.sockeye.conversion import convert

        assert isinstance(model, Checkpoint)
        return convert(model, options)

    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
        from mx2onnx.families.sockeye.reference import SockeyeReference

        return SockeyeReference(stored_settings(bundle), sources)

    def translation_model(self, bundle: Bundle) -> TranslationModel:
        return translation_model(bundle)

    def text_probe(self, bundle: Bundle, device: str) -> TextProbe:
        from mx2onnx.families.sockeye.text_probe import text_probe

        return text_probe(bundle, device)

    def stock_model(self, bundle: Bundle) -> "StockModel":
        from mx2onnx.families.sockeye.stock import stock_model

        return stock_model(bundle)

    def task(self, bundle: Bundle) -> "type[Task]":
        from mx2onnx.families.sockeye.task import SockeyePairs

        return SockeyePairs

    def new_weights(self, bundle: Bundle, old: "Weights", trained: "Weights") -> "NewWeights":
        from mx2onnx.families.sockeye.task import new_weights

        return new_weights(bundle, old, trained)


FAMILY = SockeyeFamily()

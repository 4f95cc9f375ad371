"""What the rest of the package may ask of a model that came as a symbol."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mx2onnx.bundle import Bundle
from mx2onnx.families.base import Converted, Family, Options
from mx2onnx.families.symbol.gluonts import is_predictor
from mx2onnx.families.symbol.options import OPTIONS
from mx2onnx.families.symbol.settings import Settings
from mx2onnx.parity.reference import Reference
from mx2onnx.source.locate import Checkpoint

if TYPE_CHECKING:
    from mx2onnx.families.description import Description
    from mx2onnx.families.stock import StockModel
    from mx2onnx.training.new_weights import NewWeights, Weights
    from mx2onnx.training.tasks.base import Task


class SymbolFamily(Family):
    name = "symbol"
    options = (
        *("params", "inputs", "cut_at", "labels"),
        *OPTIONS,
    )
    packages = ("mxnet",)
    hosts_mxnet = True

    def takes_folder(self, folder: Path) -> bool:
        return is_predictor(folder)

    def takes(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.symbol is not None

    def describe(self, checkpoint: Checkpoint, options: Options) -> "Description":
        from mx2onnx.families.symbol.description import describe

        return describe(checkpoint, options)

    def convert(self, model: Checkpoint | str, options: Options) -> Converted:
        from mx2onnx.families.symbol.conversion import convert

        assert isinstance(model, Checkpoint)
        return convert(model, options)

    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
        from mx2onnx.families.symbol.reference import SymbolReference

        return SymbolReference(bundle.piece(), bundle.settings(Settings), sources)

    def example_sizes(self, bundle: Bundle) -> Mapping[str, int]:
        return bundle.settings(Settings).examples

    def task(self, bundle: Bundle) -> "type[Task]":
        from mx2onnx.families.symbol.task import LanguageModel

        return LanguageModel

    def stock_model(self, bundle: Bundle) -> "StockModel":
        from mx2onnx.families.symbol.stock import stock_model

        return stock_model(bundle)

    def new_weights(self, bundle: Bundle, old: "Weights", trained: "Weights") -> "NewWeights":
        from mx2onnx.training.new_weights import checkpoint_weights

        return checkpoint_weights(bundle, {**old, **trained}, bundle.settings(Settings).stored_as)


FAMILY = SymbolFamily()

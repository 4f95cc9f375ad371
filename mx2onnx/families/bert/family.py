"""What the rest of the package may ask of BERT."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mx2onnx.bundle import Bundle
from mx2onnx.families.base import Converted, Family, Options
from mx2onnx.families.bert import zoo
from mx2onnx.families.bert.block_names import naming
from mx2onnx.families.bert.checkpoint import FAMILY_NAME, Settings
from mx2onnx.families.bert.options import OPTIONS
from mx2onnx.parity.reference import Reference, TextProbe
from mx2onnx.runtime.run_text import Answers
from mx2onnx.source.block_names import attribute_paths
from mx2onnx.source.locate import Checkpoint

if TYPE_CHECKING:
    from mx2onnx.families.stock import StockModel
    from mx2onnx.runtime.session import Session
    from mx2onnx.text.tokenizer_json import Portable
    from mx2onnx.training.new_weights import NewWeights, Weights
    from mx2onnx.training.tasks.base import Task


class BertFamily(Family):
    name = FAMILY_NAME
    zoo_names = tuple(zoo.MODELS)
    options = (
        *("params", "vocab", "labels", "heads", "log", "lowercase"),
        *("dataset", "random_weights", "token_dtype"),
        *OPTIONS,
    )
    independent_rows = True

    def recognises(self, weight_names: Collection[str]) -> bool:
        marks = ("word_embed.0.weight", "attention_cell.proj_query.bias")
        return any(path.endswith(marks) for path in attribute_paths(weight_names, naming))

    def convert(self, model: Checkpoint | str, options: Options) -> Converted:
        from mx2onnx.families.bert.conversion import convert

        return convert(model, options)

    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
        from mx2onnx.families.bert.reference import BertReference

        settings = bundle.settings(Settings)
        if settings.width % settings.heads:
            raise bundle.damage(f"{settings.heads} heads do not divide the width {settings.width}")
        return BertReference(bundle, sources)

    def answer(
        self, bundle: Bundle, lines: Iterable[str], open_piece: Callable[[str], "Session"]
    ) -> Answers:
        from mx2onnx.families.bert.answers import answer

        return answer(bundle, lines, open_piece)

    def text_probe(self, bundle: Bundle, device: str) -> TextProbe | None:
        from mx2onnx.families.bert.text_probe import text_probe

        return text_probe(bundle, device)

    def task(self, bundle: Bundle) -> "type[Task]":
        from mx2onnx.families.bert.task import LabelledLines, MaskedWords

        return LabelledLines if bundle.settings(Settings).classifier else MaskedWords

    def portable_tokenizer(self, bundle: Bundle) -> "Portable":
        from mx2onnx.families.bert.tokenizer import WordPiece

        return WordPiece(bundle).portable()

    def stock_model(self, bundle: Bundle) -> "StockModel":
        from mx2onnx.families.bert.stock import stock_model

        return stock_model(bundle)

    def new_weights(self, bundle: Bundle, old: "Weights", trained: "Weights") -> "NewWeights":
        from mx2onnx.training.new_weights import gluon_weights

        settings = bundle.settings(Settings)
        return gluon_weights(old, trained, settings.shapes(), settings.tied)


FAMILY = BertFamily()

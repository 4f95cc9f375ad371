"""How a BERT bundle reads text, and how it picks an answer."""

from typing import Any, Literal

from pydantic import BaseModel, FiniteFloat, PositiveInt

from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.checkpoint import Settings
from mx2onnx.families.bert.options import Length

# In tokens: the defaults of GluonNLP's fine-tuning scripts.
SCRIPT_LENGTHS = {"classifier": 128, "span": 384, "tag": 180}
SCRIPT_STRIDE, SCRIPT_QUERY_LENGTH, SCRIPT_ANSWER_LENGTH = 128, 64, 30


class TextSettings(BaseModel, frozen=True):
    lowercase: bool
    strip_accents: bool
    max_length: Length | None  # None if no source knew it.
    # The rest is for question answering.
    squad_version: Literal[1, 2] | None = 1  # None if no source knew it.
    null_threshold: FiniteFloat = 0
    doc_stride: PositiveInt
    max_query_length: PositiveInt
    max_answer_length: PositiveInt = SCRIPT_ANSWER_LENGTH
    n_best_size: PositiveInt | None = None  # None tries every span.


def text_settings(bundle: Bundle) -> TextSettings:
    """Bundles of formats 1 and 2 state only their casing, and keep the lengths that they had."""
    model = bundle.settings(Settings)
    uncased, length = model.wordpiece == "uncased", model.positions
    if model.token_head:
        length = min(length, SCRIPT_LENGTHS[model.token_head.predicts])
    unstated = {"lowercase": uncased, "strip_accents": uncased, "max_length": length}
    unstated |= window_defaults(length)
    manifest = bundle.manifest.model_copy(update={"settings": unstated | bundle.manifest.settings})
    return Bundle(bundle.folder, manifest).settings(TextSettings)


def window_defaults(length: int) -> dict[str, Any]:
    """The SQuAD script's defaults, reduced if the model's input is too short for them."""
    half = max((length - 3) // 2, 1)
    return {
        "doc_stride": min(SCRIPT_STRIDE, half),
        "max_query_length": min(SCRIPT_QUERY_LENGTH, half),
    }

"""A BERT checkpoint: the sizes and the heads that its weights tell."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, PositiveInt, model_validator

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.families.bert.options import Activation, Epsilon
from mx2onnx.source.weights import (
    GluonWeights,
    Shapes,
    count_layers,
    dense_shapes,
    misfit,
    norm_shapes,
)

FAMILY_NAME = "bert"
MODEL, MASKED_WORDS = "model", "masked_words"  # The pieces.
Wraps: TypeAlias = Literal["bert", "roberta", "bert_model"]  # Its name in a block around it.

_WORDS, _TIED_WORDS = "word_embed.0.weight", "decoder.3.weight"


class Classifier(BaseModel, frozen=True):
    """A BERTClassifier or a RoBERTaClassifier around the model."""

    wraps: Literal["bert", "roberta"]
    classes: PositiveInt
    dropout: bool  # Its dropout layers are counted in the names of its dense ones.

    def shapes(self, width: int) -> Shapes:
        sizes = [self.classes] if self.wraps == "bert" else [width, self.classes]
        shapes: Shapes = {}
        for index, units in enumerate(sizes):
            place = 2 * index + 1 if self.dropout else index
            shapes |= dense_shapes(f"classifier.{place}", units, width)
        return shapes


class TokenHead(BaseModel, frozen=True):
    """A dense layer on every token: BertForQA's or BERTTagger's, from GluonNLP's scripts."""

    wraps: Wraps
    predicts: Literal["span", "tag"]
    classes: PositiveInt  # For a span, its start and its end.

    @property
    def layer(self) -> str:
        return f"{self.predicts}_classifier"

    @property
    def output(self) -> str:
        return f"{self.predicts}_logits"

    def shapes(self, width: int) -> Shapes:
        return dense_shapes(self.layer, self.classes, width)


class Settings(BaseModel, frozen=True):
    layers: PositiveInt
    width: PositiveInt
    hidden: PositiveInt
    positions: PositiveInt
    vocab: PositiveInt
    token_types: PositiveInt | None
    pooler: bool
    next_sentence: bool
    masked_words: bool
    classifier: Classifier | None = None
    token_head: TokenHead | None = None
    labels: list[str] | None = None
    heads: PositiveInt
    activation: Activation = "gelu"
    epsilon: Epsilon
    dropout: float = 0.1  # Marks the sites for training; it has no effect on inference.
    token_dtype: Literal["int64", "float32"] = "int64"
    wordpiece: Literal["cased", "uncased"] | None = None  # None if it cannot read text.

    @model_validator(mode="after")
    def _has_a_label_for_each_class(self) -> Self:
        if self.labels is not None and len(self.labels) != self.classes:
            raise ValueError("the labels do not fit the classes")
        return self

    @property
    def wrapper(self) -> Classifier | TokenHead | None:
        return self.classifier or self.token_head

    @property
    def task(self) -> Literal["classifier", "span", "tag"] | None:
        """What the model was fine-tuned for."""
        if self.token_head:
            return self.token_head.predicts
        return "classifier" if self.classifier else None

    @property
    def classes(self) -> int | None:
        """The number of classes, or None for a span or for regression (a head of one unit)."""
        return (
            self.wrapper.classes
            if self.wrapper and self.wrapper.classes > 1 and self.task != "span"
            else None
        )

    def label(self, index: int) -> str:
        return self.labels[index] if self.labels else str(index)

    @property
    def prefix(self) -> str:
        return f"{self.wrapper.wraps}." if self.wrapper else ""

    @property
    def tied(self) -> dict[str, str]:
        return {_TIED_WORDS: _WORDS} if self.masked_words else {}

    def shapes(self) -> Shapes:
        """Every parameter, as it is saved. GluonNLP kept these names when it fused attention."""
        width = self.width
        shapes: Shapes = {_WORDS: (self.vocab, width)}
        shapes["encoder.position_weight"] = (self.positions, width)
        shapes |= norm_shapes("encoder.layer_norm", width)
        for index in range(self.layers):
            shapes |= self._cell_shapes(f"encoder.transformer_cells.{index}")
        if self.token_types:
            shapes["token_type_embed.0.weight"] = (self.token_types, width)
        if self.pooler:
            shapes |= dense_shapes("pooler", width, width)
        if self.next_sentence:
            shapes |= dense_shapes("classifier", 2, width)
        if self.masked_words:
            shapes |= dense_shapes("decoder.0", width, width) | norm_shapes("decoder.2", width)
            shapes |= dense_shapes("decoder.3", self.vocab, width)
        shapes = {self.prefix + name: shape for name, shape in shapes.items()}
        return shapes | (self.wrapper.shapes(width) if self.wrapper else {})

    def _cell_shapes(self, cell: str) -> Shapes:
        width = self.width
        shapes: Shapes = {}
        for role in ("query", "key", "value"):
            shapes |= dense_shapes(f"{cell}.attention_cell.proj_{role}", width, width)
        return shapes | {
            **dense_shapes(f"{cell}.proj", width, width),
            **norm_shapes(f"{cell}.layer_norm", width),
            **dense_shapes(f"{cell}.ffn.ffn_1", self.hidden, width),
            **dense_shapes(f"{cell}.ffn.ffn_2", width, self.hidden),
            **norm_shapes(f"{cell}.ffn.layer_norm", width),
        }


def default_epsilon(*, token_types: bool) -> float:
    """GluonNLP's default. RoBERTa and DistilBERT, which lack token types, have their own."""
    return 1e-12 if token_types else 1e-5


def read_settings(arrays: Mapping[str, Array], origin: str, known: Mapping[str, Any]) -> Settings:
    """`known` has the settings that weights cannot tell. Lists every weight that does not fit."""
    try:
        found = _sizes_and_heads(arrays)
        epsilon = default_epsilon(token_types=found["token_types"] is not None)
        settings = Settings(**{**found, "epsilon": epsilon, **known})
    except KeyError as error:
        raise _misfit(origin, [f"missing     {error.args[0]}"]) from None
    except (IndexError, ValueError):
        problem = "the position table, an embedding, ffn_1 or the classifier is misshapen"
        raise _misfit(origin, [problem]) from None
    if problems := GluonWeights(arrays, settings.tied).problems(settings.shapes()):
        raise _misfit(origin, problems)
    return settings


def _sizes_and_heads(arrays: Mapping[str, Array]) -> dict[str, Any]:
    def has(*prefixes: str) -> bool:
        return any(name.startswith(prefixes) for name in arrays)

    wraps = next((name for name in get_args(Wraps) if has(f"{name}.")), None)
    prefix = f"{wraps}." if wraps else ""
    positions, width = arrays[f"{prefix}encoder.position_weight"].shape
    words = _TIED_WORDS if _TIED_WORDS in arrays and _WORDS not in arrays else prefix + _WORDS
    types = None if wraps == "roberta" else arrays.get(f"{prefix}token_type_embed.0.weight")
    token_head = wraps and _token_head(arrays, wraps)
    classifies = wraps in ("bert", "roberta") and not token_head and has("classifier.")
    if wraps and not token_head and not classifies:
        raise KeyError("classifier, span_classifier or tag_classifier, beside " + wraps)
    return {
        "layers": count_layers(arrays, f"{prefix}encoder.transformer_cells."),
        "width": width,
        "hidden": arrays[f"{prefix}encoder.transformer_cells.0.ffn.ffn_1.weight"].shape[0],
        "positions": positions,
        "vocab": arrays[words].shape[0],
        "token_types": None if types is None else types.shape[0],
        # Each classifier runs only around a model that has exactly the heads that it reads.
        "pooler": wraps == "bert" if classifies else has(f"{prefix}pooler.", "classifier."),
        "next_sentence": not wraps and has("classifier."),
        "masked_words": not wraps and has("decoder."),
        "classifier": _classifier(arrays, str(wraps)) if classifies else None,
        "token_head": token_head,
    }


def _token_head(arrays: Mapping[str, Array], wraps: str) -> dict[str, Any] | None:
    if any(name.startswith("span_classifier.") for name in arrays):
        return {"wraps": wraps, "predicts": "span", "classes": 2}
    if any(name.startswith("tag_classifier.") for name in arrays):
        return {
            "wraps": wraps,
            "predicts": "tag",
            "classes": arrays["tag_classifier.weight"].shape[0],
        }
    return None


def _classifier(arrays: Mapping[str, Array], wraps: str) -> dict[str, Any]:
    last = arrays[f"classifier.{count_layers(arrays, 'classifier.') - 1}.weight"]
    dropout = "classifier.0.weight" not in arrays
    return {"wraps": wraps, "classes": last.shape[0], "dropout": dropout}


def _misfit(origin: str, problems: list[str]) -> InputError:
    blocks = "BERTModel, BERTClassifier, RoBERTaClassifier, BertForQA or BERTTagger"
    other = "With a head of your own, convert the exported symbol or the live block instead."
    return InputError(f"{misfit(origin, 'BERT', problems, blocks)} {other}")

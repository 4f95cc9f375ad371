"""The options of `convert` that only BERT takes."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, FiniteFloat, PositiveInt

from mx2onnx.families.options import Option

Activation: TypeAlias = Literal["gelu", "approx_gelu", "relu"]
Epsilon: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Length: TypeAlias = Annotated[int, Field(ge=5)]  # Room for a pair, with [CLS] and two [SEP].
_COUNT = ("N", PositiveInt, "a whole number of at least 1")

SQUAD_OPTIONS = (
    Option(
        "squad_version", int, "2 if the model may give no answer.", "1|2", Literal[1, 2], "1 or 2"
    ),
    Option(
        "null_threshold",
        float,
        "SQuAD 2's null_score_diff_threshold.",
        None,
        FiniteFloat,
        "a finite number",
    ),
    Option("doc_stride", int, "SQuAD's, between windows.", *_COUNT),
    Option("max_query_length", int, "SQuAD's, in tokens.", *_COUNT),
    Option("max_answer_length", int, "SQuAD's, in tokens.", *_COUNT),
)
OPTIONS = (
    Option(
        "activation",
        str,
        "BERT's; by default read.",
        "gelu|approx_gelu|relu",
        Activation,
        "one of gelu, approx_gelu, relu",
    ),
    Option("epsilon", float, "Of BERT's LayerNorm.", None, Epsilon, "a positive number"),
    Option("strip_accents", bool, "For cased BERT fine-tuned under GluonNLP 0.9 or 0.10."),
    Option(
        "max_length",
        int,
        "The tokens that BERT was fine-tuned to read at once.",
        "N",
        Length,
        "a whole number of at least 5",
    ),
    *SQUAD_OPTIONS,
)

"""BERT's weights under block prefixes, from any release of GluonNLP."""

import re
from collections.abc import Collection

from mx2onnx.source.block_names import Rules

_POSITIONS, _WORDS = "position_weight", "word_embed_embedding0_weight"
_DENSE, _NORM = "(weight|bias)", "(?:bert)?layernorm0_(gamma|beta)"


def naming(names: Collection[str]) -> Rules:
    """The rules that map prefixed names to attribute paths. Any prefix is accepted."""
    encoder, model = (_prefix(names, end) for end in (_POSITIONS, _WORDS))
    if encoder is None or model is None:
        return {}
    wraps, head = _head([name for name in names if not re.match(f"{model}dense0_", name)])
    block, cell = rf"{encoder}transformer(\d+)_", r"encoder.transformer_cells.\1."
    attention = f"{block}(?:multihead|dotproductself)attentioncell0_(query|key|value)_{_DENSE}"
    ffn = f"{block}(?:bert)?positionwiseffn0_"
    body = {
        encoder + _POSITIONS: "encoder.position_weight",
        encoder + _NORM: r"encoder.layer_norm.\1",
        attention: rf"{cell}attention_cell.proj_\2.\3",
        f"{block}proj_{_DENSE}": rf"{cell}proj.\2",
        block + _NORM: rf"{cell}layer_norm.\2",
        f"{ffn}(ffn_[12])_{_DENSE}": rf"{cell}ffn.\2.\3",
        ffn + _NORM: rf"{cell}ffn.layer_norm.\2",
        f"{model}(word|token_type)_embed_embedding0_weight": r"\1_embed.0.weight",
        f"{model}pooler_{_DENSE}": r"pooler.\1",
        f"{model}cls_{_DENSE}": r"classifier.\1",
        f"{model}dense0_{_DENSE}": r"decoder.0.\1",
        model + _NORM: r"decoder.2.\1",
        f"{model}word_embed_embedding0_bias": "decoder.3.bias",
    }
    return {pattern: wraps + path for pattern, path in body.items()} | head


def _prefix(names: Collection[str], end: str) -> str | None:
    return next((re.escape(name.removesuffix(end)) for name in names if name.endswith(end)), None)


def _head(names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The model's path in the block around it, and the rules for that block's own layers.

    Only its prefix tells what a dense layer is for, so one of an unknown block is left over.
    """
    for wraps, block, paths in (
        ("roberta.", "classifier", ["classifier.1", "classifier.3"]),
        ("bert.", "(?:classifier|regression)", ["classifier.1"]),
        ("bert.", "qa", ["span_classifier"]),
        ("bert_model.", "tagger", ["tag_classifier"]),
    ):
        rules = {rf".*{block}\d*_dense{i}_{_DENSE}": rf"{path}.\1" for i, path in enumerate(paths)}
        if all(any(re.fullmatch(pattern, name) for name in names) for pattern in rules):
            return wraps, rules
    return "", {}

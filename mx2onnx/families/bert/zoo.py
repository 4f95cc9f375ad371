"""The zoo's models of this family, and seeded stand-ins of the same sizes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mx2onnx.arrays import Array
from mx2onnx.families.bert.checkpoint import Settings, default_epsilon
from mx2onnx.families.random_weights import seeded_weights
from mx2onnx.gluon.loader import load_gluonnlp


class ZooModel(NamedTuple):
    dataset: str  # The default.
    vocab: int  # The size of a stand-in's vocabulary.


ERNIE, ERNIE_POSITIONS = "ernie_12_768_12", 513  # The others have 512.
_BERT = ZooModel("book_corpus_wiki_en_uncased", 30522)
_ROBERTA = ZooModel("openwebtext_ccnews_stories_books_cased", 50265)
MODELS = {
    "bert_12_768_12": _BERT,
    "bert_24_1024_16": _BERT,
    "roberta_12_768_12": _ROBERTA,
    "roberta_24_1024_16": _ROBERTA,
    "distilbert_6_768_12": ZooModel("distilbert_book_corpus_wiki_en_uncased", 30522),
    ERNIE: ZooModel("baidu_ernie_uncased", 18000),
}
VOCAB_SIZES = {
    _BERT.dataset: _BERT.vocab,
    _ROBERTA.dataset: _ROBERTA.vocab,
    "openwebtext_book_corpus_wiki_en_uncased": _BERT.vocab,
    "book_corpus_wiki_en_cased": 28996,
    "wiki_multilingual_uncased": 105879,
    "wiki_multilingual_cased": 119547,
    "wiki_cn_cased": 21128,
}


def names_with_shape(model: Settings) -> list[str]:
    """The zoo's models that have the sizes of this one, whatever its vocabulary and heads."""
    sizes = {"layers", "width", "hidden", "positions", "token_types"}
    shape = model.model_dump(include=sizes)
    return [name for name in MODELS if zoo_settings(name, 1, {}).model_dump(include=sizes) == shape]


def zoo_settings(name: str, vocab: int, known: Mapping[str, Any]) -> Settings:
    """The model with every head that GluonNLP gives it by default."""
    hparams = load_gluonnlp().model.bert.bert_hparams[name]
    types = hparams.get("token_type_vocab_size")
    settings = {
        "layers": hparams["num_layers"],
        "width": hparams["units"],
        "hidden": hparams["hidden_size"],
        "positions": hparams["max_length"],
        "vocab": vocab,
        "token_types": types,
        "pooler": bool(types),
        "next_sentence": bool(types),
        "masked_words": not name.startswith("distilbert"),
        "heads": hparams["num_heads"],
        "activation": hparams.get("activation", "gelu"),
        "epsilon": hparams.get("layer_norm_eps", default_epsilon(token_types=bool(types))),
    }
    return Settings(**{**settings, **known})


def seeded_checkpoint(settings: Settings) -> dict[str, Array]:
    arrays = seeded_weights(settings.shapes(), settings.tied)
    # As small as the other embeddings: only a small variance shows a wrong epsilon.
    arrays[f"{settings.prefix}encoder.position_weight"] *= settings.width**-0.5
    return arrays

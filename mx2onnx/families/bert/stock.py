"""BERT and its heads as the BERT and RoBERTa classes of transformers."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import MANIFEST, Bundle
from mx2onnx.families import stock
from mx2onnx.families.bert.checkpoint import MASKED_WORDS, MODEL, Settings
from mx2onnx.families.bert.text_settings import text_settings
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.source.weights import GluonWeights

_ACTIVATIONS = {"gelu": "gelu", "approx_gelu": "gelu_new", "relu": "relu"}
_HEADS = {
    "classifier": "ForSequenceClassification",
    "span": "ForQuestionAnswering",
    "tag": "ForTokenClassification",
}
_CELL = {
    "attention.self.query": "attention_cell.proj_query",
    "attention.self.key": "attention_cell.proj_key",
    "attention.self.value": "attention_cell.proj_value",
    "attention.output.dense": "proj",
    "attention.output.LayerNorm": "layer_norm",
    "intermediate.dense": "ffn.ffn_1",
    "output.dense": "ffn.ffn_2",
    "output.LayerNorm": "ffn.layer_norm",
}
_USUAL_PADDING = 1  # In GluonNLP's vocabularies, RoBERTa's too.


def stock_model(bundle: Bundle) -> stock.StockModel:
    settings, files = bundle.settings(Settings), bundle.manifest.files
    stored = GluonWeights(stock.stored_weights(bundle, bundle.manifest.pieces), settings.tied)
    if problems := stored.problems(settings.shapes()):
        raise bundle.damage(f"the settings in {MANIFEST} do not fit the weights", *problems)
    arrays = {name: stored.find(name)[1] for name in settings.shapes()}
    vocab = read_vocab(bundle.path(files["vocab"])) if "vocab" in files else None
    kind, padding = _model_type(settings), vocab.special_id("padding") if vocab else None
    if kind == "roberta" and padding is None:
        padding = _USUAL_PADDING
    # RoBERTa counts positions from after the id of its padding.
    skipped = padding + 1 if kind == "roberta" and padding is not None else 0

    head = _head(settings, kind)
    body = "" if head == "Model" else f"{kind}."
    weights = stock.layer_weights(_layers(settings, kind, body), arrays)
    weights |= {
        f"{body}embeddings.{name}_embeddings.weight": table
        for name, table in _tables(settings, arrays, skipped).items()
    }
    if settings.masked_words:
        weights["cls.predictions.bias" if kind == "bert" else "lm_head.bias"] = arrays[
            "decoder.3.bias"
        ]
    config = {"model_type": kind, "pad_token_id": padding, **_config(settings, skipped, vocab)}
    probes = partial(_probes, bundle, settings, kind, padding)
    model = stock.StockModel(kind.title() + head, config, weights, probes)
    if vocab and settings.wordpiece:
        model.tokenizer_config = _tokenizer_config(bundle, settings, vocab)
    if settings.next_sentence and kind == "roberta":
        model.notes.append("The next-sentence head is left out: RoBERTa's classes have none.")
    if head == "Model" and not settings.pooler:
        model.notes.append("It has no pooler, so load it with add_pooling_layer=False.")
    return model


def _model_type(settings: Settings) -> str:
    if settings.classifier:
        return settings.classifier.wraps
    # GluonNLP's masked-word head always has the exact GELU. So has RoBERTa's, but not BERT's.
    if settings.masked_words and settings.activation != "gelu":
        return "roberta"
    return "bert" if settings.token_types or settings.pooler or settings.wordpiece else "roberta"


def _head(settings: Settings, kind: str) -> str:
    if settings.task:
        return _HEADS[settings.task]
    if settings.next_sentence and kind == "bert":
        return "ForPreTraining" if settings.masked_words else "ForNextSentencePrediction"
    return "ForMaskedLM" if settings.masked_words else "Model"


def _config(settings: Settings, skipped: int, vocab: Vocab | None) -> dict[str, Any]:
    config: dict[str, Any] = {
        "vocab_size": settings.vocab,
        "hidden_size": settings.width,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": settings.heads,
        "intermediate_size": settings.hidden,
        "hidden_act": _ACTIVATIONS[settings.activation],
        "layer_norm_eps": settings.epsilon,
        "max_position_embeddings": skipped + settings.positions,
        "type_vocab_size": settings.token_types or 1,
        "hidden_dropout_prob": settings.dropout,
        "attention_probs_dropout_prob": settings.dropout,
        **{f"{role}_token_id": vocab and vocab.special_id(role) for role in ("bos", "eos")},
    }
    if settings.wrapper and settings.task != "span":
        labels = dict(enumerate(map(settings.label, range(settings.wrapper.classes))))
        config |= {"id2label": labels, "label2id": {name: n for n, name in labels.items()}}
        if settings.task == "classifier" and settings.classes is None:
            config["problem_type"] = "regression"  # Otherwise a pipeline applies a sigmoid.
    return config


def _tokenizer_config(bundle: Bundle, settings: Settings, vocab: Vocab) -> dict[str, Any]:
    roles = {"unk": "unknown", "pad": "padding", "cls": "cls", "sep": "sep", "mask": "mask"}
    types = ["token_type_ids"] if settings.token_types else []
    return {
        "model_max_length": text_settings(bundle).max_length or settings.positions,
        "model_input_names": ["input_ids", *types, "attention_mask"],
        # As in GluonNLP, "[SEP]" in a text stays text. Only a model without a task needs [MASK].
        "split_special_tokens": settings.task is not None,
        **{f"{role}_token": vocab.special.get(f"{own}_token") for role, own in roles.items()},
    }


def _tables(settings: Settings, arrays: Mapping[str, Array], skipped: int) -> dict[str, Array]:
    own, untyped = settings.prefix, np.zeros((1, settings.width), np.float32)
    return {
        "word": arrays[f"{own}word_embed.0.weight"],
        "position": np.pad(arrays[f"{own}encoder.position_weight"], [(skipped, 0), (0, 0)]),
        "token_type": arrays.get(f"{own}token_type_embed.0.weight", untyped),
    }


def _layers(settings: Settings, kind: str, body: str) -> dict[str, str]:
    own = settings.prefix
    layers = {f"{body}embeddings.LayerNorm": f"{own}encoder.layer_norm"}
    for index in range(settings.layers):
        layer, cell = f"{body}encoder.layer.{index}", f"{own}encoder.transformer_cells.{index}"
        layers |= {f"{layer}.{part}": f"{cell}.{name}" for part, name in _CELL.items()}
    if settings.pooler and not settings.token_head:
        layers[f"{body}pooler.dense"] = f"{own}pooler"
    if settings.next_sentence and kind == "bert":
        layers["cls.seq_relationship"] = "classifier"
    if settings.masked_words and kind == "bert":
        head = "cls.predictions.transform"
        layers |= {f"{head}.dense": "decoder.0", f"{head}.LayerNorm": "decoder.2"}
    elif settings.masked_words:
        layers |= {"lm_head.dense": "decoder.0", "lm_head.layer_norm": "decoder.2"}
    if settings.token_head:
        layers["qa_outputs" if settings.task == "span" else "classifier"] = (
            settings.token_head.layer
        )
    if settings.classifier:
        names = ["classifier"] if kind == "bert" else ["classifier.dense", "classifier.out_proj"]
        dense = dict.fromkeys(n.rpartition(".")[0] for n in settings.classifier.shapes(1))
        layers |= dict(zip(names, dense, strict=True))
    return layers


def _probes(
    bundle: Bundle, settings: Settings, kind: str, padding: int | None
) -> Iterator[stock.Probe]:
    """Ragged batches: a short one, and one that reaches the last position."""
    rng, name = np.random.default_rng(0), kind.title()
    words = [index for index in range(settings.vocab) if index != padding]
    for lengths in ((11, 3, 7), (settings.positions, 20)):
        valid_length = np.minimum(lengths, settings.positions)
        valid = np.arange(valid_length.max()) < valid_length[:, None]
        tokens = np.where(valid, rng.choice(words, valid.shape), padding or 0)
        types = rng.integers(settings.token_types or 1, size=valid.shape)
        inputs = {"input_ids": tokens, "token_type_ids": types, "attention_mask": valid.astype(int)}
        own = _run(bundle, MODEL, tokens=tokens, token_types=types, valid_length=valid_length)
        if settings.masked_words:
            first = np.indices(valid.shape)[1][:, : valid_length.min()]
            own |= _run(bundle, MASKED_WORDS, sequence=own["sequence"], masked_positions=first)
        for output, expected in own.items():
            if found := _counterpart(settings, kind, output):
                if output in ("sequence", "span_logits", "tag_logits"):
                    expected = expected[valid]
                read = partial(_read, output, found[1], valid)
                yield stock.Probe(name + found[0], inputs, {output: expected}, read)


def _counterpart(settings: Settings, kind: str, output: str) -> tuple[str, str] | None:
    """The class, without its model's name, and the output of it that is the bundle's `output`."""
    head = _head(settings, kind)
    if output == "sequence":
        return "Model", "last_hidden_state"
    if output == "pooled":
        return None if settings.token_head else ("Model", "pooler_output")
    if output == "next_sentence_logits" and kind == "roberta":
        return None
    if head == "ForPreTraining":
        return head, "prediction_logits" if output == "word_logits" else "seq_relationship_logits"
    return head, "logits"


def _read(output: str, stock_output: str, valid: Array, got: Mapping[str, Array]) -> list[Array]:
    if output == "span_logits":
        return [np.stack([got["start_logits"], got["end_logits"]], axis=-1)[valid]]
    if output == "word_logits":
        return [got[stock_output][:, : valid.sum(axis=1).min()]]
    return [got[stock_output][valid] if output in ("sequence", "tag_logits") else got[stock_output]]


def _run(bundle: Bundle, name: str, **arrays: Array) -> dict[str, Array]:
    piece = bundle.piece(name)
    feeds = {spec.name: arrays[spec.name].astype(spec.dtype) for spec in piece.inputs}
    outputs = run_graph(open_graph(bundle.path(piece.file)), feeds)
    return {spec.name: array for spec, array in zip(piece.outputs, outputs, strict=True)}

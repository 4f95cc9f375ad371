"""Converting BERT: from a checkpoint or a zoo name to a bundle."""

import math
from typing import Any, get_args

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, warn
from mx2onnx.families.base import Converted, Options
from mx2onnx.families.bert import zoo
from mx2onnx.families.bert.block_names import naming
from mx2onnx.families.bert.checkpoint import Activation, Settings, read_settings
from mx2onnx.families.bert.network import Network
from mx2onnx.families.bert.pieces import signatures
from mx2onnx.families.bert.wordpiece import made_up_vocab, wordpiece_casing
from mx2onnx.families.origin import Origin, checkpoint_origin, vocab_texts, zoo_origin
from mx2onnx.families.traced import traced_graphs
from mx2onnx.settings import Claim
from mx2onnx.source.block_names import read_by_path
from mx2onnx.source.heads import attentions_in, settle_heads
from mx2onnx.source.labels import read_labels
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.vocab import read_vocab
from mx2onnx.source.weights import GluonWeights

_ERNIE_POSITIONS = 513


def convert(model: Checkpoint | str, options: Options) -> Converted:
    told = _told(options)
    named = None
    if isinstance(model, str):
        origin = zoo_origin(model, options, zoo.MODELS[model].dataset)
        named = zoo.zoo_settings(model, origin.seeded_vocab_size(zoo.MODELS[model].vocab), told)
        told = named.model_dump(include={"activation", "epsilon"}) | told
    else:
        origin = checkpoint_origin(model, options)
    if named and origin.params is None:
        settings, arrays = named, zoo.seeded_checkpoint(named)
    else:
        settings, arrays = _from_file(origin, told)
    lent = named.heads if named and named.width == settings.width else None
    name = str(origin.params or model)
    advice = (
        f"It has the width {settings.width}, not the {named.width} of {model}."
        if named
        else f"Or name its model in the zoo: `convert('bert_12_768_12', params={name!r})`."
    )
    claims = Claim(options.heads, "given"), Claim(lent, "zoo")
    heads = settle_heads(attentions_in(arrays), name, *claims, advice=advice)
    labels = read_labels(options.labels, settings.classes) if options.labels else None
    settings = settings.model_copy(update={"heads": heads.value, "labels": labels})
    vocab_path = origin.find_vocab(settings.vocab)
    vocab = read_vocab(vocab_path) if vocab_path else None
    if vocab is None and origin.params is None and not str(model).startswith("roberta"):
        vocab = made_up_vocab(settings.vocab)
    if vocab is not None:
        casing = wordpiece_casing(vocab, origin.dataset)
        settings = settings.model_copy(update={"wordpiece": casing})
    weights = GluonWeights(arrays, settings.tied)
    return Converted(
        traced_graphs(Network(settings), signatures(settings), weights),
        origin.sources(vocab_path) | ({"labels": options.labels} if options.labels else {}),
        settings.model_dump(),
        [heads],
        vocab_texts(vocab),
    )


def _told(options: Options) -> dict[str, Any]:
    """The settings that the user gave."""
    if options.activation not in (None, *get_args(Activation)):
        choices = ", ".join(get_args(Activation))
        raise InputError(f"`activation=` must be one of {choices}, not {options.activation}.")
    if options.epsilon is not None and not 0 < options.epsilon < math.inf:
        raise InputError(f"`epsilon=` must be a positive number, not {options.epsilon}.")
    fields = ("activation", "epsilon", "token_dtype")
    return {name: value for name in fields if (value := getattr(options, name)) is not None}


def _from_file(origin: Origin, told: dict[str, Any]) -> tuple[Settings, dict[str, Array]]:
    assert origin.params is not None
    arrays = read_by_path(origin.params, naming)
    settings = read_settings(arrays, str(origin.params), told | {"heads": 1})
    if settings.positions == _ERNIE_POSITIONS and "activation" not in told:
        warn(
            f"{_ERNIE_POSITIONS} positions suggest ERNIE. If it is, convert with "
            "`activation='relu', epsilon=1e-5`."
        )
    return settings, arrays

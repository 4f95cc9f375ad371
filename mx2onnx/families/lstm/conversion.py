"""Converting an LSTM language model: from a checkpoint or a zoo name to a bundle."""

from collections.abc import Mapping
from typing import Any

from mx2onnx.families.base import Converted, Options
from mx2onnx.families.gluonnlp_files import checkpoint_files, vocab_texts, zoo_files
from mx2onnx.families.lstm.checkpoint import Settings, naming, read_settings
from mx2onnx.families.lstm.network import Network, signature
from mx2onnx.families.random_weights import seeded_weights
from mx2onnx.families.traced import traced_graphs
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.source.block_names import read_by_path
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.vocab import read_vocab
from mx2onnx.source.weights import GluonWeights

DATASET, DATASET_VOCAB = "wikitext-2", 33278


def convert(model: Checkpoint | str, options: Options) -> Converted:
    known: dict[str, Any] = {"token_dtype": options.token_dtype or "int64"}
    if isinstance(model, str):
        origin = zoo_files(model, options, DATASET)
    else:
        origin = checkpoint_files(model, options)
    if origin.params is None:
        settings = zoo_settings(str(model), origin.seeded_vocab_size(DATASET_VOCAB), known)
        arrays = seeded_weights(settings.shapes(), settings.tied)
    else:
        arrays = read_by_path(origin.params, naming)
        settings = read_settings(arrays, str(origin.params), known)
        if isinstance(model, str) and model.startswith(settings.kind):
            rates = zoo_settings(model, settings.vocab, known).dropouts
            settings = settings.model_copy(update={"dropouts": rates})
    vocab = origin.find_vocab(settings.vocab)
    weights = GluonWeights(arrays, settings.tied)
    return Converted(
        traced_graphs(Network(settings), {"model": signature(settings)}, weights),
        origin.sources(vocab),
        settings.model_dump(),
        texts=vocab_texts(read_vocab(vocab) if vocab else None),
    )


def zoo_settings(name: str, vocab: int, known: Mapping[str, Any]) -> Settings:
    kind = name.partition("_")[0]
    hparams = getattr(load_gluonnlp().model.language_model, f"{kind}_lstm_lm_hparams")[name]
    sizes = {
        "kind": kind,
        "layers": hparams["num_layers"],
        "embed": hparams["embed_size"],
        "hidden": hparams["hidden_size"],
        "vocab": vocab,
        "tie_weights": hparams["tie_weights"],
        "dropouts": {key: rate for key, rate in hparams.items() if "drop" in key},
    }
    return Settings(**sizes, **known)

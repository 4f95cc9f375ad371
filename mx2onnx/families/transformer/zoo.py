"""`transformer_en_de_512`: its files in the zoo, and a stand-in of the same size."""

import itertools
import string

from mx2onnx.arrays import Array
from mx2onnx.families.random_weights import made_up_words, seeded_weights
from mx2onnx.families.transformer.checkpoint import Settings, Stack
from mx2onnx.source.vocab import Vocab
from mx2onnx.source.zoo import ZooFile

NAME = "transformer_en_de_512"
DATASET = "WMT2014"
PARAMS = ZooFile(f"{NAME}_{DATASET}", ".params", "e25287c5a924b7025e08d626f02626d5fa3af2d1")
# The zoo's target vocabulary is the same file under another name.
VOCAB = ZooFile(f"{DATASET}_src", ".vocab", "230ebb817b1d86950d71e2e765f192a4e4f34415")
SETTINGS = Settings(
    encoder=Stack(layers=6, width=512, hidden=2048, positions=530, vocab=36794),
    decoder=Stack(layers=6, width=512, hidden=2048, positions=549, vocab=36794),
    heads=8,
)
LANGUAGES = {"src_lang": "en", "tgt_lang": "de"}


def params_files(model: str) -> dict[str, ZooFile]:
    """Listed here, so that the translator converts without GluonNLP."""
    return {DATASET: PARAMS}


def vocab_file(dataset: str) -> ZooFile | None:
    return VOCAB


def seeded_checkpoint(settings: Settings) -> dict[str, Array]:
    shapes, tied = settings.shapes(), settings.tied
    owned = seeded_weights(shapes, tied)
    return {name: owned[tied.get(name, name)] for name in shapes}


def made_up_vocab(size: int) -> Vocab:
    """Short strings as words and as word pieces, so that any plain text can be segmented."""
    special = {
        "unknown_token": "<unk>",
        "padding_token": "<pad>",
        "bos_token": "<bos>",
        "eos_token": "<eos>",
    }
    words = made_up_words(string.ascii_letters + string.digits + ".,?!-")
    pieces = (word + ending for word in words for ending in ("", "@@"))
    return Vocab.of(
        list(itertools.islice(itertools.chain(special.values(), pieces), size)), special
    )

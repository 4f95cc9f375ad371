"""Small BERT checkpoints, built and saved by GluonNLP as its users do. For any test to import."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mx2onnx
from mx2onnx.families.bert.checkpoint import Settings
from mx2onnx.families.bert.vocabulary import made_up_vocab
from mx2onnx.families.random_weights import seeded_weight
from mx2onnx.gluon.loader import load_gluonnlp, load_mxnet

# No two sizes are equal, so that swapped axes show.
LAYERS, WIDTH, HIDDEN, HEADS, POSITIONS, VOCAB, CLASSES = 2, 24, 40, 4, 48, 200, 3

_ENCODER_ONLY = {"use_decoder": False, "use_classifier": False}
_BARE = _ENCODER_ONLY | {"use_pooler": False}
# The zoo's function, its arguments, and the classifier around it with its dropout.
KINDS = {
    "bert": ("bert_12_768_12", {}, None),
    "pooler only": ("bert_12_768_12", _ENCODER_ONLY, None),
    "no heads": ("bert_12_768_12", _BARE, None),
    "no token types": ("bert_12_768_12", {"use_token_type_embed": False}, None),
    "classifier": ("bert_12_768_12", _ENCODER_ONLY, ("BERTClassifier", 0.1)),
    "classifier without dropout": ("bert_12_768_12", _ENCODER_ONLY, ("BERTClassifier", 0)),
    "roberta": ("roberta_12_768_12", {}, None),
    "roberta classifier": ("roberta_12_768_12", {"use_decoder": False}, ("RoBERTaClassifier", 0.1)),
    "roberta classifier without dropout": (
        "roberta_12_768_12",
        {"use_decoder": False},
        ("RoBERTaClassifier", 0),
    ),
    "questions": ("bert_12_768_12", _BARE, ("BertForQA", 0)),
    "distilbert questions": ("distilbert_6_768_12", {}, ("BertForQA", 0)),
    "tagger": ("bert_12_768_12", _BARE, ("BERTTagger", 0.1)),
    "distilbert": ("distilbert_6_768_12", {}, None),
    "ernie": ("ernie_12_768_12", {}, None),
}


@dataclass(frozen=True)
class SavedBert:
    net: object  # The live Gluon block.
    zoo_name: str
    params: Path

    def convert(self, output, **options):
        options = {"params": self.params, "heads": HEADS} | options
        return mx2onnx.convert(self.zoo_name, output, **options)


def script_blocks():
    """Stand-ins for the blocks of GluonNLP's scripts, with the names that those save."""
    gluon = load_mxnet().gluon

    class BertForQA(gluon.HybridBlock):
        def __init__(self, bert, classes=None, dropout=0):
            super().__init__()
            self.bert = bert
            with self.name_scope():
                self.span_classifier = gluon.nn.Dense(2, flatten=False)

        def hybrid_forward(self, _, *inputs):
            return self.span_classifier(self.bert(*inputs))

    class BERTTagger(gluon.HybridBlock):
        def __init__(self, bert, classes, dropout=0):
            super().__init__()
            self.bert_model = bert
            with self.name_scope():
                self.tag_classifier = gluon.nn.Dense(classes, flatten=False)
                self.dropout = gluon.nn.Dropout(dropout)

        def hybrid_forward(self, _, *inputs):
            return self.tag_classifier(self.dropout(self.bert_model(*inputs)))

    return {"BertForQA": BertForQA, "BERTTagger": BERTTagger}


def save_small_bert(folder, kind="bert", **overrides):
    """Write `model.params` and an uncased WordPiece `model.vocab` into `folder`."""
    mx, nlp = load_mxnet(), load_gluonnlp()
    name, arguments, classifier = KINDS[kind]
    vocab = made_up_vocab(VOCAB).to_json()
    sizes = {"num_layers": LAYERS, "units": WIDTH, "embed_size": WIDTH, "hidden_size": HIDDEN}
    sizes |= {"num_heads": HEADS, "max_length": POSITIONS}
    net, _ = nlp.model.get_model(
        name,
        dataset_name=None,
        vocab=nlp.vocab.BERTVocab.from_json(vocab),
        pretrained=False,
        hparam_allow_override=True,
        **(sizes | arguments | overrides),
    )
    if classifier:
        blocks = vars(nlp.model) | script_blocks()
        net = blocks[classifier[0]](net, CLASSES, dropout=classifier[1])
    for key, parameter in net._collect_params_with_prefix().items():
        deferred = HIDDEN if "ffn_2" in key else WIDTH
        weight = seeded_weight(key, tuple(size or deferred for size in parameter.shape))
        # Small embeddings, as trained ones are: a wrong epsilon shows only then.
        scale = 0.1 if parameter.shape[0] in (POSITIONS, VOCAB) or "embed" in key else 1
        parameter._load_init(mx.nd.array(scale * weight), mx.cpu())
    folder.mkdir(parents=True, exist_ok=True)
    net.save_parameters(str(folder / "model.params"))
    (folder / "model.vocab").write_text(vocab)
    return SavedBert(net, name, folder / "model.params")


def small_bert_bundle(folder, kind="bert"):
    """Convert a small model, which is saved beside the bundle that is returned."""
    return save_small_bert(folder / "source", kind).convert(folder / "bundle")


def as_released(bundle):
    """Leave in a bundle's manifest only what format 2 had."""
    manifest = json.loads((bundle / "manifest.json").read_text(encoding="utf-8"))
    del manifest["origins"]
    settings = {k: v for k, v in manifest["settings"].items() if k in Settings.model_fields}
    manifest |= {"format_version": 2, "settings": settings}
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def ragged_inputs(lengths=(9, 2, 6), vocab=VOCAB):
    rng, shape = np.random.default_rng(1), (len(lengths), max(lengths))
    return {
        "tokens": rng.integers(vocab, size=shape),
        "token_types": rng.integers(2, size=shape),
        "valid_length": np.array(lengths, "f4"),
    }

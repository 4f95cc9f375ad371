"""The trained BERT-base in Gluon, for the tests here and for the benchmark."""

import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import mx2onnx
from mx2onnx.families.bert.answers import fill_masks
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.gluon.blocks import assign_weights
from mx2onnx.gluon.loader import load_gluonnlp
from tests.families.berts import SavedBert, script_blocks

BERT = "google-bert/bert-base-uncased"
TAGGER = "dslim/bert-base-NER"
READER, READER_EPSILON = "distilbert/distilbert-base-cased-distilled-squad", 1e-12

# Replacements that turn Hugging Face's names into Gluon's, in order.
BERT_NAMES = {
    r"^bert\.": "",
    r"embeddings\.word_embeddings": "word_embed.0",
    r"embeddings\.token_type_embeddings": "token_type_embed.0",
    r"embeddings\.position_embeddings\.": "encoder.position_",
    r"^embeddings": "encoder",
    r"\.layer\.": ".transformer_cells.",
    r"attention\.self\.": "attention_cell.proj_",
    r"attention\.output\.dense": "proj",
    r"attention\.output\.": "",
    r"intermediate\.dense": "ffn.ffn_1",
    r"output\.dense": "ffn.ffn_2",
    r"\.output\.": ".ffn.",
    r"pooler\.dense": "pooler",
    r"cls\.seq_relationship": "classifier",
    r"cls\.predictions\.transform\.dense": "decoder.0",
    r"cls\.predictions\.transform\.LayerNorm": "decoder.2",
    r"cls\.predictions": "decoder.3",
    r"LayerNorm": "layer_norm",
    r"layer_norm\.weight": "layer_norm.gamma",
    r"layer_norm\.bias": "layer_norm.beta",
}
# What comes before those for DistilBERT.
DISTILBERT_NAMES = {
    r"^distilbert\.": "",
    r"^transformer": "encoder",
    r"attention\.q_lin": "attention_cell.proj_query",
    r"attention\.k_lin": "attention_cell.proj_key",
    r"attention\.v_lin": "attention_cell.proj_value",
    r"attention\.out_lin": "proj",
    r"sa_layer_norm": "layer_norm",
    r"output_layer_norm": "ffn.layer_norm",
    r"ffn\.lin": "ffn.ffn_",
    r"qa_outputs": "span_classifier",
}


def renamed(name, replacements):
    for pattern, replacement in replacements.items():
        name = re.sub(pattern, replacement, name)
    return name


def _vocab(model):
    with Path(hf_hub_download(model, "vocab.txt")).open(encoding="utf-8") as lines:
        ids = {line.rstrip("\n"): index for index, line in enumerate(lines)}
    return load_gluonnlp().vocab.BERTVocab(dict.fromkeys(ids, 1), token_to_idx=ids)


def _save(net, model, names, folder):
    weights = load_file(hf_hub_download(model, "model.safetensors"))
    assign_weights(net, {renamed(k, names): v for k, v in weights.items() if "pooler" not in k})
    net.save_parameters(str(folder / "model.params"))
    (folder / "model.vocab").write_text(_vocab(model).to_json())
    return net


def save_trained_tagger(folder):
    """The live block. Its labels are saved too."""
    config = json.loads(Path(hf_hub_download(TAGGER, "config.json")).read_text())
    labels = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    (folder / "labels.txt").write_text("\n".join(labels))
    heads = dict.fromkeys(("use_pooler", "use_decoder", "use_classifier"), False)
    bert, _ = load_gluonnlp().model.bert_12_768_12(vocab=_vocab(TAGGER), pretrained=False, **heads)
    names = BERT_NAMES | {"^classifier": "tag_classifier", "^(?!tag_)": "bert_model."}
    return _save(script_blocks()["BERTTagger"](bert, len(labels)), TAGGER, names, folder)


def save_trained_reader(folder):
    """The live block."""
    bert, _ = load_gluonnlp().model.get_model(
        "distilbert_6_768_12",
        dataset_name=None,
        vocab=_vocab(READER),
        pretrained=False,
        hparam_allow_override=True,
        layer_norm_eps=READER_EPSILON,
    )
    names = DISTILBERT_NAMES | BERT_NAMES | {"^(?!span_)": "bert."}
    return _save(script_blocks()["BertForQA"](bert), READER, names, folder)


def save_trained_bert(folder):
    """GluonNLP's BERT-base with every head, saved with its vocabulary."""
    nlp = load_gluonnlp()
    vocab = _vocab(BERT)
    net, _ = nlp.model.bert_12_768_12(vocab=vocab, pretrained=False)
    weights = load_file(hf_hub_download(BERT, "model.safetensors"))
    assign_weights(net, {renamed(name, BERT_NAMES): array for name, array in weights.items()})
    del weights
    net.save_parameters(str(folder / "model.params"))
    (folder / "model.vocab").write_text(vocab.to_json())
    return SavedBert(net, "bert_12_768_12", folder / "model.params")


def top_words(bundle, precision, lines):
    """The likeliest id for one token of each line, which is masked. It is never the full stop."""
    tokeniser = WordPiece(bundle)
    inputs = tokeniser.encode(lines)
    positions = np.random.default_rng(0).integers(1, inputs["valid_length"].astype(int) - 2)
    masked = np.arange(inputs["tokens"].shape[1]) == positions[:, None]
    inputs["tokens"][masked] = tokeniser.vocab.required_id("mask")
    model, head = (mx2onnx.Session(bundle, name, precision) for name in ("model", "masked_words"))
    _, filled = fill_masks(model, head, inputs, masked)
    return np.concatenate([filled[row] for row in sorted(filled)])

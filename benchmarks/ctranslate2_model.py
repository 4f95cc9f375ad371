"""Loading a GluonNLP checkpoint into CTranslate2."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import TransformerSpec

from mx2onnx.bundle import Bundle
from mx2onnx.families.transformer.checkpoint import SRC_EMBED, TGT_EMBED
from mx2onnx.families.transformer.translation_model import stored_settings, stored_vocabs
from mx2onnx.source.params import read_params


def write_ctranslate2_model(bundle: Bundle, params: Path, folder: Path) -> None:
    settings = stored_settings(bundle)
    weights = settings.weights(read_params(params))

    def array(name: str) -> Any:
        return np.array(weights.find(name)[1])

    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = array(f"{name}.gamma"), array(f"{name}.beta")

    def dense(spec: Any, name: str) -> None:
        spec.weight, spec.bias = array(f"{name}.weight"), array(f"{name}.bias")

    def attention(spec: Any, cell: str, suffix: str, groups: list[list[str]]) -> None:
        for linear, roles in zip(spec.linear, groups, strict=False):
            names = (f"{cell}.attention_cell{suffix}.proj_{role}.weight" for role in roles)
            linear.weight = np.concatenate(list(map(array, names)))
        spec.linear[-1].weight = array(f"{cell}.proj{suffix}.weight")
        norm(spec.layer_norm, f"{cell}.layer_norm{suffix}")

    layers = settings.encoder.layers, settings.decoder.layers
    spec = TransformerSpec.from_config(
        layers, settings.heads, pre_norm=False, layernorm_embedding=True
    )
    spec.encoder.embeddings[0].weight = array(SRC_EMBED)
    spec.decoder.embeddings.weight = array(TGT_EMBED)
    dense(spec.decoder.projection, "tgt_proj")
    for name, suffix in (("encoder", ""), ("decoder", "_in")):
        stack = getattr(spec, name)
        stack.position_encodings.encodings = array(f"{name}.position_weight")
        norm(stack.layernorm_embedding, f"{name}.layer_norm")
        for index, layer in enumerate(stack.layer):
            cell = f"{name}.transformer_cells.{index}"
            attention(layer.self_attention, cell, suffix, [["query", "key", "value"]])
            if name == "decoder":
                attention(layer.attention, cell, "_inter", [["query"], ["key", "value"]])
            dense(layer.ffn.linear_0, f"{cell}.ffn.ffn_1")
            dense(layer.ffn.linear_1, f"{cell}.ffn.ffn_2")
            norm(layer.ffn.layer_norm, f"{cell}.ffn.layer_norm")

    source, target = stored_vocabs(bundle)
    spec.register_source_vocabulary(source.tokens)
    spec.register_target_vocabulary(target.tokens)
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = spec.config.bos_token = target.special["bos_token"]
    spec.config.eos_token = target.special["eos_token"]
    spec.config.unk_token = target.special["unknown_token"]
    spec.validate()
    spec.optimize()
    folder.mkdir()
    spec.save(str(folder))

"""GluonNLP's transformer as BART, which is the same network under other names."""

import math

import numpy as np

from mx2onnx.bundle import DECODER, ENCODER, Bundle
from mx2onnx.families import stock
from mx2onnx.families.transformer.checkpoint import SRC_EMBED, TGT_EMBED, TGT_PROJ
from mx2onnx.families.transformer.translation_model import stored_network

_FIRST_POSITION = 2  # BART never reads the rows before it.
_ATTENTIONS = {
    "encoder": {"self_attn": ""},
    "decoder": {"self_attn": "_in", "encoder_attn": "_inter"},
}


def stock_model(bundle: Bundle) -> stock.StockModel:
    network = stored_network(bundle, stock.stored_weights(bundle, (ENCODER, DECODER)))
    settings, width = network.settings, network.settings.encoder.width
    obstacles = {
        "it has no residual connections": not settings.residual,
        "its encoder and decoder differ in width": settings.decoder.width != width,
    }
    if reasons := [reason for reason, applies in obstacles.items() if applies]:
        raise stock.inexpressible(bundle, *reasons)

    arrays = {name: network.find(name)[1] for name in settings.shapes()}
    config = {
        "model_type": "bart",
        "d_model": width,
        "activation_function": "relu",
        "scale_embedding": settings.scale_embed,
        "dropout": settings.dropout,
        "attention_dropout": settings.dropout,
        "normalize_before": False,  # CTranslate2's converter asks for it.
    }
    weights = {
        stock.SOURCE_TABLE: arrays[SRC_EMBED],
        stock.TARGET_TABLE: arrays[TGT_EMBED],
        stock.PROJECTION: arrays[TGT_PROJ],
        stock.PROJECTION_BIAS: arrays["tgt_proj.bias"],
    }
    for side, stack in {"encoder": settings.encoder, "decoder": settings.decoder}.items():
        config |= {
            f"{side}_layers": stack.layers,
            f"{side}_ffn_dim": stack.hidden,
            f"{side}_attention_heads": settings.heads,
        }
        weights |= stock.layer_weights(_layers(side, stack.layers), arrays)
        positions = np.pad(arrays[f"{side}.position_weight"], [(_FIRST_POSITION, 0), (0, 0)])
        weights[f"model.{side}.embed_positions.weight"] = positions
    if not settings.scaled:  # BART always divides by this.
        factor = np.float32(math.sqrt(width // settings.heads))
        weights |= {name: each * factor for name, each in weights.items() if ".q_proj." in name}
    return stock.StockModel("BartForConditionalGeneration", config, weights)


def _layers(side: str, count: int) -> dict[str, str]:
    layers = {f"model.{side}.layernorm_embedding": f"{side}.layer_norm"}
    for index in range(count):
        layer, cell = f"model.{side}.layers.{index}", f"{side}.transformer_cells.{index}"
        for attention, suffix in _ATTENTIONS[side].items():
            own = (f"{cell}.{part}{suffix}" for part in ("attention_cell", "proj", "layer_norm"))
            layers |= stock.attention_layers(f"{layer}.{attention}", *own)
        layers |= {
            f"{layer}.fc1": f"{cell}.ffn.ffn_1",
            f"{layer}.fc2": f"{cell}.ffn.ffn_2",
            f"{layer}.final_layer_norm": f"{cell}.ffn.layer_norm",
        }
    return layers

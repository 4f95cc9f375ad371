"""Sockeye's transformer as Pegasus if LayerNorm comes before each sublayer, as Marian if after."""

import math
from functools import partial

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER, Bundle
from mx2onnx.families import stock
from mx2onnx.families.sockeye.architecture import Sockeye
from mx2onnx.families.sockeye.settings import Settings, Stack
from mx2onnx.families.sockeye.translation_model import stored_settings, translation_model
from mx2onnx.families.sockeye.weights import PROJECTION, SOURCE_EMBED, TARGET_EMBED

_CLASSES = {"pegasus": "PegasusForConditionalGeneration", "marian": "MarianMTModel"}
_MODEL_TYPES = {("n", "r"): "pegasus", ("", "rn"): "marian"}  # By what surrounds a sublayer.
_ACTIVATIONS = {name: name for name in ("relu", "gelu", "sigmoid", "tanh")} | {"swish1": "swish"}
_ATTENTIONS = {
    "encoder": {"self_attn": "self_attention"},
    "decoder": {"self_attn": "autoregr_layer", "encoder_attn": "enc_attention"},
}
# Both classes fix LayerNorm's epsilon at 1e-5. On values this much larger, it acts as Sockeye's.
_GROWTH = math.sqrt(1e-5 / Sockeye.epsilon)
_COMPUTED_POSITIONS = 1024  # Sockeye 1 has no table of them.


def stock_model(bundle: Bundle) -> stock.StockModel:
    settings = stored_settings(bundle)
    if reasons := _obstacles(settings):
        raise stock.inexpressible(bundle, *reasons)
    arrays = stock.stored_weights(bundle, (ENCODER, DECODER))
    network = translation_model(bundle).network(arrays)
    first = settings.config_encoder
    kind, positions = _MODEL_TYPES[_steps(first)], first.positional_embedding_type
    approximate = first.act_type == "gelu" and settings.symbolic
    config = {
        "model_type": kind,
        "d_model": first.model_size,
        "activation_function": "gelu_new" if approximate else _ACTIVATIONS[first.act_type],
        "scale_embedding": positions == "fixed" or (positions != "none" and not settings.symbolic),
        "dropout": first.dropout_prepost,
        "attention_dropout": first.dropout_attention,
        "activation_dropout": first.dropout_act,
        "normalize_before": kind == "pegasus",  # CTranslate2's converter asks for these two.
        "normalize_embedding": False,
    }
    weights = {
        stock.SOURCE_TABLE: network.find(SOURCE_EMBED)[1],
        stock.TARGET_TABLE: network.find(TARGET_EMBED)[1],
        stock.PROJECTION: network.find(f"{PROJECTION}.weight")[1],
        stock.PROJECTION_BIAS: arrays[f"{PROJECTION}.bias"],
    }
    for side, stack in settings.stacks.items():
        config |= {
            f"{side}_layers": stack.num_layers,
            f"{side}_ffn_dim": stack.feed_forward_num_hidden,
            f"{side}_attention_heads": stack.attention_heads,
        }
        weights |= stock.layer_weights(_layers(side, stack, kind), arrays)
        table = arrays.get(f"{side}.pos_embedding.weight", _computed_positions(stack))
        weights[f"model.{side}.embed_positions.weight"] = table
    power = _pegasus_power if kind == "pegasus" else partial(_marian_power, settings.cache.layers)
    weights = {name: each * _GROWTH ** power(name) for name, each in weights.items()}
    return stock.StockModel(_CLASSES[kind], config, weights)


def _steps(stack: Stack) -> tuple[str, str]:
    return stack.preprocess_sequence.replace("d", ""), stack.postprocess_sequence.replace("d", "")


def _obstacles(settings: Settings) -> list[str]:
    encoder, decoder = settings.stacks.values()
    found = {
        "it has source factors": bool(settings.token_shape),
        "its decoder is an SSRU": settings.cache.recurrent,
        "its encoder and decoder differ in width": encoder.model_size != decoder.model_size,
        "its encoder and decoder differ in activation": encoder.act_type != decoder.act_type,
        "its encoder and decoder differ in their kind of positions": (
            encoder.positional_embedding_type != decoder.positional_embedding_type
        ),
        "its encoder and decoder differ in where LayerNorm is": _steps(encoder) != _steps(decoder),
    }
    for stack in (encoder, decoder):
        kind = _MODEL_TYPES.get(_steps(stack))
        steps = f"{stack.preprocess_sequence!r} and {stack.postprocess_sequence!r}"
        own = {
            "it has gated linear units": stack.use_glu,
            "it has LHUC": stack.use_lhuc,
            f"its activation is {stack.act_type}": stack.act_type not in _ACTIVATIONS,
            f"its sublayers are pre- and postprocessed with {steps}": kind is None,
            "LayerNorm follows each sublayer, and its positions are not the fixed ones": (
                kind == "marian" and stack.positional_embedding_type != "fixed"
            ),
        }
        found |= {reason: True for reason, applies in own.items() if applies}
    return [reason for reason, applies in found.items() if applies]


def _layers(side: str, stack: Stack, kind: str) -> dict[str, str]:
    place, layers = "post", {}
    if kind == "pegasus":
        place, layers = "pre", {f"model.{side}.layer_norm": f"{side}.final_process.layer_norm"}
    for index in range(stack.num_layers):
        layer, own = f"model.{side}.layers.{index}", f"{side}.layers.{index}"
        for attention, name in _ATTENTIONS[side].items():
            parts = f"{own}.{name}", f"{own}.{name}.ff_out", f"{own}.{place}_{name}.layer_norm"
            layers |= stock.attention_layers(f"{layer}.{attention}", *parts)
        layers |= {
            f"{layer}.fc1": f"{own}.ff.ff1",
            f"{layer}.fc2": f"{own}.ff.ff2",
            f"{layer}.final_layer_norm": f"{own}.{place}_ff.layer_norm",
        }
    return layers


def _computed_positions(stack: Stack) -> Array:
    width = stack.model_size
    if stack.positional_embedding_type == "none":
        return np.zeros((1, width), np.float32)
    rates = (10000 ** -(np.arange(0, width, 2) / width)).astype(np.float32)
    angles = np.arange(_COMPUTED_POSITIONS, dtype=np.float32)[:, None] * rates
    return np.hstack([np.sin(angles), np.cos(angles)])


def _pegasus_power(name: str) -> int:
    """The power of `_GROWTH` for a weight. All that adds to the residual stream grows.

    The projection does too, to stay tied to the embeddings, and the last LayerNorm makes up for it.
    """
    layer = name.rpartition(".")[0]
    if layer == "model.decoder.layer_norm":
        return -1
    return layer.endswith(("embed_tokens", "embed_positions", "out_proj", "fc2", "lm_head"))


def _marian_power(decoder_layers: int, name: str) -> int:
    """The stream grows from each stack's first LayerNorm on, and what reads it shrinks.

    Marian saves no positions, so they cannot grow. But they are so large that the first
    LayerNorm's epsilon changes no more than rounding does.
    """
    last = f"model.decoder.layers.{decoder_layers - 1}.final_layer_norm."
    if ".layers.0.self_attn." in name or name.startswith(last):
        return 0
    if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight", "fc1.weight")):
        return -1
    return name.rpartition(".")[0].endswith(("layer_norm", "out_proj", "fc2"))

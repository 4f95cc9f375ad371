"""The translator's weights under block prefixes, as in the training script's `average.params`."""

from collections.abc import Collection
from pathlib import Path

from mx2onnx.arrays import Array
from mx2onnx.families.transformer.checkpoint import SRC_EMBED, TGT_EMBED, TGT_PROJ
from mx2onnx.source.block_names import Rules, attribute_paths, has_block_names
from mx2onnx.source.params import read_params


def naming(names: Collection[str]) -> Rules:
    """The rules that map prefixed names to attribute paths. Any prefix is accepted."""
    rules = {
        r".*(src|tgt)_embed_embedding0_weight": r"\1_embed.0.weight",
        r".*(src|tgt)_embed_embedding0_bias": "tgt_proj.bias",  # Tied, it joins the embedding.
        r".*tgt_proj_(weight|bias)": r"tgt_proj.\1",
    }
    for short, stack, suffixes in (("enc", "encoder", [""]), ("dec", "decoder", ["_in", "_inter"])):
        block, cell = rf".*{short}_transformer(\d+)_", rf"{stack}.transformer_cells.\1."
        rules |= {
            f".*{short}_const": f"{stack}.position_weight",
            f".*{short}_layernorm0_(gamma|beta)": rf"{stack}.layer_norm.\1",
            f"{block}positionwiseffn0_(ffn_[12])_(weight|bias)": rf"{cell}ffn.\2.\3",
            f"{block}positionwiseffn0_layernorm0_(gamma|beta)": rf"{cell}ffn.layer_norm.\2",
        }
        for index, suffix in enumerate(suffixes):
            attention = f"{block}multiheadattentioncell{index}_(query|key|value)_weight"
            rules |= {
                attention: rf"{cell}attention_cell{suffix}.proj_\2.weight",
                f"{block}proj{suffix}_weight": f"{cell}proj{suffix}.weight",
                f"{block}layernorm{index}_(gamma|beta)": rf"{cell}layer_norm{suffix}.\2",
            }
    return rules


def read_weights(params: Path) -> dict[str, Array]:
    """The weights by attribute path, with a shared one under each of its paths."""
    arrays = read_params(params)
    names = attribute_paths(arrays, naming)
    if has_block_names(arrays) and SRC_EMBED in names:
        if not any("tgt_embed_" in name for name in arrays):
            names[TGT_EMBED] = names[SRC_EMBED]
        if TGT_EMBED in names and not any("tgt_proj_" in name for name in arrays):
            names[TGT_PROJ] = names[TGT_EMBED]
    return {path: arrays[name] for path, name in names.items()}

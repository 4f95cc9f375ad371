"""Tiny seeded folders in Sockeye's form. verify/sockeye compares with those of Sockeye itself."""

import json

import numpy as np

from mx2onnx.families.sockeye.config import read_config
from mx2onnx.families.sockeye.weights import checkpoint_layout
from mx2onnx.source.params import write_params

TOKENS = ["<pad>", "<unk>", "<s>", "</s>", "a", "b", "ab", "a@@", "c", "|", "ü"]
FACTOR_TOKENS = [*TOKENS[:4], "x", "y"]
_STACK = """!TransformerConfig
  act_type: relu
  attention_heads: {heads}
  decoder_type: {decoder}
  dropout_act: 0.1
  feed_forward_num_hidden: 20
  max_seq_len_source: 8
  max_seq_len_target: 8
  model_size: 16
  num_layers: 2
  positional_embedding_type: fixed
  postprocess_sequence: dr
  preprocess_sequence: n
"""
_FACTORS = """
  - !FactorConfig
    combine: sum
    num_embed: 16
    vocab_size: 6"""


def config_text(*, factors=False, decoder="transformer"):
    return f"""!ModelConfig
config_data: !DataConfig
  data_statistics: !DataStatistics
    buckets:
    - &id001 !!python/tuple
      - 8
      - 8
    - *id001
    length_ratio_mean: 1.1
    length_ratio_std: 0.2
    max_observed_len_source: 8
  max_seq_len_source: 8
  max_seq_len_target: 8
  num_source_factors: {1 + factors}
config_decoder: {_STACK.format(heads=2, decoder=decoder)}\
config_embed_source: !EmbeddingConfig
  factor_configs: {_FACTORS if factors else "null"}
  num_embed: 16
  vocab_size: {len(TOKENS)}
config_embed_target: !EmbeddingConfig
  factor_configs: null
  num_embed: 16
  vocab_size: {len(TOKENS)}
config_encoder: {_STACK.format(heads=4, decoder=decoder)}\
dtype: float32
weight_tying_type: none
"""


def save_sockeye(folder, version="2.3.24", seed=0, edits=None, **settings):
    """`edits` maps parts of the config's text to their replacements."""
    folder.mkdir(exist_ok=True)
    (folder / "version").write_text(version)
    config = config_text(**settings)
    for old, new in (edits or {}).items():
        assert old in config
        config = config.replace(old, new)
    (folder / "config").write_text(config)
    vocabs = {"src.0": TOKENS, "trg.0": TOKENS}
    vocabs |= {"src.1": FACTOR_TOKENS} if settings.get("factors") else {}
    for name, tokens in vocabs.items():
        ids = {token: index for index, token in enumerate(tokens)}
        (folder / f"vocab.{name}.json").write_text(json.dumps(ids))
    rng, layout = (
        np.random.default_rng(seed),
        checkpoint_layout(read_config(folder / "config", version)),
    )
    arrays = {
        names[0]: 0.4 * rng.standard_normal(shape, np.float32) + np.float32("gamma" in names[0])
        for names, shape, _ in layout.values()
    }
    write_params(folder / "params.best", arrays)
    return folder

"""The options of `convert` that only GluonNLP's translator takes."""

from pathlib import Path

from mx2onnx.families.options import Option

OPTIONS = (
    Option("tgt_vocab", Path, "A separate target vocabulary."),
    Option("scaled", bool, "Whether attention is scaled; by default read."),
    Option("residual", bool, "A translator's use_residual; by default read."),
    Option("scale_embed", bool, "A translator's scale_embed; by default read."),
    Option("src_lang", str, "A translator's; by default read.", "CODE"),
    Option("tgt_lang", str, "A translator's; by default read.", "CODE"),
    Option("split_hyphens", bool, "Whether Moses wrote @-@; by default read."),
)

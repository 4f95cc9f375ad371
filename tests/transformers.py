"""Seeded translation checkpoints, saved by GluonNLP itself."""

import json
from argparse import Namespace

from mx2onnx.families.transformer.checkpoint import Settings, Stack
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.zoo import made_up_vocab, seeded_checkpoint
from mx2onnx.gluon.blocks import assign_weights

TINY = Stack(layers=2, width=16, hidden=24, positions=30, vocab=41)


def tiny(**changes):
    return Settings(**{"encoder": TINY, "decoder": TINY, "heads": 4} | changes)


# Every size differs between the two sides, so that none can stand in for another.
UNEQUAL = Settings(
    encoder=Stack(layers=1, width=48, hidden=20, positions=25, vocab=37),
    decoder=Stack(layers=2, width=32, hidden=28, positions=23, vocab=53),
    heads=4,
    share_embed=False,
    tie_weights=False,
)


def save_transformer(folder, settings, deduplicate=False, log=True):
    """Write the weights, vocabularies and log into `folder`, and return the model."""
    folder.mkdir(exist_ok=True)
    model = GluonTransformer(settings)
    assign_weights(model.block, seeded_checkpoint(settings))
    model.block.save_parameters(str(folder / "model.params"), deduplicate=deduplicate)
    (folder / "src.vocab").write_text(made_up_vocab(settings.encoder.vocab).to_json())
    if not settings.share_embed:
        (folder / "tgt.vocab").write_text(made_up_vocab(settings.decoder.vocab).to_json())
    if log:
        languages = {"src_lang": "en", "tgt_lang": "de"}
        write_log(folder, num_heads=settings.heads, scaled=settings.scaled, **languages)
    return model


def write_log(folder, **arguments):
    """Append a run, as GluonNLP's script does."""
    with (folder / "train_transformer.log").open("a") as log:
        print(f"2020-03-02 09:14:07,511 - root - {Namespace(**arguments)}", file=log)
        print("2020-03-02 09:14:31,078 - root - Use beam_size=4, alpha=0.6, K=5", file=log)


def as_format_2(bundle):
    """Take out of a manifest what format 3 added."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    for name in manifest.pop("origins").keys() - {"heads", "scaled"}:
        manifest["settings"].pop(name, None)
    manifest |= {"format_version": 2, "languages": None}
    (bundle / "manifest.json").write_text(json.dumps(manifest))

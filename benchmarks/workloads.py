"""The two models that translation is timed on: a seeded one at full size, and Multi30k's."""

import json
from pathlib import Path

import numpy as np

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.translation.model import TranslationModel

LENGTH = 25  # Of each source and translation at full size.
MULTI30K = Path(__file__).resolve().parents[2] / "shared" / "multi30k"

Ids = list[list[int]]


def seeded_model(folder: Path) -> tuple[Path, Ids]:
    """Convert the full-size model to `folder/bundle`. Returns its checkpoint, and 16 sources."""
    from mx2onnx.families.transformer import zoo
    from mx2onnx.source.params import write_params

    params, vocab = folder / "model.params", zoo.made_up_vocab(zoo.SETTINGS.encoder.vocab)
    write_params(params, zoo.seeded_checkpoint(zoo.SETTINGS))
    (folder / "model.vocab").write_text(vocab.to_json())
    # Seeded weights and made-up words show none of these settings.
    settings = {"heads": zoo.SETTINGS.heads, "scaled": True, **zoo.LANGUAGES}
    mx2onnx.convert(folder, folder / "bundle", **settings)
    words = np.random.default_rng(0).integers(4, len(vocab), (16, LENGTH - 1)).tolist()
    return params, [[*ids, vocab.required_id("eos")] for ids in words]


def multi30k_model(folder: Path) -> tuple[Path, Ids]:
    """Convert the trained model to `folder/bundle`. Returns its checkpoint, and test2016."""
    mx2onnx.convert(MULTI30K / "model", folder / "bundle", heads=4)
    records = (MULTI30K / "test2016.gluonnlp.jsonl").read_text().splitlines()
    return MULTI30K / "model/model.params", [json.loads(record)["source"] for record in records]


def multi30k_bleu(bundle: Path, translations: Ids) -> float:
    import sacrebleu

    codec = TranslationModel.of(Bundle.open(bundle)).codecs()[1]
    references = (MULTI30K / "test2016.de").read_text("utf-8").splitlines()
    return sacrebleu.corpus_bleu(list(map(codec.text, translations)), [references]).score

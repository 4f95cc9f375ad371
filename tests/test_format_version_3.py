"""Stored bundles of version 3. Every later release must open them: never write them again."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import mx2onnx
from mx2onnx.translation.model import TranslationModel

DATA = Path(__file__).parent / "data"


def test_a_translator_keeps_its_settings_and_their_origins(tmp_path):
    bundle = shutil.copytree(DATA / "format-1" / "translator", tmp_path / "bundle")
    shutil.copy(DATA / "format-3" / "translator.json", bundle / "manifest.json")
    said = mx2onnx.inspect(bundle).settings_in_words()
    assert {"src_lang: fr (given)", "beam: 2 (config: train_transformer.log)"} < set(said)
    model = TranslationModel.of(mx2onnx.Bundle.open(bundle))
    assert model.rules.beam == 2
    words = " ".join(model.codecs()[0].tokens("L'A-b")).replace("@@ ", "")
    assert words == "l' a @-@ b"


def test_an_image_model_keeps_its_preprocessing_labels_and_rows(tmp_path):
    Image.new("RGB", (9, 6), (250, 100, 0)).save(tmp_path / "red.png")
    bundle = mx2onnx.Bundle.open(DATA / "format-3" / "photos")
    (record,) = mx2onnx.Session(bundle).predict(tmp_path / "red.png", top=1)
    # The softmax of -2, 0 and 3.
    assert record["top"] == [{"class": 2, "label": "red", "score": pytest.approx(0.9465, abs=1e-3)}]
    assert bundle.piece().rows.inputs == {"data": 0}

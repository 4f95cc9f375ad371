import json

import onnx
import pytest

import mx2onnx
from mx2onnx.commands.export import piece
from mx2onnx.errors import OutputExistsError
from mx2onnx.parity.tolerance import Agreement
from tests.families.berts import HEADS, save_small_bert


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    save_small_bert(folder := tmp_path_factory.mktemp("bert"), "classifier")
    (labels := folder / "labels.txt").write_text("no, never\nmaybe\nsí\n", "utf-8")
    return mx2onnx.convert(folder, folder / "bundle", heads=HEADS, max_length=16, labels=labels)


def test_berts_labels_settings_and_tokeniser_go_with_it(bert, tmp_path):
    (beside := tmp_path / "b.tokenizer.json").write_text("mine")
    with pytest.raises(OutputExistsError, match=r"b\.tokenizer\.json"):
        mx2onnx.export(bert, tmp_path / "b.onnx")
    assert list(tmp_path.iterdir()) == [beside] and beside.read_text() == "mine"

    assert mx2onnx.export(bert, tmp_path / "b.onnx", force=True).passed
    facts = {each.key: each.value for each in onnx.load(tmp_path / "b.onnx").metadata_props}
    assert json.loads(facts["labels"]) == ["no, never", "maybe", "sí"]
    assert facts["max_length"] == "16" and facts["lowercase"] in ("yes", "no")
    assert json.loads(beside.read_bytes())["model"]["type"] == "WordPiece"


def test_no_side_file_is_kept_without_its_graph(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(piece.Baseline, "compare", lambda *_: Agreement({}, "it differs"))
    (beside := tmp_path / "b.tokenizer.json").write_text("mine")
    assert not mx2onnx.export(bert, tmp_path / "b.onnx", force=True).passed
    assert list(tmp_path.iterdir()) == [beside] and beside.read_text() == "mine"

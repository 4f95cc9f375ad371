import json

import pytest

from mx2onnx.errors import InputError
from mx2onnx.source.labels import read_labels

LABELS = ["O", "B-PER", "Größe"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffO\r\nB-PER \r\nGröße\r\n\r\n".encode(),
        "O\nB-PER\nGröße".encode("utf-16"),
        json.dumps({"idx_to_token": LABELS, "unknown_token": None}).encode(),
    ],
)
def test_labels_as_people_save_them(content, tmp_path):
    (tmp_path / "labels").write_bytes(content)
    assert read_labels(tmp_path / "labels", 3) == LABELS


@pytest.mark.parametrize(
    ("content", "classes", "message"),
    [
        (b"tag\nO\nB\nI", 3, "has 4 labels .'tag', .* the model has 3 classes"),
        (b"", 3, "has 0 labels"),
        ("O\nB\nGröße".encode("cp1252"), 3, "is not UTF-8"),
        (b"start\nend", None, "this model has none"),
    ],
)
def test_labels_that_do_not_fit(content, classes, message, tmp_path):
    (tmp_path / "labels").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "labels", classes)


def test_names_may_repeat_and_have_commas(tmp_path):
    names = ["n01 crane", "n02 tench, Tinca tinca", "n01 crane"]
    (tmp_path / "synset.txt").write_text("\r".join(names))
    assert read_labels(tmp_path / "synset.txt", 3) == names

"""Finding a model's files from what the user named."""

import pytest

from mx2onnx import InputError
from mx2onnx.files.reading import PARAMS_MAGIC
from mx2onnx.source.locate import locate

PAIR = "a-symbol.json a-0003.params"


def create(folder, names):
    for name in names.split():
        content = b'{"nodes": [' if name.endswith(".json") else PARAMS_MAGIC
        (folder / name).write_bytes(b"{}" if "vocab" in name else content)


@pytest.mark.parametrize(
    ("files", "named", "found"),
    [
        (PAIR, "", PAIR),
        (PAIR, "a", PAIR),
        (PAIR, "a-symbol.json", PAIR),
        (f"{PAIR} a-0009.params", "a-0003.params", PAIR),
        (f"{PAIR} a-0009.params", "a-0003", PAIR),
        (f"{PAIR} a-big-symbol.json a-big-0009.params a2-0009.params", "a", PAIR),
        (f"{PAIR} ._a-symbol.json ._a-0009.params", "", PAIR),
        ("a[1]-symbol.json a[1]-0000.params", "a[1]", "a[1]-symbol.json a[1]-0000.params"),
        ("model.json model.params vocab.json", "", "model.json model.params"),
        ("model.json model.params", "model.params", "model.json model.params"),
        ("model.json model.params", "model.json", "model.json model.params"),
        ("deploy.json iter_100.params", "", "deploy.json iter_100.params"),
        ("a-symbol.json a.bin", "a.bin", "a-symbol.json a.bin"),
        ("vocab.json vocab.params", "vocab.params", "vocab.params"),
        ("a-symbol.json b-0000.params", "a-symbol.json", "a-symbol.json"),
    ],
)
def test_what_is_found(tmp_path, files, named, found):
    create(tmp_path, files)
    checkpoint = locate(tmp_path / named)
    assert [path.name for path in (checkpoint.symbol, checkpoint.params) if path] == found.split()


def test_named_weights_win_and_choose_among_symbols(tmp_path):
    create(tmp_path, f"{PAIR} b-symbol.json b-0001.params")
    other = tmp_path / "b-0001.params"
    assert locate(tmp_path / "a-symbol.json", other).params == other
    assert locate(tmp_path, other).symbol.name == "b-symbol.json"


def test_a_prefix_beside_an_unrelated_folder_of_its_name(tmp_path):
    create(tmp_path, PAIR)
    (tmp_path / "a").mkdir()
    assert locate(tmp_path / "a").params.name == "a-0003.params"


@pytest.mark.parametrize(
    ("files", "named", "message"),
    [
        ("", "", "holds no"),
        (PAIR, "b", "is not a file, a folder"),
        (PAIR, "a-0004.params", "is not a file, a folder"),
        (f"{PAIR} b-symbol.json", "", "several files of symbols"),
        ("x.params y.params", "", "Choose with `params=`"),
    ],
)
def test_nothing_is_guessed(tmp_path, files, named, message):
    create(tmp_path, files)
    with pytest.raises(InputError, match=message):
        locate(tmp_path / named)

"""Finding a model's files from what the user named."""

import pytest

from mx2onnx import InputError
from mx2onnx.errors import Give, Mx2onnxWarning, naming_flags_of
from mx2onnx.files.reading import PARAMS_MAGIC
from mx2onnx.source.locate import locate, relocate, symbol_named_like

PAIR = "a-symbol.json a-0003.params"
UPPER = "A-SYMBOL.JSON A-0003.PARAMS"
GRAPH = '{"nodes": [{"op": "null"'


def create(folder, names):
    for name in names.split():
        content = GRAPH.encode() if name.lower().endswith(".json") else PARAMS_MAGIC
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
        *((UPPER, named, UPPER) for named in ("", "A", "A-0003", *UPPER.split())),
        ("Net-symbol.json net-0001.params", "net-0001.params", "Net-symbol.json net-0001.params"),
        ("Net-symbol.json net-0001.params", "Net-symbol.json", "Net-symbol.json net-0001.params"),
    ],
)
def test_what_is_found(tmp_path, files, named, found):
    create(tmp_path, files)
    checkpoint = locate(tmp_path / named)
    assert [path.name for path in (checkpoint.symbol, checkpoint.params) if path] == found.split()


def test_names_that_differ_only_in_case_are_not_mixed_up(tmp_path):
    create(tmp_path, f"{PAIR} A-symbol.json")
    if len(list(tmp_path.iterdir())) < 3:
        pytest.skip("this file system ignores case")
    assert locate(tmp_path / "A-symbol.json").params is None
    create(tmp_path, "A-0001.params")
    for prefix, weights in (("a", "a-0003.params"), ("A", "A-0001.params")):
        assert locate(tmp_path / prefix).params.name == weights
        assert locate(tmp_path / weights).symbol.name == f"{prefix}-symbol.json"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("named", ["", "model.params"])
def test_a_symbol_is_told_from_other_graphs_in_any_encoding(tmp_path, encoding, named):
    create(tmp_path, "model.params")
    (tmp_path / "model.json").write_text(GRAPH, encoding)
    (tmp_path / "chart.json").write_text('{"nodes": [{"id": 1}], "links": []}', encoding)
    assert locate(tmp_path / named).symbol == tmp_path / "model.json"


def test_renamed_weights_suggest_the_symbol_with_the_longest_prefix(tmp_path):
    create(tmp_path, "a-symbol.json a-big-symbol.json a-big-best.params a-best.params ab.params")
    assert symbol_named_like(tmp_path / "a-big-best.params").name == "a-big-symbol.json"
    assert symbol_named_like(tmp_path / "a-best.params").name == "a-symbol.json"
    assert symbol_named_like(tmp_path / "ab.params") is None


def test_several_weights_are_chosen_from_with_the_commands_own_flag(tmp_path):
    create(tmp_path, "x.params y.params")
    with pytest.raises(InputError) as refused:
        locate(tmp_path)
    assert refused.value.remedies == (Give("params"),)
    before = {"params": tmp_path / "gone.params"}
    with naming_flags_of("verify"), pytest.raises(InputError, match="Choose with --source"):
        relocate(tmp_path, before)
    assert relocate(tmp_path / "y.params", before) == {"params": tmp_path / "y.params"}
    create(tmp_path, f"{PAIR} a-0004.params")
    with naming_flags_of("verify"), pytest.warns(Mx2onnxWarning, match="another with --source"):
        relocate(tmp_path, before)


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

"""What is found needs only the files' names and first bytes, so these are no whole models."""

import cProfile
import gzip
import io
import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mx2onnx.commands.migrate.model_options import ModelOptions, choose, parts_of_others
from mx2onnx.commands.migrate.search import search
from mx2onnx.commands.migrate.search_archive import search_archive
from mx2onnx.errors import InputError
from mx2onnx.files.reading import PARAMS_MAGIC
from mx2onnx.source import unpacking

GRAPH = b'{"nodes": [{"op": "null", "name": "data"}]}'
WEIGHTS = PARAMS_MAGIC + bytes(8) + (2).to_bytes(8, "little")
ONE_ARRAY = PARAMS_MAGIC + bytes(8) + (1).to_bytes(8, "little")
LFS = b"version https://git-lfs.github.com/spec/v1\n"
ZSTD = b"\x28\xb5\x2f\xfd" + bytes(9)
NET = {"net-symbol.json": GRAPH, "net-0000.params": WEIGHTS}
PREDICTOR = {
    "parameters.json": b"{}",
    "input_transform.json": b"{}",
    "prediction_net-symbol.json": GRAPH,
    "prediction_net-0000.params": WEIGHTS,
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def named(root, *names):
    return write(root, {name: GRAPH if name.endswith(".json") else WEIGHTS for name in names})


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def pairs(found):
    return {model.name: model.params or model.symbol for model in found.models}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "a-symbol.json a-0002.params a-0010.params a-b-symbol.json a-b-0001.params",
            {"a-symbol.json": "a-0010.params", "a-b-symbol.json": "a-b-0001.params"},
        ),
        ("a-symbol.json a-9999.params a-10000.params", {"a-symbol.json": "a-10000.params"}),
        (
            "a-symbol.json a-0000.params a-best.params bert.params",
            {
                "a-symbol.json": "a-0000.params",
                "a-best.params": "a-symbol.json",
                "bert.params": None,
            },
        ),
        ("a_18.json a_18.params a_18-0003.params", {"a_18.json": "a_18-0003.params"}),
        ("graph.json params", {"params": "graph.json"}),
        ("a.json a.params b-symbol.json", {"a.json": "a.params", "b-symbol.json": None}),
        ("ner_000.params ner_001.params ner_010.params", {"ner_010.params": None}),
        ("net_18.params net_50.params", {"net_18.params": None, "net_50.params": None}),
        ("y-2019.params y-2020.params", {"y-2019.params": None, "y-2020.params": None}),
        ("photos.jpg/model.bin ._a.params", {"photos.jpg/model.bin": None}),
    ],
)
def test_symbols_are_paired_with_their_weights(tmp_path, names, expected):
    assert pairs(search(named(tmp_path, *names.split()))) == expected


@given(st.sets(st.text("ab-_01", min_size=1, max_size=5), max_size=6), st.data())
def test_no_file_of_a_model_goes_unmentioned(tmp_path_factory, stems, data):
    endings = st.sampled_from(["-symbol.json", ".json", ".params", "-0000.params", "-0001.params"])
    names = {stem + ending for stem in sorted(stems) for ending in data.draw(st.sets(endings))}
    found = search(named(tmp_path_factory.mktemp("tree"), *names))
    assert {name for model in found.models for name in model.files + model.earlier} == names
    assert len(pairs(found)) == len(found.models)


def test_other_files_are_no_models(tmp_path):
    other = {
        "mean.nd": ONE_ARRAY,
        "d3.json": b'{"nodes": [{"id": 1}], "links": []}',
        "notes.md": b"text",
        ".ipynb_checkpoints/a.params": WEIGHTS,
        "old-onnx/manifest.json": b'{"format_version": 1, "family": "symbol", "pieces": {}}',
        **under("old-onnx", NET),
        **under("out/x", NET),
    }
    os.mkfifo(write(tmp_path, other) / "pipe")
    found = search(tmp_path, tmp_path / "out")
    assert (found.models, found.archives) == ([], [])
    assert found.left_out == {
        ".ipynb_checkpoints": "A hidden folder.",
        "mean.nd": "A single MXNet array, which is taken for data.",
        "old-onnx": "A bundle.",
    }


def test_sagemakers_model_of_one_array_is_a_model(tmp_path):
    assert pairs(search(write(tmp_path, {"model_algo-1": ONE_ARRAY}))) == {"model_algo-1": None}


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("model.tar.gz", LFS, "git lfs pull"),
        ("MODEL.ZIP", b"", "is empty"),
        ("model.tgz", b"<?xml version='1.0'?><Error/>", "error page"),
        ("model.tar.zst", ZSTD, "Zstandard"),
        ("backup.zst", ZSTD, "Zstandard"),
        ("models.7z", b"7z\xbc\xaf\x27\x1c", "7-Zip"),
        ("table.csv.zst", ZSTD, None),
    ],
)
def test_an_archive_that_cannot_be_read_is_a_problem(tmp_path, name, content, problem):
    loose = search(write(tmp_path / "loose", {name: content})).models
    (packed,) = search_archive(write(tmp_path, {"all.zip": zipped({name: content})}), "all.zip")
    for models in (loose, packed.models):
        assert [problem in model.problem for model in models] == ([True] if problem else [])


def test_a_pointer_of_any_name_is_mentioned(tmp_path):
    assert "Git LFS" in search(write(tmp_path, {"weights.bin": LFS})).left_out["weights.bin"]


def test_symbols_in_utf_16_and_names_in_upper_case(tmp_path):
    wide = GRAPH.decode().encode("utf-16")
    files = {"a.json": wide, "a-0001.params": WEIGHTS, "b.json": wide, "C-SYMBOL.JSON": GRAPH}
    files |= {"C-0009.PARAMS": WEIGHTS, "C-0010.PARAMS": WEIGHTS}
    expected = {"a.json": "a-0001.params", "b.json": None, "C-SYMBOL.JSON": "C-0010.PARAMS"}
    assert pairs(search(write(tmp_path, files))) == expected


def test_the_work_of_a_search_grows_as_the_number_of_files(tmp_path):
    def calls(count):
        endings = ("a-symbol.json", "a-0000.params", "a-best.params", "b.params", "c-symbol.json")
        root = named(tmp_path / str(count), *(f"{n}{end}" for n in range(count) for end in endings))
        with cProfile.Profile() as profile:
            assert len(search(root).models) == 4 * count
        return sum(entry.callcount for entry in profile.getstats())

    calls(2)  # It imports the families.
    assert calls(100) < 12 * calls(10)


def test_a_claimed_folder_is_one_model_and_may_hold_others(tmp_path):
    files = PREDICTOR | {"state/params": WEIGHTS} | under("older", PREDICTOR)
    found = search(write(tmp_path, under("p", files)))
    assert pairs(found) == {"p": None, "p/older": None}
    assert found.models[0].files == sorted(under("p", PREDICTOR))
    assert list(found.left_out) == ["p/state/params"]


def test_links_neither_loop_nor_repeat_a_model(tmp_path):
    root = write(tmp_path / "tree", under("z/real", NET))
    write(tmp_path, under("elsewhere", NET) | under("unrelated", NET))
    for link, target in {
        "a-first": "z/real",
        "z/real/loop": "..",
        "up": "..",
        "itself": "itself",
        "store": "../elsewhere",
        "z/real/latest.params": "net-0000.params",
        "gone.params": "nowhere",
    }.items():
        (root / link).symlink_to(target)
    found = search(root)
    assert set(pairs(found)) == {"z/real/net-symbol.json", "store/net-symbol.json", "gone.params"}
    assert "is a link to nowhere, which is missing" in "".join(
        m.problem or "" for m in found.models
    )
    assert set(found.left_out) == {"a-first", "z/real/loop", "up", "itself", "z/real/latest.params"}


def test_links_to_an_earlier_epoch_and_to_an_archive(tmp_path):
    write(named(tmp_path, "net-0001.params"), NET | {"v3.zip": zipped(NET)})
    (tmp_path / "best.params").symlink_to("net-0000.params")
    (tmp_path / "latest.zip").symlink_to("v3.zip")
    found = search(tmp_path)
    assert pairs(found) == {"net-symbol.json": "net-0001.params", "best.params": "net-symbol.json"}
    assert found.archives == ["v3.zip"]


def test_an_unreadable_folder_is_reported_and_stops_nothing(tmp_path, monkeypatch):
    write(tmp_path, under("closed", NET) | under("open", NET))
    scandir = os.scandir

    def refusing(path):  # Permissions would not stop root.
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    problems = {model.name: model.problem for model in search(tmp_path).models}
    assert problems.pop("open/net-symbol.json") is None
    assert "Permission denied. It may hold models" in problems.pop("closed")
    assert not problems


def test_archives_hold_several_models_and_other_archives(tmp_path):
    inner = {"x/model.tar.gz": tarred({"model_algo-1": zipped(NET)}), "x.xlsx": zipped({"a": b""})}
    write(tmp_path, {"all.tgz": tarred(NET | under("p", PREDICTOR) | inner)})
    assert search(tmp_path).archives == ["all.tgz"]
    (found,) = search_archive(tmp_path, "all.tgz")
    deep = "all.tgz/x/model.tar.gz/model_algo-1"
    assert pairs(found) == {
        "all.tgz/net-symbol.json": "all.tgz/net-0000.params",
        "all.tgz/p": None,
        f"{deep}/net-symbol.json": f"{deep}/net-0000.params",
    }
    assert {tuple(model.files) for model in found.models} == {("all.tgz",)}


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("images.zip", zipped({f"{n}.raw": b"pixels" for n in range(9)}), None),
        ("log.csv.gz", gzip.compress(b"a,b\n"), None),
        ("net.params.gz", gzip.compress(WEIGHTS), "unpack it yourself"),
        ("cut.zip", zipped(NET)[:100], "cut short"),
        ("model_algo-1", zipped(NET)[:100], "cut short"),
        ("cut.tar.gz", tarred(NET)[:40], "cut short"),
        ("many.zip", zipped(NET | {f"{n}.raw": b"" for n in range(9)}), "more members"),
        ("out.zip", zipped(under("..", NET)), "leads outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_an_archive_that_may_hold_models_is_a_problem(
    tmp_path, monkeypatch, name, content, problem
):
    monkeypatch.setattr(unpacking, "MAX_MEMBERS", 5)
    (found,) = search_archive(write(tmp_path, {name: content}), name)
    assert [(m.name, problem in m.problem) for m in found.models] == [(name, True)] * bool(problem)


def test_options_go_by_path_folder_prefix_or_pattern(tmp_path):
    root = named(tmp_path, "mt/de.params", "mt/fr.params", "[x]/cafe\u0301.params")
    options = {
        "mt/": {"heads": 8, "scaled": False},
        "*/fr.*": {"heads": 4},
        "[x]/caf\u00e9.params": {"heads": 2},
        str(root / "net"): {"opset": 19},
    }
    choices = choose(root, search(write(root, NET)).models, options)
    assert {choice.model.name: choice.options for choice in choices} == {
        "mt/de.params": {"heads": 8, "scaled": False},
        "mt/fr.params": {"heads": 4, "scaled": False},
        "[x]/cafe\u0301.params": {"heads": 2},
        "net-symbol.json": {"opset": 19},
    }


def test_options_that_would_be_ignored_are_an_error(tmp_path):
    models = search(named(tmp_path, "german.params")).models
    with pytest.raises(InputError, match=r"germn.params  \(did you mean german.params\?\)"):
        choose(tmp_path, models, {"germn.params": {"heads": 4}})
    with pytest.raises(InputError, match="not haeds"):
        choose(tmp_path, models, {"german.params": {"haeds": 4}})
    with pytest.raises(InputError, match="Save arrays"):
        choose(tmp_path, models, {"german.params": {"verify": {"inputs": {"x": b"array"}}}})


@pytest.mark.parametrize(
    ("name", "options", "model", "keywords"),
    [
        ("a-symbol.json", {}, "a-symbol.json", {"params": "a-0002.params"}),
        ("a-symbol.json", {"params": "x"}, "a-symbol.json", {"params": "x"}),
        ("a-best.params", {}, "a-symbol.json", {"params": "a-best.params"}),
        ("a-best.params", {"block": "m:f"}, "a-best.params", {"block": "m:f"}),
        ("e_01.params", {"params": "e_00.params"}, "e_00.params", {}),
        ("e_01.params", {"model": "resnet18_v1"}, "resnet18_v1", {"params": "e_01.params"}),
    ],
)
def test_what_convert_is_given(tmp_path, name, options, model, keywords):
    files = "a-symbol.json a-0001.params a-0002.params a-best.params e_00.params e_01.params"
    choices = choose(tmp_path, search(named(tmp_path, *files.split())).models, {name: options})
    given, rest = next(each for each in choices if each.model.name == name).arguments(Path())
    assert (str(given), {key: str(value) for key, value in rest.items()}) == (model, keywords)


def test_the_images_that_verify_is_given_count_as_a_models_files(tmp_path):
    (photo := tmp_path / "photos/cats/one.jpg").parent.mkdir(parents=True)
    photo.touch()
    choice = ModelOptions(None, {"verify": {"inputs": str(tmp_path / "photos")}})
    assert list(choice.named_files()) == [photo]


def test_weights_that_are_named_for_a_symbol_are_no_model_of_their_own(tmp_path):
    models = search(named(tmp_path, "graphs/a-symbol.json", "weights/w.params")).models
    choices = choose(tmp_path, models, {"graphs": {"params": tmp_path / "weights/w.params"}})
    assert parts_of_others(tmp_path, choices) == {"weights/w.params": "graphs/a-symbol.json"}

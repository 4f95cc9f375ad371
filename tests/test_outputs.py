"""Every command that writes, through every way of losing a file."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mx2onnx
from mx2onnx.cli import main
from mx2onnx.errors import InputError
from mx2onnx.files.staging import locked
from mx2onnx.source.params import write_params

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and limits"),
    pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning"),
]
DATA = Path(__file__).parent / "data" / "format-1"
TEXT = "--source text.txt --target text.txt --pretokenized"
CONVERT = "convert net-symbol.json --input data:float32[batch,4] --no-verify --force"


class Writer(NamedTuple):
    command: str  # The output's path follows.
    output: str
    reads: tuple[str, ...]
    streams: bool = False  # Whether it may write to standard output.


NET, TRANSLATOR = ("net-0000.params", "net-symbol.json"), ("text.txt", "weights.params")
FOLDERS = {
    "convert": Writer(f"{CONVERT} -o", "out", NET),
    "train": Writer(f"train translator {TEXT} --steps 1 --force -o", "out", TRANSLATOR),
    "grad": Writer("grad net/model.onnx -o", "out", ("net/model.onnx",)),
}
FILES = {
    "run": Writer("run net --data x.npy -o", "y.npz", ("x.npy", *NET), True),
    "run in batches": Writer("run net --data x.npy --batch-size 2 -o", "y.npz", ("x.npy",), True),
    "translate": Writer(
        "translate translator -i text.txt --pretokenized -o", "de", TRANSLATOR, True
    ),
    "score": Writer(f"score translator {TEXT} -o", "scores", TRANSLATOR, True),
    "export": Writer("export net --data x.npy --force -o", "one.onnx", ("x.npy", *NET)),
    "shortlist": Writer(f"shortlist translator {TEXT} --force -o", "map", TRANSLATOR),
    "learn-bpe": Writer("learn-bpe pieces.txt --force -o", "codes", ("pieces.txt",)),
    "convert's report": Writer(f"{CONVERT} -o again --json", "report.json", NET, True),
    "verify's report": Writer("verify graph --json", "report.json", ("graph/manifest.json",)),
    "verify's page": Writer("verify graph --html", "report.html", ("graph/manifest.json",)),
}
# These add to the cache of the bundle that is named last.
CACHES = {
    "optimize": Writer("optimize --precision int8 --data x.npy", "optimized", ("x.npy",)),
    "optimize a translator": Writer("optimize --precision int8", "translator", TRANSLATOR),
    "tune": Writer("tune --data x.npy", "optimized", ("x.npy",)),
}
PLANS = Writer("tune optimized --data x.npy --tuning-dir", "plans", ("x.npy",))
WRITERS = FOLDERS | FILES | CACHES | {"tune's own folder": PLANS}
OWN_FILES = ("notes.txt", "extra.onnx", "runs/1/scores.json", "training/plot.png", ".git/HEAD")
OWN_FILES += ("derived/notes.txt", "derived/encoder-float32.old.onnx")
OWN_FILES += ("derived/optimized-int8-old/model.fused-int8.onnx",)


def each(writers):
    return pytest.mark.parametrize("writer", writers.values(), ids=list(writers))


def contents(folder):
    """What a user sees, without the hidden files of a writer that was killed."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        path.as_posix(): (folder / path).read_bytes()
        for path in files
        if not any(part.endswith((".partial", ".lock")) for part in path.parts)
    }


def edit_manifest(bundle, change):
    change(document := json.loads((bundle / "manifest.json").read_text()))
    (bundle / "manifest.json").write_text(json.dumps(document))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The working folder: bundles, their originals and some data."""
    monkeypatch.chdir(home := shutil.copytree(DATA, tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "weight")]
    nodes.append({"op": "dot", "name": "dot", "inputs": [[0, 0, 0], [1, 0, 0]]})
    symbol = {"nodes": nodes, "arg_nodes": [0, 1], "heads": [[2, 0, 0]]}
    Path("net-symbol.json").write_text(json.dumps(symbol))
    write_params(Path("net-0000.params"), {"arg:weight": np.ones((4, 3), np.float32)})
    mx2onnx.convert("net-symbol.json", "net", inputs=["data:float32[batch,4]"])
    np.save("x.npy", np.ones((4, 4), np.float32))
    Path("pieces.txt").write_text("low@@ er low new@@ er\n")
    Path("weights.params").write_text("the translator's original")
    original = {"path": str(home / "weights.params")}
    edit_manifest(home / "translator", lambda m: m["sources"]["params"].update(original))
    return home


@pytest.fixture
def write(cli):
    def run(writer, output=None, status=0):
        outcome = cli(*writer.command.split(), output or writer.output)
        assert outcome.status == status, outcome.err
        return outcome

    return run


def add_own_files(folder):
    for name in OWN_FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    (folder / "data").symlink_to("../text.txt")


@each(FOLDERS | CACHES | {"tune's own folder": PLANS})
def test_a_folder_keeps_the_users_files_and_its_modes(write, writer):
    write(writer)
    written = contents(out := Path(writer.output))
    private = {out: 0o700} | dict.fromkeys(out.rglob("*.json"), 0o600)
    private |= dict.fromkeys(out.glob("derived/optimized-*/*"), 0o600)
    add_own_files(out)
    own = contents(out).items() - written.items()
    for path, mode in private.items():
        path.chmod(mode)
    write(writer)
    assert contents(out).keys() == written.keys() | dict(own).keys()
    assert len(own) == len(OWN_FILES) + 1 and own <= contents(out).items()
    assert {path: path.stat().st_mode & 0o777 for path in private} == private


@each(FOLDERS | CACHES | {"tune's own folder": PLANS})
def test_another_tools_folder_stays(write, writer, home):
    if writer is PLANS:
        write(writer)  # It optimizes the bundle first.
    Path("out/training").mkdir(parents=True)
    for name in ("manifest.json", "split.json", "training/log.jsonl", "tuning.json"):
        Path("out", name).write_text('{"step": 1}')
    before = contents(home)
    error = write(writer, "out", status=2).err
    assert ("manifest.json is damaged" if writer in CACHES.values() else "so it stays") in error
    assert contents(home) == before


@each({"convert": FOLDERS["convert"], "train": FOLDERS["train"], "optimize": CACHES["optimize"]})
def test_an_outdated_cache_goes_and_the_users_files_in_it_stay(write, writer):
    write(CACHES["optimize"])
    (graphs,) = Path("optimized/derived").glob("optimized-int8-*")
    (graphs / "scores.txt").write_text("mine")
    (graphs / "weights.bin").write_text("as beside a larger graph")
    (link := Path("optimized/derived/photos")).symlink_to("../../text.txt")
    edit_manifest(Path("optimized"), lambda m: m.update(weights_sha256="of another model"))
    write(writer, "optimized")
    assert [path.name for path in graphs.iterdir()] == ["scores.txt"] and link.is_symlink()
    assert mx2onnx.Bundle.open("optimized")


def test_a_translator_is_converted_beside_the_users_files_in_its_cache(demo_model, demo_copy):
    mx2onnx.convert(demo_model, demo_copy, heads=4, force=True)  # Clears what other tests cached.
    add_own_files(demo_copy)
    before = contents(demo_copy)
    mx2onnx.convert(demo_model, demo_copy, heads=4, force=True)
    assert contents(demo_copy) == before


def test_replaced_plans_keep_their_link(write):
    write(PLANS)
    Path("linked").mkdir()
    Path("linked/tuning.json").symlink_to("../plans/tuning.json")
    inode = Path("plans/tuning.json").stat().st_ino
    write(PLANS, "linked")
    assert Path("linked/tuning.json").is_symlink()
    assert Path("plans/tuning.json").stat().st_ino != inode


@each(FILES)
def test_a_replaced_file_keeps_its_mode_and_its_link(write, writer):
    write(writer)
    (file := Path(writer.output)).chmod(0o600)
    (link := Path(f"link-{file}")).symlink_to(file)
    inode = file.stat().st_ino
    write(writer, link)
    assert link.is_symlink() and file.stat().st_ino != inode
    assert file.stat().st_mode & 0o777 == 0o600


@each(WRITERS)
def test_no_input_and_no_file_of_a_bundle_is_overwritten(write, writer, home):
    shutil.copytree("net", "again")
    bundled = "graph/model.onnx", "graph/reference.npz", "graph/derived/tuning.json"
    Path("alias.onnx").symlink_to(writer.reads[0])
    write(writer)  # It may add to a bundle's cache.
    before = contents(home)
    for target in (*writer.reads, *bundled, "alias.onnx"):
        error = write(writer, target, status=2).err
        assert "would overwrite" in error or writer not in FILES.values()
        assert contents(home) == before


@each(WRITERS)
def test_a_loop_of_links_is_explained(write, writer):
    Path("loop").symlink_to("loop")
    for target in ("loop", "loop/inner.onnx"):
        assert "loop of links" in write(writer, target, status=2).err


@each({name: writer for name, writer in FILES.items() if writer.streams})
def test_a_redirected_output_is_added_to(write, writer):
    write(writer)
    Path("all").write_bytes(b"earlier\n")
    with Path("all").open("ab") as file:
        Path("stdout").symlink_to(f"/dev/fd/{file.fileno()}")  # As /dev/stdout is.
        write(writer, "stdout")
    earlier, added = Path("all").read_bytes().split(b"\n", 1)
    assert (earlier, len(added)) == (b"earlier", Path(writer.output).stat().st_size)


def test_the_file_on_standard_input_stays(monkeypatch, capfd):
    before = Path("text.txt").read_bytes()
    with Path("text.txt").open() as file, pytest.raises(SystemExit, match="2"):
        monkeypatch.setattr(sys, "stdin", file)
        main(["translate", "translator", "--pretokenized", "-o", "text.txt"])
    assert "standard input" in capfd.readouterr().err and Path("text.txt").read_bytes() == before


_FULL_THEN_KILLED = """
import contextlib, os, resource, sys
from mx2onnx.cli import main
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
try:
    main(sys.argv[1:])
except SystemExit as end:
    assert end.code == 2
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
os.rename = os.replace = lambda *_: os.kill(os.getpid(), 9)
main(sys.argv[1:])
"""


@pytest.mark.slow
@each(WRITERS)
def test_a_full_disk_and_a_kill_lose_nothing(write, writer, home):
    write(writer)
    if Path(writer.output).is_dir():
        add_own_files(Path(writer.output))
    before = contents(home)
    command = [sys.executable, "-Bc", _FULL_THEN_KILLED, *writer.command.split(), writer.output]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, "File too large" in ended.stderr) == (-9, True), ended.stderr
    assert contents(home) == before
    write(writer)
    assert contents(home).keys() == before.keys()
    assert not [*home.rglob("*.partial"), *home.rglob("*.lock")]


@contextmanager
def copies_before_renamings(folder, into):
    """A copy that is made before a renaming is what a kill there would leave."""
    copies = []

    def copying(rename):
        def run(source, target):
            copies.append(shutil.copytree(folder, into / str(len(copies)), symlinks=True))
            rename(source, target)

        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", copying(os.rename))
        patch.setattr(os, "replace", copying(os.replace))
        yield copies


@each(FOLDERS)
def test_a_kill_between_any_two_renamings_is_mended(write, writer, home, tmp_path):
    Path("place").mkdir()
    write(writer, "place/out")
    add_own_files(out := home / "place/out")
    for graph in out.glob("*.onnx"):
        graph.write_text("old")
    names = contents(out).keys()
    with copies_before_renamings("place", tmp_path) as copies:
        write(writer, "place/out")
    are_old = []
    for copy in copies:
        assert (copy / "out/notes.txt").read_text() == "mine"
        with locked(copy / "out"):
            found = contents(copy / "out")
        assert found.keys() == names
        graphs = [name for name in found if name.endswith(".onnx") and name not in OWN_FILES]
        (is_old,) = {found[name] == b"old" for name in graphs}
        are_old.append(is_old)
    assert are_old[0] and not are_old[-1]
    write(writer, copies[len(copies) // 2] / "out")


@each({"optimize": CACHES["optimize"], "tune": CACHES["tune"]})
def test_a_kill_between_any_two_renamings_in_a_cache_is_mended(write, writer, tmp_path):
    write(writer)
    add_own_files(out := Path(writer.output))
    (out / "data").unlink()
    before = contents(out)
    with copies_before_renamings(out, tmp_path) as copies:
        write(writer)
    assert copies
    for copy in copies:
        assert mx2onnx.Session(copy).run({"data": np.load("x.npy")})
        write(writer, copy)
        assert contents(copy).keys() == before.keys()
        assert all((copy / name).read_text() == "mine" for name in OWN_FILES)
        assert not [*copy.rglob("*.partial"), *copy.rglob("*.lock")]


@pytest.mark.parametrize("old", ["graph", "translator", "optimized"])
def test_an_earlier_releases_bundle_leaves_nothing_stale(write, old, home):
    Path(old, "notes.txt").write_text("mine")
    write(FOLDERS["convert"], old)
    assert {path.name for path in Path(old).iterdir()} == {
        "manifest.json",
        "model.onnx",
        "notes.txt",
    }


def test_a_manifest_cannot_have_other_files_removed(write, home):
    add_own_files(home / "net")
    named = {"a": "../text.txt", "b": str(home / "x.npy"), "c": "runs", "d": ".", "e": [1]}
    edit_manifest(home / "net", lambda m: m.update(files=named))
    before = contents(home).keys()
    write(FOLDERS["convert"], "net")
    assert contents(home).keys() == before


def test_a_users_file_with_the_name_of_a_new_one_stays(write, home):
    Path("translator/model.onnx").write_text("mine")
    before = contents(home)
    assert "model.onnx in it" in write(FOLDERS["convert"], "translator", status=2).err
    assert contents(home) == before


def train(**keywords):
    text = {"source": "text.txt", "target": "text.txt", "pretokenized": True}
    return mx2onnx.train("translator", "out", **text, **{"steps": 1} | keywords)


def test_starting_again_keeps_the_old_run_until_it_has_a_checkpoint(home):
    def stop(record):
        raise KeyboardInterrupt

    train(steps=2)
    before = contents(home)
    with pytest.raises(KeyboardInterrupt):
        train(force=True, seed=1, on_record=stop)
    assert contents(home) == before
    train(force=True, seed=1)
    assert json.loads(Path("out/training/log.jsonl").read_text())["step"] == 1


def test_resuming_keeps_the_users_files_and_a_finished_model(home):
    train()
    Path("out/notes.txt").write_text("mine")
    train(resume=True, steps=2)
    Path("out/training/checkpoint.npz").unlink()
    before = contents(home)
    with pytest.raises(InputError, match="a finished model"):
        train(resume=True, steps=3)
    assert contents(home) == before and "out/notes.txt" in before


def test_resuming_refuses_a_bundle_with_other_settings(home):
    train()
    edit_manifest(home / "translator", lambda m: m["settings"].update(lowercase=True))
    with pytest.raises(InputError, match="converted again, and differs in lowercase"):
        train(resume=True, steps=2)


def test_the_library_overwrites_no_input(home):
    session, before = mx2onnx.Session("net"), contents(home)
    trainer = mx2onnx.Trainer("net")
    for target in ("x.npy", "net/model.onnx", "net-0000.params"):
        with pytest.raises(InputError, match="would overwrite"):
            session.run_to_file(session.read("x.npy"), target)
        with pytest.raises(InputError, match="would overwrite"):
            list(session.predict("x.npy", output=target))
    for save in (trainer.export, trainer.save_checkpoint):
        with pytest.raises(InputError, match="would overwrite"):
            save("net/model.onnx")
    with pytest.raises(InputError, match="would overwrite"):
        mx2onnx.export_model(*NET[::-1], [(1, 4)], onnx_file_path=NET[0])
    assert contents(home) == before


def test_the_library_expands_the_home_folder(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    mx2onnx.convert("~/net-symbol.json", "~/a", inputs=["data:float32[batch,4]"])
    mx2onnx.inspect("~/net-symbol.json", params="~/net-0000.params")
    session = mx2onnx.Session("~/a", tuning_dir="~/plans")
    session.run_to_file(session.read("~/x.npy"), "~/b")
    mx2onnx.export("~/a", "~/c.onnx", data="~/x.npy")
    mx2onnx.build_gradient("~/c.onnx", "~/d")
    (trainer := mx2onnx.Trainer("~/c.onnx")).save_checkpoint("~/e")
    trainer.load_checkpoint("~/e")
    trainer.export("~/f")
    text = {"source": "~/text.txt", "target": "~/text.txt", "pretokenized": True}
    mx2onnx.train("~/translator", "~/g", steps=1, **text)
    mx2onnx.export_model("~/net-symbol.json", "~/net-0000.params", [(1, 4)], onnx_file_path="~/h")
    assert {path.stem for path in home.iterdir()} >= set("abcdefgh") and not any(empty.iterdir())

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.commands.convert import write_bundle
from mx2onnx.errors import InputError


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_bundle_is_relocatable(demo_copy, tmp_path):
    moved = shutil.move(demo_copy, tmp_path / "déjà vu")
    assert mx2onnx.Translator(moved).translate(["twelve"])[0].text == "zwölf"


def test_existing_bundle_needs_force(demo_model, demo_copy):
    with pytest.raises(InputError, match="force=True"):
        mx2onnx.convert(demo_model, demo_copy, heads=2)
    mx2onnx.convert(demo_model, demo_copy, heads=2, scaled=True, force=True)
    assert Bundle.open(demo_copy).manifest.settings["heads"] == 2


def test_force_spares_a_folder_that_is_no_bundle(demo_model, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(InputError, match="not a bundle"):
        mx2onnx.convert(demo_model, tmp_path, heads=4, force=True)
    assert list(contents(tmp_path)) == ["manifest.json"]


def test_force_spares_the_source(demo_model, demo_copy):
    shutil.copytree(demo_model, demo_copy / "original")
    with pytest.raises(InputError, match="the folder that holds"):
        mx2onnx.convert(demo_copy / "original", demo_copy, heads=4, force=True)


def test_full_disk_keeps_the_old_bundle(demo_model, demo_copy, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(demo_copy)
    monkeypatch.setattr(write_bundle, "_versions", full)
    with pytest.raises(InputError, match="No space left"):
        mx2onnx.convert(demo_model, demo_copy, heads=2, scaled=True, force=True)
    assert contents(demo_copy) == before
    assert list(demo_copy.parent.iterdir()) == [demo_copy]


def test_kill_leaves_no_bundle_and_the_next_run_cleans_up(demo_model, tmp_path):
    program = (
        "import os, sys, mx2onnx, mx2onnx.commands.convert.write_bundle\n"
        "mx2onnx.commands.convert.write_bundle._versions = lambda: os.kill(os.getpid(), 9)\n"
        "mx2onnx.convert(*sys.argv[1:], heads=4)"
    )
    killed = subprocess.run(
        [sys.executable, "-c", program, demo_model, tmp_path / "out"], check=False
    )
    assert killed.returncode == -9
    assert not (tmp_path / "out").exists()
    mx2onnx.convert(demo_model, tmp_path / "out", heads=4)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade mx2onnx"),
        ({"pieces": 3}, "is damaged"),
        ({"files": {"vocab": "../model.vocab"}}, "is damaged"),
        ({"settings": {}}, "is damaged"),
    ],
)
def test_bad_manifest(demo_copy, change, message):
    path = demo_copy / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        mx2onnx.Translator(demo_copy)


def test_of_two_conversions_to_one_place_one_is_refused(demo_model, tmp_path, monkeypatch):
    versions, rivals = write_bundle._versions, []

    def meanwhile():
        command = ["convert", demo_model, "--heads", "2", "-o", tmp_path / "out"]
        rivals.append(run([sys.executable, "-m", "mx2onnx", *command]))
        return versions()

    monkeypatch.setattr(write_bundle, "_versions", meanwhile)
    mx2onnx.convert(demo_model, tmp_path / "out", heads=4)
    assert (rivals[0].returncode, "another process is writing" in rivals[0].stderr) == (2, True)
    assert Bundle.open(tmp_path / "out").manifest.settings["heads"] == 4
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("spell", [Path, "./{}".format])
def test_a_folder_with_a_zoo_name_is_the_folder(demo_model, tmp_path, monkeypatch, spell):
    shutil.copytree(demo_model, tmp_path / "transformer_en_de_512")
    monkeypatch.chdir(tmp_path)
    bundle = mx2onnx.convert(spell("transformer_en_de_512"), heads=4)
    assert mx2onnx.Translator(bundle).translate(["twelve"])[0].text == "zwölf"


def run(command):
    return subprocess.run(command, capture_output=True, text=True, check=False)

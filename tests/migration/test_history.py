"""What a later run makes of an earlier one. The models' work is done in this process."""

import errno
import importlib.metadata
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.cli.flags_file import read_flags
from mx2onnx.commands.migrate import convert_one, history, ledger, migrate
from mx2onnx.gluon import child, loader

RELEASED = Path(__file__).parents[1] / "data" / "migration-1"


@pytest.fixture
def again(mx, tmp_path, monkeypatch):
    """Migrates the folder `models`, and returns the verdicts and which models were worked on."""

    def in_process(tasks, limits, prepare=None):
        for name, task in tasks.items():
            worked.append(name)
            yield name, migrate.Ending(list(task())[-1])

    def again(folder="models", **keywords):
        worked.clear()
        again.migration = mx2onnx.migrate(tmp_path / folder, tmp_path / "migrated", **keywords)
        return [entry.verdict for entry in again.migration.models], bool(worked)

    worked = []
    monkeypatch.setattr(migrate, "run_each", in_process)
    monkeypatch.setattr(child, "fork_ahead", lambda: None)
    monkeypatch.setattr(convert_one.gc, "set_threshold", lambda count: None)
    shutil.copytree(RELEASED / "models", tmp_path / "models")
    return again


def uninstall_mxnet(monkeypatch):
    def version(package):
        if package.startswith(("mxnet", "gluon")):
            raise importlib.metadata.PackageNotFoundError(package)
        return installed(package)

    installed = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", version)
    monkeypatch.setattr(loader, "installed", lambda *packages: False)


def bundles(output):
    return {path: path.read_bytes() for path in output.glob("net-*/*") if path.is_file()}


@pytest.mark.parametrize("released", [False, True])
def test_proofs_outlive_mxnet(again, tmp_path, monkeypatch, released):
    if released:
        shutil.copytree(RELEASED / "migrated", tmp_path / "migrated")
        folder = ledger.Ledger(tmp_path / "migrated")
        folder.keep("folder", "", None, str(tmp_path / "models"))
    else:
        assert again() == (["passed"], True)
    before = bundles(tmp_path / "migrated")
    uninstall_mxnet(monkeypatch)
    monkeypatch.setattr(ledger, "__version__", "99")
    assert again() == again(force=True) == (["passed"], False)
    (tmp_path / "models").rename(tmp_path / "moved")
    assert again("moved") == (["passed"], False)
    assert bundles(tmp_path / "migrated") == before
    assert "mxnet" in again.migration.models[0].versions
    assert again("moved", options={"net": {"opset": 19}}) == (["not proved"], True)


def test_a_proof_stays_if_mxnet_has_stopped_working(again, tmp_path, monkeypatch):
    again()
    before = bundles(tmp_path / "migrated")
    monkeypatch.setattr(loader, "available", lambda *packages: False)
    monkeypatch.setattr("mx2onnx.commands.convert.convert.convert", None)
    assert again(force=True)[0] == ["passed"] and bundles(tmp_path / "migrated") == before


def test_what_was_not_proved_is_tried_again_once_a_package_is_installed(
    again, tmp_path, monkeypatch
):
    with monkeypatch.context() as lacking:
        lacking.setattr(loader, "installed", lambda *packages: False)
        assert [again(), again()] == [(["not proved"], True), (["not proved"], False)]
    (tmp_path / "site/toolkit-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/toolkit-1.dist-info/METADATA").write_text("Name: toolkit\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert again() == (["passed"], True)


def test_a_later_failure_is_heeded_and_not_erased(again, monkeypatch):
    again()
    bundle, x = again.migration.models[0].bundle, np.ones((2, 3), "f4")
    mx2onnx.verify(bundle, inputs={"data": x}, outputs={"arr_0": 100 * x[:, :2]})
    assert again() == (["failed"], False) and "given inputs" in again.migration.models[0].reason
    assert again(ignore_verdict=True) == (["passed"], False)
    assert "FAILED, which was ignored on request" in again.migration.models[0].notes[0]
    monkeypatch.setattr(history, "_RECORD_VERSION", 99)
    assert again() == (["failed"], False)


def test_another_folder_is_refused_also_when_the_first_is_gone(again, tmp_path, monkeypatch):
    again()
    before = bundles(tmp_path / "migrated")
    weights = (tmp_path / "models").rename(tmp_path / "other") / "net-0000.params"
    weights.write_bytes(weights.read_bytes().replace(np.float32(2).tobytes(), bytes(4)))
    monkeypatch.setattr(ledger, "__version__", "99")
    with pytest.raises(mx2onnx.OutputExistsError, match="holds the migration of"):
        again("other")
    assert bundles(tmp_path / "migrated") == before


def test_a_full_disk_stops_the_run_and_blames_no_model(again, tmp_path, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_text = Path.write_text
    with monkeypatch.context() as disk, pytest.raises(mx2onnx.InputError, match="disk is full"):
        disk.setattr(
            Path,
            "write_text",
            lambda path, *a, **k: (full if path.name == "manifest.json" else write_text)(
                path, *a, **k
            ),
        )
        again()
    report = json.loads((tmp_path / "migrated/report.json").read_text())
    assert (report["models"], report["pending"]) == ([], ["net-symbol.json"])
    assert again() == (["passed"], True)


def test_a_skip_is_counted_and_keeps_its_reason(again, tmp_path):
    for name in ("empty", "old"):
        (tmp_path / f"models/{name}.params").touch()
    again()
    (flags := tmp_path / "flags").write_text("empty.params --skip\nold.params --skip 'Retired.'")
    for _ in range(2):
        again(options=read_flags(flags))
        assert again.migration.summary == "Of 3 models: 1 passed, 2 skipped."
        assert "is empty" in again.migration.left_out["empty.params"]
        assert again.migration.skipped["old.params"] == "Retired."

import json
import shutil

import numpy as np
import pytest

import mx2onnx
from models.number_words import english, german, held_out
from mx2onnx.gluon import loader
from mx2onnx.parity import stored_samples
from tests.faults import FAULTS, edited


@pytest.fixture(scope="module")
def verified(demo_bundle, tmp_path_factory):
    folder = shutil.copytree(demo_bundle, tmp_path_factory.mktemp("verified") / "bundle")
    assert mx2onnx.verify(folder).passed
    return folder


@pytest.fixture
def elsewhere(verified, tmp_path, monkeypatch):
    """A copy of the verified bundle, as on a machine without MXNet."""
    monkeypatch.setattr(loader, "installed", lambda *packages: False)
    return shutil.copytree(verified, tmp_path / "bundle")


@pytest.fixture
def old_system(tmp_path):
    for name, spell in (("source", english), ("target", german)):
        (tmp_path / name).write_text("".join(f"{spell(n)}\r\n" for n in held_out()[:30]), "utf-16")
    return "--expect", tmp_path / "source", tmp_path / "target"


def test_replay_says_so(cli, elsewhere, tmp_path):
    outcome = cli("verify", elsewhere, "--json", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (outcome.status, report["replayed"], len(report["pieces"])) == (0, True, 8)
    assert "stored outputs of MXNet 1.9.1, replayed" in outcome.out
    assert (elsewhere / stored_samples.FILE).stat().st_size < 5e6


@pytest.mark.parametrize(("piece", "fault"), FAULTS[:1] + FAULTS[-4:])
def test_replay_catches_a_fault(elsewhere, piece, fault):
    with edited(elsewhere / f"{piece}.onnx", fault):
        report = mx2onnx.verify(elsewhere)
    assert piece in [found.name for found in report.pieces if found.problems]
    assert f"{piece}.onnx has changed" in report.notes[-1]


def test_large_output_is_kept_in_part():
    whole = np.arange(100_000.0).reshape(100, -1)
    part = stored_samples._masked_output(
        whole.flat[stored_samples._kept_positions(whole.size, 999)], whole.shape
    )
    assert (part.count(), part[0, 0], part[-1, -1]) == (999, 0, 99_999)
    assert (part == whole).all()


def test_what_could_not_run_is_not_passed(cli, demo_copy, monkeypatch):
    monkeypatch.setattr(stored_samples, "_BUDGET_BYTES", 60_000)
    assert "small enough to store" in cli("verify", demo_copy).out
    outcome = cli("verify", demo_copy, "--replay")
    assert outcome.status == 2
    assert "not compared" in outcome.out
    assert "PASSED" not in outcome.out


@pytest.mark.slow
def test_given_inputs_are_never_answered_by_a_replay(elsewhere):
    with pytest.raises(mx2onnx.InputError, match="nothing to compare with"):
        mx2onnx.verify(elsewhere, inputs={"tokens": [[1]]})


def test_damaged_samples(cli, elsewhere):
    (elsewhere / stored_samples.FILE).write_bytes(
        (elsewhere / stored_samples.FILE).read_bytes()[:-100]
    )
    outcome = cli("verify", elsewhere)
    assert outcome.status == 2
    assert "is damaged" in outcome.err


@pytest.mark.slow
def test_expected_translations_expose_wrong_heads(cli, demo_model, tmp_path, old_system):
    mx2onnx.convert(demo_model, tmp_path / "wrong", heads=1)
    outcome = cli("verify", tmp_path / "wrong", *old_system, "--json", tmp_path / "report.json")
    pieces = json.loads((tmp_path / "report.json").read_text())["pieces"]
    assert outcome.status == 1
    assert [piece["name"] for piece in pieces if piece["problems"]] == ["expected translations"]
    assert "Check `convert --heads`" in outcome.out


def test_expected_translations_need_no_mxnet(cli, elsewhere, old_system):
    (elsewhere / stored_samples.FILE).unlink()
    outcome = cli("verify", elsewhere, *old_system)
    assert outcome.status == 0
    assert "The pieces were not compared" in outcome.out
    old_system[2].write_text("eins\n")
    assert "has 30 lines" in cli("verify", elsewhere, *old_system).err

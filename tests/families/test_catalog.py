import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.source.params import write_params
from tests.faults import edited


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """tests/families/affine.py, as pip would leave it."""
    info = tmp_path / "site" / "affine-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: affine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[mx2onnx.families]\naffine = affine:FAMILY\n")
    shutil.copy(Path(__file__).with_name("affine.py"), info.parent)
    monkeypatch.syspath_prepend(info.parent)


def test_a_family_from_outside_converts_verifies_runs_and_tunes(cli, installed, tmp_path):
    rng, bundle = np.random.default_rng(0), tmp_path / "bundle"
    matrix, shift, x = (rng.standard_normal(shape, "f4") for shape in ((6, 20), 20, (9, 6)))
    write_params(tmp_path / "m.params", {"affine.matrix": matrix, "affine.shift": shift})
    outcome = cli("convert", tmp_path / "m.params", "-o", bundle)
    assert (outcome.status, "PASSED" in outcome.out) == (0, True)
    tuning = mx2onnx.tune(bundle, threads=2)
    assert {trial.plan.workers for trial in tuning.trials} == {1, 2}
    session = mx2onnx.Session(bundle, threads=2)
    assert session.plan == tuning.best.plan
    np.testing.assert_allclose(session.run({"x": x})[0], x @ matrix + shift, atol=1e-4)
    with edited(bundle / "model.onnx", lambda graph: setattr(graph.node[-1], "op_type", "Sub")):
        assert cli("verify", bundle).status == 1


def test_a_family_from_outside_declares_its_own_option(cli, installed, demo_model, tmp_path):
    weights = {"affine.matrix": np.eye(3, dtype="f4"), "affine.shift": np.ones(3, "f4")}
    write_params(params := tmp_path / "m.params", weights)
    outcome = cli("convert", params, "-o", tmp_path / "a", "--unit", "metres", "--no-verify")
    assert "unit: metres (given)" in outcome.out
    bundle = mx2onnx.Bundle.open(mx2onnx.convert(params, tmp_path / "b", unit="feet"))
    assert bundle.manifest.settings["unit"] == "feet"
    with pytest.raises(mx2onnx.InputError, match="`unit=` cannot be used with a transformer"):
        mx2onnx.convert(demo_model, tmp_path / "c", unit="feet")
    with pytest.raises(TypeError, match="unexpected keyword argument 'units'"):
        mx2onnx.convert(params, tmp_path / "c", units="feet")


@pytest.mark.parametrize("named", ["job/model", "job/model/weights.best", "job.tar"])
@pytest.mark.slow
def test_a_family_takes_a_whole_folder(mx, installed, tmp_path, named):
    model = tmp_path / "job" / "model"
    (model / "state").mkdir(parents=True)
    for name in ("weights.1", "weights.2", "state/x.params"):
        write_params(
            model / name, {"affine.matrix": np.eye(3, dtype="f4"), "affine.shift": np.ones(3, "f4")}
        )
    (model / "weights.best").symlink_to("weights.2")
    (model / "affine.cfg").touch()
    (model / "stray-symbol.json").touch()
    shutil.make_archive(tmp_path / "job", "tar", tmp_path / "job")
    assert mx2onnx.inspect(tmp_path / named).name == "model"
    bundle = mx2onnx.convert(tmp_path / named, tmp_path / "bundle")
    assert "affine.cfg" in mx2onnx.verify(bundle).reference
    moved = (tmp_path / "job.tar").rename(tmp_path / "moved.tar")
    shutil.rmtree(model)
    report = mx2onnx.verify(bundle, source=moved)
    assert report.passed
    assert "moved.tar/model/affine.cfg" in report.reference


_USE = {
    "transformer": "b = m.convert(sys.argv[1], 'b', heads=4); m.Translator(b).translate(['ten'])",
    "symbol": "b = m.convert('a-symbol.json', 'b', inputs=['data[n,2]']); m.tune(b)",
}


@pytest.mark.parametrize("kept", _USE)
@pytest.mark.slow
def test_deleting_the_other_families_breaks_nothing(mx, demo_model, tmp_path, kept):
    copy = shutil.copytree(Path(mx2onnx.__file__).parent, tmp_path / "mx2onnx")
    for family in (copy / "families").glob("*/family.py"):
        if family.parent.name != kept:
            shutil.rmtree(family.parent)
    mx.sym.relu(mx.sym.var("data")).save(str(tmp_path / "a-symbol.json"))
    program = (
        f"import sys, mx2onnx as m; {_USE[kept]}; assert m.verify(b).passed; print(m.__file__)"
    )
    command = [sys.executable, "-c", program, demo_model]
    assert str(copy) in subprocess.check_output(command, cwd=tmp_path, text=True)

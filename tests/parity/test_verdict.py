"""A verdict binds the commands that use a bundle, and says no more than was shown."""

import json
import pickle
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import mx2onnx
from mx2onnx.bundle import verdict
from mx2onnx.errors import InputError, Mx2onnxWarning
from mx2onnx.files.reading import file_hash
from tests.checkpoints import dense, save_seeded
from tests.faults import becomes, edited


@pytest.fixture(scope="module")
def passed(demo_bundle, tmp_path_factory):
    folder = shutil.copytree(demo_bundle, tmp_path_factory.mktemp("passed") / "bundle")
    assert mx2onnx.verify(folder).passed
    return folder


@pytest.fixture
def translator(passed, tmp_path):
    return shutil.copytree(passed, tmp_path / "translator")


@pytest.fixture
def network(mx, tmp_path):
    symbol = mx.sym.relu(dense(mx.sym.var("data"), 4, "fc"))
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    np.savez(tmp_path / "x.npz", data=np.arange(8, dtype="f4").reshape(2, 4) - 4)
    return mx2onnx.convert(model, tmp_path / "network", inputs="data[batch,4]")


@pytest.mark.slow
def test_a_translator_that_failed_is_refused(cli, translator, tmp_path):
    (text := tmp_path / "text").write_text("seven\n")
    commands = [
        ("translate", translator, "-i", text),
        ("score", translator, "--source", text, "--target", text),
    ]
    with edited(translator / "encoder.onnx", becomes("Less", "LessOrEqual")):
        for _ in range(2):  # The second opens a bundle that has failed.
            assert mx2onnx.verify(translator).verdict == "failed"
        for command in commands:
            refused = cli(*command)
            assert (refused.status, refused.out) == (2, "")
            assert "FAILED" in refused.err and "--ignore-verdict" in refused.err
            assert cli(*command, "--ignore-verdict").status == 0
        copy = pickle.loads(pickle.dumps(mx2onnx.Translator(translator, ignore_verdict=True)))
        assert copy.translate(["seven"])[0].text


@pytest.mark.slow
def test_a_network_that_failed_is_refused(cli, network, tmp_path):
    commands = [
        ("run", network, "--data", tmp_path / "x.npz", "-o", tmp_path / "y.npz"),
        ("export", network, "-o", tmp_path / "one.onnx"),
    ]
    with edited(network / "model.onnx", becomes("Relu", "Elu")):
        assert mx2onnx.verify(network).verdict == "failed"
        for command in commands:
            refused = cli(*command)
            assert refused.status == 2 and "--ignore-verdict" in refused.err
            assert not command[-1].exists()
            assert cli(*command, "--ignore-verdict").status == 0 and command[-1].exists()
        for use in (mx2onnx.Forecaster, lambda bundle: mx2onnx.answer(bundle, "A line.")):
            with pytest.raises(InputError, match="FAILED"):
                use(network)
    with pytest.warns(Mx2onnxWarning, match=r"model\.onnx changed after it"):
        mx2onnx.Session(network)


def test_only_a_bundle_that_failed_is_hashed_on_opening(translator, monkeypatch):
    monkeypatch.delattr(verdict, "file_hash")
    assert mx2onnx.Translator(translator).translate(["seven"])[0].text == "sieben"


def kept(bundle):
    return verdict.last_verdict(mx2onnx.Bundle.open(bundle)).verdict


def test_another_piece_does_not_raise_the_verdict(translator):
    with edited(translator / "encoder.onnx", becomes("Less", "LessOrEqual")):
        assert mx2onnx.verify(translator, replay=True, piece="encoder").verdict == "failed"
        report = mx2onnx.verify(translator, replay=True, piece="tgt_proj")
        assert report.passed and "stays FAILED" in report.notes[-1] and kept(translator) == "failed"


def test_one_piece_neither_makes_a_verdict_nor_lowers_it(translator):
    assert mx2onnx.verify(translator, replay=True, piece="tgt_proj").passed
    assert kept(translator) == "passed"
    (translator / verdict.FILE).unlink()
    assert mx2onnx.verify(translator, replay=True, piece="tgt_proj").passed
    assert kept(translator) == "not proved"


def test_a_weaker_check_does_not_raise_the_verdict(network, tmp_path):
    with edited(network / "model.onnx", becomes("Relu", "Elu")):
        x = dict(np.load(tmp_path / "x.npz"))
        (y,) = mx2onnx.Session(network).run(x)
        assert mx2onnx.verify(network).verdict == "failed"
        with pytest.raises(mx2onnx.NoReferenceError):
            mx2onnx.verify(network, replay=True)
        assert mx2onnx.verify(network, inputs=x, outputs={"arr_0": y}).verdict != "failed"
        assert mx2onnx.verify(network, rtol=1e9).verdict != "failed"
        assert kept(network) == "failed"
    assert mx2onnx.verify(network).passed and kept(network) == "passed"


def test_a_failure_of_version_1_stands_until_its_check_is_repeated(tmp_path):
    data = Path(__file__).parents[1] / "data" / "format-1"
    bundle = shutil.copytree(data / "graph", tmp_path / "bundle")
    shutil.copy(data / "failed-verdict.json", bundle / verdict.FILE)
    with pytest.raises(InputError, match="FAILED a comparison with the recorded outputs"):
        mx2onnx.Session(bundle)
    assert mx2onnx.verify(bundle, replay=True).passed and kept(bundle) == "failed"
    x = {"data": np.random.default_rng(0).standard_normal((8, 4), "f4")}
    (y,) = mx2onnx.Session(bundle, ignore_verdict=True).run(x)
    assert mx2onnx.verify(bundle, inputs=x, outputs={"arr_0": y}).passed
    assert kept(bundle) == "passed"


def test_verify_gives_evidence_and_a_command_that_needs_no_mxnet(cli, network, tmp_path):
    said = cli("verify", network, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html").out
    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    hashes = report["sources"] | {network / name: h for name, h in report["outputs"].items()}
    assert len(hashes) == 4 and report["versions"]["onnxruntime"] in page
    assert all(file_hash(Path(path)) == h and h in page for path, h in hashes.items())
    assert report["pieces"][0]["sha256"] == report["outputs"]["model.onnx"]
    assert report["check_again"] in said and report["check_again"] in page
    assert "replayed" in cli(*shlex.split(report["check_again"])[1:]).out


def test_a_case_that_is_not_judged_shows_no_error(mx, tmp_path):
    symbol = mx.sym.Activation(mx.sym.log(dense(mx.sym.var("data"), 16, "fc")), act_type="relu")
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    report = mx2onnx.verify(mx2onnx.convert(model, tmp_path / "out", inputs="data[batch,4]"))
    (piece,) = report.pieces
    assert piece.undefined and report.passed and piece.worst.share <= 1
    with suppress(mx2onnx.NoReferenceError):
        mx2onnx.verify(report.bundle, replay=True)
    assert kept(report.bundle) == "passed"


def test_no_replay_is_offered_of_outputs_that_are_all_random(mx, tmp_path):
    symbol = mx.sym.random.normal_like(dense(mx.sym.var("data"), 4, "fc"))
    model = save_seeded(tmp_path, symbol, data=(2, 4))
    report = mx2onnx.verify(mx2onnx.convert(model, tmp_path / "out", inputs="data[batch,4]"))
    assert report.passed and report.to_json()["check_again"] is None

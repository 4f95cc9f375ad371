"""MXNet runs in a child process, and whatever happens there ends in a verdict."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import mx2onnx
from mx2onnx.gluon.child import CrashError, Hosted
from tests.checkpoints import CNN_SHAPE, save, save_seeded, small_cnn


@pytest.fixture
def shell():
    """`call("__call__", code)` evaluates code in the child."""
    child = Hosted(eval, "lambda code: eval(code, {'os': __import__('os')})")
    yield lambda code: child.call("__call__", code)
    child.close()


def test_a_crash_is_an_error_and_the_next_call_works(shell):
    with pytest.raises(CrashError, match=r"crashed \(Abort"):
        shell("os.abort()")
    assert shell("os.getppid()") == os.getpid()


def test_a_hang_is_cut_short(shell, monkeypatch):
    shell("1")
    monkeypatch.setenv("MX2ONNX_TIMEOUT", "1")
    with pytest.raises(CrashError, match="did not answer in 1 s"):
        shell("__import__('time').sleep(600)")


def test_what_the_child_prints_goes_nowhere(shell, capfd):
    assert shell("print('a', flush=True), os.write(1, b'b'), os.write(2, b'c')") == (None, 1, 1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_model_that_crashes_mxnet_is_written_and_not_proved(cli, shared, tmp_path):
    report, bundle = tmp_path / "report.json", tmp_path / "out"
    outcome = cli("convert", shared / "verdicts/projected-lstm", "-o", bundle, "--json", report)
    found = json.loads(report.read_text())
    assert (outcome.status, found["verdict"], found["passed"]) == (0, "not proved", False)
    assert "crashed" in found["reason"] and "not proved" in outcome.out
    assert mx2onnx.inspect(bundle).verdict.verdict == "not proved"


def test_mxnet_gets_only_the_cut_graph(mx, tmp_path):
    model = save(tmp_path, mx.sym.exp(mx.sym.tanh(mx.sym.var("data", shape=(2, 3)), name="kept")))
    model.write_text(model.read_text().replace('"exp"', '"NoSuchOperator"'))
    report = mx2onnx.verify(mx2onnx.convert(model, tmp_path / "out", cut_at="kept"))
    assert report.passed and not report.notes


def test_require_proof(cli, mx, tmp_path, monkeypatch):
    model = save(tmp_path, mx.sym.tanh(mx.sym.var("data", shape=(2, 3))))
    convert = "convert", model, "-o", tmp_path / "out", "--force", "--json", tmp_path / "r.json"
    assert cli(*convert, "--require-proof").status == 0
    monkeypatch.setattr("mx2onnx.gluon.loader.installed", lambda *packages: False)
    for flags, status in (((), 0), (("--no-verify",), 0), (("--require-proof",), 2)):
        (tmp_path / "r.json").unlink()
        assert cli(*convert, *flags).status == status
        assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "not proved"
    assert cli("convert", model, "-o", tmp_path / "other", "--json", model).status == 2


def test_threads_verify_at_once_and_print_nothing(tmp_path, capfd):
    model = save_seeded(tmp_path, small_cnn(), data=CNN_SHAPE)
    bundles = [mx2onnx.convert(model, tmp_path / name) for name in "ab"]
    stdout = sys.stdout
    with ThreadPoolExecutor(3) as pool:
        assert all(report.passed for report in pool.map(mx2onnx.verify, [*bundles, bundles[0]]))
    assert sys.stdout is stdout and capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_the_caller_never_imports_mxnet(tmp_path):
    bundle = mx2onnx.convert(save_seeded(tmp_path, small_cnn(), data=CNN_SHAPE), tmp_path / "out")
    code = "import sys, mx2onnx; print(mx2onnx.verify(sys.argv[1]).passed, 'mxnet' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, bundle], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True False\n", "")

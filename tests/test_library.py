"""mx2onnx inside another program."""

import ast
import gc
import io
import os
import pickle
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mx2onnx
from mx2onnx.gluon import loader
from mx2onnx.text.lines import read_lines

PACKAGE = Path(mx2onnx.__file__).parent


def library_strings():
    for path in PACKAGE.rglob("*.py"):
        # A migration's report is for a reader with the command, and spells out its flags file.
        # So is the command in the evidence. The last file calls Sockeye's own command.
        names = "commands/migrate/advice.py", "parity/evidence.py", "families/sockeye/text_probe.py"
        with_flags = [PACKAGE / name for name in (*names, "errors.py")]
        if not path.is_relative_to(PACKAGE / "cli") and path not in with_flags:
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value


def test_the_library_never_names_a_flag():
    ours = (text.replace("pip install --no-deps", "") for text in library_strings())
    assert [text for text in ours if re.search(r"(^|\W)--[a-z]| -o\b", text)] == []


@pytest.mark.parametrize(
    "name",
    [
        *(f"mx2onnx:{name}" for name in mx2onnx.__all__),
        "mx2onnx.cli:main",
        *(f"mx2onnx.families.base:{name}" for name in ("Family", "Reference", "Sample")),
        "mx2onnx.gluon.loader:load_gluonnlp",
        "mx2onnx.gluon.loader:load_mxnet",
        *(f"mx2onnx.ops:{name}" for name in ("Builder", "Value", "translates")),
        "mx2onnx.text.lines:read_lines",
        "mx2onnx.training:AdamW",
    ],
)
def test_released_names(name):
    assert callable(pkgutil.resolve_name(name))


def test_errors_can_be_told_apart(mx, demo_model, demo_copy, tmp_path):
    mx.sym.linalg.potrf(mx.sym.var("data"), name="root").save(str(tmp_path / "a-symbol.json"))
    with pytest.raises(mx2onnx.UnsupportedOperatorError) as refused:
        mx2onnx.convert(tmp_path / "a-symbol.json", tmp_path / "out")
    assert pickle.loads(pickle.dumps(refused.value)).operators == {"_linalg_potrf": ["root"]}
    with pytest.raises(mx2onnx.OutputExistsError):
        mx2onnx.convert(demo_model, demo_copy, heads=4)
    with pytest.raises(mx2onnx.MissingDependencyError):
        loader._import("no_such_package")
    (demo_copy / "weights.bin").write_bytes(b"cut")
    with pytest.raises(mx2onnx.DamagedBundleError):
        mx2onnx.Translator(demo_copy)


def test_streams_and_the_collector_are_left_alone(mx, tmp_path, monkeypatch, capfd):
    mx.sym.relu(mx.sym.var("data")).save(str(tmp_path / "a-symbol.json"))
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"a line")))
    monkeypatch.setattr(sys, "stdin", stdin)
    for name in ("disable", "set_threshold", "freeze"):
        monkeypatch.delattr(gc, name)
    bundle = mx2onnx.convert(tmp_path / "a-symbol.json", tmp_path / "out", inputs="data[n,2]")
    assert mx2onnx.inspect(tmp_path / "a-symbol.json").operators == {"relu": 1}
    assert mx2onnx.inspect(bundle).family == "symbol"
    assert (list(read_lines(None)), stdin.closed) == (["a line"], False)
    assert capfd.readouterr() == ("", "")


def test_onnxruntime_reports_nothing_to_its_maker(demo_bundle, tmp_path):
    """With telemetry on, it first stores an identifier for this machine."""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    use = "import sys, mx2onnx; mx2onnx.Session(sys.argv[1], 'tgt_proj')"
    subprocess.run([sys.executable, "-c", use, demo_bundle], env=environment, check=True)
    assert not list(tmp_path.rglob("deviceid"))

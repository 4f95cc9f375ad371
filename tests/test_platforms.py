"""What macOS, Windows and containers impose, tried on Linux."""

import gc
import io
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import mx2onnx
from mx2onnx.runtime.backend import thread_limit
from tests.transformers import TINY, save_transformer, tiny

_EVERY_COMMAND = """
import resource, mx2onnx
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
bundle = mx2onnx.convert("model", "bundle", heads=4)
assert mx2onnx.verify(bundle).passed and mx2onnx.optimize(bundle, precision="int8").passed
mx2onnx.Translator(bundle, "int8")
mx2onnx.build_gradient("bundle/one_step_ahead_decoder.onnx", "grad")
mx2onnx.train(bundle, "trained", source="text", target="text", steps=1)
"""


@pytest.mark.slow
def test_a_model_with_more_tensors_than_a_process_may_open_files(tmp_path):
    save_transformer(tmp_path / "model", tiny(decoder=TINY.model_copy(update={"layers": 4})))
    (tmp_path / "text").write_text("a b\n")
    subprocess.run([sys.executable, "-c", _EVERY_COMMAND], cwd=tmp_path, check=True)


@pytest.fixture
def like_windows(monkeypatch):
    """Nothing can be renamed while it, or a file in it, is open or mapped. Lists what was."""
    renamed = []

    def guarded(rename):
        def checked(source, target):
            process = psutil.Process()
            held = [Path(each.path) for each in (*process.open_files(), *process.memory_maps())]
            assert [path for path in held if path.is_relative_to(source)] == []
            renamed.append(Path(target).name)
            return rename(source, target)

        return checked

    monkeypatch.setattr(os, "rename", guarded(os.rename))
    monkeypatch.setattr(os, "replace", guarded(os.replace))
    gc.disable()  # Nothing may wait for the collector to close it.
    yield renamed
    gc.enable()


@pytest.mark.slow
def test_nothing_is_open_when_its_folder_is_renamed(demo_model, tmp_path, like_windows):
    bundle, text = tmp_path / "bundle", tmp_path / "text"
    text.write_text("ten\n")
    for _ in range(2):
        mx2onnx.convert(demo_model, bundle, heads=4, force=True)
        mx2onnx.optimize(bundle)
        mx2onnx.build_gradient(bundle / "encoder.onnx", tmp_path / "grad")
        mx2onnx.train(bundle, tmp_path / "trained", source=text, target=text, steps=1, force=True)
    assert {"bundle", "grad", "manifest.json", "ready"} <= set(like_windows)


_V1 = "/sys/fs/cgroup/cpu/cpu.cfs_"


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"/sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3),
        ({"/sys/fs/cgroup/cpu.max": "50000 100000\n"}, 1),
        ({"/sys/fs/cgroup/cpu.max": "max 100000\n"}, 32),
        ({f"{_V1}quota_us": "400000\n", f"{_V1}period_us": "100000\n"}, 4),
        ({f"{_V1}quota_us": "-1\n", f"{_V1}period_us": "100000\n"}, 32),
    ],
)
def test_the_default_threads_follow_a_containers_quota(files, threads, monkeypatch):
    """On a host with 32 cores of two threads each."""
    exists, opened = os.path.exists, open
    with monkeypatch.context() as patch:
        patch.delenv("MX2ONNX_THREADS", raising=False)
        patch.setattr(psutil, "cpu_count", lambda logical: 32)
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
        patch.setattr(os.path, "exists", lambda p: p in files if "cgroup" in str(p) else exists(p))
        patch.setattr(
            "builtins.open",
            lambda p, *a, **k: io.StringIO(files[p]) if p in files else opened(p, *a, **k),
        )
        found = thread_limit(), thread_limit(40)
    assert found == (threads, 40)

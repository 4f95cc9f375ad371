"""Opening a graph in onnxruntime, on a device and with a number of threads."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from mx2onnx.arrays import Array
from mx2onnx.errors import DamagedBundleError, InputError, MissingDependencyError, argument
from mx2onnx.graph.load_runtime import load_onnxruntime as load_onnxruntime
from mx2onnx.graph.load_runtime import runtime_errors as runtime_errors

PRECISIONS = ("float32", "int8")
_EXACT_FROM = (1, 32)  # The oldest onnxruntime on which every test of an operator is known to pass.
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def old_runtime_advice() -> str | None:
    version = load_onnxruntime().__version__
    if tuple(map(int, version.split(".")[:2])) >= _EXACT_FROM:
        return None
    return (
        f"onnxruntime {version} lacks some operators' kernels, and computes a few wrongly. "
        "Upgrade it to {}.{} or later, and verify again.".format(*_EXACT_FROM)
    )


def thread_limit(requested: int | None = None) -> int:
    """What was asked for, or else every usable core, but at most MX2ONNX_THREADS."""
    ceiling = os.environ.get("MX2ONNX_THREADS", "").strip()
    if ceiling and not (ceiling.isdecimal() and int(ceiling) > 0):
        raise InputError(f"MX2ONNX_THREADS must be a positive number, not {ceiling!r}.")
    if requested is not None and requested < 1:
        raise InputError(f"{argument('threads')} must be at least 1, not {requested}.")
    threads = requested or _cores()
    return min(threads, int(ceiling)) if ceiling else threads


def _cores() -> int:
    import joblib  # Slow to import, and not needed when the number of threads is given.

    allowed: int = joblib.cpu_count()  # By the process's affinity and a container's CPU quota.
    return min(psutil.cpu_count(logical=False) or allowed, allowed)


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{argument(name)} must be {' or '.join(choices)}, not {value!r}.")


def require_device(device: str) -> None:
    require_choice("device", device, tuple(_PROVIDERS))
    if _PROVIDERS[device] not in load_onnxruntime().get_available_providers():
        raise MissingDependencyError(
            f"{argument('device', device)} needs {_PROVIDERS[device]}, which this onnxruntime "
            "lacks. Uninstall onnxruntime and install the `gpu` extra, or use "
            f"{argument('device', 'cpu')}."
        )
    if device == "cuda":
        _preload_cuda()


@functools.cache
def _preload_cuda() -> None:
    """Without this, onnxruntime does not find the CUDA libraries that pip installed."""
    load_onnxruntime().preload_dlls()


def open_graph(
    graph: Path | bytes,
    *,
    threads: int | None = None,
    device: str = "cpu",
    config: Mapping[str, str] | None = None,
    attributes: Mapping[str, object] | None = None,
) -> Any:
    """An InferenceSession. `config` and `attributes` are those of its SessionOptions."""
    require_device(device)
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_limit(threads)
    options.enable_mem_pattern = False  # It keeps a plan for every shape that it has ever seen.
    options.log_severity_level = 4  # Every error that it would log is also raised.
    for attribute, setting in (attributes or {}).items():
        setattr(options, attribute, setting)
    # Idle threads spin by default, and would take the cores from the next session to run.
    for key, value in {"session.force_spinning_stop": "1", **(config or {})}.items():
        options.add_session_config_entry(key, value)
    # TF32 keeps 10 bits of a float32's 23, which is not the model that was verified.
    provider = (_PROVIDERS[device], {"use_tf32": "0"} if device == "cuda" else {})
    source = graph if isinstance(graph, bytes) else str(graph)
    try:
        session = onnxruntime.InferenceSession(source, options, [provider], enable_fallback=False)
    except runtime_errors() as error:
        name = "a derived graph" if isinstance(graph, bytes) else graph
        if "NOT_IMPLEMENTED" in str(error) and (advice := old_runtime_advice()):
            raise MissingDependencyError(f"cannot load {name}: {error}\n{advice}") from None
        raise DamagedBundleError(
            f"onnxruntime cannot load {name} on {device}: {str(error).strip()}\n"
            "If the bundle is damaged, convert the model again."
        ) from None
    if _PROVIDERS[device] not in session.get_providers():
        raise MissingDependencyError(
            f"{_PROVIDERS[device]} did not start. Check the CUDA and cuDNN versions that "
            f"onnxruntime-gpu needs, or use {argument('device', 'cpu')}."
        )
    return session


def run_graph(session: Any, feeds: Mapping[str, Array]) -> list[Array]:
    try:
        return list(session.run(None, feeds))
    except runtime_errors() as error:
        raise InputError(f"the graph cannot run on these arrays: {error}") from None

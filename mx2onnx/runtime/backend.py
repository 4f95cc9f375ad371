"""Opening a graph in onnxruntime, on a device and with a number of threads."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from mx2onnx.arrays import Array
from mx2onnx.errors import DamagedBundleError, InputError, MissingDependencyError, argument
from mx2onnx.graph.load_runtime import load_onnxruntime as load_onnxruntime
from mx2onnx.graph.load_runtime import runtime_errors as runtime_errors
from mx2onnx.runtime import cuda

PRECISIONS = ("float32", "int8")
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"  # For a graph in memory.
_EXACT_FROM = (1, 32)  # The oldest onnxruntime on which every test of an operator is known to pass.
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": cuda.PROVIDER}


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
    if device == "cuda":
        cuda.require_cuda()


def open_graph(
    graph: Path | bytes,
    *,
    threads: int | None = None,
    device: str = "cpu",
    config: Mapping[str, str] | None = None,
    attributes: Mapping[str, object] | None = None,
    replayed: bool = False,
) -> Any:
    """An InferenceSession. `config` and `attributes` are those of its SessionOptions.

    On CUDA, a `replayed` graph is captured, and none of its nodes may be left to the CPU.
    """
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
    ready, settings = cuda.prepare(graph, replayed) if device == "cuda" else (graph, {})
    if device == "cuda":
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(replayed)))
    if isinstance(graph, Path) and isinstance(ready, bytes):
        options.add_session_config_entry(WEIGHTS_FOLDER, str(graph.parent))
    source = ready if isinstance(ready, bytes) else str(ready)
    provider = _PROVIDERS[device], settings
    try:
        with cuda.using(device):
            session = onnxruntime.InferenceSession(
                source, options, [provider], enable_fallback=False
            )
    except InputError:
        raise
    except runtime_errors() as error:
        name = "a derived graph" if isinstance(graph, bytes) else graph
        if "NOT_IMPLEMENTED" in str(error) and (advice := old_runtime_advice()):
            raise MissingDependencyError(f"cannot load {name}: {error}\n{advice}") from None
        raise DamagedBundleError(
            f"onnxruntime cannot load {name} on {device}: {str(error).strip()}\n"
            "If the bundle is damaged, convert the model again."
        ) from None
    if _PROVIDERS[device] not in session.get_providers():
        raise cuda.did_not_start()
    if device == "cuda":
        cuda.warn_of_nodes_on_cpu(session)
    return session


def run_graph(session: Any, feeds: Mapping[str, Any]) -> list[Array]:
    """The feeds are arrays, or onnxruntime's own `OrtValue`s on any device."""
    with _running("cuda" if cuda.PROVIDER in session.get_providers() else "cpu"):
        return list(session.run(None, feeds))


def run_graph_on_device(session: Any, feeds: Mapping[str, Any], device: str) -> list[Any]:
    """As `run_graph`, but each output stays on the device, as an `OrtValue`."""
    binding = session.io_binding()
    with _running(device):
        for name, feed in feeds.items():
            if is_on_device(feed):
                binding.bind_ortvalue_input(name, feed)
            else:
                binding.bind_cpu_input(name, np.require(feed, requirements="C"))
        for output in session.get_outputs():
            binding.bind_output(output.name, device)
        session.run_with_iobinding(binding)
        return list(binding.get_outputs())  # onnxruntime's own list dies with the binding.


def to_host(value: Any) -> Array:
    """An `OrtValue` as an array."""
    with cuda.using(value.device_name()):
        array: Array = value.numpy()
    return array


def is_on_device(feed: object) -> bool:
    return isinstance(feed, load_onnxruntime().OrtValue)


def element_type(kind: str) -> str:
    """numpy's name for one of onnxruntime's, such as "tensor(float)"."""
    name = kind.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(name, name)


@contextmanager
def _running(device: str) -> Iterator[None]:
    try:
        with cuda.using(device):
            yield
    except InputError:
        raise
    except runtime_errors() as error:
        raise InputError(f"the graph cannot run on these arrays: {error}") from None

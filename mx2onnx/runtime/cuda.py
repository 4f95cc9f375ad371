"""Starting onnxruntime's CUDA provider, and saying plainly why it does not start or run."""

import ctypes
import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from mx2onnx.errors import Give, InputError, MissingDependencyError, argument, warn
from mx2onnx.graph.load_runtime import load_onnxruntime, runtime_errors

PROVIDER = "CUDAExecutionProvider"
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_INSTALL = "Install its libraries with `pip install 'onnxruntime-gpu[cuda,cudnn]'`"
_USE_CPU = Give("device", "cpu")
# Words of onnxruntime's and CUDA's own messages, which come with no code or class of their own.
_OUT_OF_MEMORY = ("Failed to allocate memory", "out of memory", "_ALLOC_FAILED")
_NO_DEVICE = ("no CUDA-capable device", "invalid device ordinal")
_OLD_DRIVER = ("driver version is insufficient",)
_NO_CUDNN = ("cuDNN is unavailable",)  # It is loaded only when a kernel needs it.
_NODE_ON_CPU = ("fallback to CPU EP has been explicitly disabled", "graph capture feature")

# onnxruntime keeps these on the CPU by choice, where they compute with sizes.
_OF_SIZES = """Add Cast Ceil Concat ConstantOfShape Cos Div Equal Expand Floor Gather Greater Less
    Max Min Mod Mul Neg Not Range ReduceMax ReduceProd Reshape Shape Sin Size Slice Split Squeeze
    Sub Unsqueeze Where"""
_FLASH_ATTENTION, _PLAIN_ATTENTION = 1, 16
_TURN = threading.RLock()


def require_cuda() -> None:
    if PROVIDER not in load_onnxruntime().get_available_providers():
        raise _unusable(
            f"{argument('device', 'cuda')} needs {PROVIDER}, which this onnxruntime lacks. "
            "Uninstall onnxruntime and install the `gpu` extra"
        )
    _load_libraries()


@functools.cache
def _load_libraries() -> None:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        raise _unusable(
            f"there is no NVIDIA driver: {_DRIVER} cannot be loaded. Install one, pass the GPU to "
            "the container if this is one"
        ) from None
    with redirect_stdout(sys.stderr):  # It prints what it misses, and stdout may hold results.
        load_onnxruntime().preload_dlls()  # Otherwise those that pip installed are not found.


def did_not_start() -> InputError:
    """onnxruntime only logs why, and goes on with the CPU."""
    return _unusable(f"{PROVIDER} did not start. {_needed_version()}. {_INSTALL}")


def warn_of_nodes_on_cpu(session: Any) -> None:
    """The session must have recorded where its nodes went. Older onnxruntimes cannot tell."""
    parts: list[Any] = getattr(session, "get_provider_graph_assignment_info", list)()
    on_cpu = {
        node.op_type for part in parts if part.ep_name != PROVIDER for node in part.get_nodes()
    }
    if operators := sorted(on_cpu - set(_OF_SIZES.split())):
        warn(
            f"CUDA has no kernel for some of the graph's nodes ({', '.join(operators)}). They run "
            "on the CPU, with a copy each way."
        )


def prepare(graph: Path | bytes, replayed: bool) -> tuple[Path | bytes, dict[str, str]]:
    """The graph as CUDA needs it, whose weights stay in their files, and the provider's options."""
    options = {"use_tf32": "0"}  # It keeps 10 bits of 23, which is not the model that was verified.
    if replayed:
        options["enable_cuda_graph"] = "1"
    content = graph if isinstance(graph, bytes) else graph.read_bytes()
    if not (ranks := b"TopK" in content) and b"MultiHeadAttention" not in content:
        return graph, options
    import onnx  # Slow to import.
    import onnx_ir as ir

    from mx2onnx.graph.passes.for_cuda import has_masked_cross_attention, rank_finitely
    from mx2onnx.graph.reader import load_graph

    if isinstance(graph, Path):
        model = load_graph(graph)
    else:
        model = ir.from_proto(onnx.load_from_string(graph))
    if has_masked_cross_attention(model):
        options["sdpa_kernel"] = str(_FLASH_ATTENTION | _PLAIN_ATTENTION)
    if ranks:
        rank_finitely(model)
        graph = ir.to_proto(model).SerializeToString()
    return graph, options


@contextmanager
def using(device: str) -> Iterator[None]:
    """Around all work on a device. Errors that are the machine's are put in plain words.

    On CUDA, threads take turns: a graph's capture fails if another thread allocates or waits
    meanwhile, and a run waits for its bound inputs only if no other run came between.
    """
    try:
        with _TURN if device == "cuda" else nullcontext():
            yield
    except runtime_errors() as error:
        if explanation := _explained(error):
            raise explanation from error
        raise


def _explained(error: BaseException) -> InputError | None:
    """In plain words, if the machine is at fault rather than the graph or its inputs."""
    text = str(error)
    if any(words in text for words in _OUT_OF_MEMORY):
        return InputError(
            "onnxruntime is out of memory. Use smaller batches or inputs, or stop other programs."
        )
    if any(words in text for words in _NO_DEVICE):
        return _unusable("CUDA finds no GPU. Check CUDA_VISIBLE_DEVICES")
    if any(words in text for words in _OLD_DRIVER):
        return _unusable(f"the NVIDIA driver is too old. {_needed_version()}. Update the driver")
    if any(words in text for words in _NO_CUDNN):
        return _unusable(f"cuDNN cannot be loaded. {_INSTALL}")
    if any(words in text for words in _NODE_ON_CPU):
        remedy = Give("engine", "dynamic", to="translate")
        return MissingDependencyError(
            "this onnxruntime would run a node of the static engine on the CPU. Upgrade "
            f"onnxruntime-gpu, or use {remedy}.",
            remedy,
        )
    return None


def _needed_version() -> str:
    onnxruntime = load_onnxruntime()
    cuda = getattr(onnxruntime, "cuda_version", "")
    return f"onnxruntime-gpu {onnxruntime.__version__} needs CUDA {cuda}".rstrip()


def _unusable(problem_and_advice: str) -> InputError:
    return MissingDependencyError(f"{problem_and_advice}, or use {_USE_CPU}.", _USE_CPU)

"""Importing onnxruntime, which is an optional dependency."""

import functools
import os
from typing import Any

from mx2onnx.errors import MissingDependencyError


@functools.cache
def load_onnxruntime() -> Any:
    # Its official builds send usage data to their maker, unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        raise MissingDependencyError(
            "onnxruntime is not installed. Install one of the extras `cpu` and `gpu`, "
            "such as with `pip install '.[cpu]'` in a clone."
        ) from None
    return onnxruntime


def runtime_errors() -> tuple[type[Exception], ...]:
    """What onnxruntime raises. Its exceptions have no base class of their own."""
    defined = vars(load_onnxruntime().capi.onnxruntime_pybind11_state).values()
    own = (kind for kind in defined if isinstance(kind, type) and issubclass(kind, Exception))
    return (*own, RuntimeError, ValueError)

"""Running a symbol in live MXNet."""

import re
from collections.abc import Mapping
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.gluon.loader import load_mxnet


def to_ndarray(array: Array) -> Any:
    mx = load_mxnet()
    with mx.np_shape(mx.is_np_shape() or array.ndim == 0 or array.size == 0):
        return mx.nd.array(array, dtype=array.dtype)


def to_numpy(array: Any) -> Array:
    result: Array = array.asnumpy()
    return result


def bind(symbol: Any, arrays: Mapping[str, Any]) -> Any:
    """An executor on NDArrays, given by name for every argument and auxiliary state."""
    return symbol.bind(
        load_mxnet().cpu(),
        args={name: arrays[name] for name in symbol.list_arguments()},
        aux_states={name: arrays[name] for name in symbol.list_auxiliary_states()},
        grad_req="null",
    )


def run_symbol(symbol: Any, arrays: Mapping[str, Any]) -> list[Array]:
    return [output.asnumpy() for output in bind(symbol, arrays).forward(is_train=False)]


def run_cached(symbol: Any, arrays: Mapping[str, Any]) -> list[Array]:
    """Run the symbol as a hybridized Gluon block would."""
    mx = load_mxnet()
    # A CachedOp builds its gradient at once, and some operators have none.
    blocked = mx.sym.Group([mx.sym.BlockGrad(output) for output in symbol])
    outputs = mx.nd.CachedOp(blocked)(*(arrays[name] for name in symbol.list_inputs()))
    return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]


def complaint(error: Exception) -> str:
    """The gist of an error, without the C++ stack and source position that MXNet adds."""
    lines = [line for line in str(error).partition("Stack trace:")[0].splitlines() if line.strip()]
    gist = " ".join(line.strip() for line in lines if not re.match(r"Traceback|\s+File ", line))
    gist = gist.replace(": :", "::")  # MXNet puts a space after each colon of a C++ name.
    return re.sub(r"MXNetError: |\[[\d:]+\] \S+:\d+: ", "", gist)[:400].rstrip(" .:")

"""The type of an input, from the nearest tensor that MXNet holds to the same type."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from mx2onnx.arrays import DTYPES, DType
from mx2onnx.ops.registry import inputs_read, is_one_of, parsed_attributes
from mx2onnx.parity.inputs.uses import index_use, readers
from mx2onnx.source.symbol import Node, Symbol

_HINTS = {str(flag): dtype for flag, dtype in enumerate(DTYPES)} | {d.name: d for d in DTYPES}
_CHANGE_TYPE = "Cast amp_cast amp_multicast shape_array size_array _image_to_tensor argsort topk"
_IGNORE_DTYPE = "Embedding zeros_like ones_like"
_BATCH_NORMS = "BatchNorm _contrib_BatchNormWithReLU"  # Beside float16, the vectors are float32.


class Types:
    """`known` has the types of the weights, and of the inputs that were given one."""

    def __init__(self, symbol: Symbol, known: Mapping[Node, DType]) -> None:
        self._known = known
        self._readers = readers(symbol)

    def of(self, variable: Node) -> DType:
        pending, seen = deque([(variable, False)]), {variable}
        while pending:
            node, only_floats = pending.popleft()
            dtype = self._stated(node)
            if dtype is not None and (dtype.kind == "f" or not only_floats):
                return dtype
            for other in self._alike(node):
                if other not in seen:
                    seen.add(other)
                    pending.append((other, only_floats or node.floats_integers))
        # MXNet's default is float32, even for ids, but softmax takes only whole lengths.
        uses = (use for node in seen for use in self._readers[node])
        is_length = any(is_one_of(node, "softmax") and position == 1 for node, position in uses)
        return np.dtype(np.int32 if is_length else np.float32)

    def _stated(self, node: Node) -> DType | None:
        if node.is_variable:
            return self._known.get(node, _HINTS.get(node.attrs.get("__dtype__", "")))
        dtype = (parsed_attributes(node) or {}).get("dtype")
        return dtype if isinstance(dtype, np.dtype) and not is_one_of(node, _IGNORE_DTYPE) else None

    def _alike(self, node: Node) -> Iterator[Node]:
        for position, port in enumerate(inputs_read(node)):
            if _shares_type(node, position):
                yield port.node
        yield from (reader for reader, place in self._readers[node] if _shares_type(reader, place))


def _shares_type(node: Node, position: int) -> bool:
    """Whether this input has the type of the node's result."""
    if is_one_of(node, _CHANGE_TYPE) or (position and is_one_of(node, _BATCH_NORMS)):
        return False
    return index_use(node, position) is None

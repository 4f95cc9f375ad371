"""Reading a bundle's graphs and weights back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from google.protobuf.message import DecodeError

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import DamagedBundleError
from mx2onnx.graph.shapes import plain_dims


class _ReadOnDemand(ir.ExternalTensor):
    """An external tensor that keeps no file open, where onnx_ir's keeps one for each tensor.

    macOS allows 256 open files, and Windows cannot rename a folder that holds an open file.
    """

    def numpy(self) -> Array:
        self._check_path_containment()
        values = np.fromfile(self.path, self.dtype.numpy(), self.size, offset=self.offset or 0)
        return values.reshape(self.shape.numpy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def tobytes(self) -> bytes:
        return self.numpy().tobytes()


def load_graph(path: Path) -> ir.Model:
    """External weights stay in their file until they are read."""
    try:
        model = ir.load(path)
    except (OSError, DecodeError, ir.serde.SerdeError) as error:
        raise DamagedBundleError(f"{path} is damaged: {error}. Convert the model again.") from None
    for tensor in _tensors(model).values():
        if isinstance(tensor, ir.ExternalTensor):
            file = Path(tensor.path)
            if not file.resolve().is_relative_to(path.parent.resolve()):
                raise DamagedBundleError(
                    f"{path} names the weights {tensor.location}, which are outside its folder. "
                    "Convert the model again."
                )
            if not file.is_file() or file.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
                raise DamagedBundleError(
                    f"{file} is missing or cut short. Copy or convert it again."
                )
    unmap_weights(model)
    return model


def read_weights(paths: Iterable[Path]) -> dict[str, ir.TensorProtocol]:
    return {name: tensor for path in paths for name, tensor in _tensors(load_graph(path)).items()}


def spec_of(value: ir.Value) -> TensorSpec:
    assert value.name is not None and value.dtype is not None
    return TensorSpec(name=value.name, dtype=value.dtype.numpy().name, shape=plain_dims(value))


def unmap_weights(model: ir.Model) -> None:
    """Make each external weight open its file only while it is being read."""
    for value in model.graph.initializers.values():
        tensor = value.const_value
        if type(tensor) is ir.ExternalTensor and tensor.dtype.bitwidth >= 8:
            place = tensor.location, tensor.offset, tensor.length, tensor.dtype
            value.const_value = _ReadOnDemand(
                *place, shape=tensor.shape, name=tensor.name, base_dir=tensor.base_dir
            )


def _tensors(model: ir.Model) -> dict[str, ir.TensorProtocol]:
    values = model.graph.initializers.items()
    return {name: value.const_value for name, value in values if value.const_value is not None}

"""Writing graphs and their weights."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from mx2onnx.graph.embedded import save_embedded
from mx2onnx.graph.random_nodes import separate_draws

WEIGHTS_FILE = "weights.bin"
_ALIGNMENT = 64  # A cache line, so that onnxruntime can compute on the mapped file.
_MOST_KEPT_INTEGERS = 32
_EMBEDDED_LIMIT = 2**31 - 2**26  # Protobuf stops at 2 GiB, and the graph needs room too.


class Written(NamedTuple):
    weights_file: str | None
    weights_bytes: int
    weights_sha256: str


def write_graphs(
    folder: Path,
    models: Mapping[str, ir.Model],
    weights_file: str = WEIGHTS_FILE,
    *,
    external: bool = False,
) -> Written:
    """Save models by file name. Several share one weights file, which holds each tensor once."""
    for model in models.values():
        separate_draws(model.graph)
    weights = [value for model in models.values() for value in model.graph.initializers.values()]
    digests = {value: hashlib.sha256(_content(value)).digest() for value in weights}
    size = sum(value.const_value.nbytes for value in weights if value.const_value is not None)
    embed = len(models) == 1 and size < _EMBEDDED_LIMIT and not external
    if embed:
        ((name, model),) = models.items()
        save_embedded(model, folder / name, {value: _content(value) for value in weights})
    else:
        # onnx_ir.save would overwrite the file for each graph, so offsets are assigned here.
        with (folder / weights_file).open("wb") as file:
            offsets: dict[bytes, int] = {}
            for value, digest in digests.items():
                if digest not in offsets:
                    offsets[digest] = _append(file, _content(value))
                if _may_be_a_shape(value):
                    _keep_in_graph(value)
                else:
                    _point_at(value, folder, weights_file, offsets[digest])
        for name, model in models.items():
            ir.save(model, folder / name)
            onnx.checker.check_model(folder / name, full_check=True)
    fingerprint = _fingerprint(digests.values())
    if embed:
        return Written(None, 0, fingerprint)
    return Written(weights_file, (folder / weights_file).stat().st_size, fingerprint)


def weights_hash(models: Iterable[ir.Model]) -> str:
    """The `weights_sha256` that `write_graphs` would return for these models."""
    weights = (value for model in models for value in model.graph.initializers.values())
    return _fingerprint(hashlib.sha256(_content(value)).digest() for value in weights)


def _fingerprint(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(dict.fromkeys(digests))).hexdigest()


def _content(value: ir.Value) -> memoryview:
    assert value.const_value is not None
    return np.ascontiguousarray(value.const_value.numpy()).reshape(-1).view(np.uint8).data


def _append(file: BinaryIO, content: memoryview) -> int:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    file.write(content)
    return offset


def _may_be_a_shape(value: ir.Value) -> bool:
    """onnxruntime's shape inference reads such a tensor, and fails on the weights file."""
    tensor = value.const_value
    return tensor is not None and tensor.dtype.is_integer() and tensor.size <= _MOST_KEPT_INTEGERS


def _keep_in_graph(value: ir.Value) -> None:
    assert value.const_value is not None
    value.const_value = ir.Tensor(value.const_value.numpy().copy(), name=value.name)


def _point_at(value: ir.Value, folder: Path, weights_file: str, offset: int) -> None:
    tensor = value.const_value
    assert tensor is not None and value.name is not None
    value.const_value = ir.ExternalTensor(
        weights_file,
        offset,
        tensor.nbytes,
        tensor.dtype,
        shape=ir.Shape(tensor.shape.numpy()),
        name=value.name,
        base_dir=folder,
    )

"""MXNet's `.params` files: a list of NDArrays, then a list of their names."""

import math
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from mx2onnx.arrays import DTYPES, Array, DType
from mx2onnx.errors import Give, InputError, UnsupportedError, argument, first_few
from mx2onnx.files.reading import PARAMS_MAGIC, is_npz, read_bytes, wrong_kind
from mx2onnx.source.input_specs import show_dims
from mx2onnx.source.sagemaker import is_model_file, names_by_shape
from mx2onnx.source.unpacking import read_npz

MAX_ARRAYS = 100_000
MAX_RANK = 32
MAX_DENSIFIED_BYTES = 16 * 2**30

_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = 0, 1, 2
_BFLOAT16 = 12
_NO_BFLOAT16 = "holds bfloat16 weights, which have no translation. Convert the float32 original"
_Item = TypeVar("_Item")


def read_params(path: Path) -> dict[str, Array]:
    """Read every array by name, without `arg:` or `aux:`. Dense arrays map the file, read-only."""
    if is_npz(path):
        return _read_npz(path)
    if read_bytes(path, 8) != PARAMS_MAGIC:
        raise wrong_kind(path, "an MXNet .params file", "does not start as one. Check the path")
    reader = _Reader(np.memmap(path, np.uint8, mode="r").view(np.ndarray))
    try:
        reader.take(16)
        arrays = [reader.ndarray() for _ in range(reader.count())]
        names = [reader.text() for _ in range(reader.count())]
    except _Bfloat16Error:
        raise _bfloat16_error(path) from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Copy or download it again.") from None
    saved = [array for array in arrays if array is not None]
    if not names and is_model_file(path):
        names = names_by_shape(saved) or []
    if len(names) != len(arrays):
        shapes = first_few([show_dims(array.shape) for array in saved])
        raise InputError(
            f"{path} holds {len(arrays)} arrays but {len(names)} names. Their shapes are {shapes}. "
            "Save the weights as a dict from name to array. SageMaker's k-means and PCA save such "
            "a list too, and have no graph to convert."
        )
    pairs = zip(names, arrays, strict=True)
    return by_bare_name({name: array for name, array in pairs if array is not None})


def _read_npz(path: Path) -> dict[str, Array]:
    """Read weights that MXNet 2 saved."""
    arrays = read_npz(path, "If it was cut short, copy or download it again.")
    for name, array in arrays.items():
        if array.dtype.names == ("bfloat16",):  # MXNet 1.9 cannot read this file to widen it.
            raise UnsupportedError(
                f"{path} {_NO_BFLOAT16}, or save them as float32 in MXNet 2 and name that file "
                f"with {argument('params', to='convert')}.",
                Give("params", to="convert"),
            )
        if array.dtype not in DTYPES:
            raise InputError(
                f"{path} holds {name} as {array.dtype}, which is not one of MXNet's types. "
                "Save the weights as dense arrays."
            )
    return by_bare_name(arrays)


class _Bfloat16Error(Exception):
    pass


def _bfloat16_error(path: Path) -> UnsupportedError:
    # The lines are not indented, so that they run as they are pasted. A plain `import mxnet`
    # fails beside numpy 1.24 and later.
    return UnsupportedError(
        f"{path} {_NO_BFLOAT16}, or unpack any archive and widen them in Python:\n"
        "from mx2onnx.gluon.loader import load_mxnet\n"
        "mx = load_mxnet()\n"
        f"old = mx.nd.load({str(path)!r})\n"
        "mx.nd.save('wide.params', {k: mx.nd.amp_cast(v, 'float32') for k, v in old.items()})\n"
        f"Then name that file with {argument('params', to='convert')}.",
        Give("params", to="convert"),
    )


def by_bare_name(items: Mapping[str, _Item]) -> dict[str, _Item]:
    """Drop `arg:` and `aux:`. If a name is stored with both, `aux:` wins, as it does in MXNet."""
    bare = {key[4:] if key.startswith(("arg:", "aux:")) else key: items[key] for key in items}
    return bare | {key[4:]: item for key, item in items.items() if key.startswith("aux:")}


def write_params(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write dense arrays as `mx.nd.save` would."""
    with path.open("wb") as file:
        file.write(PARAMS_MAGIC + struct.pack("<QQ", 0, len(arrays)))
        for array in arrays.values():
            version = _V2 if array.ndim else _V3
            header = (version, _DENSE, array.ndim, *array.shape, 1, 0, DTYPES.index(array.dtype))
            file.write(struct.pack(f"<Iii{array.ndim}qiii", *header))
            file.write(np.ascontiguousarray(array).data)
        file.write(struct.pack("<Q", len(arrays)))
        for name in map(str.encode, arrays):
            file.write(struct.pack("<Q", len(name)) + name)


class _Reader:
    """A cursor that checks each claimed size against the file before using it."""

    def __init__(self, data: Array) -> None:
        self._data = data
        self._offset = 0

    def take(self, size: int) -> Array:
        start, self._offset = self._offset, self._offset + size
        if size < 0 or self._offset > len(self._data):
            raise ValueError(f"it ends at byte {len(self._data):,} but claims {self._offset:,}")
        return self._data[start : self._offset]

    def number(self, code: str) -> int:
        return int(struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")).data)[0])

    def count(self) -> int:
        if (count := self.number("Q")) > MAX_ARRAYS:
            raise ValueError(f"it claims {count:,} arrays, and the limit is {MAX_ARRAYS:,}")
        return count

    def text(self) -> str:
        return self.take(self.number("Q")).tobytes().decode()

    def sizes(self, rank: int, code: str = "q") -> tuple[int, ...]:
        if not 0 <= rank <= MAX_RANK:
            raise ValueError(f"an array claims {rank} dimensions")
        return tuple(self.number(code) for _ in range(rank))

    def dtype(self) -> DType:
        flag = self.number("i")
        if flag == _BFLOAT16:
            raise _Bfloat16Error
        if not 0 <= flag < len(DTYPES):
            raise ValueError(f"an array has the unknown type {flag}")
        return DTYPES[flag]

    def values(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        if min(shape, default=0) < 0:
            raise ValueError(f"an array claims the shape {shape}")
        return self.take(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

    def ndarray(self) -> Array | None:
        """The next array, or None for one that was saved before it had a shape."""
        version = self.number("I")
        storage = self.number("i") if version in (_V2, _V3) else _DENSE
        if storage not in (_DENSE, _ROW_SPARSE, _CSR):
            raise ValueError(f"an array has the unknown storage type {storage}")
        stored_shape = self.sizes(self.number("i")) if storage != _DENSE else ()
        # The oldest files have no magic number: they start with the rank, and sizes are 32-bit.
        rank, code = (self.number("i"), "q") if version in (_V1, _V2, _V3) else (version, "I")
        if rank == (-1 if version == _V3 else 0):
            return None
        shape = self.sizes(rank, code)
        self.take(8)  # The device that it was saved from.
        dtype = self.dtype()
        if storage == _DENSE:
            return self.values(dtype, shape)
        index_count = 1 if storage == _ROW_SPARSE else 2
        headers = [(self.dtype(), self.sizes(self.number("i"))) for _ in range(index_count)]
        stored = self.values(dtype, stored_shape)
        return _densify(shape, stored, [self.values(*header) for header in headers])


def _densify(shape: tuple[int, ...], stored: Array, indices: list[Array]) -> Array:
    if math.prod(shape) * stored.itemsize > MAX_DENSIFIED_BYTES:
        raise ValueError(f"a sparse array of shape {shape} passes the limit of 16 GiB when dense")
    dense = np.zeros(shape, stored.dtype)
    if not stored.size or not indices[-1].size:
        return dense
    try:
        if len(indices) == 2:
            row_starts, columns = indices
            indices = [np.searchsorted(row_starts, np.arange(columns.size), "right") - 1, columns]
        if min(index.min() for index in indices) < 0:
            raise IndexError
        dense[tuple(indices)] = stored
    except IndexError:
        raise ValueError("a sparse array has indices outside its shape") from None
    return dense

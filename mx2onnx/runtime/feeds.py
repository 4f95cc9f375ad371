"""The user's arrays: reading and writing them, and fitting them to a piece's inputs."""

import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import InputError, listing
from mx2onnx.files.reading import is_zip, wrong_kind
from mx2onnx.files.staging import staged
from mx2onnx.runtime.backend import element_type, is_on_device, to_host
from mx2onnx.source.unpacking import read_npz


def read_arrays(path: Path) -> dict[str, Array]:
    advice = "Save plain arrays by name, as with `numpy.savez(file, data=array)`."
    if not is_zip(path):
        raise wrong_kind(path, "an .npz file", f"does not start as one. {advice[:-1]}")
    return read_npz(path, advice)


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    with writing_arrays(path) as member_for:
        for name, array in arrays.items():
            with member_for(name) as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def writing_arrays(path: Path) -> Iterator[Callable[[str], IO[bytes]]]:
    """Create an `.npz`, and yield a function that opens the member for an array of a given name."""
    # numpy.savez takes names as keywords, so it fails on an output that is called "file".
    with staged(path) as new, zipfile.ZipFile(new, "w") as archive:
        yield lambda name: archive.open(f"{name}.npy", "w", force_zip64=True)


def fit_inputs(specs: Sequence[TensorSpec], given: Mapping[str, npt.ArrayLike]) -> dict[str, Array]:
    """Order and cast the arrays as the inputs require. A cast that loses a value is refused."""
    names = [spec.name for spec in specs]
    problems = [f"{name} is not an input" for name in given if name not in names]
    fitted: dict[str, Array] = {}
    sizes: dict[str, int] = {}
    for spec in specs:
        if spec.name not in given:
            problems.append(f"{spec.name} is missing")
            continue
        array = np.asarray(given[spec.name])
        expected = [
            sizes.setdefault(dim, size) if isinstance(dim, str) else size if dim is None else dim
            for dim, size in zip(spec.shape, array.shape, strict=False)
        ]
        if array.ndim != len(spec.shape) or list(array.shape) != expected:
            problems.append(f"{spec.name} has the shape {list(array.shape)}")
        elif (cast := cast_exactly(array, spec.dtype)) is None:
            problems.append(f"{spec.name} has {array.dtype} values that {spec.dtype} cannot hold")
        else:
            fitted[spec.name] = cast
    if problems:
        wanted = " ".join(map(str, specs))
        raise InputError(f"the arrays do not fit the graph{listing(problems)}It takes {wanted}")
    return fitted


def fit_inputs_on_device(specs: Sequence[TensorSpec], given: Mapping[str, Any]) -> dict[str, Any]:
    """As `fit_inputs`, but an `OrtValue` of the right type is checked where it lies."""
    types = {spec.name: spec.dtype for spec in specs}
    staying, arrays = {}, dict(given)
    for name, value in given.items():
        if is_on_device(value) and element_type(value.data_type()) == types.get(name):
            staying[name] = value
            arrays[name] = np.broadcast_to(np.zeros((), types[name]), value.shape())
        elif is_on_device(value):
            arrays[name] = to_host(value)
    return fit_inputs(specs, arrays) | staying


def cast_exactly(array: Array, dtype: str) -> Array | None:
    """Cast, or return None if a value would change. Only a float may round, to another float."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        return None
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if cast.dtype.kind == array.dtype.kind == "f":
        return cast if np.array_equal(np.isfinite(cast), np.isfinite(array)) else None
    return cast if np.array_equal(cast, array) else None

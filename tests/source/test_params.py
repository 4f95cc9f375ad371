"""Reading `.params` files that MXNet wrote, and each older encoding written by hand."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mx2onnx import InputError
from mx2onnx.gluon.symbols import to_ndarray
from mx2onnx.source.params import read_params, write_params

FLAGS = {"float32": 0, "float64": 1, "float16": 2, "uint8": 3, "int32": 4, "int8": 5, "int64": 6}


def checkpoints(**shapes):
    array = arrays.arrays(st.sampled_from(list(FLAGS)), arrays.array_shapes(max_side=4, **shapes))
    return st.dictionaries(st.text("aé._ 0", min_size=1), array, min_size=1, max_size=4)


def encode(array, encoding, device=1):
    shape = struct.pack(
        f"<I{array.ndim}{'I' if encoding == 'V0' else 'q'}", array.ndim, *array.shape
    )
    magic = {
        "V0": b"",
        "V1": struct.pack("<I", 0xF993FAC8),
        "V2": struct.pack("<Ii", 0xF993FAC9, 0),
    }
    trailer = struct.pack("<iii", device, 0, FLAGS[array.dtype.name])
    return magic[encoding] + shape + trailer + array.tobytes()


def pack(encoded):
    names = (struct.pack("<Q", len(name)) + name for name in map(str.encode, encoded))
    count = struct.pack("<Q", len(encoded))
    return (
        struct.pack("<QQ", 0x112, 0) + count + b"".join(encoded.values()) + count + b"".join(names)
    )


def contents(named):
    plain = {name: a.asnumpy() if hasattr(a, "asnumpy") else a for name, a in named.items()}
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in plain.items()}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("params") / "model.params"


@given(checkpoints(), st.sampled_from(["", "arg:", "aux:"]))
def test_what_mxnet_saves(mx, path, saved, prefix):
    mx.nd.save(str(path), {prefix + name: to_ndarray(array) for name, array in saved.items()})
    assert contents(read_params(path)) == contents(saved)


@given(checkpoints(min_dims=0, min_side=0))
def test_what_mxnet_saves_with_numpy_shapes(mx, path, saved):
    with mx.np_shape(True):
        mx.nd.save(str(path), {name: to_ndarray(array) for name, array in saved.items()})
    assert contents(read_params(path)) == contents(saved)


@pytest.mark.parametrize("encoding", ["V0", "V1", "V2"])
@given(checkpoints())
def test_old_encodings_read_as_mxnet_reads_them(mx, path, encoding, saved):
    path.write_bytes(pack({name: encode(array, encoding) for name, array in saved.items()}))
    assert contents(read_params(path)) == contents(mx.nd.load(str(path))) == contents(saved)


@pytest.mark.parametrize("storage", ["row_sparse", "csr"])
@given(arrays.arrays("f4", arrays.array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 2)))
def test_sparse_arrays_become_dense(mx, path, storage, dense):
    sparse = mx.nd.array(dense).tostype(storage)
    sparse.wait_to_read()  # On a busy machine, MXNet may save it before its size is known.
    mx.nd.save(str(path), {"w": sparse, "after": mx.nd.ones(2)})
    assert contents(read_params(path)) == contents({"w": dense, "after": np.ones(2, "f4")})


@given(checkpoints())
def test_mxnet_loads_what_we_write(mx, path, saved):
    write_params(path, saved)
    assert contents(mx.nd.load(str(path))) == contents(saved)


def test_gpu_arrays_empty_arrays_and_a_state_stored_twice(path):
    one, two = np.ones(1, "f4"), np.full(1, 2, "f4")
    stored = {"aux:m": encode(one, "V2", device=2), "arg:m": encode(two, "V2"), "none": bytes(4)}
    path.write_bytes(pack(stored))
    assert contents(read_params(path)) == contents({"m": one})


def test_a_list_without_names_is_refused(mx, path):
    mx.nd.save(str(path), [mx.nd.ones(2)])
    with pytest.raises(InputError, match="1 arrays but 0 names"):
        read_params(path)


@pytest.fixture(scope="module")
def whole(mx, path):
    eye = mx.nd.eye(3)
    mx.nd.save(str(path), {"a": eye, "b": eye.tostype("csr"), "c": eye.tostype("row_sparse")})
    return path.read_bytes()


def test_every_cut_is_refused(path, whole):
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            read_params(path)


@given(st.data())
def test_damage_raises_nothing_but_a_clear_error(path, whole, data):
    damaged = bytearray(whole)
    places = st.integers(0, len(whole) - 1)
    for place, byte in data.draw(st.dictionaries(places, st.integers(0, 255), min_size=1)).items():
        damaged[place] = byte
    path.write_bytes(damaged)
    try:
        assert len(read_params(path)) <= 3
    except InputError as error:
        assert path.name in str(error)

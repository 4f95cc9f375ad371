"""Run one operator in live MXNet and through its translation, and compare."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

from mx2onnx.errors import Mx2onnxWarning
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.symbols import run_symbol, to_ndarray
from mx2onnx.graph.builder import Builder
from mx2onnx.ops.translate import translate_ports
from mx2onnx.parity.compare import RELATIVE_TOLERANCE, compare
from mx2onnx.source.symbol import parse_symbol

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int32", "int64", "int8", "uint8")
NUMBERS = FLOATS + INTEGERS

# Each free dimension takes both sizes. They differ from one another, so that a swap shows.
SIZES = (
    {"b": 2, "s": 5, "t": 3, "h": 7, "w": 9, "d": 6},
    {"b": 3, "s": 4, "t": 6, "h": 10, "w": 8, "d": 5},
)


def uniform(low, high):
    return lambda rng, shape: rng.uniform(low, high, shape)


def integers(low, high):
    """Whole numbers from `low` to `high`, both included."""
    return lambda rng, shape: rng.integers(low, high + 1, shape)


def one_of(*values):
    return lambda rng, shape: rng.choice(np.array(values), shape)


def exactly(values):
    return lambda rng, shape: np.reshape(values, shape)


@dataclass(frozen=True)
class Tensor:
    """An input, such as `Tensor("b,s,8")`, in which the letters of SIZES are free dimensions."""

    shape: str
    values: Callable | None = None  # (rng, shape) to array; by default spread around zero.
    dtype: str | None = None  # By default the type that the case runs in.
    weight: bool = False

    @property
    def dims(self):
        return [dim if dim.isalpha() else int(dim) for dim in self.shape.split(",") if dim]

    def sample(self, rng, sizes, dtype):
        dtype = np.dtype(self.dtype or dtype)
        default = {"f": uniform(-3, 3), "i": integers(-5, 5), "u": integers(0, 9)}
        values = self.values or default.get(dtype.kind, integers(0, 1))
        shape = [sizes.get(dim, dim) for dim in self.dims]
        return np.asarray(values(rng, shape)).astype(dtype)


def weight(shape, values=None, dtype=None):
    return Tensor(shape, values, dtype, weight=True)


@dataclass(frozen=True)
class Case:
    op: str
    inputs: tuple[Tensor, ...]
    attrs: dict = field(default_factory=dict)
    dtypes: tuple[str, ...] = ("float32",)
    numpy_shapes: bool = False
    # (mx, *variables) to a Symbol, for an operator that cannot stand alone.
    build: Callable | None = None
    # (*arrays) to a list of arrays, only where MXNet has no CPU kernel or is known to be wrong.
    reference: Callable | None = None
    random: bool = False  # Only types and shapes can be compared.
    foreign: bool = False  # Written by another version of MXNet, so that this one cannot load it.

    def over(self, *dtypes):
        return replace(self, dtypes=dtypes)

    def using(self, **changes):
        return replace(self, **changes)

    def __str__(self):
        shapes = "".join(f"[{tensor.shape}]" for tensor in self.inputs)
        return self.op + shapes + ",".join(f"{k}={v}" for k, v in self.attrs.items())


def case(op, /, *inputs, **attrs):
    """A row of the table. An input is a Tensor, or just its shape."""
    tensors = tuple(Tensor(item) if isinstance(item, str) else item for item in inputs)
    return Case(op, tensors, attrs, numpy_shapes=op.startswith("_np"))


def symbol_json(row):
    """The case as a symbol file would hold it, with inputs named x0, x1, ..."""
    mx = load_mxnet()
    names = [f"x{index}" for index in range(len(row.inputs))]
    if row.build:
        return row.build(mx, *map(mx.sym.var, names)).tojson()
    node = {
        "op": row.op,
        "name": "node",
        "attrs": {key: str(value) for key, value in row.attrs.items()},
        "inputs": [[index, 0, 0] for index in range(len(names))],
    }
    document = {
        "nodes": [*({"op": "null", "name": name, "inputs": []} for name in names), node],
        "arg_nodes": list(range(len(names))),
        "heads": [[len(names), 0, 0]],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    if row.numpy_shapes:
        document["attrs"]["is_np_shape"] = ["int", 1]
    if row.foreign:
        return json.dumps(document)
    # Only MXNet knows how many outputs the node shows: those of the node applied afresh.
    atom = mx.symbol.symbol.SymbolHandle()
    mx.base.check_call(
        mx.base._LIB.MXGenAtomicSymbolFromSymbol(
            (loaded := mx.sym.load_json(json.dumps(document))).handle, mx.base.ctypes.byref(atom)
        )
    )
    del loaded
    outputs = len(mx.sym.Symbol(atom).list_outputs())
    document["heads"] = [[len(names), index, 0] for index in range(outputs)]
    return json.dumps(document)


def outputs_of(g, symbol, variables):
    values = translate_ports(g, symbol, lambda node: variables[node.name])
    return [values[head] for head in symbol.heads]


def translate(row, dtype="float32", arrays=None, document=None):
    """The case as an ONNX model, and the warnings that converting it gave."""
    arrays = arrays or sample(row, dtype, SIZES[0])
    g = Builder()
    values = {
        name: g.weight(name, array) if tensor.weight else g.input(name, array.dtype, tensor.dims)
        for (name, array), tensor in zip(arrays.items(), row.inputs, strict=True)
    }
    with load_mxnet().np_shape(row.numpy_shapes):
        symbol = parse_symbol(document or json.loads(symbol_json(row)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Mx2onnxWarning)
        outputs = outputs_of(g, symbol, values)
        model = g.model({f"y{index}": value for index, value in enumerate(outputs)})
    return ir.to_proto(model), [str(w.message) for w in caught if w.category is Mx2onnxWarning]


def sample(row, dtype, sizes):
    """Each input has its own seed, so that a weight is the same at both sizes."""
    return {
        f"x{index}": tensor.sample(np.random.default_rng(index), sizes, dtype)
        for index, tensor in enumerate(row.inputs)
    }


def run_mxnet(row, arrays):
    mx = load_mxnet()
    with mx.np_shape(row.numpy_shapes):
        symbol = mx.sym.load_json(symbol_json(row))
        return run_symbol(symbol, {name: to_ndarray(array) for name, array in arrays.items()})


def run_onnx(model, arrays):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {spec.name: arrays[spec.name] for spec in session.get_inputs()})


def check(row, dtype="float32"):
    """One translation must agree with MXNet at both sizes of its free dimensions."""
    model, notes = translate(row, dtype)
    onnx.checker.check_model(model, full_check=True)
    # A translation that warns of running in float32 is held to float32's tolerance.
    narrowed = any("losing precision" in note for note in notes)
    dynamic = any(isinstance(dim, str) for tensor in row.inputs for dim in tensor.dims)
    for sizes in SIZES if dynamic else SIZES[:1]:
        arrays = sample(row, dtype, sizes)
        wanted = row.reference(*arrays.values()) if row.reference else run_mxnet(row, arrays)
        results = run_onnx(model, arrays)
        assert len(results) == len(wanted)
        for index, (got, want) in enumerate(zip(results, wanted, strict=True)):
            declared = model.graph.output[index].type.tensor_type.shape.dim
            sizes_declared = [dim.dim_value or sizes.get(dim.dim_param) for dim in declared]
            assert len(sizes_declared) == want.ndim, f"output {index} declares the wrong rank"
            assert all(a in (None, b) for a, b in zip(sizes_declared, want.shape, strict=True))
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if not row.random:
                rtol = RELATIVE_TOLERANCE["float32"] if narrowed and want.dtype == "f8" else None
                problem = compare(got, want, rtol).problem
                assert problem is None, f"output {index} {problem}"

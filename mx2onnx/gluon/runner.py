"""A model's weights in live MXNet, and any symbol run on them."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mx2onnx.arrays import DTYPES, Array
from mx2onnx.errors import NoReferenceError, first_few
from mx2onnx.files.reading import is_npz
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.symbols import bind, complaint, run_cached, run_symbol, to_ndarray
from mx2onnx.source.nodes import SIZED_BY_VALUES
from mx2onnx.source.old_operators import float_for
from mx2onnx.source.params import by_bare_name
from mx2onnx.source.symbol_json import LABEL, TO_FLOAT

Shape = tuple[int, ...]
_WIDER = {
    "dtype": {"float16": "float32"},
    "out_dtype": {"float16": "float32"},
    "__dtype__": {str(DTYPES.index(np.dtype("f2"))): str(DTYPES.index(np.dtype("f4")))},
}


class Run(NamedTuple):
    outputs: list[Array]
    widened: bool  # Whether float32 had to stand in for float16.


class Runner:
    """Runs symbols, given as JSON. A variable without an array takes the weight so named.

    MXNet's errors are raised as NoReferenceError, in its own words and without a full stop.
    """

    def __init__(self, weights: Mapping[str, Any], numpy_shapes: bool = False) -> None:
        self._mx, self._weights, self._numpy_shapes = load_mxnet(), weights, numpy_shapes
        self._load = functools.lru_cache(4)(self._mx.sym.load_json)

    @classmethod
    def of_file(
        cls, params: Path | None, numpy_shapes: bool, renamed: Callable[..., dict[str, Any]] = dict
    ) -> Self:
        """Load with MXNet's own reader, so that a fault in ours shows in a comparison."""
        mx = load_mxnet()

        def read(file: Path) -> Any:
            if is_npz(file):  # MXNet 2 saved it, and 1.9 cannot read it.
                return {name: to_ndarray(array) for name, array in np.load(file).items()}
            return mx.nd.load(str(file))

        def load(mode: bool) -> dict[str, Any]:
            with mx.np_shape(mode):
                return renamed(by_bare_name((params and read(params)) or {}))

        try:
            return cls(load(numpy_shapes), numpy_shapes)
        except mx.MXNetError:  # It loads arrays only in the mode that they were saved in.
            return cls(load(not numpy_shapes), numpy_shapes)

    def version(self) -> str:
        return str(self._mx.__version__)

    def weight(self, name: str) -> Array | None:
        with self._calling():
            return self._weights[name].asnumpy() if name in self._weights else None

    def lacking(self, text: str, names: list[str]) -> list[str]:
        """The variables that are neither weights nor among these names."""
        with self._calling():
            wanted = self._load(text).list_inputs()
        known = {*self._weights, *names}
        return [name for name in wanted if name not in known and not name.startswith(LABEL)]

    def shapes(self, text: str, shapes: Mapping[str, Shape]) -> list[Shape]:
        """The outputs' shapes. One that MXNet cannot infer without running is empty."""
        with self._calling():
            symbol = self._load(text)
            found = self._infer_shapes(symbol, shapes)[1] or [()] * len(symbol.list_outputs())
        return [tuple(shape or ()) for shape in found]

    def run(self, text: str, inputs: Mapping[str, Array], cached: bool = False) -> Run:
        """Run with `Symbol.bind`, or as a CachedOp if `cached`."""
        if lacking := self.lacking(text, list(inputs)):
            raise NoReferenceError(f"it has no weight {first_few(lacking)}")
        # With numpy's shapes, `bind` gives no rows to a result whose size depends on values.
        cached |= self._numpy_shapes and any(f'"{op}"' in text for op in SIZED_BY_VALUES)
        run: Callable[..., list[Array]] = run_cached if cached else run_symbol
        with self._calling():
            symbol = self._load(text)
            arrays = self._arrays(symbol, inputs)
            if TO_FLOAT in text:
                symbol = self._load(text := self._with_casts(text, arrays))
            try:
                return Run(run(symbol, arrays), False)
            except self._mx.MXNetError:
                if "float16" not in text and all(a.dtype != np.float16 for a in arrays.values()):
                    raise
            # MXNet's CPU kernels for matrix products and convolution have no float16.
            wide = {n: a.astype("f4") if a.dtype == np.float16 else a for n, a in arrays.items()}
            outputs = run(self._load(_widened(text)), wide)
            types = self._infer_types(symbol, arrays)[1]
        return Run(
            [y.astype(dtype or y.dtype) for y, dtype in zip(outputs, types, strict=True)], True
        )

    def draws(self, text: str, inputs: Mapping[str, Array], count: int) -> list[Array]:
        """Each output of `count` runs, stacked."""
        with self._calling():
            symbol = self._load(text)
            arrays = self._arrays(symbol, inputs)
            executor = bind(symbol, arrays)
            runs = [[y.asnumpy() for y in executor.forward(is_train=False)] for _ in range(count)]
        return list(map(np.stack, zip(*runs, strict=True)))

    def seed(self, seed: int) -> None:
        self._mx.random.seed(seed)

    def _with_casts(self, text: str, arrays: Mapping[str, Any]) -> str:
        """Replace each marked conversion of integers with the cast that MXNet 2 would choose."""
        document = json.loads(text)
        marked = [node for node in document["nodes"] if TO_FLOAT in node.get("attrs", ())]
        heads = [*(node["inputs"][0] for node in marked), *document["heads"]]
        types = self._infer_types(self._load(json.dumps(document | {"heads": heads})), arrays)[1]
        for node, dtype in zip(marked, types or (), strict=False):
            if dtype and np.dtype(dtype).kind != "f":
                node |= {"op": "Cast", "attrs": {"dtype": float_for(np.dtype(dtype)).name}}
        return json.dumps(document, ensure_ascii=False)

    def _arrays(self, symbol: Any, inputs: Mapping[str, Array]) -> dict[str, Any]:
        names = symbol.list_inputs()
        arrays = {name: self._weights[name] for name in names if name in self._weights}
        arrays |= {name: to_ndarray(inputs[name]) for name in names if name in inputs}
        if any(name.startswith(LABEL) for name in names):
            shapes = self._infer_shapes(symbol, {name: a.shape for name, a in arrays.items()})[0]
            types = self._infer_types(symbol, arrays)[0]
            for name, shape, dtype in zip(symbol.list_arguments(), shapes, types, strict=True):
                if name.startswith(LABEL):
                    usable = shape if shape and min(shape) > 0 else (1,)
                    arrays[name] = self._mx.nd.zeros(usable, dtype=dtype or np.float32)
        return arrays

    def _infer_shapes(self, symbol: Any, shapes: Mapping[str, Shape]) -> Any:
        names = symbol.list_inputs()
        known = {name: self._weights[name].shape for name in names if name in self._weights}
        return symbol.infer_shape_partial(**known | {n: shapes[n] for n in names if n in shapes})

    def _infer_types(self, symbol: Any, arrays: Mapping[str, Any]) -> Any:
        names = symbol.list_arguments()
        return symbol.infer_type_partial(**{n: arrays[n].dtype for n in names if n in arrays})

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        with self._mx.np_shape(self._numpy_shapes):
            try:
                yield
            except self._mx.MXNetError as error:
                raise NoReferenceError(complaint(error)) from None


def _widened(text: str) -> str:
    """The symbol with float32 in place of float16."""

    def widen(entry: dict[str, Any]) -> dict[str, Any]:
        types = _WIDER.keys() & entry.keys()
        return entry | {key: _WIDER[key].get(entry[key], entry[key]) for key in types}

    return json.dumps(json.loads(text, object_hook=widen), ensure_ascii=False)

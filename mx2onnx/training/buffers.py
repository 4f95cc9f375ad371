"""Weights and optimizer state in flat onnxruntime buffers, and graphs that update them in place."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.runtime import cuda
from mx2onnx.runtime.backend import load_onnxruntime, open_graph, to_host

_ALIGNMENT = 16  # A cache line of floats.
# An optimizer is a dozen operators. A chunk this small stays in the CPU's cache between them.
# On CUDA each chunk costs a dozen launches, so there they are few.
_CHUNK = {"cpu": 2**16, "cuda": 2**22}

Values = Mapping[str, Value]


class Buffers:
    """For each role, such as "weights", one float32 buffer with a place for every weight.

    `flat` has them as arrays. On CUDA those are only a mirror, for `download` and `upload`.
    """

    def __init__(
        self, shapes: Mapping[str, Sequence[int]], roles: Iterable[str], device: str
    ) -> None:
        self.device = device
        self._places: dict[str, tuple[int, Sequence[int]]] = {}
        size = 0
        for name, shape in shapes.items():
            self._places[name] = size, shape
            size += math.ceil(math.prod(shape) / _ALIGNMENT) * _ALIGNMENT
        self.chunk = min(size, _CHUNK[device])
        self.chunks = math.ceil(size / self.chunk)
        allocate, length = (
            load_onnxruntime().OrtValue.ortvalue_from_shape_and_type,
            self.chunks * self.chunk,
        )
        with cuda.using(device):
            self._buffers = {role: allocate([length], np.float32, device) for role in roles}
        self.flat: dict[str, Array] = {role: to_host(held) for role, held in self._buffers.items()}
        for array in self.flat.values():
            array.fill(0)

    def download(self, *roles: str) -> None:
        for role in roles if self.device != "cpu" else ():
            self.flat[role][...] = to_host(self._buffers[role])

    def upload(self, *roles: str) -> None:
        for role in roles if self.device != "cpu" else ():
            with cuda.using(self.device):
                self._buffers[role].update_inplace(self.flat[role])

    def binding_arguments(self, array: Array) -> tuple[Any, ...]:
        """How an IOBinding finds an array: on the device, if it is a view of one of `flat`."""
        for role, flat in self.flat.items():
            if 0 <= (offset := array.ctypes.data - flat.ctypes.data) < flat.nbytes:
                address = self._buffers[role].data_ptr() + offset
                return self.device, 0, array.dtype.type, array.shape, address
        return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data

    def arrays(self, role: str) -> dict[str, Array]:
        """Views, by weight."""
        return {
            name: self.flat[role][start : start + math.prod(shape)].reshape(shape)
            for name, (start, shape) in self._places.items()
        }


class ChunkedGraph:
    """Runs a small graph over the buffers, chunk by chunk, with a share for each thread.

    `function` takes a chunk of each role and the named numbers. What it returns under a role's
    name replaces that chunk, and what it returns as "sum" is added up over the chunks.
    """

    def __init__(
        self,
        buffers: Buffers,
        function: Callable[[Builder, Values, Values], Values],
        threads: int,
        numbers: Iterable[str] = (),
    ) -> None:
        g = Builder("sweep")
        scalars = {name: np.zeros((), np.float32) for name in numbers}
        results = function(
            g,
            {role: g.input(role, np.float32, [buffers.chunk]) for role in buffers.flat},
            {name: g.input(name, np.float32, []) for name in scalars},
        )
        model = g.model({f"new_{role}": value for role, value in results.items()})
        # onnxruntime would keep a copy on the host of each input that no node reads.
        for unread in [value for value in model.graph.inputs if not value.uses()]:
            model.graph.inputs.remove(unread)
        read = [str(value.name) for value in model.graph.inputs]
        self._numbers = {name: scalars[name] for name in read if name in scalars}
        self._session = open_graph(
            ir.to_proto(model).SerializeToString(), threads=1, device=buffers.device
        )
        self._sums = np.zeros((buffers.chunks, 1), np.float32)
        self._buffers = buffers  # The bindings hold bare pointers.
        chunks = {role: flat.reshape(buffers.chunks, -1) for role, flat in buffers.flat.items()}
        bindings = []
        for index in range(buffers.chunks):
            arrays = {role: rows[index] for role, rows in chunks.items()} | scalars
            bindings.append(binding := self._session.io_binding())
            for name in read:
                binding.bind_input(name, *buffers.binding_arguments(arrays[name]))
            for role in results:
                binding.bind_output(
                    f"new_{role}", *buffers.binding_arguments(arrays.get(role, self._sums[index]))
                )
        share = math.ceil(len(bindings) / (threads if buffers.device == "cpu" else 1))
        self._shares = [bindings[start : start + share] for start in range(0, len(bindings), share)]

    def __call__(self, **numbers: float) -> float:
        with np.errstate(over="ignore"):
            for name, scalar in self._numbers.items():
                scalar[()] = numbers[name]
        if self._buffers.device == "cpu":
            with ThreadPoolExecutor(len(self._shares)) as pool:
                list(pool.map(self._run, self._shares))
        else:
            self._run_on_device(*self._shares)
        return float(self._sums.sum(dtype=np.float64))

    def _run(self, bindings: Sequence[Any]) -> None:
        for binding in bindings:
            self._session.run_with_iobinding(binding)

    def _run_on_device(self, bindings: Sequence[Any]) -> None:
        with cuda.using("cuda"):
            for binding, (name, number) in itertools.product(bindings, self._numbers.items()):
                binding.bind_cpu_input(name, number)  # The device gets its copy as it is bound.
            self._run(bindings)

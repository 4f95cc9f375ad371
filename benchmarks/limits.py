"""What this machine can do at best, and so the least time that a translation could take."""

import math
import time
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from benchmarks.harness import THREADS
from mx2onnx.families.transformer.checkpoint import Settings
from mx2onnx.graph.builder import Builder
from mx2onnx.graph.passes.int8 import quantize_pairs
from mx2onnx.runtime.backend import open_graph

_WEIGHT_BYTES = {"float32": 4, "int8": 1}


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    products_per_second: dict[str, float]  # Multiply-adds, by precision.

    @classmethod
    def measure(cls) -> "Limits":
        """One row times a matrix far larger than the cache; many rows times one that fits it."""
        reads = 4 * _products_per_second(1, 1024, 65536, "float32")
        return cls(reads, {p: _products_per_second(2048, 1024, 1024, p) for p in _WEIGHT_BYTES})

    def least_seconds(
        self, settings: Settings, precision: str, batch: int, beam: int, length: int
    ) -> float:
        """Each pass must read its weights and multiply by them; the slower of the two counts."""
        once = each_step = 0
        for name, shape in settings.shapes().items():
            if name.endswith(".weight") and "_embed" not in name:
                on_source = (
                    name.startswith("encoder")
                    or "inter.proj_key" in name
                    or "inter.proj_value" in name
                )
                if on_source:
                    once += math.prod(shape)
                else:
                    each_step += math.prod(shape)

        def per_weight(rows: int) -> float:
            reading = _WEIGHT_BYTES[precision] / self.bytes_per_second
            return max(reading, rows / self.products_per_second[precision])

        steps = per_weight(batch) + (length - 1) * per_weight(batch * beam)
        return once * per_weight(batch * length) + each_step * steps


def _products_per_second(rows: int, inner: int, columns: int, precision: str) -> float:
    rng, g = np.random.default_rng(0), Builder()
    x, matrix = g.input("x", "float32", [rows, inner]), rng.random((inner, columns), np.float32)
    if precision == "int8":
        (y,) = g.contrib("DynamicQuantizeMatMul", x, *quantize_pairs(matrix))
    else:
        y = g.MatMul(x, g.weight("matrix", matrix))
    model = g.model({"y": g.declare(y, [rows, columns], "float32")})
    session = open_graph(ir.to_proto(model).SerializeToString(), threads=THREADS)
    inputs, best = {"x": rng.random((rows, inner), np.float32)}, math.inf
    for _ in range(20):
        start = time.perf_counter()
        session.run(None, inputs)
        best = min(best, time.perf_counter() - start)
    return rows * inner * columns / best

"""Dropout whose masks follow from a seed and the batch's number alone.

onnxruntime's own keeps its generator inside the session, so a resumed run could not repeat it.
Here a mask is made of rows that a hash picks from a table of random ones.
"""

import itertools

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.value import Value
from mx2onnx.training.autodiff.rules.common import product, reshaped
from mx2onnx.training.autodiff.tape import Tape

_ROWS, _WIDTH = 4096, 128
_PRIME = 2**30 - 35  # The square of a sum of two numbers below it fits int64.
_SITE_STRIDE = 663_608_943


def batch_key(seed: int, batch: int) -> Array:
    return np.random.default_rng([seed, batch]).integers(_PRIME, size=2)


class DropoutMasks:
    """Replaces the Dropout nodes of one graph. `rate` overrides theirs."""

    def __init__(self, rate: float | None) -> None:
        self.key: Value | None = None  # An input for `batch_key`, if anything drops out.
        self._rate = rate
        self._tables: dict[float, Value] = {}
        self._sites = itertools.count()

    def apply(self, g: Tape, node: ir.Node, x: Value) -> Value:
        if any(mask.uses() or mask.is_graph_output() for mask in node.outputs[1:]):
            raise InputError(f"{node.name} cannot be trained: the graph reads its dropout mask.")
        rate = _own_rate(node) if self._rate is None else self._rate
        if not rate:
            return x
        self.key = self.key or g.input(f"{g.prefix}/dropout_key", np.int64, [2])
        size = product(g.dims(x))
        rows = g.arange((size + (_WIDTH - 1)) // _WIDTH)
        site = next(self._sites) * _SITE_STRIDE % _PRIME
        for offset in (g.Gather(self.key, 0), g.Mod(g.Gather(self.key, 1) + site, _PRIME)):
            rows += offset
            rows = g.Mod(rows * rows, _PRIME)
        picked = g.Reshape(g.Gather(self._table(g, rate), g.Mod(rows, _ROWS)), [-1])
        return x * g.cast(reshaped(g, g.Slice(picked, [0], [size]), x), x.np_type)

    def _table(self, g: Tape, rate: float) -> Value:
        """Every column has the same number of zeros, so no place is dropped more often."""
        if rate not in self._tables:
            column = np.where(np.arange(_ROWS) < round(rate * _ROWS), 0, 1 / (1 - rate))
            table = np.tile(column.astype(np.float32)[:, None], _WIDTH)
            self._tables[rate] = g.constant(np.random.default_rng(0).permuted(table, axis=0))
        return self._tables[rate]


def _own_rate(node: ir.Node) -> float:
    ratio = node.inputs[1] if len(node.inputs) > 1 else None
    if ratio is None:
        return 0.5
    if ratio.const_value is None:
        raise InputError(
            f"{node.name} computes its dropout rate. Give one with {argument('dropout')}."
        )
    return float(ratio.const_value.numpy().item())

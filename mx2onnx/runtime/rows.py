"""Running a batch in parts, for a piece whose rows do not depend on each other."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, Piece, RowAxes, TensorSpec
from mx2onnx.bundle.family import find_family
from mx2onnx.runtime.backend import run_graph
from mx2onnx.runtime.plans import Plan

_BATCH = "batch"


def has_independent_rows(bundle: Bundle, piece: Piece) -> bool:
    """Whether the family guarantees it. An axis that is merely named batch does not."""
    family, specs = find_family(bundle), (*piece.inputs, *piece.outputs)
    return bool(family and family.independent_rows) and all(_BATCH in s.shape for s in specs)


def declared_row_axes(inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> RowAxes:
    """For rows that are known to be independent: the axes named "batch", or else the first."""
    sizes = [size for spec in inputs for size in spec.shape]
    dim = _BATCH if _BATCH in sizes or not sizes else sizes[0]
    given, made = (
        {spec.name: spec.shape.index(dim) for spec in side if dim in spec.shape}
        for side in (inputs, outputs)
    )
    return RowAxes(inputs=given, outputs=made)


def count_rows(specs: Sequence[TensorSpec], feeds: Mapping[str, Array]) -> int:
    """The size of the axis named "batch", or 1 if there is none."""
    sizes = (feeds[spec.name].shape[_axis(spec)] for spec in specs if _BATCH in spec.shape)
    return next(sizes, 1)


def take_rows(
    specs: Sequence[TensorSpec], feeds: Mapping[str, Array], rows: Array
) -> dict[str, Array]:
    return {spec.name: feeds[spec.name].take(rows, _axis(spec)) for spec in specs}


def run_in_parts(session: Any, piece: Piece, plan: Plan, feeds: Mapping[str, Array]) -> list[Array]:
    """At most `plan.batch_size` rows at a time on each of `plan.workers` threads."""
    rows = count_rows(piece.inputs, feeds)
    parts = min(rows, max(plan.workers, -(-rows // (plan.batch_size or max(rows, 1)))))
    if parts <= 1:
        return run_graph(session, feeds)

    def run(chosen: Array) -> list[Array]:
        return run_graph(session, take_rows(piece.inputs, feeds, chosen))

    with ThreadPoolExecutor(plan.workers) as pool:
        results = zip(*pool.map(run, np.array_split(np.arange(rows), parts)), strict=True)
    pairs = zip(piece.outputs, results, strict=True)
    return [np.concatenate(arrays, _axis(spec)) for spec, arrays in pairs]


def _axis(spec: TensorSpec) -> int:
    return spec.shape.index(_BATCH)

"""Finding a new bundle's independent rows, by running its graph on generated inputs."""

import functools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, RowAxes, TensorSpec
from mx2onnx.errors import InputError
from mx2onnx.graph.reader import load_graph
from mx2onnx.parity.inputs.from_graph import draws_random_numbers, generated_samples
from mx2onnx.parity.inputs.sizes import Sizes, choose_sizes, shapes_at
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.runtime.independence import Run, find_row_axes, rows_to_try

_MOST_ATTEMPTS = 12
_MOST_NODES, _MOST_BYTES = 20_000, 2**30  # Beyond these, loading a graph takes long by itself.


def find_bundle_row_axes(bundle: Bundle, name: str, examples: Mapping[str, int]) -> RowAxes | None:
    """The axes along which a batch may be split, or None to find them later on the user's data."""
    piece = bundle.piece(name)
    graph = load_graph(bundle.path(piece.file)).graph
    is_large = len(graph) > _MOST_NODES or bundle.manifest.weights_bytes > _MOST_BYTES
    if is_large or draws_random_numbers(graph):
        return None
    try:
        session = open_graph(bundle.path(piece.file))
    except InputError:  # Verification says why.
        return None

    run = functools.partial(run_graph, session)
    usual = _sizes_that_run(piece.inputs, examples, run)

    def inputs_at(sizes: Sizes) -> dict[str, Array] | None:
        shapes = shapes_at(piece.inputs, sizes)
        specs = [
            spec.model_copy(update={"shape": list(shapes[spec.name])}) for spec in piece.inputs
        ]
        return next((each.inputs for each in generated_samples(graph, specs, {}, session)), None)

    def sample(axes: Mapping[str, int], size: int | None, most: int) -> dict[str, Array] | None:
        if usual is None or size:
            return None if usual is None else inputs_at(usual)
        first = next(spec for spec in piece.inputs if spec.name in axes)
        word = str(first.shape[axes[first.name]])
        shapes = shapes_at(piece.inputs, usual | {word: 1})
        rows = rows_to_try(sum(math.prod(shapes[name]) for name in axes), most)
        return inputs_at(usual | {word: rows}) or (inputs_at(usual) if usual[word] > 1 else None)

    return find_row_axes(piece, run, sample)


def _sizes_that_run(
    specs: Sequence[TensorSpec], examples: Mapping[str, int], run: Run
) -> Sizes | None:
    """The first of the likeliest sizes that the graph runs at. Verification searches longer."""
    tried: list[Sizes] = []
    found: list[Sizes] = []

    def accepts(sizes: Sizes) -> bool:
        if not found and sizes not in tried:
            tried.append(sizes)
            shapes = shapes_at(specs, sizes)
            with suppress(InputError):
                run({spec.name: np.ones(shapes[spec.name], spec.dtype) for spec in specs})
                found.append(sizes)
        return bool(found) or len(tried) >= _MOST_ATTEMPTS

    choose_sizes(specs, examples, accepts)
    return found[0] if found else None

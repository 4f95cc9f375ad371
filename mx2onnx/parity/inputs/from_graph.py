"""Samples from an ONNX graph alone, for comparing other graphs with it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.bundle import TensorSpec
from mx2onnx.errors import InputError
from mx2onnx.graph.random_nodes import is_draw
from mx2onnx.parity.inputs.sizes import Sizes, choose_sizes, shapes_at
from mx2onnx.parity.inputs.values import LEAST_PIXEL_SCALE, Kind, Meaning, generate_inputs
from mx2onnx.parity.reference import Sample
from mx2onnx.runtime.backend import run_graph

_MOST_ATTEMPTS = 100
_VALUE_PRESERVING = ("Cast", "Clip", "Dropout", "Identity", "Reshape", "Transpose", "Unsqueeze")


def draws_random_numbers(graph: ir.Graph) -> bool:
    return any(is_draw(node.op_type) for node in graph.all_nodes())


def generated_samples(
    graph: ir.Graph, specs: Sequence[TensorSpec], examples: Mapping[str, int], session: Any
) -> list[Sample]:
    """Samples at two choices of sizes, and with every free size 1, where `session` runs them."""
    attempts = itertools.count()

    def attempt(sizes: Sizes) -> Sample | None:
        if next(attempts) >= _MOST_ATTEMPTS:
            return None
        rng, meanings = np.random.default_rng(0), _guess_meanings(graph, specs, sizes)
        for positive in (False, True):  # For a graph that takes a logarithm or a root.
            inputs = generate_inputs(rng, specs, sizes, meanings, positive=positive)
            try:
                sample = Sample(str(sizes), inputs, run_graph(session, inputs))
            except InputError:
                return None
            if _has_numbers(sample):
                break
        return sample

    chosen = choose_sizes(specs, examples, lambda sizes: bool(attempt(sizes)))
    attempts = itertools.count()
    ones = [dict.fromkeys(sizes, 1) for sizes in chosen[:1] if sizes]
    found = filter(None, map(attempt, [*chosen, *ones]))
    return list(filter(_has_numbers, found))


def _has_numbers(sample: Sample) -> bool:
    return any(np.isfinite(array).any() for array in sample.known_outputs)


def _guess_meanings(
    graph: ir.Graph, specs: Sequence[TensorSpec], sizes: Sizes
) -> dict[str, list[Meaning]]:
    shapes, meanings = shapes_at(specs, sizes), {}
    for spec, value in zip(specs, graph.inputs, strict=True):
        shape, reads = shapes[spec.name], list(_readers(value))
        sequences = [shapes[other.name] for other in specs if _is_batch_of(other, spec)]
        if rows := _table_rows(reads):
            meanings[spec.name] = [Meaning(Kind.IDS, rows)]
        elif sequences:
            longest = sequences[0][sequences[0][0] == shape[0]]
            meanings[spec.name] = [Meaning(Kind.LENGTHS_FROM_0, longest)]
        elif len(shape) > 2 and (spec.dtype == "uint8" or _scales_pixels(reads)):
            meanings[spec.name] = [Meaning(Kind.PIXELS)]
        elif _is_integral(spec, reads):
            meanings[spec.name] = [Meaning(Kind.IDS, min(sizes.values(), default=2))]
        elif "mask" in spec.name and len(shape) == 2:
            meanings[spec.name] = [Meaning(Kind.MASK)]
    return meanings


def _is_batch_of(sequences: TensorSpec, lengths: TensorSpec) -> bool:
    """Whether `lengths` has one number for each of the sequences, batch first or time first."""
    is_vector = len(lengths.shape) == 1 and len(sequences.shape) > 1
    return is_vector and lengths.shape[0] in sequences.shape[:2]


def _readers(value: ir.Value) -> Iterator[tuple[ir.Node, int]]:
    """The nodes that `value` reaches unchanged, each with the position of that input."""
    for node, index in value.uses():
        yield node, index
        if node.op_type in _VALUE_PRESERVING and index == 0:
            yield from _readers(node.outputs[0])


def _table_rows(reads: Sequence[tuple[ir.Node, int]]) -> int | None:
    """The number of rows of the embedding that these ids index, if there is one."""
    for node, index in reads:
        table = node.inputs[0] if (node.op_type, index) == ("Gather", 1) else None
        if table is not None and table.const_value is not None:
            return int(table.const_value.shape.numpy()[node.attributes.get_int("axis", 0)])
    return None


def _scales_pixels(reads: Sequence[tuple[ir.Node, int]]) -> bool:
    others = (node.inputs[1] for node, i in reads if node.op_type in ("Sub", "Div") and i == 0)
    tensors = (ir.convenience.get_const_tensor(value) for value in others if value is not None)
    return any(t is not None and t.size and t.numpy().min() >= LEAST_PIXEL_SCALE for t in tensors)


def _is_integral(spec: TensorSpec, reads: Sequence[tuple[ir.Node, int]]) -> bool:
    casts = (node.attributes.get_int("to", 0) for node, _ in reads if node.op_type == "Cast")
    return np.dtype(spec.dtype).kind != "f" or any(ir.DataType(to).is_integer() for to in casts)

"""Comparing an exported piece with the bundle's own graph."""

import itertools
import zlib
from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.passes.qdq import after_ranking
from mx2onnx.graph.random_nodes import random_nodes
from mx2onnx.graph.reader import spec_of
from mx2onnx.graph.writer import write_graphs
from mx2onnx.parity.detections import in_order_of
from mx2onnx.parity.inputs.from_graph import generated_samples
from mx2onnx.parity.rounding import is_rounding
from mx2onnx.parity.sensitivity import NoisyGraph
from mx2onnx.parity.tolerance import MAX_FLOAT16_ERROR, Agreement, Tolerance
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.runtime.dataset import Data

Results = list[list[Array]]  # The outputs for each sample.


class Baseline:
    """The results of the unrewritten graph, on the user's inputs and on generated ones."""

    def __init__(
        self, model: ir.Model, folder: Path, examples: Mapping[str, int], data: Data | None
    ) -> None:
        """`folder` is for scratch files."""
        self._folder, self._serial = folder, itertools.count()
        self._path = self.save(model)
        graph, ranked = model.graph, after_ranking(model.graph)
        self._names = [str(value.name) for value in graph.outputs]
        self._unranked = [i for i, v in enumerate(graph.outputs) if v.producer() not in ranked]
        self._tolerance = Tolerance("float16" if _has_float16(graph) else None)
        specs = list(map(spec_of, graph.inputs))
        generated = generated_samples(graph, specs, examples, open_graph(self._path))
        given = data.trials() if data else []
        self._samples = given + [sample.inputs for sample in generated]
        if not any(isinstance(size, str | None) for spec in specs for size in spec.shape):
            del self._samples[len(given) + 1 :]  # The others would be the same.
        self._given = len(given)
        if not self._samples:
            raise InputError(
                f"the graph runs on no generated inputs of {' '.join(map(str, specs))}. "
                f"Check those sizes, or give inputs of your own with {argument('data')}."
            )
        self._expected = self.run(self._path)

    def save(self, model: ir.Model) -> Path:
        path = self._folder / f"{next(self._serial)}.onnx"
        write_graphs(self._folder, {path.name: model.clone()}, f"{path.stem}.bin")
        return path

    def run(self, path: Path) -> Results:
        """In a new session, so that seeded draws begin afresh."""
        session = open_graph(path)
        return [run_graph(session, inputs) for inputs in self._samples]

    def compare(self, path: Path, precision: str) -> Agreement:
        try:
            results = self.run(path)
        except InputError as error:
            return Agreement({}, str(error).splitlines()[0])
        return (
            self._compare_exactly(results)
            if precision == "float32"
            else self._compare_roughly(results, precision)
        )

    def _compare_exactly(self, results: Results) -> Agreement:
        tolerance, expected = self._tolerance, self._expected
        if len(self._unranked) < len(self._names):
            results = list(map(in_order_of, results, expected, itertools.repeat(tolerance)))
        agreement = tolerance.agreement(self._names, results, expected)
        if agreement.problem:
            shaken = NoisyGraph(self._path, "cpu", rounding=True)
            draws = map(shaken.draws, self._samples)
            if all(map(is_rounding, results, expected, draws, itertools.repeat(tolerance))):
                return Agreement(agreement.errors, None)
        return agreement

    def _compare_roughly(self, results: Results, precision: str) -> Agreement:
        """The error depends on the inputs, so only the user's are compared if there are any."""
        got, want = (
            [[outputs[i] for i in self._unranked] for outputs in side[: self._given or None]]
            for side in (results, self._expected)
        )
        names = [self._names[index] for index in self._unranked]
        errors, problem = Tolerance("int8").agreement(names, got, want)
        for name, error in errors.items() if precision == "float16" else ():
            if not error <= MAX_FLOAT16_ERROR:
                problem = f"{name} is off by {error:.1%}, over {MAX_FLOAT16_ERROR:.0%}"
        return Agreement(errors, problem)


def _has_float16(graph: ir.Graph) -> bool:
    casts = (node.attributes.get_int("to") for node in graph.all_nodes() if node.op_type == "Cast")
    values = (*graph.inputs, *graph.initializers.values())
    return ir.DataType.FLOAT16 in (*casts, *(value.dtype for value in values))


def seed_draws(graph: ir.Graph) -> None:
    """Seed each random node by its name, so that a rewritten copy draws the same numbers."""
    for node in random_nodes(graph):
        node.attributes.add(ir.AttrFloat32("seed", zlib.crc32(str(node.name).encode()) % 2**24))

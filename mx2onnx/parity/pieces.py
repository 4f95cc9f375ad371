"""Comparing one piece: its outputs, then its nodes, and then judging what differed."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Piece
from mx2onnx.errors import InputError, NoReferenceError, first_few, plural
from mx2onnx.graph.reader import load_graph
from mx2onnx.parity.advice import Advice
from mx2onnx.parity.compare import Difference, is_varied
from mx2onnx.parity.detections import in_order_of
from mx2onnx.parity.layers.comparison import LayerComparison, SampleWalk
from mx2onnx.parity.layers.report import LayersReport
from mx2onnx.parity.reference import Reference, Sample
from mx2onnx.parity.report import PieceReport
from mx2onnx.parity.rounding import is_rounding
from mx2onnx.parity.sensitivity import NoisyGraph, undetectable_nodes
from mx2onnx.parity.tolerance import Tolerance, known_values, relative_error
from mx2onnx.runtime.backend import runtime_errors

_SAMPLES_FOR_NODES = 2
_SAMPLES_KEPT = 4  # To look for blind spots.
# A run is an example of mere rounding only if no node used more than this of its tolerance.
_MAX_ROUNDING_SHARE = 0.25
# Unless the nodes were compared too, more rounding than this could hide a fault.
_SMALL_ERROR, _FEW_VALUES = 0.01, 0.05


@dataclass
class _Mismatch:
    sample: Sample
    results: list[Array]
    walk: SampleWalk | None = None


class PieceComparison:
    """Fills in `report` for one piece.

    Call `compare_outputs`, then `compare_nodes` or `find_blind_spots`, and then `conclude`.
    """

    def __init__(
        self, name: str, piece: Piece, graph: Path | None, tolerance: Tolerance, device: str
    ) -> None:
        self.report = PieceReport(name)
        self._piece, self._graph, self._tolerance, self._device = piece, graph, tolerance, device
        self._names = [spec.name for spec in piece.outputs]
        self._samples: list[Sample] = []
        self._mismatches: list[_Mismatch] = []
        self._differences: list[tuple[str, Difference]] = []  # By case.
        self._faults: list[str] = []
        self._has_while_loop = False

    def compare_outputs(self, session: Any, samples: Iterable[Sample]) -> None:
        """Check the names first, then types and shapes, then values."""
        report, informative = self.report, set()
        inputs = [spec.name for spec in session.get_inputs()]
        outputs = [spec.name for spec in session.get_outputs()]
        for sample in samples:
            if problem := _name_problem(self._piece, inputs, outputs, sample):
                report.problems.append(problem)
                break
            self._keep_sample(sample)
            try:
                results = session.run(None, sample.inputs)
            except runtime_errors() as error:
                report.fail(sample.name, f"does not run: {' '.join(str(error).split())}")
                continue
            if self._record_differences(sample, results):
                self._mismatches.append(_Mismatch(sample, results))
            pairs = zip(outputs, sample.outputs, strict=True)
            informative |= {
                name for name, y in pairs if name in informative or y is None or _is_informative(y)
            }
            if sample.permute:
                _refute_other_orders(report, session, sample, self._tolerance)
        report.uninformative = [
            name for name in outputs if report.cases and name not in informative
        ]

    def compare_nodes(
        self, reference: Reference, wrong_weights: Mapping[str, str], is_real: bool
    ) -> bool:
        """Returns whether they could be compared. It starts with the smallest case that differs."""
        report, self._faults = self.report, list(wrong_weights.values())
        if self._graph is None or self._piece.mxnet_order is None:
            report.layers = LayersReport(has_symbol=False)
            return False
        report.layers = LayersReport(unavailable="there are no inputs to compare on")
        differing = sorted(self._mismatches, key=lambda each: _input_size(each.sample))
        others = [s for s in self._samples if all(m.sample is not s for m in differing)]
        samples = [*(each.sample for each in differing), *others][
            : max(len(differing), _SAMPLES_FOR_NODES)
        ]
        walks: list[SampleWalk] = []
        try:
            internals = reference.internals(report.name)
            comparison = LayerComparison(
                self._graph, internals, self._tolerance, wrong_weights, self._device
            )
            for sample in samples:
                walks.append(comparison.compare(sample, is_real=is_real))
                if walks[-1].report.faults:
                    break
        except NoReferenceError as error:
            report.layers = LayersReport(unavailable=error.args[0].rstrip("."))
            return False
        for mismatch, walk in zip(differing, walks, strict=False):
            mismatch.walk = walk
        if walks:
            report.layers = layers = walks[-1 if walks[-1].report.faults else 0].report
            found = (layer for layer in layers.faults if layer.fault != "weight")
            self._faults += [f"{layers.case}: {layer.name}: {layer.detail}" for layer in found]
            report.nodes, self._has_while_loop = comparison.coverage(), comparison.has_while_loop
        return bool(walks)

    def find_blind_spots(self, advice: Advice, *, is_generated: bool) -> None:
        """Add a gap if an error at some node would not show in the outputs."""
        report = self.report
        if self._graph is None or report.problems or not report.worst_case:
            return
        compared = [i for i, name in enumerate(self._names) if name not in report.not_compared]
        cases = [sample.inputs for sample in sorted(self._samples, key=_input_size)]
        # A family's cases for its own graph reach every node. Small weights may still damp an
        # error, as in an attention that is nearly uniform, so a larger error is tried too.
        multiples = (1, 100) if is_generated and self._piece.mxnet_order is None else (1,)
        unseen = undetectable_nodes(
            self._graph, cases, compared, self._tolerance, self._device, multiples
        )
        if unseen:
            report.add_gap(
                f"on these inputs the outputs say nothing of {plural(len(unseen), 'ONNX node')}, "
                f"{first_few(unseen)}: an error there would not show.",
                advice,
            )
        if report.not_compared:
            report.add_gap(f"{first_few(report.not_compared)} could not be compared.", advice)

    def conclude(self, *, was_proved: bool = False) -> None:
        """Report each mismatch as rounding or as a fault.

        `was_proved` says that this same graph has passed node by node before.
        """
        report, noise = self.report, None
        for mismatch in self._mismatches:
            sample, walk = mismatch.sample, mismatch.walk
            if not (report.problems or self._faults) and self._graph is not None:
                if walk and walk.met_nan:
                    report.undefined.append(sample.name)
                    continue
                noise = noise or _RoundingNoise(self._graph, self._device)
                if self._explain_by_rounding(
                    mismatch, noise, is_proved=was_proved or walk is not None
                ):
                    continue
            for name, got, want in zip(self._names, mismatch.results, sample.outputs, strict=True):
                if want is not None and (problem := self._tolerance.difference(got, want).problem):
                    report.fail(sample.name, f"{name} {problem}")
        if report.undefined:  # Their outputs were not judged, so they have no error to show.
            report.worst, report.worst_case = Difference(), None
            for case, difference in self._differences:
                if case not in report.undefined:
                    report.record(case, difference)
        if report.layers:
            report.layers.outputs_agree = not self._mismatches
            report.layers.is_rounding = not report.problems
        report.problems += self._faults

    def _keep_sample(self, sample: Sample) -> None:
        self.report.cases.append(sample.name)
        shapes = tuple(array.shape for array in sample.inputs.values())
        # Keep the first few, which are ordinary, and the last, which is the most demanding.
        self._samples[_SAMPLES_KEPT - 1 :] = [sample]
        for spec, shape in zip(self._piece.inputs, shapes, strict=True):
            for word, size in zip(spec.shape, shape, strict=False):
                if isinstance(word, str):
                    self.report.sizes[word] = sorted({*self.report.sizes.get(word, ()), size})

    def _record_differences(self, sample: Sample, results: Sequence[Array]) -> bool:
        """Returns whether any output differs."""
        differs = False
        for name, got, want in zip(self._names, results, sample.outputs, strict=True):
            if want is not None:
                self.report.record(sample.name, difference := self._tolerance.difference(got, want))
                self._differences.append((sample.name, difference))
                differs |= difference.problem is not None
            elif name not in self.report.not_compared:
                self.report.not_compared.append(name)
        return differs

    def _explain_by_rounding(
        self, mismatch: _Mismatch, noise: "_RoundingNoise", *, is_proved: bool
    ) -> bool:
        """If rounding alone explains the mismatch, note that in the report and return True."""
        sample, walk, tolerance = mismatch.sample, mismatch.walk, self._tolerance
        want = sample.outputs
        if walk and walk.mxnet_outputs and self._has_while_loop:  # Without MXNet's stale rows.
            want = [y if y is None else z for y, z in zip(want, walk.mxnet_outputs, strict=True)]

        def ordered(got: Sequence[Array], want: Sequence[Array | None]) -> Sequence[Array]:
            return in_order_of(got, want, tolerance) if noise.has_ranking else got

        got = ordered(mismatch.results, want)
        examples = []
        if walk and walk.mxnet_outputs and walk.worst_share < _MAX_ROUNDING_SHARE:
            examples = [(walk.onnx_outputs, walk.mxnet_outputs)]
        draws = itertools.chain(examples, noise.draws(sample.inputs))
        pairs = ((ordered(moved, still), still) for moved, still in draws)
        # Nothing beyond a tolerance that the user chose is put down to rounding.
        if not is_rounding(got, want, pairs if tolerance.rtol is None else (), tolerance):
            return False
        found, is_large = [], False
        for name, mine, theirs in zip(self._names, got, want, strict=True):
            if theirs is not None and tolerance.difference(mine, theirs).problem:
                words, is_small = _describe_difference(*known_values(mine, theirs), tolerance)
                found.append(f"{name} {words}")
                is_large |= not is_small
        said = "; ".join(found) or "the same rows came out, some in another order or unwritten"
        self.report.rounding.append(f"{sample.name}: {said}.")
        if is_large and not is_proved:
            self.report.gaps.append(
                f'on "{sample.name}", rounding moves the outputs so far that it may hide a fault. '
                "Only a comparison with live MXNet, node by node, can prove this graph."
            )
        return True


class _RoundingNoise:
    """Runs the graph with simulated rounding. Opened on first use, since few mismatches need it."""

    def __init__(self, graph: Path, device: str) -> None:
        self._graph, self._device = graph, device
        self._noisy: NoisyGraph | None = None
        ops = {node.op_type for node in load_graph(graph).graph.all_nodes()}
        self.has_ranking = bool(ops & {"TopK", "NonMaxSuppression"})

    def draws(self, inputs: Mapping[str, Array]) -> Iterator[tuple[list[Array], list[Array]]]:
        try:
            self._noisy = self._noisy or NoisyGraph(self._graph, self._device, rounding=True)
            yield from self._noisy.draws(inputs)
        except InputError:
            return


def _describe_difference(got: Array, want: Array, tolerance: Tolerance) -> tuple[str, bool]:
    """How far two results are apart in words, and whether the difference is small."""
    if got.shape != want.shape:
        return f"has the shape {list(got.shape)}, where the reference has {list(want.shape)}", False
    count = int((tolerance.shares(got, want) > 1).sum())
    largest = np.nanmax(np.abs(got.astype(np.float64) - want))
    words = f"differs in {count:,} of {plural(want.size, 'value')}, by up to {largest:.2g}"
    return words, count <= _FEW_VALUES * want.size or relative_error([(got, want)]) < _SMALL_ERROR


def _is_informative(output: Array) -> bool:
    """False if the output is constant, has no finite value, or is the same in every row."""
    output = known_values(np.asarray(output), output)[1]
    has_same_rows = output.ndim > 1 and len(output) > 1 and (output[0] == output[1:]).all()
    return bool(
        np.isfinite(output).all() if output.size == 1 else is_varied(output) and not has_same_rows
    )


def _input_size(sample: Sample) -> int:
    return sum(array.size for array in sample.inputs.values())


def _name_problem(
    piece: Piece, inputs: Sequence[str], outputs: Sequence[str], sample: Sample
) -> str | None:
    for kind, found, wanted, authority in (
        ("inputs", inputs, list(sample.inputs), "the Python call"),
        ("inputs", inputs, [spec.name for spec in piece.inputs], "the manifest"),
        ("outputs", outputs, [spec.name for spec in piece.outputs], "the manifest"),
    ):
        if found != wanted:
            return f"its {kind} are ({', '.join(found)}), but {authority} has ({', '.join(wanted)})"
    if len(outputs) != len(sample.outputs):
        return f"it has {len(outputs)} outputs, but MXNet gives {len(sample.outputs)}"
    return None


def _refute_other_orders(
    report: PieceReport, session: Any, sample: Sample, tolerance: Tolerance
) -> None:
    """Feed the inputs by position in every other order. Each must fail or disagree."""
    names = list(sample.inputs)
    for order in itertools.islice(itertools.permutations(names), 1, None):
        feeds = {name: sample.inputs[other] for name, other in zip(names, order, strict=True)}
        try:
            pairs = zip(session.run(None, feeds), sample.outputs, strict=True)
            agrees = not any(
                tolerance.difference(got, want).problem for got, want in pairs if want is not None
            )
        except runtime_errors():
            agrees = False
        if agrees:
            report.problems.append(f"the input order ({', '.join(order)}) agrees with MXNet")
        else:
            report.orders_refuted += 1

"""Going through a graph node by node. MXNet runs one node at a time, on its own earlier results."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.errors import NoReferenceError
from mx2onnx.gluon.internals import Internals
from mx2onnx.graph.random_nodes import is_draw
from mx2onnx.graph.reader import load_graph
from mx2onnx.ops.fragments import dependents, draws, fragment, is_random, is_sized_by_values
from mx2onnx.ops.registry import inputs_read, parsed_attributes
from mx2onnx.ops.tails import plain_kernels
from mx2onnx.ops.translate import operator_nodes
from mx2onnx.parity.advice import Advice, give_real_inputs
from mx2onnx.parity.compare import Difference
from mx2onnx.parity.layers import subgraphs
from mx2onnx.parity.layers.check_layer import LayerCheck, Outcome, Trial
from mx2onnx.parity.layers.regions import Layer, LayeredGraph, split_into_layers
from mx2onnx.parity.layers.report import Cause, Coverage, LayerResult, LayersReport, Untested
from mx2onnx.parity.layers.run_layer import Feeds, MxnetSide, OnnxSide, Tensors, Weight
from mx2onnx.parity.reference import Sample
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.progress import track
from mx2onnx.source.symbol import Node, Port

_PLAIN_KERNEL_ERROR = 3e-7  # See ops/tails.py.


class _Reason(NamedTuple):
    text: str
    advice: Advice | None = None


@dataclass
class SampleWalk:
    """What the comparison of every layer found for one sample."""

    report: LayersReport
    sample: Sample
    is_real: bool  # Whether these are the user's inputs.
    mxnet_outputs: list[Array] = field(default_factory=list)
    onnx_outputs: list[Array] = field(default_factory=list)  # Of its layers, run in a chain.
    worst_share: float = 0.0  # The largest share of its tolerance that an agreeing node used.
    met_nan: bool = False  # Whether a layer differed on inputs that hold a NaN.


class LayerComparison:
    def __init__(
        self,
        graph: Path,
        internals: Internals,
        tolerance: Tolerance,
        wrong_weights: Mapping[str, str],
        device: str = "cpu",
    ) -> None:
        model = load_graph(graph)
        self._layered = split_into_layers(model, internals.symbol)
        self._mxnet, self._onnx = MxnetSide(internals), OnnxSide(model, device)
        self._tolerance, self._wrong_weights = tolerance, wrong_weights
        self._name = graph.stem
        self._probed: dict[object, list[Trial]] = {}  # What the probes showed, by signature.
        self._tested: set[Layer] = set()
        self._reasons: dict[Node, _Reason] = {}  # Why a node is not tested.

    @property
    def has_while_loop(self) -> bool:
        return any(map(subgraphs.is_while, operator_nodes(self._layered.symbol)))

    def compare(self, sample: Sample, *, is_real: bool = False) -> SampleWalk:
        layered = self._layered
        walk = SampleWalk(LayersReport(sample.name), sample, is_real)
        walk.report.unneeded = [node.name for node in layered.ports if node not in layered.layers]
        variables = layered.symbol.variables()
        tensors: Tensors = {Port(v): sample.inputs.get(v.name, Weight(v.name)) for v in variables}
        self._mxnet.call("seed", 0)
        chain = self._walk(
            layered, tensors, [v for v in variables if v.name in sample.inputs], walk
        )
        heads = layered.symbol.heads
        if all(head in tensors for head in heads):
            walk.mxnet_outputs = [self._mxnet.array(tensors[head]) for head in heads]
            values = map(layered.values.get, heads)
            pairs = zip(values, walk.mxnet_outputs, strict=True)
            walk.onnx_outputs = [chain.get(value, same) if value else same for value, same in pairs]
        return walk

    def coverage(self) -> Coverage:
        """Which nodes were tested, over all the samples so far."""
        nodes = list(operator_nodes(self._layered.symbol))
        reached, failing = set[Node](), dict[Node, _Reason]()
        for layer in _all_layers(self._layered):
            # A subgraph that has no layers of its own was tested as a part of its node.
            whole = [n for n in layer.nodes if n is not layer.node or not layer.bodies]
            inside = [each for n in whole for s in n.subgraphs for each in operator_nodes(s)]
            reached.update(layer.nodes, inside)
            if layer not in self._tested:
                reason = self._reasons.get(
                    layer.node, _Reason("MXNet could not compute its inputs")
                )
                failing |= dict.fromkeys([*layer.nodes, *inside], reason)
        unlinked = _Reason("no value of the graph is its own")
        failing |= {node: unlinked for node in nodes if node not in reached}
        untested = [Untested(node.name, node.op, *reason) for node, reason in failing.items()]
        return Coverage(len({*nodes, *failing}), untested)

    def _walk(
        self, layered: LayeredGraph, tensors: Tensors, inputs: Collection[Node], walk: SampleWalk
    ) -> Feeds:
        """Compare each layer. MXNet's outputs end up in `tensors`, and the graph's are returned."""
        symbol, is_top = layered.symbol, layered is self._layered
        varying = dependents(symbol, lambda node: node in inputs or draws(node))
        plain = plain_kernels(symbol)
        unsized = dependents(symbol, is_sized_by_values)
        needs = {node: _needs(node, layered.layers.get(node)) for node in layered.ports}
        uses = Counter([*symbol.heads, *(port for ports in needs.values() for port in ports)])
        shared = Counter(n for layer in layered.layers.values() for n in layer.onnx_nodes)
        chain: Feeds = {}
        nodes = track(layered.ports, "node", label=self._name) if is_top else layered.ports
        for node in nodes:
            layer = layered.layers.get(node)
            if all(port in tensors for port in needs[node]):
                try:
                    wanted = self._compute_in_mxnet(node, layered, tensors, walk)
                    tensors |= wanted
                    if layer:
                        real = {
                            port: tensors[port] for port in needs[node] if port.node is not node
                        }
                        floor = _PLAIN_KERNEL_ERROR if node in plain else 0.0
                        tolerance = self._tolerance_of(real, wanted, floor)
                        probed = [port for port in real if port.node in varying]
                        sides = self._mxnet, self._onnx
                        check = LayerCheck(
                            layer, *sides, real, wanted, probed, tolerance, node in unsized
                        )
                        result = self._compare_layer(layer, check, chain, walk)
                        walk.report.layers.append(_check_own_draws(result, layer, shared))
                        self._walk_bodies(layer, real, varying, walk)
                except NoReferenceError as error:
                    cause = error.args[0].rstrip(".")
                    self._reasons[node] = _Reason(f"MXNet cannot run it alone: {cause}")
            for port in needs[node]:
                uses[port] -= 1
                if not uses[port]:
                    tensors.pop(port, None)
                    # A node that passes its input on shares that value.
                    value = layered.values.get(port)
                    if value is not None and not (layer and value in layer.results.values()):
                        chain.pop(value, None)
        return chain

    def _compute_in_mxnet(
        self, node: Node, layered: LayeredGraph, tensors: Tensors, walk: SampleWalk
    ) -> dict[Port, Array]:
        ports, symbol = layered.ports[node], layered.symbol
        shape = (parsed_attributes(node) or {}).get("shape") if not node.inputs else None
        try:
            if shape is not None and not symbol.numpy_shapes and 0 in shape:
                raise NoReferenceError("it leaves a size for its readers to settle")
            part, inputs = self._mxnet.part(ports, {p: tensors[p] for p in inputs_read(node)})
            outputs = subgraphs.with_unwritten_rows_zeroed(
                part, lambda s: self._mxnet.run(s, inputs)
            )
        except NoReferenceError:
            # Some nodes need a sparse or a writable input, so they run inside the whole symbol.
            if layered is not self._layered or node in dependents(symbol, draws):
                raise
            outputs = self._mxnet.run(fragment(symbol, [*ports, *symbol.heads]), walk.sample.inputs)
        return dict(zip(ports, outputs, strict=False))

    def _tolerance_of(self, real: Tensors, wanted: Mapping[Port, Array], floor: float) -> Tolerance:
        """A layer gets float16's tolerance only if one of its own tensors is float16."""
        arrays = (
            each for each in (*real.values(), *wanted.values()) if isinstance(each, np.ndarray)
        )
        precision = self._tolerance.precision
        if precision == "float16" and all(array.dtype != np.float16 for array in arrays):
            precision = "float32"
        return replace(self._tolerance, precision=precision, inner=True, min_atol=floor)

    def _compare_layer(
        self, layer: Layer, check: LayerCheck, chain: Feeds, walk: SampleWalk
    ) -> LayerResult:
        """Run the layer's trials, and add its results to `chain`."""
        signature = check.signature()
        if check.is_random:  # Its trials are slow, and the later layers get MXNet's draws.
            walk.report.random.append(layer.node.name)
        if check.is_random and signature in self._probed:
            real = Trial(Outcome.UNINFORMATIVE, Difference(), {})
        else:
            real = check.on_real()
        if real.outcome is Outcome.UNDEFINED and walk.is_real:
            real = replace(real, outcome=Outcome.DIFFERS)
        walk.met_nan |= real.outcome is Outcome.UNDEFINED
        if real.outcome in (Outcome.AGREES, Outcome.UNINFORMATIVE):
            walk.worst_share = max(walk.worst_share, real.difference.share)
        results, chained = real.results, real.difference
        if draws(layer.node):
            results = {}
        elif carried := {value: chain[value] for value in layer.reads if value in chain}:
            results, chained = check.on_earlier_results(carried)
        chain.update({layer.results[port]: array for port, array in results.items()})
        trials = [real]
        if real.outcome is not Outcome.DIFFERS:
            if signature not in self._probed:
                probed = list(_until_one_differs(check.on_probes()))
                if check.is_random:
                    probed.insert(0, real)
                self._probed[signature] = [replace(trial, results={}) for trial in probed]
            trials += self._probed[signature]
        self._update_coverage(layer, check, trials)
        fault, detail = self._diagnose(layer, check, trials[-1]) or (None, None)
        names = [f"{node.name or 'unnamed'} ({node.op_type})" for node in layer.onnx_nodes]
        node, alone = layer.node, trials[-1].difference if fault else real.difference
        return LayerResult(node.name, layer.op, node.attrs, names, alone, chained, fault, detail)

    def _update_coverage(self, layer: Layer, check: LayerCheck, trials: list[Trial]) -> None:
        outcomes = {trial.outcome for trial in trials}
        is_merged = len(layer.nodes) > 1 or (layer.node.subgraphs and not layer.bodies)
        if layer in self._tested or Outcome.DIFFERS in outcomes:
            self._tested.add(layer)
        elif Outcome.AGREES not in outcomes:
            cause = (
                "gave no number"
                if outcomes == {Outcome.UNINFORMATIVE}
                else "was too sensitive to judge"
            )
            self._reasons[layer.node] = _Reason(
                f"it {cause} on any input that was tried", give_real_inputs()
            )
        elif is_merged and (unseen := check.undetectable()):
            self._reasons[layer.node] = _Reason(
                f"it could be tested only along with other nodes, which hide {unseen[0]}",
                Advice("Convert the model again."),
            )
        else:
            self._tested.add(layer)

    def _diagnose(self, layer: Layer, check: LayerCheck, last: Trial) -> tuple[Cause, str] | None:
        for value in layer.reads:
            if problem := self._wrong_weights.get(str(value.name)):
                return "weight", problem
        if last.outcome is not Outcome.DIFFERS:
            return None
        wiring = None
        if layer.miswired:
            expected = ", ".join(port.node.name for port in inputs_read(layer.node)) or "nothing"
            wiring = f"it reads {layer.miswired[0].name}, where MXNet's node reads {expected}"
        elif not last.inputs and not check.is_random:
            wiring = check.swapped_inputs()
        found = (
            f"{f'on {last.inputs}, ' if last.inputs else ''}its output {last.difference.problem}"
        )
        return ("wiring", f"{wiring}, and {found}") if wiring else ("translation", found)

    def _walk_bodies(
        self, layer: Layer, real: Tensors, varying: Collection[Node], walk: SampleWalk
    ) -> None:
        """Compare every subgraph as in its first step, whether or not these inputs reach it."""
        place = len(walk.report.layers) - 1
        for number, body in layer.bodies:
            tensors: Tensors = {}
            changing = []
            sources = subgraphs.sources(layer.node, number)
            for variable, source in zip(body.symbol.variables(), sources, strict=True):
                tensor = real[source.port]
                if source.is_sequence:
                    if not len(sequence := self._mxnet.array(tensor)):
                        raise NoReferenceError("it has no steps")
                    scalars = sequence.ndim == 1 and not body.symbol.numpy_shapes
                    tensor = sequence[:1] if scalars else sequence[0, ...]
                tensors[Port(variable)] = tensor
                if source.changes or source.port.node in varying:
                    changing.append(variable)
            self._walk(body, tensors, changing, walk)
        walk.report.layers.append(walk.report.layers.pop(place))  # After the nodes that it holds.


def _needs(node: Node, layer: Layer | None) -> list[Port]:
    more = [*layer.leaves, *layer.reads.values()] if layer else []
    return list(dict.fromkeys([*inputs_read(node), *more]))


def _all_layers(layered: LayeredGraph) -> Iterator[Layer]:
    for layer in layered.layers.values():
        yield layer
        for _, body in layer.bodies:
            yield from _all_layers(body)


def _until_one_differs(trials: Iterator[Trial]) -> Iterator[Trial]:
    for trial in trials:
        yield trial
        if trial.outcome is Outcome.DIFFERS:
            return


def _check_own_draws(result: LayerResult, layer: Layer, owners: Counter[ir.Node]) -> LayerResult:
    """Fail a random node that shares its draws with another. Each would look right alone."""
    shared = (node for node in layer.onnx_nodes if is_draw(node.op_type) and owners[node] > 1)
    if is_random(layer.node) and not result.fault and (node := next(shared, None)):
        return replace(result, fault="wiring", detail=f"another node takes {node.name}'s draws too")
    return result

"""Testing one layer: on MXNet's own tensors, and on probes."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, NoReferenceError
from mx2onnx.ops.fragments import draws, is_random
from mx2onnx.ops.registry import is_one_of
from mx2onnx.parity.compare import Difference, is_varied
from mx2onnx.parity.layers import subgraphs
from mx2onnx.parity.layers.distribution import distribution_problem, runs_for
from mx2onnx.parity.layers.probes import (
    RANKING,
    can_draw_from,
    index_meanings,
    jittered,
    numbers_in,
    probes,
)
from mx2onnx.parity.layers.regions import Layer
from mx2onnx.parity.layers.run_layer import (
    Feeds,
    MxnetSide,
    NotComputedError,
    OnnxSide,
    Tensors,
    Weight,
)
from mx2onnx.parity.layers.subgraphs import Forcing
from mx2onnx.parity.rounding import is_rounding
from mx2onnx.parity.sensitivity import DRAWS, ROUNDING, undetectable_nodes
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.source.symbol import Port
from mx2onnx.source.symbol_json import symbol_json

_VALUES_DRAWN = 1_000_000  # In a random node's first trial. Its others get a tenth.
_SWAPS_TRIED = 10  # Every pair of five inputs; a Concat may have hundreds.


class Outcome(Enum):
    AGREES = auto()
    UNINFORMATIVE = auto()  # It agrees, but the output is so plain that a wrong node could too.
    UNDECIDED = auto()  # It differs, by no more than MXNet's own rounding could make it.
    UNDEFINED = auto()  # It differs on inputs that hold a NaN.
    DIFFERS = auto()


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    difference: Difference
    results: Mapping[Port, Array]  # What the ONNX nodes gave.
    inputs: str = ""  # Describes the inputs, unless they are MXNet's own tensors.


class LayerCheck:
    """The trials of one layer.

    `real` has MXNet's tensors for all that the layer reads, and `wanted` has MXNet's results.
    Probes replace the `varying` inputs. `may_grow` says that their sizes depend on values, so an
    input that is empty here need not always be.
    """

    def __init__(
        self,
        layer: Layer,
        mxnet: MxnetSide,
        onnx: OnnxSide,
        real: Tensors,
        wanted: Mapping[Port, Array],
        varying: Collection[Port],
        tolerance: Tolerance,
        may_grow: bool,
    ) -> None:
        self._layer, self._mxnet, self._onnx = layer, mxnet, onnx
        self._real, self._wanted, self._tolerance = real, wanted, tolerance
        self._stored = onnx.stored(layer)
        self._varying = {p: mxnet.array(real[p]) for p in layer.leaves if p in varying}
        self._forcings = subgraphs.forcings(layer)
        self.is_random = any(map(is_random, layer.nodes)) or (
            draws(layer.node) and not layer.bodies
        )
        self._values_drawn, self._may_grow = _VALUES_DRAWN, may_grow

    def signature(self) -> object:
        """A key for layers that differ only in weights and sizes, and so can share their probes."""
        layer = self._layer
        leaves = list(layer.leaves)
        ports = [*leaves, *(port for port in layer.reads.values() if port not in leaves)]
        wiring = [ports.index(port) for port in layer.reads.values()]
        node = layer.node if len(layer.nodes) == 1 and not layer.node.subgraphs else None
        return (
            self._onnx.structure(layer),
            repr((node.op, node.attrs, list(map(ports.index, node.inputs[: len(ports)])), wiring))
            if node and set(node.inputs[: len(ports)]) <= set(ports)
            else layer,
            *((ports.index(p), a.dtype, *np.minimum(a.shape, 2)) for p, a in self._varying.items()),
            *(port.output for port in layer.results),
        )

    def on_real(self) -> Trial:
        """Compare on the tensors that MXNet computed for this sample."""
        if self.is_random and not can_draw_from(self._layer.node, self._varying.values()):
            return Trial(Outcome.UNINFORMATIVE, Difference(), {})
        forcing = self._forcings[0]
        known = None if forcing.numbers else [self._wanted[port] for port in self._layer.results]
        trial = self._run_trial(self._real, forcing, known)
        if trial.outcome is Outcome.DIFFERS and any(map(_has_nan, self._varying.values())):
            return replace(trial, outcome=Outcome.UNDEFINED)
        return trial

    def on_probes(self) -> Iterator[Trial]:
        """Compare on each probe, skipping those that MXNet refuses."""
        for forcing, (name, tensors) in self._probe_cases():
            with suppress(NoReferenceError):
                yield replace(self._run_trial(tensors, forcing), inputs=name + forcing.name)

    def on_earlier_results(self, earlier: Feeds) -> tuple[Mapping[Port, Array], Difference]:
        """Compare on what the graph's own earlier nodes gave, to see how errors build up."""
        wanted = [self._wanted[port] for port in self._layer.results]
        return self._compare_onnx(self._feeds(self._real) | earlier, wanted, {})

    def swapped_inputs(self) -> str | None:
        """A message if the layer would agree with two of its inputs exchanged."""
        feeds = self._feeds(self._real)
        wanted = [self._wanted[port] for port in self._layer.results]
        pairs = itertools.combinations(self._layer.reads, 2)
        for first, second in itertools.islice(pairs, _SWAPS_TRIED):
            swapped = feeds | {first: feeds[second], second: feeds[first]}
            if not self._compare_onnx(swapped, wanted, {})[1].problem:
                return f"it has {first.name} and {second.name} in each other's place"
        return None

    def undetectable(self) -> list[str]:
        """ONNX nodes inside the layer whose faults none of its trials would show."""
        if not self._layer.computed or self.is_random:
            return []
        cases = [self._real, *(tensors for _, tensors in self._probes())]
        feeds = list(map(self._feeds, cases))
        named = [{str(value.name): array for value, array in each.items()} for each in feeds]
        proto, outputs = self._onnx.proto(self._layer, feeds[0]), range(len(self._layer.computed))
        try:
            return undetectable_nodes(proto, named, outputs, self._tolerance, self._onnx.device)
        except InputError:
            return [str(node.name) for node in self._layer.onnx_nodes]

    def _probe_cases(self) -> Iterator[tuple[Forcing, tuple[str, Tensors]]]:
        for number, forcing in enumerate(self._forcings):
            own = [("MXNet's own inputs", self._real)] if number else []
            inputs = forcing.inputs.items()
            fixed: Tensors = {
                p: np.full_like(self._mxnet.array(self._real[p]), n) for p, n in inputs
            }
            for name, tensors in itertools.chain(own, self._probes()):
                yield forcing, (name, tensors | fixed)

    def _probes(self) -> Iterator[tuple[str, Tensors]]:
        def shape_of(port: Port) -> tuple[int, ...]:
            value = self._layer.leaves.get(port)
            if value is not None and value in self._stored:
                return self._stored[value].shape
            tensor = self._real.get(port, self._wanted.get(port))
            return () if tensor is None else self._mxnet.array(tensor).shape

        if not subgraphs.may_run_long(self._layer.node):
            meanings = index_meanings(self._layer, shape_of)
            models = {p: _non_empty(a) if self._may_grow else a for p, a in self._varying.items()}
            for name, arrays in probes(self._layer, models, meanings):
                yield name, self._real | arrays

    def _run_trial(
        self, tensors: Tensors, forcing: Forcing, wanted: Sequence[Array] | None = None
    ) -> Trial:
        if self.is_random:
            return self._compare_distributions(tensors)
        wanted = self._run_in_mxnet(tensors, forcing) if wanted is None else wanted
        results, difference = self._compare_onnx(
            self._feeds(tensors), wanted, forcing.values(self._layer)
        )
        if not difference.problem:
            return Trial(self._outcome_of_agreement(tensors, wanted), difference, results)
        moved = ((each, wanted) for each in self._mxnet_with_rounding_noise(tensors, forcing))
        excused = results and is_rounding(list(results.values()), wanted, moved, self._tolerance)
        return Trial(Outcome.UNDECIDED if excused else Outcome.DIFFERS, difference, results)

    def _compare_distributions(self, tensors: Tensors) -> Trial:
        layer, feeds = self._layer, self._feeds(tensors)
        size = sum(self._wanted[port].size for port in layer.results)
        count, self._values_drawn = runs_for(size, self._values_drawn), _VALUES_DRAWN // 10
        symbol, inputs = self._mxnet.part(list(layer.results), self._leaves(tensors))
        wanted = self._mxnet.call("draws", symbol_json(symbol), inputs, count)
        try:
            runs = [self._onnx.run(layer, feeds).values() for _ in range(count)]
            got = map(np.stack, zip(*runs, strict=True))
            problem = next(filter(None, map(distribution_problem, got, wanted)), None)
        except NotComputedError as error:
            problem = f"cannot be computed: {error}"
        if problem:
            return Trial(Outcome.DIFFERS, Difference(np.inf, problem=problem), {})
        return Trial(self._outcome_of_agreement(tensors, wanted), Difference(), {})

    def _outcome_of_agreement(self, tensors: Tensors, wanted: Sequence[Array]) -> Outcome:
        # On a probe, even a constant output counts: it shows that the node is that constant.
        is_useful = is_varied if tensors is self._real else _has_a_number
        is_informative = all(
            is_useful(each) if each.size else not self._may_grow for each in wanted
        )
        return Outcome.AGREES if is_informative or not self._varying else Outcome.UNINFORMATIVE

    def _mxnet_with_rounding_noise(
        self, tensors: Tensors, forcing: Forcing
    ) -> Iterator[list[Array]]:
        rng, keep = np.random.default_rng(0), numbers_in(self._layer.nodes)
        arrays = {port: self._mxnet.array(each) for port, each in self._leaves(tensors).items()}
        ranks = any(is_one_of(node, RANKING) for node in self._layer.nodes)

        def moved(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            amount = ROUNDING[array.dtype.name]
            if not ranks:
                return jittered(rng, array, amount, keep)
            sizes = np.abs(array) + np.finfo(array.dtype).tiny / amount  # Zeros are tied too.
            return np.asarray(
                array + amount * sizes * rng.standard_normal(array.shape), array.dtype
            )

        for _ in range(DRAWS):
            with suppress(NoReferenceError), np.errstate(all="ignore"):
                yield self._run_in_mxnet({p: moved(array) for p, array in arrays.items()}, forcing)

    def _leaves(self, tensors: Tensors) -> Tensors:
        return {port: tensors[port] for port in self._layer.leaves}

    def _run_in_mxnet(self, tensors: Tensors, forcing: Forcing) -> list[Array]:
        symbol, inputs = self._mxnet.part(list(self._layer.results), self._leaves(tensors))
        return subgraphs.with_unwritten_rows_zeroed(
            forcing.symbol(symbol), lambda each: self._mxnet.run(each, inputs)
        )

    def _feeds(self, tensors: Tensors) -> Feeds:
        """The ONNX side's inputs. It uses the graph's own weights, not MXNet's."""
        reads = self._layer.reads.items()
        return self._stored | {
            value: self._mxnet.array(tensors[port])
            for value, port in reads
            if value not in self._stored or not isinstance(tensors[port], Weight)
        }

    def _compare_onnx(
        self, feeds: Feeds, wanted: Sequence[Array], forced: Mapping[str, float]
    ) -> tuple[Mapping[Port, Array], Difference]:
        try:
            results = self._onnx.run(self._layer, feeds, forced)
        except NotComputedError as error:
            return {}, Difference(np.inf, problem=f"cannot be computed: {error}")
        differences = map(self._tolerance.difference, results.values(), wanted)
        return results, max(differences, key=lambda each: each.share)


def _has_nan(array: Array) -> bool:
    """Positive infinity counts too, since it will make a NaN. A mask may hold -inf."""
    return array.dtype.kind == "f" and not (array < np.inf).all()


def _has_a_number(array: Array) -> bool:
    return not np.isnan(array).all()


def _non_empty(array: Array) -> Array:
    return array if array.size else np.zeros([size or 3 for size in array.shape], array.dtype)

"""Inputs that would expose a fault in a converted checkpoint, with MXNet's outputs for them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Piece
from mx2onnx.errors import Give, NoReferenceError
from mx2onnx.families.symbol.live import LiveCheckpoint, LiveRecording
from mx2onnx.families.symbol.outputs import cut
from mx2onnx.families.symbol.settings import Settings
from mx2onnx.families.symbol.training_heads import without
from mx2onnx.gluon.child import CrashError
from mx2onnx.gluon.internals import Internals
from mx2onnx.ops.fragments import dependents, draws
from mx2onnx.parity import block_outputs
from mx2onnx.parity.inputs.sizes import Sizes, choose_sizes, shapes_at
from mx2onnx.parity.inputs.uses import readers, uses_of
from mx2onnx.parity.inputs.values import generate_inputs
from mx2onnx.parity.reference import Reference, Sample
from mx2onnx.source.symbol import read_symbol

_RETRIES = 6
_RETRIES_AFTER_CRASHES = 1  # Each costs several starts of MXNet.


class SymbolReference(Reference):
    def __init__(self, piece: Piece, settings: Settings, sources: Mapping[str, Path]) -> None:
        if "symbol" not in sources:
            remedy = Give("source", to="verify")
            raise NoReferenceError(f"name the original symbol with {remedy}.", remedy)
        self._specs, self._examples = piece.inputs, settings.examples
        self.precision = settings.precision
        whole = read_symbol(sources["symbol"])
        settings.name_inputs(whole)
        self._symbol = without(cut(whole, settings.cut_at), settings.dropped)
        read_by, names = readers(self._symbol), {spec.name for spec in piece.inputs}
        inputs = (node for node in self._symbol.variables() if node.name in names)
        self._uses = {node.name: list(uses_of(node, read_by)) for node in inputs}
        self._random = dependents(self._symbol, draws)
        self._piece, self._block_outputs = piece, sources.get(block_outputs.ROLE)
        self._is_trained = settings.trained_step is not None
        self._live = (LiveRecording if self._block_outputs else LiveCheckpoint)(
            self._symbol, sources["symbol"], sources.get("params"), settings
        )

    def version(self) -> str:
        return f"MXNet {self._live.version}"

    def notes(self) -> list[str]:
        return self._live.notes()

    def close(self) -> None:
        self._live.close()

    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array | None]:
        return self._without_random(self._live.run(inputs))

    def _without_random(self, outputs: Sequence[Array | None]) -> Sequence[Array | None]:
        pairs = zip(self._symbol.heads, outputs, strict=True)
        return [None if head.node in self._random else output for head, output in pairs]

    def internals(self, piece: str) -> Internals:
        return Internals(self._symbol, self._live.call)

    def weight(self, name: str) -> Array | None:
        weight: Array | None = self._live.call("weight", name)
        return weight

    def samples(self, piece: str) -> Iterator[Sample]:
        """Some of MXNet's kernels fail at sizes that its inference accepts. Others are tried."""
        if self._block_outputs:
            kept = block_outputs.read_block_outputs(self._block_outputs, self._piece)
            if self._is_trained:  # The block's own outputs are those of the weights before.
                return (replace(each, outputs=self.run(piece, each.inputs)) for each in kept)
            return (replace(each, outputs=self._without_random(each.outputs)) for each in kept)
        failed: list[Sizes] = []
        samples: list[Sample] = []
        while True:
            earlier, samples = samples, []
            for sizes, positive in zip(self._sizes(failed), (False, True), strict=True):
                try:
                    samples.append(self._sample(piece, sizes, positive))
                except NoReferenceError as error:
                    crashes = isinstance(error, CrashError) and not (earlier or samples)
                    if not sizes or len(failed) >= (
                        _RETRIES_AFTER_CRASHES if crashes else _RETRIES
                    ):
                        if samples or earlier:  # The report says that these are the only sizes.
                            return iter(samples or earlier)
                        raise
                    failed.append(sizes)
                    samples = samples or earlier
                    break
            else:
                return iter(samples)

    def _sample(self, piece: str, sizes: Sizes, positive: bool) -> Sample:
        rng = np.random.default_rng(int(positive))
        ports = list({use.bound: None for uses in self._uses.values() for use in uses})
        shapes = self._live.shapes_of(ports, shapes_at(self._specs, sizes))
        bounds = dict(zip(ports, shapes, strict=True))
        words = [f"{word} {size}" for word, size in sizes.items()]
        case = ", ".join([*words, "positive values" if positive else "mixed values"])
        meanings = {
            name: [use.meaning(bounds[use.bound]) for use in uses]
            for name, uses in self._uses.items()
        }
        inputs = generate_inputs(rng, self._specs, sizes, meanings, positive=positive)
        return Sample(case, inputs, self.run(piece, inputs))

    def _sizes(self, failed: Sequence[Sizes]) -> list[Sizes]:
        refusals: list[str] = []

        def runs(sizes: Sizes) -> bool:
            refusal = self._live.refusal(shapes_at(self._specs, sizes))
            refusals.extend(filter(None, [refusal]))
            return refusal is None and sizes not in failed

        # With no other sizes left, one that failed says why again.
        found = choose_sizes(self._specs, self._examples, runs) or [*failed[-1:]] * 2
        if not found:
            refusals.append("its smallest inputs are too large to generate")
            remedy = Give("inputs", "X.npz", to="verify")
            raise NoReferenceError(
                f"MXNet runs the model at none of the sizes that were tried ({refusals[0]}). "
                f"Give arrays that it takes with {remedy}.",
                remedy,
            )
        return found

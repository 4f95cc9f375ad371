"""Whether a HybridBlock that was never hybridized computes what its symbol does.

It need not. On a symbol, `x[0]` picks an output and not a row, `*` does not broadcast, `F is nd` is
false, and nothing is kept from one call to the next.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.commands.convert.block_sizes import BlockSizes
from mx2onnx.commands.convert.record_block import (
    example_arrays,
    given_specs,
    has_shapes,
    open_recorder,
)
from mx2onnx.errors import InputError, NoReferenceError
from mx2onnx.families.base import Options
from mx2onnx.families.catalog import checkpoint_family
from mx2onnx.gluon.attributes import restoring
from mx2onnx.gluon.recording.recorder import BlockError
from mx2onnx.gluon.runner import Runner
from mx2onnx.ops.fragments import dependents, draws, fragment
from mx2onnx.ops.registry import parsed_attributes
from mx2onnx.parity.compare import compare
from mx2onnx.parity.inputs.sizes import Sizes, shapes_at
from mx2onnx.parity.inputs.uses import readers, uses_of
from mx2onnx.parity.inputs.values import Meaning, generate_inputs
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.symbol import Node, read_symbol
from mx2onnx.source.symbol_json import symbol_json

_RTOL = 1e-3  # Both run MXNet's kernels, and another meaning is far from a rounding error.


def trace_problem(
    block: Any, checkpoint: Checkpoint, names: Sequence[str], options: Options, examples: Any
) -> str | None:
    """How they differ, if they do. Inputs on which the block itself fails show nothing."""
    recorder, trace = open_recorder(block, names, examples), _Trace(checkpoint)
    trials = [example_arrays(names, examples)] if examples else []
    for specs in _possible_inputs(checkpoint, names, options):
        with suppress(InputError):
            sizes = BlockSizes(recorder, specs).sizes_that_run(recorder.run)
            trials += [trace.inputs(specs, sizes, positive) for positive in (False, True)]
            break
    with restoring(block):
        for inputs in trials:  # One after another, so that a state shows.
            with suppress(BlockError):
                if problem := trace.problem(inputs, recorder.run_keeping_state(inputs)):
                    return (
                        f"{type(block).__name__} is not hybridized, and computes something else "
                        f"than its symbol: {problem}. If it ran hybridized, call `hybridize` on it."
                    )
    return None


def _possible_inputs(
    checkpoint: Checkpoint, names: Sequence[str], options: Options
) -> Iterator[list[TensorSpec]]:
    """Those that the user spelt out, and those that the symbol shows."""
    if has_shapes(options) and not options.examples:
        yield given_specs(options)[0]
    with suppress(InputError):
        described = checkpoint_family(checkpoint).describe(checkpoint, options)
        found = {each.name: each for each in described.inputs} if described else {}
        if all(name in found and found[name].shape is not None for name in names):
            yield [TensorSpec(**dict(found[name])) for name in names]


def _may_draw(node: Node) -> bool:
    """A node without a translation might, as Dropout does with `mode="always"`."""
    return not node.is_variable and (draws(node) or parsed_attributes(node) is None)


class _Trace:
    def __init__(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.symbol is not None
        self._symbol, self._text = (
            read_symbol(checkpoint.symbol),
            checkpoint.symbol.read_text("utf-8"),
        )
        self._runner = Runner.of_file(checkpoint.params, self._symbol.numpy_shapes)

    def inputs(self, specs: Sequence[TensorSpec], sizes: Sizes, positive: bool) -> dict[str, Array]:
        shapes, read_by = shapes_at(specs, sizes), readers(self._symbol)
        meanings: dict[str, list[Meaning]] = {name: [] for name in shapes}
        for node in (node for node in self._symbol.variables() if node.name in shapes):
            for use in uses_of(node, read_by):
                bound: tuple[int, ...] = ()
                with suppress(NoReferenceError):
                    part = symbol_json(fragment(self._symbol, [use.bound]))
                    bound = self._runner.shapes(part, shapes)[0]
                meanings[node.name].append(use.meaning(bound))
        rng = np.random.default_rng(int(positive))
        return generate_inputs(rng, specs, sizes, meanings, positive=positive)

    def problem(self, inputs: Mapping[str, Array], wanted: Sequence[Array]) -> str | None:
        try:
            outputs = self._runner.run(self._text, inputs, cached=True).outputs
        except NoReferenceError as error:
            return f"the symbol does not run ({error.args[0]})"
        if len(outputs) != len(wanted):
            return f"it has {len(wanted)} outputs, and the symbol {len(outputs)}"
        random = dependents(self._symbol, _may_draw)
        for place, (head, got, want) in enumerate(
            zip(self._symbol.heads, outputs, wanted, strict=True)
        ):
            if head.node not in random and (problem := compare(got, want, _RTOL).problem):
                return f"the symbol's output {place} {problem}"
        return None

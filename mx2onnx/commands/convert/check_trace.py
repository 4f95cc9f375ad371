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
from mx2onnx.ops.fragments import dependents, draws, fragment, is_sized_by_values
from mx2onnx.ops.registry import is_one_of, parsed_attributes
from mx2onnx.parity.compare import compare
from mx2onnx.parity.inputs.sizes import Sizes, shapes_at
from mx2onnx.parity.inputs.uses import index_use, input_meanings
from mx2onnx.parity.inputs.values import Kind, generate_inputs
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.symbol import Node, Port, Symbol, read_symbol
from mx2onnx.source.symbol_json import symbol_json

_RTOL = 1e-3  # Both run MXNet's kernels, and another meaning is far from a rounding error.


def trace_problem(
    block: Any, checkpoint: Checkpoint, names: Sequence[str], options: Options, examples: Any
) -> str | None:
    """How they differ, if they do. Inputs on which the block itself fails show nothing."""
    recorder, trace = open_recorder(block, names, examples), _Trace(checkpoint)
    trials = [given] if (given := examples and example_arrays(names, examples)) else []
    for specs in _possible_inputs(checkpoint, names, options):
        with suppress(InputError):
            sizes = BlockSizes(recorder, specs).sizes_that_run(recorder.run)
            trials += [trace.inputs(specs, sizes, positive) for positive in (False, True)]
            break
    with restoring(block):
        for inputs in trials:  # One after another, so that a state shows.
            with suppress(BlockError):
                wanted = recorder.run_keeping_state(inputs)
                if problem := trace.problem(inputs, wanted, inputs is not given):
                    return (
                        f"{type(block).__name__} computes something else on arrays than its symbol "
                        f"does: {problem}. If it ran as a symbol, call `hybridize` on it."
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


class _Trace:
    def __init__(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.symbol is not None
        self._symbol = symbol = read_symbol(checkpoint.symbol)
        self._text = checkpoint.symbol.read_text("utf-8")
        self._runner = Runner.of_file(checkpoint.params, symbol.numpy_shapes)
        self._may_be_empty = any(map(is_sized_by_values, symbol.nodes()))

    def inputs(self, specs: Sequence[TensorSpec], sizes: Sizes, positive: bool) -> dict[str, Array]:
        shapes = shapes_at(specs, sizes)

        def shape_of(port: Port) -> tuple[int, ...]:
            try:
                return self._runner.shapes(symbol_json(fragment(self._symbol, [port])), shapes)[0]
            except NoReferenceError:
                return ()

        meanings = input_meanings(self._symbol, shapes, shape_of)
        rng = np.random.default_rng(int(positive))
        arrays = generate_inputs(rng, specs, sizes, meanings, positive=positive)
        # MXNet writes out of bounds where a length is too large.
        lengths = Symbol([n.inputs[1] for n in self._symbol.nodes() if _reads_computed_lengths(n)])
        small = {node.name for node in lengths.variables()}
        return {name: np.ones_like(x) if name in small else x for name, x in arrays.items()}

    def problem(
        self, inputs: Mapping[str, Array], wanted: Sequence[Array], is_generated: bool
    ) -> str | None:
        try:
            outputs = self._runner.run(self._text, inputs, cached=True).outputs
        except NoReferenceError as error:
            return None if self._may_be_empty else f"the symbol does not run ({error.args[0]})"
        if len(outputs) != len(wanted):
            return f"it has {len(wanted)} outputs, and the symbol {len(outputs)}"
        arbitrary = dependents(
            self._symbol,
            lambda node: _may_vary(node) or (is_generated and _reads_computed_lengths(node)),
        )
        for place, head in enumerate(self._symbol.heads):
            got, want = outputs[place], wanted[place]
            if head.node in arbitrary and (got.shape == want.shape or self._may_be_empty):
                continue
            if problem := compare(got, want, _RTOL).problem:
                return f"the symbol's output {place} {problem}"
        return None


def _may_vary(node: Node) -> bool:
    """A loop leaves rows unwritten. A node without a translation might draw, as Dropout can."""
    is_unknown = not node.is_variable and parsed_attributes(node) is None
    return is_unknown or draws(node) or is_one_of(node, "_while_loop")


def _reads_computed_lengths(node: Node) -> bool:
    use = index_use(node, 1) if node.inputs[1:] else None
    return use is not None and use.kind is Kind.LENGTHS and not node.inputs[1].node.is_variable

"""From a block that has no symbol to a checkpoint, with the live block's outputs to prove it by."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.arrays import FLOAT32, Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.commands.convert.block_sizes import BlockSizes
from mx2onnx.errors import Give, InputError, warn
from mx2onnx.families.base import Options
from mx2onnx.gluon.nested import leaves, map_nested
from mx2onnx.gluon.recording.recorder import BlockError, Recorder, Recording
from mx2onnx.gluon.recording.refusals import DecisionError
from mx2onnx.gluon.recording.tape import Operators
from mx2onnx.gluon.save_block import (
    argument_names,
    save_recording,
    takes_numpy_arrays,
)
from mx2onnx.ops import REGISTRY
from mx2onnx.ops.fragments import draws, is_sized_by_values
from mx2onnx.parity import block_outputs
from mx2onnx.parity.inputs.sizes import Sizes
from mx2onnx.parity.inputs.uses import input_meanings
from mx2onnx.parity.inputs.values import generate_inputs
from mx2onnx.parity.reference import Sample
from mx2onnx.source.input_specs import InputSpec, parse_inputs
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.symbol_json import symbol_json

_TRIALS_OF_MASKS = 12  # A small mask may keep as many rows again by chance.
_OPERATORS = Operators(lambda op, name: op in REGISTRY and REGISTRY[op].follows_sizes(name), draws)


def has_shapes(options: Options) -> bool:
    """Whether enough is known of the inputs to call the block."""
    given = parse_inputs(options.inputs)
    return bool(options.examples) or (bool(given) and all(s.dims is not None for s in given))


def needs_shapes(block: Any, options: Options, cause: InputError) -> InputError:
    given = parse_inputs(options.inputs) or [InputSpec(name) for name in argument_names(block)]
    remedy = Give("inputs", [f"{s}[DIMS]" if s.dims is None else str(s) for s in given])
    return InputError(
        f"{cause} To record it on arrays instead, give the shape of each argument in place of "
        f"DIMS, with a word for each free size, as in [batch,3]:\n  {remedy}",
        remedy,
    )


def record_block(
    block: Any, options: Options, examples: Sequence[Any], folder: Path
) -> tuple[Checkpoint, Options]:
    """The checkpoint, and the options to convert it with."""
    specs, known, unnamed = given_specs(options)
    names = [spec.name for spec in specs]
    recorder = open_recorder(block, names, examples, options.cut_at)
    sizes = BlockSizes(recorder, specs)
    try:
        sizes.sizes = known or sizes.sizes_that_run(partial(recorder.record, may_draw=True))
        _require_same_on_other_values(recorder, sizes)
        with recorder.after(sizes.ones(sizes.sizes)):  # What it caches is a constant after that.
            base = sizes.settle(unnamed)
            samples = list(_samples(recorder, sizes, base))
            if examples:
                inputs = example_arrays(names, examples)
                samples.insert(2, Sample("the examples", inputs, recorder.run(inputs)))
    except BlockError as error:
        raise InputError(f"the block does not run on generated inputs: {error}") from error
    read = {node.name for node in base.symbol.variables()}
    if idle := [spec.name for spec in specs if spec.name not in read]:
        if len(idle) == len(specs):
            raise InputError(f"no output of {type(block).__name__} depends on an input.")
        warn(f"Leaving out {', '.join(idle)}: no output depends on it at inference.")
    block_outputs.write_block_outputs(outputs := folder / block_outputs.FILE, samples)
    given = [str(InputSpec(s.name, np.dtype(s.dtype), s.shape)) for s in specs if s.name in read]
    weights = base.parameters | base.constants
    checkpoint = save_recording(block, symbol_json(base.symbol), weights, folder)
    return checkpoint, options.replace(
        inputs=given, examples=(), cut_at=(), block_outputs=outputs, recorded_at=sizes.sizes
    )


def open_recorder(
    block: Any, names: Sequence[str], examples: Sequence[Any], cut_at: Sequence[str] = ()
) -> Recorder:
    remaining = iter(names)
    arguments = map_nested(lambda _: next(remaining), examples or names)
    return Recorder(block, arguments, _OPERATORS, cut_at, takes_numpy_arrays(block, examples))


def example_arrays(names: Sequence[str], examples: Sequence[Any]) -> dict[str, Array]:
    arrays = (x if isinstance(x, np.ndarray) else x.asnumpy() for x in leaves(examples))
    return dict(zip(names, arrays, strict=True))


def given_specs(options: Options) -> tuple[list[TensorSpec], Sizes, list[str]]:
    """The inputs, the sizes of the examples, and the words made up for sizes without a name."""
    given = parse_inputs(options.inputs) or [
        InputSpec(each.name, np.dtype(each.dtype), [None] * len(each.shape))
        for each in options.examples
    ]
    specs = [
        TensorSpec(
            name=spec.name,
            dtype=(spec.dtype or FLOAT32).name,
            shape=[dim or f"{spec.name} {axis}" for axis, dim in enumerate(spec.dims or ())],
        )
        for spec in given
    ]
    unnamed = [dim for spec in specs for dim in spec.shape if isinstance(dim, str) and " " in dim]
    shown = (size for each in options.examples for size in each.shape if isinstance(size, int))
    return specs, dict(zip(unnamed, shown, strict=False)), unnamed


def _generated(
    specs: Sequence[TensorSpec], sizes: Sizes, recording: Recording, positive: bool, seed: int = 0
) -> dict[str, Array]:
    """Inputs that suit what the recording, which was made at these sizes, does with them."""
    names = [spec.name for spec in specs]
    meanings = input_meanings(recording.symbol, names, lambda port: recording.shapes.get(port, ()))
    rng = np.random.default_rng(seed + positive)
    return generate_inputs(rng, specs, sizes, meanings, positive=positive)


def _require_same_on_other_values(recorder: Recorder, sizes: BlockSizes) -> None:
    """This finds a state, a cache of an input, or a loop over the rows of a mask."""
    with recorder.after(sizes.ones(sizes.sizes)):
        base = sizes.record(sizes.sizes)
    for seed in range(_TRIALS_OF_MASKS if any(map(is_sized_by_values, base.lines)) else 2):
        inputs = _generated(sizes.specs, sizes.sizes, base, seed == 1, seed)
        with recorder.after(*[inputs] * (1 + seed % 2)):  # Twice, for a block that counts calls.
            other = recorder.record(inputs)
        if not base.is_same(other):
            line = base.other_line(other)
            raise DecisionError(
                f"{line.quoted()} did something else when it was called again with other values, "
                "and a graph would always do the same. If the block keeps a state between calls, "
                "take that as an input and return the new one. If it caches what it computed from "
                "an input, compute that each time. If it counts values, mask them with `where`."
            )


def _samples(recorder: Recorder, sizes: BlockSizes, base: Recording) -> Iterator[Sample]:
    """The live block's outputs, with each free size at others than the recorded one."""
    for choice, positive in ((0, False), (1, True)):
        chosen, recording = dict(sizes.sizes), base
        for word, others in sizes.others.items():
            # One by one, since two sizes may restrict each other. Equal ones would hide a swap.
            untried = others[choice:] + others[:choice]
            for size in sorted(untried, key=list(chosen.values()).__contains__):
                if same := sizes.is_same(base, chosen | {word: size}):
                    chosen[word], recording = size, same
                    break
        yield _sample(recorder, sizes.specs, chosen, recording, positive)
    yield _sample(recorder, sizes.specs, sizes.sizes, base, False)
    # With one row, MXNet makes views where it otherwise copies.
    leading = {dim for spec in sizes.specs for dim in spec.shape[:1]}
    for word in (word for word in sizes.sizes if word in leading or word.startswith("batch")):
        with suppress(BlockError):
            one = sizes.record(single := sizes.sizes | {word: 1})
            same_ranks = [y.ndim for y in one.outputs] == [y.ndim for y in base.outputs]
            if single != sizes.sizes and same_ranks and not base.other_condition(one):
                yield _sample(recorder, sizes.specs, single, one, False)


def _sample(
    recorder: Recorder, specs: Sequence[TensorSpec], at: Sizes, recording: Recording, positive: bool
) -> Sample:
    inputs = _generated(specs, at, recording, positive)
    words = [f"{word} {size}" for word, size in at.items()]
    name = ", ".join([*words, "positive values" if positive else "mixed values"])
    return Sample(name, inputs, recorder.run(inputs))

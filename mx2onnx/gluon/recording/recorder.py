"""Calling a block on arrays: as it is, or while its operators are recorded."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.gluon.attributes import restoring
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.nested import leaves, map_nested
from mx2onnx.gluon.recording import refusals
from mx2onnx.gluon.recording.hooks import following_sizes, listening
from mx2onnx.gluon.recording.source_lines import Line, call_block, line_of_error
from mx2onnx.gluon.recording.tape import Condition, Cut, Operators, Tape
from mx2onnx.gluon.symbols import complaint, to_ndarray
from mx2onnx.source.symbol import Node, Port, Symbol
from mx2onnx.source.symbol_json import symbol_json


class BlockError(InputError):
    """The block itself failed on these inputs."""


@dataclass(frozen=True)
class Recording:
    symbol: Symbol
    parameters: dict[str, Any]  # MXNet's own arrays.
    constants: dict[str, Array]
    conditions: list[Condition]
    lines: dict[Node, Line]
    shapes: dict[Port, tuple[int, ...]]
    outputs: list[Array]  # What the block itself computed.

    def is_same(self, other: "Recording") -> bool:
        return symbol_json(self.symbol) == symbol_json(other.symbol) and all(
            _are_equal(values, other.constants[name]) for name, values in self.constants.items()
        )

    def other_condition(self, other: "Recording") -> Condition | None:
        """The first of its conditions that the other recording did not meet."""
        met = {condition.formula for condition in other.conditions}
        return next((each for each in self.conditions if each.formula not in met), None)

    def other_line(self, other: "Recording") -> Line:
        """The first line that did not do the same in the other recording."""
        if condition := self.other_condition(other):
            return condition.line

        def steps(recording: Recording) -> Iterator[tuple[Node, object, list[Array]]]:
            for node in recording.symbol.nodes():
                if not node.is_variable:
                    names = [port.node.name for port in node.inputs]
                    values = [recording.constants[n] for n in names if n in recording.constants]
                    yield node, (node.op, node.attrs, names), values

        differing = (
            node
            for (node, mine, a), (_, theirs, b) in zip(steps(self), steps(other), strict=False)
            if mine != theirs or not all(map(_are_equal, a, b))
        )
        return self.lines[next(differing, self.symbol.heads[0].node)]


def _are_equal(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True)


class Recorder:
    """`arguments` has the name of each input, nested as the block takes them.

    A call leaves the block's attributes as they were, so that no trial affects another.
    """

    def __init__(
        self,
        block: Any,
        arguments: Sequence[Any],
        operators: Operators,
        cut_at: Sequence[str],
        numpy_arrays: bool,
    ) -> None:
        self._block, self._arguments, self._operators = block, arguments, operators
        self._cut_at, self._numpy_arrays, self._mx = cut_at, numpy_arrays, load_mxnet()
        self._paths = {id(child): path for path, child in _descendants(block, "")}
        self._namespaces: dict[int, dict[str, Any]] = {}

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The block's outputs, with nothing patched. Only a cut takes a recorder to see."""
        if self._cut_at:
            return self.record(inputs).outputs
        with restoring(self._block):
            return self.run_keeping_state(inputs)

    def run_keeping_state(self, inputs: Mapping[str, Array]) -> list[Array]:
        return [output.asnumpy() for output in self._call(self._arrays(inputs))]

    @contextmanager
    def after(self, *calls: Mapping[str, Array]) -> Iterator[None]:
        """Within this, the block holds whatever it kept from these calls.

        They may draw in Python, as for a seeded table. Other draws show in what is recorded next.
        """
        self.record(calls[0], may_draw=True)  # It learns where sizes are followed.
        with restoring(self._block):
            for inputs in calls:
                self._record(Tape(self._operators, self._cut_at), self._arrays(inputs), True)
            yield

    def record(self, inputs: Mapping[str, Array], may_draw: bool = False) -> Recording:
        while True:
            tape = Tape(self._operators, self._cut_at)
            with restoring(self._block):
                recording = self._record(tape, self._arrays(inputs), may_draw)
            if tape.namespaces.keys() <= self._namespaces.keys():
                return recording
            self._namespaces |= tape.namespaces  # A `float(n)` or `len(x)` there can follow too.

    def _record(self, tape: Tape, arrays: Mapping[str, Any], may_draw: bool) -> Recording:
        for name, array in arrays.items():
            tape.add_input(name, array)
        for name, parameter in self._block._collect_params_with_prefix().items():
            is_fixed = isinstance(parameter, self._mx.gluon.Constant) or not parameter.lr_mult
            for array in parameter._data or ():
                free_name = f"{name}#" if name in arrays else name
                tape.add_parameter(free_name, array, {"__lr_mult__": "0"} if is_fixed else {})
        results: list[tuple[Port, Array]] = []
        try:
            with listening(tape, self._paths), suppress(Cut):
                outputs = self._watched(tape, lambda: self._call(arrays), may_draw)
                results = [(tape.port(y), tape.unrecorded(y.asnumpy)) for y in outputs]
        except BlockError:
            if tape.refusal is None:
                raise
        finally:
            tape.is_open = False
        if tape.refusal is not None:
            raise tape.refusal from None
        if self._cut_at:
            results = [result for name in self._cut_at for result in _cut(tape, name)]
        symbol = tape.symbol([port for port, _ in results])
        used = {node.name for node in symbol.variables()}
        return Recording(
            symbol,
            {name: array for name, array in tape.parameters.items() if name in used},
            {name: array for name, array in tape.constants.items() if name in used},
            list(tape.conditions.values()),
            tape.lines,
            tape.shapes,
            [values for _, values in results],
        )

    def _watched(self, tape: Tape, call: Callable[[], list[Any]], may_draw: bool) -> list[Any]:
        def on_draw() -> None:
            if not may_draw:
                tape.refuse(refusals.draws_in_python(tape.cut_before()))

        with following_sizes(self._namespaces.values()), refusals.watching_random_numbers(on_draw):
            return call()

    def _arrays(self, inputs: Mapping[str, Array]) -> dict[str, Any]:
        arrays = {name: to_ndarray(values) for name, values in inputs.items()}
        return {n: a.as_np_ndarray() for n, a in arrays.items()} if self._numpy_arrays else arrays

    def _call(self, arrays: Mapping[str, Any]) -> list[Any]:
        mx = self._mx
        try:
            with mx.autograd.pause():
                result = call_block(self._block, map_nested(arrays.__getitem__, self._arguments))
            outputs = list(leaves(result))
            for output in outputs:
                if isinstance(output, mx.nd.NDArray):
                    output.wait_to_read()
        except Exception as error:  # It is the user's code.
            with suppress(mx.MXNetError):  # Or MXNet would raise it again when Python exits.
                mx.nd.waitall()
            line = line_of_error(error)
            where = f"{line.quoted()}: " if line else ""
            raise BlockError(f"{where}{complaint(error) or type(error).__name__}") from error
        if others := [y for y in outputs or [None] if not isinstance(y, mx.nd.NDArray)]:
            raise InputError(
                f"{type(self._block).__name__} returns {others[0].__class__.__name__}, and a graph "
                "returns only arrays. Wrap it in a block that leaves that out."
            )
        return outputs


def _descendants(block: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, block
    for name, child in block._children.items():
        yield from _descendants(child, f"{path}.{name}" if path else name)


def _cut(tape: Tape, name: str) -> list[tuple[Port, Array]]:
    if name not in tape.cuts:
        names = [port.node.name for port in tape.shapes if not port.node.is_variable]
        close = ", ".join(difflib.get_close_matches(name, names, cutoff=0.4) or names[-3:])
        raise InputError(
            f"{argument('cut_at')} cannot find the node {name}{close and f'. There are: {close}'}",
            Give("cut_at"),
        )
    return tape.cuts[name]

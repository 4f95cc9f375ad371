"""The nodes that have been recorded so far, and which of them each live array holds."""

import json
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import Give
from mx2onnx.gluon.nested import leaves
from mx2onnx.gluon.recording import refusals
from mx2onnx.gluon.recording.sizes import Size, formula_of, plain
from mx2onnx.gluon.recording.source_lines import (
    Line,
    asking_frame,
    is_python_or_numpy,
    package_of,
    users_line,
)
from mx2onnx.source.size_formulas import REQUIRES, SIZE, SIZES
from mx2onnx.source.symbol import Node, Port, Symbol


class Operators(NamedTuple):
    """What the recorder needs to know of the registry."""

    follows_sizes: Callable[[str, str], bool]  # Of an operator and its attribute.
    draws: Callable[[Node], bool]


@dataclass(frozen=True)
class Condition:
    """Something that Python learnt of a size, and so must hold wherever the recording is used."""

    formula: str
    line: Line
    fixes: bool  # Whether Python took the number itself, or only compared it.
    values: tuple[float, ...] = field(compare=False)
    is_implied: bool = field(compare=False)  # Whether a library asked, and not that line.


@dataclass(eq=False)
class Slot:
    """What an array holds now. Writing to a view changes its base, and the other way round."""

    port: Port
    view: "View | None" = None


@dataclass
class View:
    base: Slot
    read: Callable[[Port], Port]  # From the base.
    write: Callable[[Port, Port], Port]  # The base, once the view holds a new value.
    seen: Port  # What the base held when the view was last read from it.


class Cut(BaseException):
    """Ends the block's call, since all that was asked for has been computed."""


class Tape:
    def __init__(self, operators: Operators, cut_at: Collection[str]) -> None:
        self.is_open, self._thread = True, threading.get_ident()
        self._operators, self._cut_at, self._is_paused = operators, cut_at, False
        self._slots: dict[int, Slot] = {}  # By the address of an array's handle.
        self._measured: dict[Port, int] = {}  # The tensors that formulas name, by number.
        self._varying: set[Node] = set()  # What depends on an input or on a draw.
        self._weighted: set[Node] = set()
        self._counts: Counter[str] = Counter()
        self.scopes: list[str] = [""]  # The paths of the blocks that are running.
        self.parameters: dict[str, Any] = {}
        self.constants: dict[str, Array] = {}
        self.conditions: dict[str, Condition] = {}
        self.lines: dict[Node, Line] = {}
        self.shapes: dict[Port, tuple[int, ...]] = {}
        self.cuts: dict[str, list[tuple[Port, Array]]] = {}
        self.last_layer: Port | None = None
        self.refusal: refusals.DecisionError | None = None
        self.namespaces: dict[int, dict[str, Any]] = {}  # Of the code that asked about a size.
        self.operator_calls, self.numpy_shapes = 0, False

    @property
    def is_listening(self) -> bool:
        """A Custom operator runs its own Python on another thread."""
        return not self._is_paused and threading.get_ident() == self._thread

    def unrecorded(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        before, self._is_paused = self._is_paused, True
        try:
            return function(*plain(arguments), **plain(keywords))
        finally:
            self._is_paused = before

    # Nodes.

    def add(self, op: str, *inputs: Port, **attrs: Any) -> Port:
        if op == "_scatter_set_nd":  # In a symbol, it needs an input that nothing else reads.
            # MXNet lets `_copy` share memory, and merges nodes that are alike in all attributes.
            whole = {"begin": (0,), "end": (None,), "__serial__": self._counts.total()}
            inputs = (self.add("slice", inputs[0], **whole), *inputs[1:])
        texts = {}
        for name, value in attrs.items():
            texts[name] = formula_of(value)
            if SIZE.search(texts[name]) and not self._operators.follows_sizes(op, name):
                texts[name] = formula_of(plain(value, Size.fixed))
        return Port(self.append(Node(op, self.new_name(op), texts, list(inputs))))

    def new_name(self, op: str) -> str:
        stem = f"{self.scopes[-1]}_{re.sub('^_(np[ix]?_|contrib_)?', '', op).lower()}".lstrip("_")
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"

    def append(self, node: Node) -> Node:
        """Add a node, with an input for each tensor that its formulas name."""
        measured, numbers = list(self._measured), dict[int, int]()

        def renumber(size: re.Match[str]) -> str:
            return f"s{numbers.setdefault(int(size[1]), len(numbers))}[{size[2]}]"

        node.attrs = {name: SIZE.sub(renumber, text) for name, text in node.attrs.items()}
        if numbers:
            node.attrs[SIZES] = str(len(numbers))
            node.inputs += [measured[number] for number in numbers]
        if self._operators.draws(node) or self.varies(*node.inputs):
            self._varying.add(node)
        if any(port.node in self._weighted for port in node.inputs):
            self._weighted.add(node)
        self.lines[node] = users_line()
        return node

    def varies(self, *ports: Port) -> bool:
        return any(port.node in self._varying for port in ports)

    def constant(self, values: Array) -> Port:
        name = f"constant#{len(self.constants)}"
        self.constants[name] = values
        port = Port(Node("null", name, {"__lr_mult__": "0"}))
        self.shapes[port] = values.shape
        return port

    def table(self, numbers: Any, dtype: str) -> Port:
        """An array of nested numbers, of which some may be sizes."""
        parts = [self.add("_full", shape=(1,), value=n * 1, dtype=dtype) for n in leaves(numbers)]
        flat = self.add("Concat", *parts, dim=0, num_args=len(parts))
        shape = np.shape(plain(numbers))
        return flat if len(shape) == 1 else self.add("_np_reshape", flat, newshape=shape)

    def symbol(self, heads: Sequence[Port]) -> Symbol:
        """The outputs, each by way of a node that the conditions can be attached to."""
        conditions = [(str(each.line), each.formula) for each in self.conditions.values()]
        attrs = {REQUIRES: json.dumps(conditions)} if conditions else {}
        names = [f"result{place}" for place in range(len(heads))] if heads[1:] else ["result"]
        results = [
            self.append(Node("_copy", name, dict(attrs), [head]))
            for name, head in zip(names, heads, strict=True)
        ]
        return Symbol(list(map(Port, results)), self.numpy_shapes)

    # Arrays.

    def add_input(self, name: str, array: Any) -> None:
        self._varying.add(node := Node("null", name))
        self.hold(array, Slot(Port(node)))

    def add_parameter(self, name: str, array: Any, attrs: Mapping[str, str]) -> None:
        if array.handle.value not in self._slots:  # A tied weight keeps its first name.
            self.parameters[name] = array
            self._weighted.add(node := Node("null", name, dict(attrs)))
            self.hold(array, Slot(Port(node)))

    def hold(self, array: Any, slot: Slot) -> None:
        self._slots[array.handle.value] = slot
        self.shapes[slot.port] = self.unrecorded(lambda: array.shape)

    def hold_handle(self, handle: Any, port: Port) -> None:
        self._slots[handle.value] = Slot(port)

    def forget(self, array: Any) -> None:
        """MXNet will give its address to another array."""
        self._slots.pop(getattr(getattr(array, "handle", None), "value", 0), None)

    def slot(self, array: Any) -> Slot:
        """An array that the call did not make is a constant."""
        if array.handle.value not in self._slots:
            self.hold(array, Slot(self.constant(self.unrecorded(array.asnumpy))))
        return self._slots[array.handle.value]

    def port(self, array: Any) -> Port:
        return self._current(self.slot(array))

    def depends_on_inputs(self, array: Any) -> bool:
        return array.handle.value in self._slots and self.varies(self.port(array))

    def made(self, arrays: Sequence[Any], ports: Sequence[Port], view: View | None = None) -> None:
        for array, port in zip(arrays, ports, strict=True):
            self.hold(array, Slot(port, view))
        self._keep_for_cut(arrays, ports)

    def overwrote(self, array: Any, port: Port) -> None:
        self._assign(self._slots.setdefault(array.handle.value, Slot(port)), port)
        self.shapes[port] = self.unrecorded(lambda: array.shape)
        self._keep_for_cut([array], [port])

    def _current(self, slot: Slot) -> Port:
        if (view := slot.view) and (base := self._current(view.base)) != view.seen:
            slot.port, view.seen = view.read(base), base
        return slot.port

    def _assign(self, slot: Slot, port: Port) -> None:
        node = slot.port.node
        if node.is_variable and node.name in self.parameters and not slot.view:
            self.refuse(refusals.changes_a_weight(node.name))
        slot.port = port
        if view := slot.view:
            view.seen = view.write(self._current(view.base), port)
            self._assign(view.base, view.seen)

    def _keep_for_cut(self, arrays: Sequence[Any], ports: Sequence[Port]) -> None:
        new = {port.node.name for port in ports if port.node.name in self._cut_at} - {*self.cuts}
        for array, port in zip(arrays, ports, strict=True):
            if port.node.name in new:
                values = self.unrecorded(array.asnumpy)
                self.cuts.setdefault(port.node.name, []).append((port, values))
        if new and self.cuts.keys() == set(self._cut_at):
            raise Cut

    # Sizes, and what Python learns of them and of values.

    def sizes(self, array: Any, shape: Iterable[int]) -> tuple[Any, ...]:
        number = self._measured.setdefault(self.port(array), len(self._measured))
        return tuple(Size(size, f"s{number}[{axis}]", self) for axis, size in enumerate(shape))

    def require(self, formula: str, values: tuple[float, ...], fixes: bool) -> None:
        frame = asking_frame((__name__, Size.__module__))
        if not is_python_or_numpy(frame) and package_of(frame) != "mx2onnx":
            self.namespaces[id(frame.f_globals)] = frame.f_globals
        known = self.conditions.get(formula)
        if known is None or fixes > known.fixes:
            is_implied = package_of(frame) in ("mxnet", "mx2onnx")
            self.conditions[formula] = Condition(formula, users_line(), fixes, values, is_implied)

    def left_layer(self, output: Any) -> None:
        if self.depends_on_inputs(output) and self.port(output).node in self._weighted:
            self.last_layer = self.port(output)

    def cut_before(self, array: Any = None) -> Give | None:
        """Where to stop instead of reading this array, if a layer has run by now."""
        port = self.last_layer
        if array is not None and self.port(array).node in self._weighted:
            # A single number is likely to be a test of the result, and not the result.
            port = self.port(array) if not port or self.unrecorded(lambda: array.size) > 1 else port
        return Give("cut_at", [port.node.name]) if port else None

    def refuse(self, refusal: refusals.DecisionError) -> NoReturn:
        self.refusal = self.refusal or refusal  # The block may catch it.
        raise refusal

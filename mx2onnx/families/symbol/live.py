"""A checkpoint in live MXNet, in a child process, run in whichever way works."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, NoReferenceError, first_few
from mx2onnx.families.symbol.settings import Settings
from mx2onnx.files.reading import read_json
from mx2onnx.gluon.child import CrashError, Hosted
from mx2onnx.gluon.runner import Runner, Shape
from mx2onnx.ops.fragments import fragment, without_formulas
from mx2onnx.ops.registry import inputs_read, is_one_of
from mx2onnx.ops.translate import operator_nodes
from mx2onnx.source.symbol import Port, Symbol
from mx2onnx.source.symbol_json import LABEL, symbol_json


class _Way(NamedTuple):
    name: str
    cached: bool
    mkldnn: bool


_WAYS = (
    _Way("with Symbol.bind", False, True),
    _Way("as a CachedOp", True, True),  # GluonCV's R-CNNs need this or the next.
    _Way("with MKLDNN off", False, False),
)


class LiveCheckpoint:
    """`symbol` is the part of the file `origin` that was converted."""

    def __init__(
        self, symbol: Symbol, origin: Path, params: Path | None, settings: Settings
    ) -> None:
        self._symbol, self._origin, self._input_names = symbol, origin, settings.input_names
        # A Custom operator is Python code that only this process has registered.
        custom = "mxnet" in sys.modules and any(n.op == "Custom" for n in operator_nodes(symbol))
        weights = (
            Runner.of_file,
            params and params.absolute(),
            symbol.numpy_shapes,
            settings.renamed,
        )
        self._children = {
            True: Hosted(*weights, forked=custom),
            False: Hosted(*weights, environment={"MXNET_MKLDNN_ENABLED": "0"}),
        }
        self._way: _Way | None = None
        self._widened = False
        self._revised = [node.name for node in operator_nodes(symbol) if node.revised]
        self._reshapes = [
            n for n in symbol.nodes(inputs_read) if is_one_of(n, "Reshape _npx_reshape")
        ]
        pairs = [port for node in self._reshapes for port in (node.inputs[0], Port(node))]
        self._with_reshapes = self._text(pairs)
        self._respelt = self._text([])
        try:
            self.version: str = self.call("version")
            self._whole = self._loadable()
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: object) -> Any:
        """A method of `Runner`."""
        return self._children[self._way is None or self._way.mkldnn].call(method, *arguments)

    def close(self) -> None:
        for child in self._children.values():
            child.close()

    def notes(self) -> list[str]:
        way = self._way or _WAYS[0]
        found = {
            f"MXNet cannot run this model {_WAYS[0].name}, so it ran {way.name}.": way != _WAYS[0],
            "MXNet cannot run this model in float16 on a CPU, so it ran in float32.": self._widened,
            f"MXNet {self.version} cannot read the symbol as it is spelt, so it was given "
            "mx2onnx's reading of it.": self._whole is self._respelt and not self._revised,
            f"MXNet {self.version} may compute {first_few(self._revised)} otherwise than the "
            "version that saved the file, so it ran nodes that do as that did.": self._revised,
        }
        return [note for note, applies in found.items() if applies]

    def refusal(self, shapes: Mapping[str, Shape]) -> str | None:
        """Why inputs of these shapes cannot run, if MXNet's shape inference can tell."""
        try:
            found = self.call("shapes", self._with_reshapes, shapes)
        except CrashError:
            raise
        except NoReferenceError as error:
            return str(error.args[0])
        # MXNet does not check that a reshape keeps the number of elements, and corrupts memory.
        for node, before, after in zip(self._reshapes, found[::2], found[1::2], strict=False):
            known = before and after and min(before + after) > 0
            if known and math.prod(before) != math.prod(after):
                return f"node {node.name} cannot reshape {list(before)} to {list(after)}"
        return None

    def shapes_of(self, ports: Sequence[Port], shapes: Mapping[str, Shape]) -> list[Shape]:
        """The shapes of inner tensors. One that MXNet cannot infer is empty."""
        return self.call("shapes", self._text(ports), shapes)[: len(ports)] if ports else []

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        if lacking := self.call("lacking", self._whole, list(inputs)):
            remedy = Give("source", to="verify")
            raise NoReferenceError(
                f"{self._origin} needs {first_few(lacking)}, which neither the bundle's "
                f"inputs nor the weights have. Name the original model with {remedy}.",
                remedy,
            )
        if refusal := self.refusal({name: array.shape for name, array in inputs.items()}):
            raise NoReferenceError(f"MXNet cannot run {self._origin}: {refusal}")
        errors = []
        for way in [self._way] if self._way else _WAYS:
            try:
                outputs, widened = self._children[way.mkldnn].call(
                    "run", self._whole, inputs, way.cached
                )
            except NoReferenceError as error:
                errors.append(error)
            else:
                self._way, self._widened = way, self._widened or widened
                return list(outputs)
        kind = CrashError if all(isinstance(e, CrashError) for e in errors) else NoReferenceError
        ways = "" if self._way else f" It was tried {', '.join(way.name for way in _WAYS)}."
        raise kind(f"MXNet cannot run {self._origin}: {errors[0].args[0].rstrip('.')}.{ways}")

    def _text(self, ports: Sequence[Port]) -> str:
        """The outputs stay in the symbol, since they may settle open sizes."""
        return symbol_json(fragment(self._symbol, [*ports, *self._symbol.heads]))

    def _loadable(self) -> str:
        """The file itself if MXNet can parse it, so that a fault in our parser shows too."""
        if not self._revised and all(head.node.index is not None for head in self._symbol.heads):
            with suppress(NoReferenceError):
                self.call("lacking", text := self._original_json(), [])
                return text
        try:
            self.call("lacking", self._respelt, [])
        except NoReferenceError as error:
            raise NoReferenceError(f"MXNet cannot load {self._origin}: {error.args[0]}") from None
        return self._respelt

    def _original_json(self) -> str:
        """The file's own JSON, cut to the converted outputs and with fresh labels."""
        document = read_json(self._origin, "JSON")
        entries = document["nodes"]
        kept = {node.index: node for node in self._symbol.nodes(inputs_read)}
        for index, entry in enumerate(entries[:]):
            if entry["op"] == "null":
                entry["name"] = self._input_names.get(entry["name"], entry["name"])
            elif index not in kept:
                entries[index] = {"op": "null", "name": entry["name"], "inputs": []}
            elif (node := kept.get(index)) and inputs_read(node) != node.inputs:
                for position in range(len(inputs_read(node)), len(entry["inputs"])):
                    entry["inputs"][position] = [len(entries), 0, 0]
                    entries.append({"op": "null", "name": f"{LABEL}{len(entries)}", "inputs": []})
        heads = [[port.node.index, port.output, 0] for port in self._symbol.heads]
        return json.dumps(document | {"heads": heads}, ensure_ascii=False)


class LiveRecording(LiveCheckpoint):
    """A plain block's recording. MXNet can load it only once its formulas have been worked out."""

    _has_run = False

    def notes(self) -> list[str]:
        if self._has_run:
            return [
                "These inputs ran through the recording of the block, since a bundle never runs "
                f"your code. To compare with the block itself, add {Give('outputs', to='verify')}."
            ]
        return ["The expected outputs are the live block's, kept when it was converted."]

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        def run(symbol: Symbol, arrays: Mapping[str, Array]) -> list[Array]:
            return list(self.call("run", symbol_json(symbol), arrays).outputs)

        self._has_run = True
        return run(without_formulas(self._symbol, inputs, run), inputs)

    def _loadable(self) -> str:
        return self._respelt

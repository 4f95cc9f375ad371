"""Running one layer alone, in MXNet and in onnxruntime."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.errors import NoReferenceError
from mx2onnx.gluon.child import CrashError
from mx2onnx.gluon.internals import Internals
from mx2onnx.graph.digest import digest
from mx2onnx.ops.fragments import fragment, without_formulas
from mx2onnx.parity.layers.regions import Layer
from mx2onnx.parity.sensitivity import force_values, seed_draws
from mx2onnx.runtime.backend import open_graph, runtime_errors
from mx2onnx.source.symbol import Port, Symbol
from mx2onnx.source.symbol_json import symbol_json

_SESSIONS_KEPT = 64


@dataclass(frozen=True)
class Weight:
    """Stands for a weight by name, so that its values can stay in MXNet's process."""

    name: str


Tensors: TypeAlias = dict[Port, Array | Weight]
Feeds: TypeAlias = dict[ir.Value, Array]


class NotComputedError(Exception):
    """onnxruntime cannot run a layer."""


class MxnetSide:
    def __init__(self, internals: Internals) -> None:
        self.symbol, self.call = internals.symbol, internals.call

    def array(self, tensor: Array | Weight) -> Array:
        if not isinstance(tensor, Weight):
            return tensor
        if (array := self.call("weight", tensor.name)) is None:
            raise NoReferenceError(f"it has no weight {tensor.name}")
        return np.asarray(array)

    def part(self, heads: Sequence[Port], leaves: Tensors) -> tuple[Symbol, dict[str, Array]]:
        """The part of the symbol that computes `heads` from `leaves`, and the inputs for it."""
        names = {
            port: tensor.name if isinstance(tensor, Weight) else f"mx2onnx_input{place}"
            for place, (port, tensor) in enumerate(leaves.items())
        }
        inputs = {names[p]: array for p, array in leaves.items() if not isinstance(array, Weight)}
        return without_formulas(fragment(self.symbol, heads, names), inputs, self.run), inputs

    def run(self, symbol: Symbol, inputs: Mapping[str, Array]) -> list[Array]:
        text = symbol_json(without_formulas(symbol, inputs, self.run))
        try:
            return list(self.call("run", text, inputs).outputs)
        except CrashError:
            raise
        except NoReferenceError:
            return list(self.call("run", text, inputs, True).outputs)


class OnnxSide:
    def __init__(self, model: ir.Model, device: str) -> None:
        self._model, self.device = model, device
        self._sessions: dict[object, Any] = {}
        self.structure = functools.cache(_structure)

    def stored(self, layer: Layer) -> Feeds:
        """The graph's own weights that the layer reads."""
        values = (value for value in (*layer.reads, *layer.extras) if value.is_initializer())
        return {value: value.const_value.numpy() for value in values if value.const_value}

    def run(
        self, layer: Layer, feeds: Feeds, forced: Mapping[str, float] | None = None
    ) -> dict[Port, Array]:
        """Run the layer. `forced` names values inside it that are replaced by a number."""
        made = layer.computed
        try:
            if unfed := [value for value in _inputs_of(layer) if value not in feeds]:
                raise ValueError(f"it reads {unfed[0].name}")
            arrays = [feeds[value] for value in _inputs_of(layer)]
            found = dict(feeds)
            if made:
                session = self._session(layer, feeds, forced or {})
                named = {spec.name: a for spec, a in zip(session.get_inputs(), arrays, strict=True)}
                found |= zip(made, session.run(None, named), strict=True)
        except runtime_errors() as error:
            raise NotComputedError(" ".join(str(error).split())) from None
        return {port: found[value] for port, value in layer.results.items()}

    def proto(self, layer: Layer, feeds: Feeds) -> onnx.ModelProto:
        """A graph of the layer alone, which takes `feeds`."""
        helper = onnx.helper
        graph = helper.make_graph(
            [ir.serde.serialize_node(node) for node in layer.onnx_nodes],
            "layer",
            [
                helper.make_tensor_value_info(
                    str(value.name), int(ir.DataType.from_numpy(feeds[value].dtype)), None
                )
                for value in _inputs_of(layer)
            ],
            [helper.make_empty_tensor_value_info(str(value.name)) for value in layer.computed],
        )
        seed_draws(graph)
        opsets = [helper.make_opsetid(*opset) for opset in self._model.opset_imports.items()]
        return helper.make_model(graph, ir_version=self._model.ir_version, opset_imports=opsets)

    def _session(self, layer: Layer, feeds: Feeds, forced: Mapping[str, float]) -> Any:
        """Layers with the same structure share a session. The most recently used are kept."""
        key = self.structure(layer), *(feeds[v].dtype for v in _inputs_of(layer)), *forced.items()
        if (session := self._sessions.pop(key, None)) is None:
            proto = self.proto(layer, feeds)
            force_values(proto.graph, forced)
            attributes = {"enable_cpu_mem_arena": False}  # Each would keep its largest tensors.
            session = open_graph(
                proto.SerializeToString(), device=self.device, attributes=attributes
            )
        self._sessions[key] = session
        if len(self._sessions) > _SESSIONS_KEPT:
            del self._sessions[next(iter(self._sessions))]
        return session


def _inputs_of(layer: Layer) -> list[ir.Value]:
    return [*layer.reads, *layer.extras]


def _structure(layer: Layer) -> str:
    return digest(_inputs_of(layer), layer.onnx_nodes, list(layer.results.values()))

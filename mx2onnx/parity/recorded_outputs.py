"""Outputs that the user recorded on their old system, as the reference."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, TensorSpec
from mx2onnx.errors import InputError, argument
from mx2onnx.graph.random_nodes import is_draw
from mx2onnx.graph.reader import load_graph
from mx2onnx.parity.reference import Reference, Sample
from mx2onnx.runtime.feeds import cast_exactly
from mx2onnx.runtime.seeding import has_draws

_Item = TypeVar("_Item")


class RecordedReference(Reference):
    def __init__(self, bundle: Bundle, outputs: Mapping[str, npt.ArrayLike]) -> None:
        self._bundle, self._outputs = bundle, outputs
        precision = bundle.manifest.settings.get("precision")
        self.precision = precision if isinstance(precision, str) else None

    def version(self) -> str:
        return "the recorded outputs"

    def samples(self, piece: str) -> Iterator[Sample]:
        return iter(())

    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array | None]:
        specs = self._bundle.piece(piece).outputs
        recorded, names = by_name(self._outputs, specs), [spec.name for spec in specs]
        if not recorded or recorded.keys() - set(names):
            raise InputError(
                f"{argument('outputs', to='verify')} has "
                f"{', '.join(self._outputs) or 'no arrays'}, but {piece} gives {', '.join(names)}. "
                "Save them under those names, or in that order without names."
            )
        # A random output cannot be compared with a recording, which had other draws.
        known = recorded.keys() - random_outputs(self._bundle.path(self._bundle.piece(piece).file))
        return [
            _cast_recorded(recorded[spec.name], spec) if spec.name in known else None
            for spec in specs
        ]


def random_outputs(path: Path) -> set[str | None]:
    """The names of the graph's outputs that depend on a random node."""
    if not has_draws(path):
        return set()
    graph, drawn = load_graph(path).graph, set[ir.Value]()
    for node in graph:
        bodies = (
            a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH
        )
        whole = [node, *(each for body in bodies for each in body.all_nodes())]
        if node.op_type != "Shape" and any(
            is_draw(each.op_type) or not drawn.isdisjoint(each.inputs) for each in whole
        ):
            drawn.update(node.outputs)
    return {value.name for value in graph.outputs if value in drawn}


def by_name(arrays: Mapping[str, _Item], specs: Sequence[TensorSpec]) -> Mapping[str, _Item]:
    """Name the arrays that `numpy.savez(file, *arrays)` saved as arr_0, arr_1 and so on."""
    names = {f"arr_{place}": spec.name for place, spec in enumerate(specs)}
    if arrays.keys() <= names.keys() and not arrays.keys() & set(names.values()):
        return {names[key]: array for key, array in arrays.items()}
    return arrays


def _cast_recorded(recorded: npt.ArrayLike, spec: TensorSpec) -> Array:
    """Restore the output's type, which a list or a text file may have changed."""
    array = np.asarray(recorded)
    if (cast := cast_exactly(array, spec.dtype)) is None:
        raise InputError(f"the recorded {spec.name} has values that {spec.dtype} cannot hold.")
    return cast

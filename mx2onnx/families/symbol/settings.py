"""What the manifest keeps of a conversion, so that verification can follow it."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import BaseModel, PositiveInt, StringConstraints

from mx2onnx.source.symbol import Symbol

_Item = TypeVar("_Item")


class Settings(BaseModel):
    cut_at: list[str] = []
    dropped: list[int] = []  # The places of the symbol's outputs that only training computes.
    stored_as: dict[str, str] = {}  # The weights file's name for a variable, where it differs.
    input_names: dict[str, str] = {}  # The bundle's name for a variable, where it differs.
    # The coarsest floating-point type that the graph computes in, which sets the tolerance.
    precision: Annotated[str, StringConstraints(pattern=r"^float(16|32|64)$")] | None = None
    examples: dict[str, PositiveInt] = {}  # Of free sizes.
    trained_step: int | None = None  # Set in a bundle that training wrote.

    def name_inputs(self, symbol: Symbol) -> None:
        for node in symbol.variables():
            node.name = self.input_names.get(node.name, node.name)

    def renamed(self, weights: Mapping[str, _Item]) -> dict[str, _Item]:
        """A file's weights under the symbol's names."""
        names = {stored: name for name, stored in self.stored_as.items()}
        return {names.get(stored, stored): item for stored, item in weights.items()}

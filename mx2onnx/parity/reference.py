"""What `verify` needs of a model's family: the original in MXNet, and inputs that test it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.bundle.family import load_family
from mx2onnx.errors import NoReferenceError

if TYPE_CHECKING:
    from mx2onnx.gluon.internals import Internals


@dataclass(frozen=True)
class Sample:
    """Inputs for one piece, in the order of the Python call, and the outputs to expect."""

    name: str
    inputs: dict[str, Array]
    outputs: Sequence[Array | None]  # None for an output that depends on a random operator.
    permute: bool = False  # Whether to check that no other order of the inputs agrees too.

    @property
    def known_outputs(self) -> list[Array]:
        return [output for output in self.outputs if output is not None]


@dataclass(frozen=True)
class TextAnswer:
    """What one raw line became, at each stage that can go wrong."""

    read: list[Any]  # The ids that the model was given.
    chosen: list[Any]  # What it picked: tokens, classes or places. Rounding can flip a tie here.
    score: float  # Of that choice.
    text: str  # The choice in words.


@dataclass(frozen=True)
class TextProbe:
    """A few raw lines, and how the bundle answers them for its users."""

    lines: list[str]
    answer: Callable[[], list[TextAnswer]]


class Reference(ABC):
    """The original model, loaded by MXNet itself."""

    # The least precise type that the model computes in. Its tolerance applies to every output.
    precision: str | None = None

    def version(self) -> str:
        """The name and version of what computes the outputs, for the report."""
        return f"MXNet {sys.modules['mxnet'].__version__}" if "mxnet" in sys.modules else "MXNet"

    def close(self) -> None:  # noqa: B027
        """Free what it holds outside this process."""

    def notes(self) -> list[str]:
        """What a reader of the report should know of the comparisons so far."""
        return []

    @abstractmethod
    def samples(self, piece: str) -> Iterator[Sample]:
        """Generated inputs that would expose a fault in this piece."""

    @abstractmethod
    def run(self, piece: str, inputs: Mapping[str, Array]) -> Sequence[Array | None]:
        """MXNet's outputs for a piece that was translated from a symbol."""

    def internals(self, piece: str) -> "Internals":
        """The symbol that the piece was translated from, and a way to run parts of it."""
        raise NoReferenceError("that takes live MXNet and the original model.")

    def read_text(self, lines: Sequence[str]) -> list[TextAnswer] | None:
        """Answer a `TextProbe`'s lines with the toolkit's own text handling and search."""
        return None

    def weight(self, name: str) -> Array | None:
        """What MXNet loaded under a name of the checkpoint, if anything."""
        return None


class Verifiable(Protocol):
    """The part of a `Family` that `verify` uses."""

    packages: Collection[str]
    hosts_mxnet: bool

    def takes_folder(self, folder: Path) -> bool: ...
    def reference_roles(self, recorded: Collection[str]) -> list[str]: ...
    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference: ...
    def text_probe(self, bundle: Bundle, device: str) -> TextProbe | None: ...


def family_of(bundle: Bundle) -> Verifiable:
    family: Verifiable = load_family(bundle)
    return family

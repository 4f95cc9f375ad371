"""What a family of models gives to the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mx2onnx.bundle import Bundle, TensorSpec
from mx2onnx.bundle.settings import Claim, Setting, settle
from mx2onnx.errors import InputError, argument
from mx2onnx.families.options import Option, Options
from mx2onnx.parity.reference import Reference, Sample, TextAnswer, TextProbe
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.params import read_params

if TYPE_CHECKING:
    import onnx_ir as ir

    from mx2onnx.families.description import Description
    from mx2onnx.families.stock import StockModel
    from mx2onnx.runtime.run_text import Answers
    from mx2onnx.runtime.session import Session
    from mx2onnx.text.tokenizer_json import Portable
    from mx2onnx.training.new_weights import NewWeights, Weights
    from mx2onnx.training.tasks.base import Task
    from mx2onnx.translation.model import TranslationModel

# All that a family of another package needs to import.
__all__ = [
    "Claim",
    "Converted",
    "Family",
    "Graph",
    "Option",
    "Options",
    "Reference",
    "Sample",
    "TextAnswer",
    "TextProbe",
    "settle",
]


@dataclass(frozen=True)
class Graph:
    model: "ir.Model"
    mxnet_order: list[str] | None = None  # The inputs as the symbol lists them, if there is one.

    @property
    def inputs(self) -> list[TensorSpec]:
        return _specs(self.model.graph.inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        return _specs(self.model.graph.outputs)


@dataclass
class Converted:
    graphs: dict[str, Graph]
    sources: dict[str, Path] = field(default_factory=dict)  # By role: "params", "symbol", ...
    settings: dict[str, Any] = field(default_factory=dict)
    stated: list[Setting] = field(default_factory=list)  # Their values join `settings`.
    texts: dict[str, tuple[str, str]] = field(default_factory=dict)  # Role: file name, content.


class Family(ABC):
    """A kind of model. Running a bundle imports this, so import MXNet and onnx inside methods."""

    name: ClassVar[str]
    options: ClassVar[Collection[Option | str]]  # Its own, and the names of others that it takes.
    zoo_names: ClassVar[Collection[str]] = ()
    packages: ClassVar[Collection[str]] = ("mxnet", "gluonnlp")  # What the reference imports.
    # Whether its reference starts a child process for MXNet. Any other is moved into one whole.
    hosts_mxnet: ClassVar[bool] = False
    independent_rows: ClassVar[bool] = False  # Whether the axis "batch" can be run in parts.

    def takes_folder(self, folder: Path) -> bool:
        """Whether a toolkit left this folder as one model of this family. Asked before `takes`.

        It is asked of any folder, so it should look only at names or small files, and not raise.
        `convert` and `describe` then get a `claimed` checkpoint, and find the files themselves.
        """
        return False

    def reference_roles(self, recorded: Collection[str]) -> list[str]:
        """Which of `Converted.sources` go to `reference`: all, if the family takes folders."""
        whole = type(self).takes_folder is not Family.takes_folder
        return [role for role in recorded if whole or role in ("symbol", "params")]

    def takes(self, checkpoint: Checkpoint) -> bool:
        """Whether these files are this family's. By default, weights that it `recognises`."""
        if checkpoint.symbol is not None or checkpoint.params is None:
            return False
        return self.recognises(read_params(checkpoint.params).keys())

    def recognises(self, weight_names: Collection[str]) -> bool:
        """Whether weights saved by Gluon, without a graph, are this family's."""
        return False

    def describe(self, checkpoint: Checkpoint, options: Options) -> "Description | None":
        """What `inspect` says of the files, if there is more to say than a list of weights."""
        return None

    @abstractmethod
    def convert(self, model: Checkpoint | str, options: Options) -> Converted:
        """`model` is a checkpoint, or one of the zoo names."""

    @abstractmethod
    def reference(self, bundle: Bundle, sources: Mapping[str, Path]) -> Reference:
        """`sources` has the original files of the `reference_roles`."""

    def example_sizes(self, bundle: Bundle) -> Mapping[str, int]:
        """Free sizes at which the model is known to run."""
        return {}

    def translation_model(self, bundle: Bundle) -> "TranslationModel | None":
        """What `Translator` needs, if the model translates."""
        return None

    def answer(
        self, bundle: Bundle, lines: Iterable[str], open_piece: Callable[[str], "Session"]
    ) -> "Answers":
        """What `run` makes of text."""
        raise InputError(
            f"{bundle.folder} is a {self.name} bundle, which `run` cannot give text. "
            f"Give it arrays with {argument('data')}."
        )

    def text_probe(self, bundle: Bundle, device: str) -> TextProbe | None:
        """What `verify` compares with `Reference.read_text`, if the bundle reads text."""
        return None

    def task(self, bundle: Bundle) -> "type[Task] | None":
        """What `train` does with the model, if it can be trained on text."""
        return None

    def new_weights(self, bundle: Bundle, old: "Weights", trained: "Weights") -> "NewWeights":
        """What a trained bundle stores. `old` has the weights of all its graphs, by name."""
        from mx2onnx.training.new_weights import checkpoint_weights

        return checkpoint_weights(bundle, {**old, **trained})

    def portable_tokenizer(self, bundle: Bundle) -> "Portable | None":
        """The tokenizer.json that `export` writes, if the model reads text and is no translator."""
        return None

    def stock_model(self, bundle: Bundle) -> "StockModel | None":
        """The model as a stock class of transformers, if one can express this kind of model."""
        return None


def _specs(values: Iterable["ir.Value"]) -> list[TensorSpec]:
    from mx2onnx.graph.reader import spec_of  # It imports onnx.

    return list(map(spec_of, values))

"""The manifest: the one contract between what writes a bundle and what runs it."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from mx2onnx.arrays import DTYPES
from mx2onnx.bundle.settings import Basis, Setting
from mx2onnx.errors import InputError
from mx2onnx.files.reading import read_json

FORMAT_VERSION = 3  # docs/bundle.md says what the earlier ones lack.
MANIFEST = "manifest.json"
ENCODER, DECODER = "translator_encoder", "translator_decoder"  # A translator's pieces.
RANDOM_WEIGHTS = "This bundle has RANDOM WEIGHTS: its outputs mean nothing."
_TRAINED_FROM_RANDOM = "This bundle was trained from RANDOM WEIGHTS, not from the zoo's."

# A bundle is flat, so no entry of a manifest can lead outside it.
FileName: TypeAlias = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
_TYPE_NAMES = {dtype.name for dtype in DTYPES}


class TensorSpec(BaseModel):
    name: str
    dtype: str
    shape: list[NonNegativeInt | str | None]  # A word is a free size; None is one without a name.

    def __str__(self) -> str:
        dims = ",".join("?" if dim is None else str(dim) for dim in self.shape)
        return f"{self.name}:{self.dtype}[{dims}]"


class RowAxes(BaseModel, frozen=True):
    """The axis of each input and output along which rows were shown to be independent.

    An input that is not named goes whole with every part. If none is, rows affect each other.
    """

    inputs: dict[str, NonNegativeInt] = {}
    outputs: dict[str, NonNegativeInt] = {}
    size: PositiveInt | None = None  # The number of rows, if it was shown for that number alone.


class Piece(BaseModel):
    file: FileName
    inputs: list[TensorSpec]
    outputs: list[TensorSpec] = Field(min_length=1)
    # MXNet's input i is our input permutation[i]. None for a graph that no symbol stands behind.
    mxnet_order: list[str] | None = None
    permutation: list[int] | None = None
    rows: RowAxes | None = None  # If None, independence is tested on the data at run time.

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for spec in (*self.inputs, *self.outputs):
            if spec.dtype not in _TYPE_NAMES:
                raise ValueError(f"{spec.name} has the unknown type {spec.dtype}")
        if self.permutation and not set(self.permutation) <= set(range(len(self.inputs))):
            raise ValueError(f"the permutation {self.permutation} does not fit the inputs")
        rows = self.rows or RowAxes()
        for specs, axes in ((self.inputs, rows.inputs), (self.outputs, rows.outputs)):
            ranks = {spec.name: len(spec.shape) for spec in specs}
            if any(axis >= ranks.get(name, 0) for name, axis in axes.items()):
                raise ValueError(f"the rows' axes {axes} do not fit the graph")
        return self


class SourceFile(BaseModel):
    path: str  # Absolute, or the name of a file in the bundle.
    sha256: str

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        if "\0" in path or ".." in Path(path).parts:
            raise ValueError("it must be absolute, or the name of a file in the bundle")
        return path


class Languages(BaseModel, frozen=True):
    """The languages that a translator's text is tokenised in. None if unknown."""

    source: str | None = None
    target: str | None = None


_LANGUAGE_SIDES = {"src_lang": "source", "tgt_lang": "target"}  # By the name of the setting.


class Manifest(BaseModel):
    """What `manifest.json` holds."""

    format_version: PositiveInt = FORMAT_VERSION
    name: str
    family: str
    pieces: dict[str, Piece] = Field(min_length=1)
    settings: dict[str, Any] = {}
    origins: dict[str, Basis] = {}  # Where each setting and language came from.
    assumptions: list[str] = []  # Versions 1 and 2 have these sentences in place of `origins`.
    random_weights: bool = False
    trained: bool = False  # By `train`, from the weights that were converted.
    weights_file: FileName | None = None
    weights_bytes: NonNegativeInt = 0
    weights_sha256: str
    files: dict[str, FileName] = {}  # What text processing needs, by role.
    file_hashes: dict[str, str] = {}  # Their `text_hash`, by role.
    languages: Languages | None = None
    sources: dict[str, SourceFile] = {}
    versions: dict[str, str] = {}

    @property
    def caveat(self) -> str | None:
        """A warning to show wherever the bundle is used."""
        if not self.random_weights:
            return None
        return _TRAINED_FROM_RANDOM if self.trained else RANDOM_WEIGHTS

    def stated(self) -> list[Setting]:
        """The settings that have an origin."""
        languages = self.languages or Languages()
        values = self.settings | {
            name: getattr(languages, side) for name, side in _LANGUAGE_SIDES.items()
        }
        return [
            Setting(name=name, value=values.get(name), **dict(basis))
            for name, basis in self.origins.items()
        ]

    def settings_in_words(self) -> list[str]:
        return [*self.assumptions, *map(str, self.stated())]

    def state(self, settings: Iterable[Setting]) -> None:
        """Store these settings with their origins."""
        for each in settings:
            self.origins[each.name] = Basis(origin=each.origin, detail=each.detail)
            if side := _LANGUAGE_SIDES.get(each.name):
                languages = self.languages or Languages()
                self.languages = languages.model_copy(update={side: each.value})
            else:
                self.settings[each.name] = each.value


def text_hash(text: str) -> str:
    """The SHA-256 of a text, whichever line ends it was saved with."""
    return hashlib.sha256(re.sub("\r\n?", "\n", text).rstrip("\n").encode()).hexdigest()


def is_bundle(folder: Path) -> bool:
    """Whether mx2onnx wrote this folder. Other tools write a manifest.json too."""
    if not os.path.isfile(folder / MANIFEST):  # noqa: PTH113
        return False
    try:
        document = read_json(folder / MANIFEST, "JSON")
    except InputError:
        return False
    return isinstance(document, dict) and {"format_version", "family", "pieces"} <= document.keys()

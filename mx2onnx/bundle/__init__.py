"""The manifest: the one contract between what writes a bundle and what runs it."""

import hashlib
import os
import re
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from mx2onnx.arrays import DTYPES
from mx2onnx.bundle.settings import Basis, Setting
from mx2onnx.errors import DamagedBundleError, InputError, Mx2onnxWarning, argument, listing, plural
from mx2onnx.files.paths import user_path
from mx2onnx.files.reading import read_json, require_unicode

FORMAT_VERSION = 3  # docs/bundle.md says what the earlier ones lack.
MANIFEST = "manifest.json"
DERIVED = "derived"
CHECKPOINT, LOG = "training/checkpoint.npz", "training/log.jsonl"
# What later commands add to a bundle, which its manifest does not list.
BESIDE_MANIFEST = ("reference.npz", "verdict.json", DERIVED, CHECKPOINT, LOG)
ENCODER, DECODER = "translator_encoder", "translator_decoder"  # The pieces that translate.
RANDOM_WEIGHTS = "This bundle has RANDOM WEIGHTS: its outputs mean nothing."
_TRAINED_FROM_RANDOM = "This bundle was trained from RANDOM WEIGHTS, not from the zoo's."

PathArg: TypeAlias = str | PathLike[str]
# A bundle is flat, so no entry of a manifest can lead outside it.
FileName: TypeAlias = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
_TYPE_NAMES = {dtype.name for dtype in DTYPES}
_Settings = TypeVar("_Settings", bound=BaseModel)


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
    rows: RowAxes | None = None  # None if nothing was shown. Then the data at hand are tried.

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
    """A translator's, for Moses. None is one that nothing shows."""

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
    origins: dict[str, Basis] = {}  # Of the settings and languages that no shape states.
    assumptions: list[str] = []  # What versions 1 and 2 have in their place, in words.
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
        """What to say wherever the bundle is used."""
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
        """Keep these values, and their origins."""
        for each in settings:
            self.origins[each.name] = Basis(origin=each.origin, detail=each.detail)
            if side := _LANGUAGE_SIDES.get(each.name):
                languages = self.languages or Languages()
                self.languages = languages.model_copy(update={side: each.value})
            else:
                self.settings[each.name] = each.value


@dataclass(frozen=True)
class Bundle:
    """A folder that `convert` wrote, with its manifest."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: "PathArg | Bundle") -> "Bundle":
        """Check that the files are there and whole, without reading a graph."""
        if isinstance(folder, Bundle):
            return folder
        folder = user_path(folder)
        require_unicode(folder)
        path = folder / MANIFEST
        if not path.is_file():
            cause = f"has no {MANIFEST}" if folder.exists() else "does not exist"
            raise InputError(f"{folder} is not a bundle: it {cause}. Make one with `convert`.")
        try:
            document = read_json(path, "a bundle's manifest in JSON")
        except InputError as error:
            raise DamagedBundleError(*error.args) from None
        version = document.get("format_version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade mx2onnx."
            )
        try:
            bundle = cls(folder.absolute(), Manifest.model_validate(document))
        except ValidationError as error:
            raise damaged(path, error) from None
        if problems := bundle._file_problems():
            raise bundle.damage(*problems)
        return bundle

    def own_files(self) -> list[Path]:
        """The manifest, and all that it lists."""
        manifest = self.manifest
        graphs = (piece.file for piece in manifest.pieces.values())
        names = (MANIFEST, manifest.weights_file, *graphs, *manifest.files.values())
        return [self.folder / name for name in names if name]

    def damage(self, *problems: str) -> DamagedBundleError:
        return DamagedBundleError(
            f"{self.folder} is damaged{listing(problems)}Copy it again, or convert the model again."
        )

    def _file_problems(self) -> list[str]:
        """What shows without reading a graph. `verify` finds changed values."""
        manifest, root = self.manifest, self.folder.resolve()
        sizes = dict.fromkeys((path.name for path in self.own_files()), 1)
        sizes |= {manifest.weights_file: manifest.weights_bytes} if manifest.weights_file else {}
        names = [*sizes, *BESIDE_MANIFEST, *(source.path for source in manifest.sources.values())]
        # What the user has added beside them is never read, and may be any link.
        entries = [root / name for name in dict.fromkeys(names) if not Path(name).is_absolute()]
        for top, folders, files in () if (root / DERIVED).is_symlink() else os.walk(root / DERIVED):
            entries += [Path(top, name) for name in folders + files]
        problems = [
            f"{path.relative_to(root)} is a link that leads outside. Copy the file itself in."
            for path in entries
            if not Path(os.path.realpath(path)).is_relative_to(root)
        ]
        for file, least in sizes.items():
            if not (root / file).is_file():
                problems.append(f"{file} is missing")
            elif (size := (root / file).stat().st_size) < least:
                problems.append(f"{file} is cut short: it has {plural(size, 'byte')}")
        return problems

    def piece(self, name: str | None = None) -> Piece:
        """One graph's file, inputs and outputs."""
        return self.manifest.pieces[self.piece_name(name)]

    def piece_name(self, name: str | None = None) -> str:
        """The name may be left out if there is only one piece, or a "model"."""
        pieces = self.manifest.pieces
        if name is None and "model" in pieces:
            return "model"
        if name is None and len(pieces) == 1:
            return next(iter(pieces))
        if name is None or name not in pieces:
            problem = "has several pieces" if name is None else f"has no piece {name}"
            raise InputError(
                f"{self.folder} {problem}. Choose with {argument('piece')}: {', '.join(pieces)}."
            )
        return name

    def pieces_taking(self, names: Collection[str]) -> list[str]:
        """Those that have exactly these inputs, apart from the two that translate."""
        pieces = self.manifest.pieces
        plain = {name: piece for name, piece in pieces.items() if name not in (ENCODER, DECODER)}
        taking = [n for n, p in plain.items() if {spec.name for spec in p.inputs} == set(names)]
        if not taking:
            choices = "; ".join(" ".join(map(str, piece.inputs)) for piece in plain.values())
            raise InputError(f"no piece takes the arrays {', '.join(names)}. They take: {choices}")
        return taking

    def require_fit(self, name: str, session: Any) -> None:
        """`session` is onnxruntime's, on the graph that should be this piece."""
        piece = self.piece(name)
        found = [
            [arg.name for arg in args] for args in (session.get_inputs(), session.get_outputs())
        ]
        if found != [[spec.name for spec in specs] for specs in (piece.inputs, piece.outputs)]:
            raise self.damage(f"{piece.file} does not fit its inputs and outputs in {MANIFEST}")

    def settings(self, kind: type[_Settings]) -> _Settings:
        try:
            return kind.model_validate(self.manifest.settings)
        except ValidationError as error:
            raise damaged(self.folder / MANIFEST, error) from None

    def path(self, file: str) -> Path:
        if not (self.folder / file).is_file():
            raise self.damage(f"{file} is missing")
        return self.folder / file

    def warn_if_random(self) -> None:
        if caveat := self.manifest.caveat:
            warnings.warn(caveat, Mx2onnxWarning, stacklevel=3)


def text_hash(text: str) -> str:
    """A copy that has Windows' line ends is the same text."""
    return hashlib.sha256(re.sub("\r\n?", "\n", text).rstrip("\n").encode()).hexdigest()


def damaged(path: Path, error: ValidationError) -> DamagedBundleError:
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return DamagedBundleError(f"{path} is damaged{listing(problems)}Convert the model again.")


def is_bundle(folder: Path) -> bool:
    """Whether mx2onnx wrote this folder. Other tools write a manifest.json too."""
    if not os.path.isfile(folder / MANIFEST):  # noqa: PTH113
        return False
    try:
        document = read_json(folder / MANIFEST, "JSON")
    except InputError:
        return False
    return isinstance(document, dict) and {"format_version", "family", "pieces"} <= document.keys()

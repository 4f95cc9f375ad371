"""`Bundle`: opening a bundle's folder, and finding its pieces and files."""

import os
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mx2onnx.bundle.added_files import ADDED_FILES, written_in_derived
from mx2onnx.bundle.manifest import DECODER, ENCODER, FORMAT_VERSION, MANIFEST, Manifest, Piece
from mx2onnx.errors import DamagedBundleError, InputError, Mx2onnxWarning, argument, listing, plural
from mx2onnx.files.paths import PathArg, real_path, user_path
from mx2onnx.files.reading import read_json, require_unicode

_Settings = TypeVar("_Settings", bound=BaseModel)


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
            cause = f"has no {MANIFEST}" if real_path(folder).exists() else "does not exist"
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
            raise _invalid_manifest(path, error) from None
        if problems := bundle._file_problems():
            raise bundle.damage(*problems)
        return bundle

    def require_same_model(self) -> None:
        """Before loading more of it, since a conversion may have replaced the folder meanwhile."""
        then, now = self.manifest, Bundle.open(self.folder).manifest
        if (then.weights_sha256, then.settings) != (now.weights_sha256, now.settings):
            raise InputError(
                f"{self.folder} holds another model than when it was opened. Open it again."
            )

    def own_files(self) -> list[Path]:
        """The manifest, and every file that it lists."""
        manifest = self.manifest
        graphs = (piece.file for piece in manifest.pieces.values())
        names = (MANIFEST, manifest.weights_file, *graphs, *manifest.files.values())
        return [self.folder / name for name in names if name]

    def damage(self, *problems: str) -> DamagedBundleError:
        return DamagedBundleError(
            f"{self.folder} is damaged{listing(problems)}Copy it again, or convert the model again."
        )

    def _file_problems(self) -> list[str]:
        """Files that are missing, cut short or linked outside. `verify` finds changed values."""
        manifest, root = self.manifest, self.folder.resolve()
        sizes = dict.fromkeys((path.name for path in self.own_files()), 1)
        if manifest.weights_file:
            sizes[manifest.weights_file] = manifest.weights_bytes
        names = [*sizes, *ADDED_FILES, *(source.path for source in manifest.sources.values())]
        # The user's own files are never read, so they may be links to anywhere.
        entries = [root / name for name in dict.fromkeys(names) if not Path(name).is_absolute()]
        entries += written_in_derived(root)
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
        """The pieces with exactly these inputs, apart from a translator's encoder and decoder."""
        pieces = self.manifest.pieces
        plain = {name: piece for name, piece in pieces.items() if name not in (ENCODER, DECODER)}
        taking = [n for n, p in plain.items() if {spec.name for spec in p.inputs} == set(names)]
        if not taking:
            choices = "; ".join(" ".join(map(str, piece.inputs)) for piece in plain.values())
            raise InputError(f"no piece takes the arrays {', '.join(names)}. They take: {choices}")
        return taking

    def require_fit(self, name: str, session: Any) -> None:
        """Check that an onnxruntime session has the inputs and outputs of this piece."""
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
            raise _invalid_manifest(self.folder / MANIFEST, error) from None

    def path(self, file: str) -> Path:
        if not (self.folder / file).is_file():
            raise self.damage(f"{file} is missing")
        return self.folder / file

    def warn_if_random(self) -> None:
        if caveat := self.manifest.caveat:
            warnings.warn(caveat, Mx2onnxWarning, stacklevel=3)


def _invalid_manifest(path: Path, error: ValidationError) -> DamagedBundleError:
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return DamagedBundleError(f"{path} is damaged{listing(problems)}Convert the model again.")

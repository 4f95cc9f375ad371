"""Models in tar and zip archives. An archive stands for a folder: `model.zip/net-symbol.json`."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mx2onnx.errors import InputError, listing
from mx2onnx.source import sagemaker
from mx2onnx.source.locate import Claims, files_in, no_claims
from mx2onnx.source.pairing import PARAMS_SUFFIX, SYMBOL_SUFFIX, is_symbol, is_weights
from mx2onnx.source.unpacking import Usage, is_archive, unpack

MAX_NESTING = 3  # SageMaker puts a zip in a tar, and people pack that again.


class Archives:
    """Unpacks each archive that a path leads into, once, for as long as this object lives."""

    def __init__(self) -> None:
        self._folders: dict[Path, Path] = {}  # An archive comes after the one that holds it.
        self._usage: dict[Path, Usage] = {}
        self._removals: list[Callable[[], object]] = []

    def model(self, path: Path, claims: Claims = no_claims) -> Path:
        """Where `path` is on disk. A whole archive stands for the folder that holds its model."""
        path = self._on_disk(path)
        if is_archive(path):
            root = self.unpacked(path)
            files = sagemaker.without_states(_visible_files(root, "*"))
            if folders := _model_folders(files, claims):
                return self._only(path, folders, "models")
        elif path.is_dir() and not claims(path):
            root, files = path, sagemaker.without_states(files_in(path, "*"))
            if any(map(_has_model_name, files)) or any(map(_is_model_file, files)):
                return path
        else:
            return path
        if inner := list(filter(is_archive, files)):
            kind = "models" if all(map(sagemaker.is_model_file, inner)) else "archives"
            return self.model(self._only(path, inner, kind), claims)
        return root

    def file(self, path: Path, *patterns: str) -> Path:
        """Where `path` is on disk. A whole archive stands for its only file, or the only match."""
        path = self._on_disk(path)
        if not is_archive(path):
            return path
        root = self.unpacked(path)
        if not (found := _visible_files(root, *patterns) or _visible_files(root, "*")):
            raise InputError(f"{path} holds no files. Copy or download it again.")
        return self.file(self._only(path, found, "files"), *patterns)

    def original(self, path: Path) -> Path:
        """The path of an unpacked file inside its archive, which outlasts the unpacked copy."""
        for archive, folder in reversed(self._folders.items()):
            if path.is_relative_to(folder):
                path = archive / path.relative_to(folder)
        return path

    @contextmanager
    def naming_originals(self) -> Iterator[None]:
        """Errors from the block name the archive, not the folder that it was unpacked to."""
        try:
            yield
        except InputError as error:
            for archive, folder in reversed(self._folders.items()):
                error.args = tuple(str(a).replace(str(folder), str(archive)) for a in error.args)
            raise

    @contextmanager
    def in_use(self) -> Iterator["Archives"]:
        """Like `naming_originals`, and also delete what was unpacked when the block ends."""
        try:
            with self.naming_originals():
                yield self
        finally:
            for remove in self._removals:
                remove()

    def _on_disk(self, path: Path) -> Path:
        archive = next(filter(is_archive, path.parents), None)
        if archive is None or ".." in path.relative_to(archive).parts:
            return path
        return self._on_disk(self.unpacked(archive) / path.relative_to(archive))

    def unpacked(self, archive: Path) -> Path:
        if archive not in self._folders:
            outermost, *inner = self._nesting(archive)
            if len(inner) >= MAX_NESTING:
                raise InputError(
                    f"{outermost} nests more archives than the limit of {MAX_NESTING}. "
                    "Pack just the model's own files again."
                )
            scratch = Path(tempfile.mkdtemp(prefix="mx2onnx-")).resolve()
            self._removals.append(weakref.finalize(self, shutil.rmtree, scratch, True))
            # A model is named after its folder.
            folder = scratch / (outermost.stem.removesuffix(".tar").strip(".") or "model")
            unpack(archive, folder, self._usage.setdefault(outermost, Usage()))
            self._folders[archive] = folder
        return self._folders[archive]

    def _nesting(self, archive: Path) -> list[Path]:
        """The archives that hold this one, outermost first, followed by the archive itself."""
        outer = (a for a, folder in self._folders.items() if archive.is_relative_to(folder))
        return [*self._nesting(holder), archive] if (holder := next(outer, None)) else [archive]

    def _only(self, archive: Path, found: list[Path], kind: str) -> Path:
        if len(found) > 1:
            names = listing(str(self.original(path)) for path in found)
            every = "" if kind == "files" else ", or convert them all with `migrate`"
            raise InputError(
                f"{archive} holds several {kind}{names}Name one of these paths{every}."
            )
        return found[0]


def _model_folders(files: list[Path], claims: Claims) -> list[Path]:
    """A folder that a family claims is one model, whatever lies in it."""
    claimed = set(filter(claims, {file.parent for file in files}))
    named = {file.parent for file in files if _has_model_name(file)}
    found = claimed | named or {file.parent for file in files if _is_model_file(file)}
    return sorted(folder for folder in found if claimed.isdisjoint(folder.parents))


def _has_model_name(path: Path) -> bool:
    return path.name.lower().endswith((PARAMS_SUFFIX, SYMBOL_SUFFIX))


def _is_model_file(path: Path) -> bool:
    return is_symbol(path) or is_weights(path)


def _visible_files(root: Path, *patterns: str) -> list[Path]:
    """The matching files at any depth, without the hidden copies that macOS and Jupyter leave."""
    found = {path for pattern in patterns for path in root.rglob(pattern) if path.is_file()}
    return sorted(p for p in found if not any(n[0] == "." for n in p.relative_to(root).parts))

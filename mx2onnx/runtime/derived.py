"""The one cache of files that are derived from a bundle's portable graphs. It can be deleted."""

import functools
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mx2onnx.bundle import DERIVED, Bundle
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import WHOLE_FOLDER, staged

FOLDER = DERIVED
# Change this number when what is stored can no longer be used. Stored keys have this spelling.
FORMAT = "0.1.0"


@dataclass(frozen=True)
class Entry:
    """A file or a folder. `pattern` is its name, with a * for the key."""

    path: Path
    pattern: str

    def outdated(self) -> list[Path]:
        """The same entry for another model or format."""
        return [path for path in self.path.parent.glob(self.pattern) if path != self.path]

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with staged(self.path, WHOLE_FOLDER) as new:
            yield new
        for path in self.outdated():
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@dataclass(frozen=True)
class DerivedCache:
    bundle: Bundle

    def holds(self, pattern: str) -> bool:
        """Whether there is such an entry, for any model. Asking this hashes nothing."""
        return any((self.bundle.folder / FOLDER).glob(pattern))

    def entry(self, pattern: str, *, copies_weights: bool, revision: str = "") -> Entry:
        """One that only points into the weights file stays right when that file changes.

        A new `revision` outdates this entry alone, where a new `FORMAT` outdates all.
        """
        parts = [FORMAT + revision, self._model, *(self._weights if copies_weights else [])]
        name = pattern.replace("*", _digest(" ".join(parts))[:16])
        return Entry(self.bundle.folder / FOLDER / name, pattern)

    @functools.cached_property
    def _model(self) -> str:
        return model_hash(self.bundle)

    @functools.cached_property
    def _weights(self) -> list[str]:
        file = self.bundle.manifest.weights_file
        return [file_hash(self.bundle.path(file))] if file else []


def model_hash(bundle: Bundle) -> str:
    """Changes with the converted weights, the settings and any edit of a graph."""
    manifest = bundle.manifest
    graphs = [file_hash(bundle.path(piece.file)) for piece in manifest.pieces.values()]
    return _digest("\n".join([manifest.weights_sha256, repr(manifest.settings), *graphs]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""The one cache of files that are derived from a bundle's portable graphs. It can be deleted."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.added_files import DERIVED, KEY_LENGTH, cache_files
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import PATIENCE_SECONDS, locked, staged

# Part of every key. Change it only when the files that users have stored can no longer be used.
FORMAT = "0.1.0"


@dataclass(frozen=True)
class Entry:
    """A file or a folder. `pattern` is its name, with a * for the key."""

    path: Path
    pattern: str

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Replace this entry, and then remove the same one of other models and formats."""
        derived = self.path.parent
        with locked(self.path, PATIENCE_SECONDS):  # First, as it restores a killed writer's files.
            own = cache_files(derived)
            with staged(self.path, [path.name for path in own if path.parent == self.path]) as new:
                yield new
        for outdated in set(_entries(derived, self.pattern)) - {self.path}:
            with suppress(OSError):  # A folder stays if the user has put something in it.
                if outdated.is_dir():
                    for file in (path for path in own if path.parent == outdated):
                        file.unlink()
                    outdated.rmdir()
                else:
                    outdated.unlink()


@dataclass(frozen=True)
class DerivedCache:
    bundle: Bundle

    def holds(self, pattern: str) -> bool:
        """Whether there is such an entry for any model. This is quick, as it hashes nothing."""
        return any(_entries(self.bundle.folder / DERIVED, pattern))

    def entry(self, pattern: str, *, copies_weights: bool, revision: str = "") -> Entry:
        """The entry for this model. Its key covers the weights file only if `copies_weights`.

        A new `revision` outdates this entry alone, where a new `FORMAT` outdates all.
        """
        parts = [FORMAT + revision, self._model, *(self._weights if copies_weights else [])]
        name = pattern.replace("*", _digest(" ".join(parts))[:KEY_LENGTH])
        return Entry(self.bundle.folder / DERIVED / name, pattern)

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


def _entries(folder: Path, pattern: str) -> list[Path]:
    return list(folder.glob(pattern.replace("*", "[0-9a-f]" * KEY_LENGTH)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

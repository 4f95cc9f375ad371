"""What earlier runs have done, kept in the output as one small file for each fact."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import staged
from mx2onnx.version import __version__

FOLDER = ".migration"


class Ledger:
    def __init__(self, output: Path) -> None:
        self._folder = output / FOLDER

    def recall(self, kind: str, name: str, key: object = None) -> Any:
        """What was kept of `name` under the same `key` by this release, or None."""
        record = self._read(kind, name)
        return record.get("value") if record.get("key") == digest([__version__, key]) else None

    def latest(self, kind: str, name: str) -> Any:
        """What was last kept of `name`, under any key and by any release, or None."""
        return self._read(kind, name).get("value")

    def keep(self, kind: str, name: str, key: object, value: object) -> None:
        record = {"name": name, "key": digest([__version__, key]), "value": value}
        with staged(self._path(kind, name)) as new:
            new.write_text(json.dumps(record), encoding="utf-8")

    def forget(self, kind: str, name: str) -> None:
        self._path(kind, name).unlink(missing_ok=True)

    def hashes(self, paths: Iterable[Path]) -> dict[Path, str | None]:
        """Each file's SHA-256, or None if it cannot be read."""
        return {path: self._hash(path) for path in paths}

    def _hash(self, path: Path) -> str | None:
        try:
            if path.stat().st_size < 2**20:
                return file_hash(path)
            before = stamp(path)
            if (found := self.recall("hash", str(path), before)) is None:
                self.keep("hash", str(path), before, found := file_hash(path))
            return str(found)
        except OSError:
            return None

    def _read(self, kind: str, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path(kind, name).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _path(self, kind: str, name: str) -> Path:
        return self._folder / f"{kind}-{digest(name)[:24]}.json"


def stamp(path: Path) -> list[int]:
    """It changes when the file does, also if its time of modification is put back."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def digest(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True, default=str).encode()).hexdigest()

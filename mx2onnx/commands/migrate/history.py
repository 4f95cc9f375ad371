"""Which outcomes of earlier runs still hold."""

import importlib.metadata
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from mx2onnx.bundle import Bundle, verdict
from mx2onnx.commands.migrate.convert_one import Outcome
from mx2onnx.commands.migrate.ledger import Ledger, digest
from mx2onnx.commands.migrate.model_options import ModelOptions
from mx2onnx.commands.migrate.report import JSON, Migration
from mx2onnx.commands.migrate.workers import Limits
from mx2onnx.errors import InputError
from mx2onnx.files.reading import file_hash
from mx2onnx.parity.evidence import installed_versions

# Another version of one of these has every model done again.
PACKAGES = ("mxnet", "mxnet-cu112", "gluonnlp", "onnx", "onnxruntime", "onnxruntime-gpu")
_TOOLKITS = {"gluonnlp", "gluoncv", "sockeye"}  # What a proof may need beside MXNet.
_RECORD_VERSION = 2  # The first had no identity, and no evidence in its outcome.

Files: TypeAlias = Mapping[Path, str | None]  # With their SHA-256.


def by_name(files: Files, root: Path) -> dict[str, str | None]:
    return {
        path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path): found
        for path, found in files.items()
    }


class LastReport:
    """The report that is in the output when a run starts."""

    def __init__(self, output: Path) -> None:
        self.models: dict[str, dict[str, Any]] = {}
        self.versions: dict[str, str] = {}
        self._reasons: dict[str, str | None] = {}
        self._exists = False
        with suppress(OSError, ValueError, LookupError, TypeError):
            report = json.loads((output / JSON).read_bytes())
            self.models = {model["name"]: model for model in report["models"]}
            rows = [*report["models"], *report.get("skipped", ())]
            self._reasons = {row["name"]: row["reason"] for row in rows}
            self.versions, self._exists = report["versions"], True

    def reason(self, name: str) -> str | None:
        return self._reasons.get(name)

    def is_of(self, root: Path) -> bool:
        """Whether `root` has the very files of every model that got a bundle."""
        files = [each for m in self.models.values() if m["bundle"] for each in m["files"].items()]
        try:
            own = ((name, found) for name, found in files if not Path(name).is_absolute())
            return self._exists and all(file_hash(root / name) == found for name, found in own)
        except OSError:
            return False


class History:
    def __init__(
        self, migration: Migration, book: Ledger, limits: Limits, last: LastReport
    ) -> None:
        self._root, self._versions = migration.folder, migration.versions
        self._book, self._limits, self._last = book, limits, last
        self._installed = _toolkits(installed_versions())

    def record(self, choice: ModelOptions, files: Files, bundle: Path, outcome: Outcome) -> None:
        """A refusal is quick, and may be mended outside the model's files, so it is not kept."""
        if outcome.stopped in ("time", "memory") or (outcome.family and not outcome.stopped):
            value = {
                "outcome": asdict(outcome),
                "state": self._state(bundle, outcome),
                "identity": self._identity(choice, files),
            }
            self._book.keep("model", choice.model.name, self._key(choice, files), value)

    def recall(
        self, choice: ModelOptions, files: Files, bundle: Path, force: bool, ignore_verdict: bool
    ) -> tuple[Outcome | None, Outcome | None]:
        """The outcome that holds, or else a proof to keep if no new one can be had."""
        name = choice.model.name
        earlier = self._earlier(choice, files, bundle)
        is_proof = earlier and earlier.reference and earlier.verdict in ("passed", "failed")
        proof = earlier if is_proof else None
        if earlier and earlier.family and earlier.verdict != "failed":
            failed = verdict.failed_verdict(Bundle.open(bundle))
            if failed and not failed.changed and ignore_verdict:
                note = f"A later `verify` FAILED, which was ignored on request: {failed.reason}"
                earlier = replace(earlier, notes=[note, *earlier.notes])
                proof = proof and earlier
            elif failed and not failed.changed:
                earlier = proof = _failed_since(earlier, failed)
                if not force:  # Converting it again would erase that verdict.
                    return earlier, None
        if proof and not _toolkits([*proof.versions, proof.family or ""]) <= self._installed:
            return proof, None
        # A run that was killed may have replaced the bundle, and not verified it.
        is_verified = not proof or verdict.last_verdict(Bundle.open(bundle)) is not None
        is_current = self._book.recall("model", name, self._key(choice, files)) is not None
        if earlier and is_current and is_verified and not force:
            return earlier, None
        if not proof:
            self._book.forget("model", name)
        return None, proof

    def _earlier(self, choice: ModelOptions, files: Files, bundle: Path) -> Outcome | None:
        """That of the same files and flags, if its bundle is as it was."""
        name = choice.model.name
        kept = self._book.latest("model", name)
        with suppress(LookupError, TypeError):
            if "identity" not in kept:
                kept = self._upgraded(name, kept)
            outcome = Outcome(**kept["outcome"])
            now = self._identity(choice, files), self._state(bundle, outcome)
            return outcome if (kept["identity"], kept["state"]) == now else None
        return None

    def _upgraded(self, name: str, kept: dict[str, Any]) -> dict[str, Any]:
        """What a record of version 1 lacks is in the report of its run, which is about to go."""
        entry = self._last.models[name]
        kept["outcome"]["versions"] = self._last.versions
        kept["identity"] = digest([entry["options"], entry["files"]])
        self._book.keep("model", name, None, kept)
        return kept

    def _identity(self, choice: ModelOptions, files: Files) -> str:
        return digest([choice.options, by_name(files, self._root)])

    def _key(self, choice: ModelOptions, files: Files) -> object:
        hashes = {str(path): found for path, found in files.items()}
        return [_RECORD_VERSION, choice.arguments(self._root), hashes, self._versions]

    def _state(self, bundle: Path, outcome: Outcome) -> str:
        """What else the outcome rests on: the bundle, and whatever may have cut the work short."""
        is_open = outcome.verdict == "not proved"
        state: list[object] = [
            outcome.stopped == "time" and float(self._limits.seconds),
            outcome.stopped == "memory" and float(self._limits.gigabytes),
            is_open and [os.environ.get("MX2ONNX_TIMEOUT"), self._every_package],
        ]
        if outcome.family:
            with suppress(InputError):
                state += self._book.hashes(Bundle.open(bundle).own_files()).values()
        return digest(state)

    @cached_property
    def _every_package(self) -> list[str]:
        """Any of them may be what a proof was lacking."""
        return sorted(
            {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
        )


def _toolkits(packages: Iterable[str]) -> set[str]:
    """MXNet's builds count as one."""
    names = {name.partition("-")[0] for name in packages}
    return names & {"mxnet", *_TOOLKITS}


def _failed_since(outcome: Outcome, failed: verdict.Verdict) -> Outcome:
    note = f"A later `verify` failed, on {failed.time:%Y-%m-%d}. Repeat it once the cause is gone."
    return replace(
        outcome,
        verdict="failed",
        reason=failed.reason,
        reference=failed.reference,
        notes=[note, *outcome.notes],
        pieces=[],
        checks=[],
    )

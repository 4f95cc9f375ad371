"""How to run a bundle on this machine: the plans that `tune` saves and the runners load."""

import functools
import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pydantic import BaseModel, PositiveInt, ValidationError

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.added_files import DERIVED, TUNING
from mx2onnx.errors import InputError, argument, warn
from mx2onnx.files.paths import user_path
from mx2onnx.files.reading import read_json
from mx2onnx.files.staging import staged
from mx2onnx.runtime.backend import load_onnxruntime, thread_limit
from mx2onnx.runtime.derived import model_hash

FORMAT_VERSION = 1


class Plan(BaseModel, frozen=True):
    variant: str  # Which graphs run.
    threads: PositiveInt  # Inside an operator.
    workers: PositiveInt = 1  # Batches that run at the same time.
    batch_size: PositiveInt | None = None


def require_batch_size(batch_size: int | None) -> None:
    if batch_size is not None and batch_size < 1:
        raise InputError(f"{argument('batch_size')} must be at least 1, not {batch_size}.")


class Key(BaseModel, frozen=True):
    """The conditions under which a plan was measured."""

    piece: str
    precision: str
    device: str
    model: str
    cpu: str
    onnxruntime: str
    thread_limit: PositiveInt


class Saved(BaseModel):
    key: Key
    plan: Plan


class Results(BaseModel):
    format_version: int = FORMAT_VERSION
    results: list[Saved] = []


@dataclass(frozen=True)
class PlanStore:
    """Keeps plans in `tuning_dir` or the bundle. A read-only bundle's go to the user's cache."""

    bundle: Bundle
    piece: str
    precision: str
    threads: int | None = None
    device: str = "cpu"
    tuning_dir: PathArg | None = None

    def load(self, variants: list[str]) -> Plan | None:
        """The saved plan, if it still holds and runs one of these variants."""
        stale: list[str] = []
        for path in self._paths():
            try:
                results = _read(path).results
            except InputError as error:
                warn(f"Ignoring a tuning result: {error}")
                continue
            for saved in reversed(results):
                if (saved.key.piece, saved.key.precision, saved.key.device) != self._subject:
                    continue
                changed = self._changes(saved, variants)
                if not changed:
                    return saved.plan
                if "model" not in changed or path != _user_cache():  # All models share the cache.
                    stale.append(f"{path}: it was measured with another {' and '.join(changed)}")
        if stale:
            warn(f"Ignoring the stale tuning result in {stale[0]}. Run `tune` again.")
        return None

    def save(self, plan: Plan) -> Path:
        *preferred, last = self._paths()
        for path in preferred:
            with suppress(InputError):
                return self._save_in(path, plan)
        return self._save_in(last, plan)

    def _save_in(self, path: Path, plan: Plan) -> Path:
        with staged(path) as new:  # Read under its lock, so that no other result is lost.
            others = [saved for saved in _read(path).results if saved.key != self._key]
            results = Results(results=[*others, Saved(key=self._key, plan=plan)])
            new.write_text(results.model_dump_json(indent=2) + "\n", encoding="utf-8")
        return path

    def _paths(self) -> list[Path]:
        if self.tuning_dir is not None:
            return [user_path(self.tuning_dir) / TUNING]
        return [self.bundle.folder / DERIVED / TUNING, _user_cache()]

    def _changes(self, saved: Saved, variants: list[str]) -> list[str]:
        now, then, plan = self._key, saved.key, saved.plan
        other_limit = self.threads is not None and then.thread_limit != now.thread_limit
        changes = {
            "model": then.model != now.model,
            "CPU": then.cpu != now.cpu,
            "onnxruntime": then.onnxruntime != now.onnxruntime,
            "number of threads": other_limit or plan.threads * plan.workers > now.thread_limit,
            "set of graphs": plan.variant not in variants,
        }
        return [name for name, changed in changes.items() if changed]

    @property
    def _subject(self) -> tuple[str, str, str]:
        return self.piece, self.precision, self.device

    @functools.cached_property
    def _key(self) -> Key:
        return Key(
            piece=self.piece,
            precision=self.precision,
            device=self.device,
            model=model_hash(self.bundle),
            cpu=cpu_name(),
            onnxruntime=load_onnxruntime().__version__,
            thread_limit=thread_limit(self.threads),
        )


def cpu_name() -> str:
    """Includes the family and model numbers, since a virtual CPU's name is often generic."""
    fields: dict[str, str] = {}
    with suppress(OSError):
        first = Path("/proc/cpuinfo").read_text("utf-8").partition("\n\n")[0]
        rows = (line.partition(":") for line in first.splitlines())
        fields = {name.strip(): value.strip() for name, _, value in rows}
    known = [
        fields[name] for name in ("model name", "cpu family", "model", "CPU part") if name in fields
    ]
    return f"{'/'.join(known) or platform.processor()}, {platform.machine()}, {os.cpu_count()} CPUs"


def _user_cache() -> Path:
    return platformdirs.user_cache_path("mx2onnx") / TUNING


def _read(path: Path) -> Results:
    if not path.is_file():
        return Results()
    document = read_json(path, "a tuning result in JSON")
    if isinstance(document, dict) and document.get("format_version") not in (None, FORMAT_VERSION):
        raise InputError(f"{path} is of another format version. Upgrade mx2onnx, or delete it.")
    if isinstance(document, dict) and "results" not in document:  # Another tool's.
        raise InputError(
            f"{path} is not a result of `tune`, so it stays. "
            f"Choose another folder with {argument('tuning_dir', to='tune')}."
        )
    try:
        return Results.model_validate(document)
    except ValidationError:
        raise InputError(f"{path} is damaged. Delete it and run `tune` again.") from None

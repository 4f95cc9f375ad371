"""What a migration found, as report.json and report.html. Both speak of flags."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mx2onnx.commands.migrate.advice import abridged, next_step
from mx2onnx.commands.migrate.convert_one import Outcome
from mx2onnx.commands.pages import render
from mx2onnx.errors import plural
from mx2onnx.files.staging import staged
from mx2onnx.version import __version__

JSON, PAGE = "report.json", "report.html"
VERDICTS = ("failed", "refused", "not proved", "passed")  # What needs attention comes first.
REPORT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Entry(Outcome):
    """One model of a migration."""

    name: str  # Its path from the folder that was searched.
    source: Path
    bundle: Path | None
    options: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str | None] = field(default_factory=dict)  # Their SHA-256.
    unchanged: bool = False  # Whether an earlier run did the work.
    code: list[Path] = field(default_factory=list)  # Python that may build its block.

    @property
    def next_step(self) -> str:
        """What to do about it. Where there is something to type, that is the second line."""
        return next_step(self, self.name, self.bundle, self.options, self.code)

    def to_json(self) -> dict[str, Any]:
        return {
            "source": str(self.source),
            "bundle": self.bundle and str(self.bundle),
            "verdict": self.verdict,
            "reason": self.reason,
            "next_step": self.next_step,
            "name": self.name,
            "family": self.family,
            "reference": self.reference,
            "inputs": self.inputs,
            "assumptions": self.assumptions,
            "notes": self.notes,
            "missing_operators": self.missing_operators,
            "options": self.options,
            "files": self.files,
            "unchanged": self.unchanged,
            "settings": self.settings,
            "pieces": self.pieces,
            "checks": self.checks,
            "outputs": self.outputs,
            "versions": self.versions,
            "check_again": self.check_again,
        }


@dataclass
class Migration:
    """What `migrate` did, model by model."""

    folder: Path
    output: Path
    models: list[Entry] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)  # Found, and not finished yet.
    left_out: dict[str, str] = field(default_factory=dict)  # Why, by path.
    # Those left out on request, each with the user's reason or else its last refusal, if any.
    skipped: dict[str, str | None] = field(default_factory=dict)
    stale_bundles: list[str] = field(default_factory=list)  # In the output, of no model here.
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        """Whether every model was converted and proved, apart from those that were skipped."""
        return not self.pending and {entry.verdict for entry in self.models} == {"passed"}

    @property
    def counts(self) -> dict[str, int]:
        """The number of models with each verdict."""
        counted = Counter(entry.verdict for entry in self.models)
        return {verdict: counted[verdict] for verdict in VERDICTS}

    @property
    def summary(self) -> str:
        """The verdict on the whole, in one line."""
        total = plural(len(self.models) + len(self.pending) + len(self.skipped), "model")
        if self.passed and not self.skipped:
            return f"PASSED: {total} converted and proved."
        counts = dict(reversed(self.counts.items())) | {"not finished": len(self.pending)}
        counts["skipped"] = len(self.skipped)
        return f"Of {total}: {', '.join(f'{n:,} {what}' for what, n in counts.items() if n)}."

    @property
    def missing_operators(self) -> dict[str, list[str]]:
        """The models that need each, with the most needed first."""
        needing = defaultdict(list)
        for entry in self.models:
            for operator in entry.missing_operators:
                needing[operator].append(entry.name)
        return dict(sorted(needing.items(), key=lambda item: (-len(item[1]), item[0])))

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": REPORT_VERSION,
            "passed": self.passed,
            "folder": str(self.folder),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"mx2onnx": __version__} | self.versions,
            "counts": self.counts,
            "models": [entry.to_json() for entry in self.models],
            "pending": self.pending,
            "missing_operators": [
                {"operator": operator, "models": names}
                for operator, names in self.missing_operators.items()
            ],
            "left_out": [{"name": name, "reason": why} for name, why in self.left_out.items()],
            "skipped": [{"name": name, "reason": why} for name, why in self.skipped.items()],
            "stale_bundles": self.stale_bundles,
        }


def write_reports(migration: Migration) -> None:
    migration.models.sort(key=lambda entry: entry.name)
    document = migration.to_json()
    with staged(migration.output / JSON) as new, new.open("w", encoding="utf-8") as file:
        for text in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(document):
            # A name that is not Unicode is spelled out, since strict readers refuse it.
            file.write(re.sub("[\ud800-\udfff]", lambda c: rf"\\u{ord(c[0]):x}", text))
        file.write("\n")
    render(
        migration.output / PAGE,
        "migration.html",
        report=document,
        summary=migration.summary,
        abridged=abridged,
    )

"""`migrate`: what is left to do, and doing it."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from mx2onnx import progress
from mx2onnx.bundle import PathArg, is_bundle
from mx2onnx.commands.migrate import ledger
from mx2onnx.commands.migrate.convert_one import Outcome, convert_and_prove, prepare
from mx2onnx.commands.migrate.history import PACKAGES, Files, History, LastReport, by_name
from mx2onnx.commands.migrate.ledger import Ledger, digest, stamp
from mx2onnx.commands.migrate.model_options import ModelOptions, choose, parts_of_others
from mx2onnx.commands.migrate.nearby_code import block_files
from mx2onnx.commands.migrate.report import JSON, Entry, Migration, write_reports
from mx2onnx.commands.migrate.search import Findings, Model, epochs_note, search
from mx2onnx.commands.migrate.search_archive import search_archive
from mx2onnx.commands.migrate.workers import Ending, Limits, run_each
from mx2onnx.errors import InputError, OutputExistsError, argument, listing, naming_flags_of, plural
from mx2onnx.files.reading import require_unicode
from mx2onnx.files.staging import locked
from mx2onnx.parity.evidence import installed_versions
from mx2onnx.source.unpacking import is_archive
from mx2onnx.text.printable import printable

_SEARCH_VERSION = 3  # Raise it when the search finds more, so that archives are searched again.
_REPORT_SECONDS = 10  # How often the reports follow a run.


def migrate(
    folder: PathArg,
    output: PathArg,
    *,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    jobs: int = 1,
    time_limit: float = 1800,
    memory_limit: float | None = None,
    force: bool = False,
    ignore_verdict: bool = False,
) -> Migration:
    """Convert and prove every model in a `folder` or an archive, each in a process of its own.

    `output` gets the bundles, `report.json` and `report.html`. What an earlier run did there is
    not done again unless it has changed, or with `force`. A model that is refused raises nothing.
    A bundle that has FAILED a `verify` since then counts as failed, unless `ignore_verdict`.

    `options` maps a model's path from `folder`, or a folder or a pattern, to keywords of `convert`.
    It also takes `plugins`, `skip` as True or a reason, and as `verify` a dict of `inputs`,
    `outputs`, `expect` and `rtol`.
    `model` is a zoo name or a symbol, for weights that have no graph.

    The limits are for each model, in seconds and gigabytes. By default, the `jobs` share three
    quarters of the machine's memory.
    """
    source, out = (Path(path).expanduser().resolve() for path in (folder, output))
    root = source.parent if is_archive(source) else source
    limits = _limits(jobs, time_limit, memory_limit)
    _check_places(source, root, out)
    with locked(out / JSON), naming_flags_of("migrate"):  # Its reports speak of flags.
        book, migration = Ledger(out), Migration(root, out, versions=installed_versions(PACKAGES))
        last = LastReport(out)
        progress.announce(printable(f"Searching {source}"))
        found = search(root, out) if source == root else Findings(archives=[source.name])
        searched = _search_archives(root, found, book, limits, force)
        choices = _wanted(migration, source, found, options or {}, last)
        book.keep("folder", "", None, str(source))
        for name, (key, held) in searched.items():
            book.keep("archive", name, key, asdict(held))
        _Run(migration, book, limits, last).finish(choices, force, ignore_verdict)
    return migration


class _Run:
    def __init__(
        self, migration: Migration, book: Ledger, limits: Limits, last: LastReport
    ) -> None:
        self._history = History(migration, book, limits, last)
        self._migration, self._book, self._limits = migration, book, limits
        self._root, self._out = migration.folder, migration.output

    def finish(self, choices: list[ModelOptions], force: bool, ignore_verdict: bool) -> None:
        migration, waiting, tasks = self._migration, {}, {}
        for choice in progress.track(choices, "model", label="Looking for changes"):
            model = choice.model
            files = self._book.hashes(self._root / name for name in model.files)
            files |= self._book.hashes(choice.named_files())
            if model.problem:
                self._enter(choice, files, Outcome("refused", model.problem))
                continue
            bundle = self._bundle(choice)
            outcome, proof = self._history.recall(choice, files, bundle, force, ignore_verdict)
            if outcome:
                self._enter(choice, files, outcome, unchanged=True)
            else:
                waiting[model.name] = choice, files
                given, keywords = choice.arguments(self._root)
                tasks[model.name] = partial(convert_and_prove, given, bundle, keywords, proof=proof)
        unchanged = sum(entry.unchanged for entry in migration.models)
        progress.announce(
            f"Found {plural(len(choices), 'model')}: {unchanged:,} unchanged, "
            f"{len(waiting):,} to convert."
        )
        try:
            written = self._report(waiting)  # No older verdict stays for what is being replaced.
            with closing(run_each(tasks, self._limits, prepare)) as endings:
                for count, (name, ending) in enumerate(endings, 1):
                    outcome = _outcome(ending, self._limits)
                    if outcome.stopped == "disk":  # It is no fault of the model, nor of the next.
                        raise InputError(
                            f"the disk is full at {name}: {outcome.reason}\n"
                            "Free some space and run the same command again: what is done stays."
                        )
                    choice, files = waiting[name]
                    self._history.record(choice, files, self._bundle(choice), outcome)
                    self._enter(*waiting[name], outcome)
                    del waiting[name]
                    line = f"[{count:,}/{len(tasks):,}] {outcome.verdict:10}  {name}"
                    progress.announce(printable(line))
                    if time.monotonic() - written > _REPORT_SECONDS:
                        written = self._report(waiting)
        finally:
            self._report(waiting)

    def _bundle(self, choice: ModelOptions) -> Path:
        """The digest keeps apart names that differ only in case, or in what is dropped here."""
        name = choice.model.name
        stem = re.sub(r"(-symbol)?\.json$|\.params$", "", name)
        words = re.findall(r"[A-Za-z0-9_]+", stem) or ["model"]
        return self._out / f"{'-'.join(words)[-80:].lstrip('-')}-{digest(name)[:10]}"

    def _enter(
        self,
        choice: ModelOptions,
        files: Files,
        outcome: Outcome,
        unchanged: bool = False,
    ) -> None:
        model, root = choice.model, self._root
        if model.earlier and "params" not in choice.options:
            outcome = replace(outcome, notes=[epochs_note(model), *outcome.notes])
        needs_block = any(remedy["name"] == "block" for remedy in outcome.remedies[:1])
        entry = Entry(
            **vars(outcome),
            name=model.name,
            source=root / model.name,
            bundle=self._bundle(choice) if outcome.family else None,
            options=choice.options,
            files=by_name(files, root),
            unchanged=unchanged,
            code=block_files(root / model.name, root) if needs_block else [],
        )
        self._migration.models.append(entry)

    def _report(self, waiting: Mapping[str, tuple[ModelOptions, object]]) -> float:
        migration = self._migration
        current = {entry.bundle for entry in migration.models}
        current |= {self._bundle(choice) for choice, _ in waiting.values()}
        others = (path for path in sorted(self._out.iterdir()) if path not in current)
        migration.stale_bundles = [path.name for path in others if is_bundle(path)]
        migration.pending = list(waiting)
        write_reports(migration)
        return time.monotonic()


def _limits(jobs: int, seconds: float, gigabytes: float | None) -> Limits:
    if jobs < 1:
        raise InputError(f"{argument('jobs')} must be at least 1, not {jobs}.")
    if gigabytes is None:
        gigabytes = round(0.75 * psutil.virtual_memory().total / 1e9 / jobs, 2)
    for name, value in (("time_limit", seconds), ("memory_limit", gigabytes)):
        if not 0 < value < math.inf:
            raise InputError(f"{argument(name)} must be a number above 0, not {value}.")
    return Limits(jobs, seconds, gigabytes)


def _check_places(source: Path, root: Path, out: Path) -> None:
    if not root.is_dir():
        advice = "For one model, use `convert`." if root.exists() else "Check the path."
        raise InputError(f"{root} is not a folder or an archive. {advice}")
    require_unicode(out)
    if root.is_relative_to(out):
        raise OutputExistsError(
            f"the output {out} is or holds the folder to migrate, which is never written to. "
            "Choose another place."
        )
    if (out / ledger.FOLDER).is_dir():
        before = Ledger(out).latest("folder", "")
        if isinstance(before, str) and not _is_same_source(Path(before), source, root, out):
            raise OutputExistsError(
                f"{out} holds the migration of {before}, so it stays. Choose another place."
            )
    elif out.exists() and not (out.is_dir() and all(p.name[0] == "." for p in out.iterdir())):
        raise OutputExistsError(
            f"{out} exists and is not a migration, so it stays. Choose another place."
        )


def _is_same_source(before: Path, source: Path, root: Path, out: Path) -> bool:
    """One that has moved is known by the files of its models."""
    return source.samefile(before) if before.exists() else LastReport(out).is_of(root)


def _search_archives(
    root: Path, found: Findings, book: Ledger, limits: Limits, force: bool
) -> dict[str, tuple[object, Findings]]:
    """Add what they hold to `found`. Returns what is worth keeping for the next run."""
    keys = {name: [_SEARCH_VERSION, stamp(root / name)] for name in found.archives}
    contents, new = {}, dict[str, tuple[object, Findings]]()
    for name, key in keys.items():
        with suppress(LookupError, TypeError):
            kept = None if force else book.recall("archive", name, key)
            models = [Model(**model) for model in kept["models"]]  # type: ignore[index]
            contents[name] = Findings(models, left_out=kept["left_out"])  # type: ignore[index]
    tasks = {name: partial(search_archive, root, name) for name in keys if name not in contents}
    if tasks:
        progress.announce(f"Searching {plural(len(tasks), 'archive')}")
    with closing(run_each(tasks, limits)) as endings:
        for name, ending in progress.track(endings, "archive", len(tasks), "Searching"):
            if ending.cause:
                advice = {
                    "time": f" Raise {argument('time_limit')}.",
                    "memory": f" Raise {argument('memory_limit')}.",
                }
                problem = f"searching {root / name} {_cause(ending, limits)}."
                contents[name] = Findings(
                    [Model(name, problem=problem + advice.get(ending.cause, ""))]
                )
            else:
                contents[name] = held = ending.result
                if not any(model.problem for model in held.models):
                    new[name] = keys[name], held
    for name in keys:
        found.models += contents[name].models
        found.left_out |= contents[name].left_out
    return new


def _wanted(
    migration: Migration,
    source: Path,
    found: Findings,
    options: Mapping[str, Mapping[str, Any]],
    last: LastReport,
) -> list[ModelOptions]:
    root, left_out = migration.folder, found.left_out
    if not found.models:
        passed_over = listing((f"{name}: {why}" for name, why in left_out.items()), 10)
        raise InputError(
            f"{source} holds no MXNet model: no symbol, no weights, and no archive with either. "
            + (f"These were left out{passed_over}" if left_out else "")
            + "Check the path."
        )
    choices = choose(root, sorted(found.models, key=lambda model: model.name), options)
    unwanted = {n: f"A part of {user}." for n, user in parts_of_others(root, choices).items()}
    for choice in choices:
        if skip := choice.options.get("skip"):
            name = choice.model.name
            why = skip if isinstance(skip, str) else choice.model.problem or last.reason(name)
            migration.skipped[name] = why
            unwanted[name] = f"Skipped on request. {why or ''}".rstrip()
    migration.left_out = dict(sorted((left_out | unwanted).items()))
    if len(unwanted) == len(choices):
        raise InputError(f"every model in {source} is skipped, so there is nothing to migrate.")
    return [choice for choice in choices if choice.model.name not in unwanted]


def _outcome(ending: Ending, limits: Limits) -> Outcome:
    outcome: Outcome = ending.result or Outcome("refused")
    if ending.cause is None or outcome.reason or outcome.reference:  # It had come to a verdict.
        return outcome
    reason = f"{'verification' if outcome.family else 'conversion'} {_cause(ending, limits)}."
    return replace(outcome, reason=reason, stopped=ending.cause)


def _cause(ending: Ending, limits: Limits) -> str:
    return {
        "time": f"was stopped at the time limit of {limits.seconds:g} s",
        "memory": f"was stopped at the memory limit of {limits.gigabytes:g} GB",
    }.get(ending.cause or "", f"crashed ({ending.last_words})")

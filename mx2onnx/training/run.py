"""`train`: from a bundle and text to a trained bundle."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.added_files import CHECKPOINT, LOG
from mx2onnx.bundle.settings import Setting
from mx2onnx.bundle.verdict import failure_to_inherit, open_unless_failed
from mx2onnx.errors import InputError, argument, first_few, listing, plural, warn
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import locked
from mx2onnx.text.languages import given_language
from mx2onnx.text.lines import read_lines
from mx2onnx.training.checkpoint import Best
from mx2onnx.training.log import Log, Record, mean_losses, perplexity
from mx2onnx.training.losses import CrossEntropy
from mx2onnx.training.output_folder import (
    cleaned_up_unless_resumable,
    require_room_to_train,
)
from mx2onnx.training.recipe import Recipe
from mx2onnx.training.step import BatchLoss
from mx2onnx.training.tasks.base import Batch, Corpus, Task
from mx2onnx.training.tasks.catalog import task_for
from mx2onnx.training.trained_bundle import write_trained_bundle
from mx2onnx.training.trainer import DivergedError, Trainer


def train(
    bundle: PathArg | Bundle,
    output: PathArg,
    *,
    resume: bool = False,
    force: bool = False,
    ignore_verdict: bool = False,
    on_record: Callable[[Record], object] | None = None,
    **settings: Any,
) -> Path:
    """Fine-tune a bundle on text, and return `output`, which is the trained bundle.

    `settings` are the command's flags, such as `source`, `target`, `text`, `steps` and `lr`.
    `on_record` gets each line of the log, as a dict. With validation text, the bundle has the
    weights with the lowest validation loss, which may be the starting ones.

    A bundle whose verdict is FAILED is refused, unless `ignore_verdict`. Then the trained bundle's
    verdict is FAILED too.
    """
    folder, recipe = user_path(output), Recipe(**settings)
    run = Run(bundle, folder, recipe, resume=resume, force=force, ignore_verdict=ignore_verdict)
    with contextlib.closing(run.records()) as records:
        for record in records:
            if on_record:
                on_record(record)
    return folder


class Run:
    """One training run. Making it checks the arguments and reads the text; `records` trains."""

    def __init__(
        self,
        bundle: PathArg | Bundle,
        output: Path,
        recipe: Recipe,
        *,
        resume: bool = False,
        force: bool = False,
        ignore_verdict: bool = False,
    ) -> None:
        opened = open_unless_failed(bundle, ignore_verdict)
        self._inherited = failure_to_inherit(opened)
        opened.warn_if_random()
        self._task = task = task_for(opened, recipe)
        self._recipe, self._output = recipe, output
        self._rate = recipe.make_optimizer().rate
        read = [path for path in vars(recipe).values() if isinstance(path, Path)]
        self._require_room = functools.partial(
            require_room_to_train, output, opened, read, resume=resume, force=force
        )
        self._require_room()
        texts = _texts(task, "")
        self._corpus = _corpus(task, texts, "train")
        validates = any(getattr(recipe, f"valid_{field}") for field in task.files)
        if recipe.patience and not validates:
            needed = " and ".join(argument(f"valid_{field}") for field in task.files)
            raise InputError(f"{argument('patience')} counts validations. Give {needed}.")
        held_out = _texts(task, "valid_") if validates else None
        self._validation = _corpus(task, held_out, "validate") if held_out else []
        self._fixed: dict[str, Any] = recipe.fixed_on_resume() | {
            "text": _digest([texts, task.texts]),
            "validation text": held_out and _digest(held_out),
            "bundle": opened.manifest.weights_sha256,
            "conversion": _conversion_facts(opened),
        }
        self._languages = [
            Setting(name=name, value=given_language(code, name), origin="given")
            for name in ("src_lang", "tgt_lang")
            if (code := getattr(recipe, name))
        ]
        self._trainer = task.trainer()
        self._checkpoint = output / CHECKPOINT
        self._has_checkpoint = resume and self._checkpoint.is_file()  # Not an earlier run's.
        if self._has_checkpoint:
            self._require_same_settings(self._trainer.load_checkpoint(self._checkpoint))
        elif resume:
            warn(f"{output} has no checkpoint yet, so training starts from the beginning.")

    def records(self) -> Generator[Record, None, None]:
        """Train, giving each line of the log, and then write the bundle."""
        with locked(self._output):
            self._require_room()  # Another process may have written there meanwhile.
            with cleaned_up_unless_resumable(self._output):
                yield from self._logged_run()

    def _logged_run(self) -> Iterator[Record]:
        log = Log(self._output / LOG, self._trainer.step)
        try:
            yield from map(log.add, self._train(log))
        except DivergedError as error:
            good = f"{self._checkpoint} is the last good checkpoint"
            left = good if self._has_checkpoint else "Nothing is saved"
            raise DivergedError(f"{error} {left}.") from None
        task, trainer = self._task, self._trainer
        best = trainer.best
        step, weights = (best.step, best.weights) if best else (trainer.step, trainer.weights())
        write_trained_bundle(
            self._output, task.bundle, weights, step, self._inherited, task.texts, self._languages
        )

    def _train(self, log: Log) -> Iterator[Record]:
        recipe, trainer = self._recipe, self._trainer
        if self._validation and trainer.best is None:
            if trainer.step:  # The run had no validation so far, and its start may be the best.
                trainer.best = Best(step=0, loss=self._evaluate(self._task.trainer()).unsmoothed)
            yield self._validate()
        batches = self._batches(trainer.step * recipe.accumulate)
        losses: list[BatchLoss] = []
        seconds = 0.0
        for step in range(trainer.step + 1, recipe.steps + 1):
            if trainer.best and trainer.best.since >= (recipe.patience or math.inf):
                return
            start = time.perf_counter()
            for batch in itertools.islice(batches, recipe.accumulate):
                trainer.train_step(batch)
                losses.append(trainer.last)
            seconds += time.perf_counter() - start
            saves = step % recipe.checkpoint_every == 0 or step == recipe.steps
            if saves or step == 1 or step % recipe.log_every == 0:
                epoch = step * recipe.accumulate / len(self._corpus)
                pace = {"lr": self._rate(step), "ms_per_batch": 1000 * seconds / len(losses)}
                yield {"step": step, "epoch": epoch, **pace, **self._summary(mean_losses(losses))}
                losses, seconds = [], 0.0
            if saves:
                # The last loss was that of the weights before their update.
                if not math.isfinite(loss := trainer.eval_step(batch)):
                    raise DivergedError(
                        f"the loss is {loss} after step {step}. Lower {argument('lr')}."
                    )
                if self._validation:
                    yield self._validate()
                trainer.save_checkpoint(self._checkpoint, self._fixed | {"steps": recipe.steps})
                self._has_checkpoint = True
                log.replace_earlier()

    def _batches(self, first: int) -> Iterator[Batch]:
        """Each batch follows from the seed and its number, so a checkpoint need not hold more."""
        seed, size = self._recipe.seed, len(self._corpus)
        for epoch in itertools.count(first // size):
            order = np.random.default_rng([seed, epoch, 1]).permutation(size)
            for place in range(max(first - epoch * size, 0), size):
                yield self._corpus[order[place]](np.random.default_rng([seed, epoch, 2, place]))

    def _validate(self) -> Record:
        """Without label smoothing, so that the best loss is the best perplexity too."""
        trainer, losses = self._trainer, self._evaluate(self._trainer)
        step, loss = trainer.step, losses.unsmoothed
        if trainer.best is None or loss < trainer.best.loss:
            trainer.best = Best(step=step, loss=loss, weights=trainer.weights() if step else {})
        else:
            trainer.best.since += 1
        summary = self._summary(losses._replace(loss=loss), "valid_")
        return {"step": step, **summary, "best_step": trainer.best.step}

    def _evaluate(self, trainer: Trainer) -> BatchLoss:
        losses, rng = [], np.random.default_rng(0)
        for make in self._validation:
            if not math.isfinite(loss := trainer.eval_step(make(rng))):
                raise DivergedError(f"the validation loss is {loss}. Lower {argument('lr')}.")
            losses.append(trainer.last)
        return mean_losses(losses)

    def _summary(self, losses: BatchLoss, prefix: str = "") -> Record:
        record = {f"{prefix}loss": losses.loss}
        if isinstance(self._task.loss(), CrossEntropy):
            record[f"{prefix}perplexity"] = perplexity(losses)
        return record

    def _require_same_settings(self, notes: Any) -> None:
        saved = notes if isinstance(notes, dict) else {}
        if self._recipe.lr is not None:  # It may be lowered after a loss that was not finite.
            saved["lr"] = self._recipe.lr
        if self._trainer.best is None:  # Validation may begin late. Then losses must compare.
            saved["validation text"] = self._fixed["validation text"]
        # Checkpoints of earlier releases do not say how their bundle was converted.
        now = self._fixed["conversion"]
        before = saved.get("conversion", now)
        changes = [
            f"the {name} is another"
            if name in ("text", "validation text", "bundle")
            else f"{argument(name)} was {'not given' if saved.get(name) is None else saved[name]}"
            for name, value in self._fixed.items()
            if saved.get(name) != value and name != "conversion"
        ]
        if others := [name for name in before | now if before.get(name) != now.get(name)]:
            changes.append(f"the bundle was converted again, and differs in {first_few(others)}")
        if changes:
            raise InputError(
                f"cannot resume {self._output} with other settings{listing(changes)}Repeat the "
                f"first command with {argument('resume', True)}, or start again with "
                f"{argument('force', True)}."
            )
        if self._trainer.step > self._recipe.steps:
            raise InputError(
                f"{self._output} is at step {self._trainer.step}, beyond {argument('steps')}."
            )
        self._warn_of_new_schedule(saved.get("steps"))

    def _warn_of_new_schedule(self, steps: int | None) -> None:
        """`steps` is where the checkpoint's run was to end, if the checkpoint says."""
        recipe, step = self._recipe, self._trainer.step + 1
        if recipe.decay in ("linear", "cosine") and steps != recipe.steps and step <= recipe.steps:
            warn(
                f"The {recipe.decay} decay now ends at step {recipe.steps}"
                f"{f', not {steps}' if steps else ''}: step {step} has the learning rate "
                f"{self._rate(step):.2e}."
            )


def time_batches(
    bundle: Path, recipe: Recipe, steps: int, ignore_verdict: bool
) -> tuple[float, int]:
    """The seconds that a batch of generated data takes, and its number of samples."""
    opened = open_unless_failed(bundle, ignore_verdict)
    opened.warn_if_random()
    task = task_for(opened, recipe)
    trainer = task.trainer()
    batch, samples = task.generated(np.random.default_rng(recipe.seed))
    trainer.train_step(batch)  # The first one allocates.
    start = time.perf_counter()
    for _ in range(steps * recipe.accumulate):
        trainer.train_step(batch)
    return (time.perf_counter() - start) / (steps * recipe.accumulate), samples


def _conversion_facts(bundle: Bundle) -> dict[str, Any]:
    """All besides the weights that decides what the bundle computes."""
    manifest = bundle.manifest
    symbol = manifest.sources.get("symbol")
    return manifest.settings | {
        "languages": manifest.languages and manifest.languages.model_dump(),
        "text files": manifest.file_hashes,
        "symbol": symbol and symbol.sha256,
        "outputs": {name: [o.name for o in each.outputs] for name, each in manifest.pieces.items()},
    }


def _digest(texts: object) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


def _texts(task: Task, prefix: str) -> list[list[str]]:
    paths = {argument(prefix + field): getattr(task.recipe, prefix + field) for field in task.files}
    if None in paths.values():
        raise InputError(f"{task.description} needs {' and '.join(paths)}.")
    texts = [list(read_lines(path, task.recipe.encoding)) for path in paths.values()]
    count = min(map(len, texts))
    if any(line.strip() for text in texts for line in text[count:]):  # Blank lines may end a file.
        pairs = zip(paths.values(), texts, strict=True)
        counts = " but ".join(f"{path} has {len(text)} lines" for path, text in pairs)
        raise InputError(f"{counts}. Each line must have its target on the same line.")
    return [text[:count] for text in texts]


def _corpus(task: Task, texts: list[list[str]], purpose: str) -> Corpus:
    if not (corpus := task.corpus(*texts)):
        raise InputError(f"there is nothing to {purpose} on in {plural(len(texts[0]), 'line')}.")
    return corpus

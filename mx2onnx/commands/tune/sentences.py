"""Tuning a translator, on the user's sentences or on generated ones."""

import functools
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.commands.tune.trials import thread_splits
from mx2onnx.errors import InputError, argument
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.runtime.backend import thread_limit
from mx2onnx.runtime.plans import Plan
from mx2onnx.runtime.variants import PORTABLE
from mx2onnx.text.codec import Codec, line_tokens
from mx2onnx.text.lines import read_lines
from mx2onnx.text.tokens import SEPARATOR
from mx2onnx.translation.batches import search_all
from mx2onnx.translation.engines import default_plan, open_engine, variants
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.rules import Hypothesis, SearchOptions

_MOST_SENTENCES, _PROBE_SENTENCES, _SECONDS_PER_RUN = 512, 8, 12
_BATCH_SIZES = (8, 16, 32, 64, 128)


class SentencesWorkload:
    def __init__(
        self,
        model: TranslationModel,
        sources: Sequence[Source],
        precision: str,
        threads: int | None,
        device: str,
    ) -> None:
        self.default = default_plan(model, precision, threads, device)
        self._variants = variants(precision, device)
        self._limit = thread_limit(threads)
        self._bos, self._eos = map(model.target_vocab.required_id, ("bos", "eos"))
        self._open = functools.lru_cache(2)(functools.partial(open_engine, model, device=device))
        # A poor model never emits EOS, and 200 steps a sentence would use up the time budget.
        typical = int(np.percentile([len(source) for source in sources], 90))
        fixed_limit = not model.rules.limit.ratio
        self._rules = model.rules
        self._options = SearchOptions.given(
            max_length=min(typical + 10, 64) if fixed_limit else None
        )
        self._sources = sources[:_PROBE_SENTENCES]
        probe = self.prepare(self.default)
        start = time.perf_counter()
        probe()
        affordable = _SECONDS_PER_RUN * len(self._sources) / (time.perf_counter() - start)
        self._sources = sources[: max(int(affordable), 2)]
        self.items = len(self._sources)
        self._expected = self.prepare(self.default.model_copy(update={"variant": PORTABLE}))()

    def choices(self) -> Sequence[Sequence[Mapping[str, Any]]]:
        return [
            [{"variant": variant} for variant in self._variants],
            thread_splits(self._limit),
            # With less than two batches for each worker, a size would win or lose by noise.
            [{"batch_size": size} for size in _BATCH_SIZES if 2 * size * self._limit <= self.items],
        ]

    def prepare(self, plan: Plan, items: int | None = None) -> Callable[[], list[Hypothesis]]:
        engine = self._open(Plan(variant=plan.variant, threads=plan.threads))
        search = functools.partial(
            search_all, engine, plan, rules=self._rules, bos=self._bos, eos=self._eos
        )
        search(self._sources[:2], SearchOptions(max_length=2))
        return lambda: search(self._sources[:items], self._options)

    def problem(self, plan: Plan, result: list[Hypothesis]) -> str | None:
        got, want = (np.array([best.score for best in found]) for found in (result, self._expected))
        return Tolerance(plan.variant.removeprefix("fused-")).score_problem(got, want)


def sample_sentences(
    model: TranslationModel, codec: Codec, data: Path | None, encoding: str | None
) -> list[Source]:
    """Source ids from the start of a text, or made up at the lengths of ordinary sentences."""
    rng = np.random.default_rng(0)
    if data is None:
        lines = (
            _random_tokens(model, count, rng) for count in rng.integers(5, 30, _MOST_SENTENCES)
        )
    else:
        lines = (line_tokens(codec, *line) for line in enumerate(read_lines(data, encoding), 1))
    parts = (part for line in lines for part in model.sources(codec, line))
    sources = list(itertools.islice(parts, _MOST_SENTENCES))
    if not sources:
        raise InputError(
            f"{data} has no sentences. Leave out {argument('data')} to tune on generated ones."
        )
    return [sources[index] for index in rng.permutation(len(sources))]


def _random_tokens(model: TranslationModel, count: int, rng: np.random.Generator) -> list[str]:
    columns = (
        [vocab.tokens[index] for index in rng.integers(len(vocab), size=count)]
        for vocab in (model.source_vocab, *model.factor_vocabs)
    )
    return list(map(SEPARATOR.join, zip(*columns, strict=True)))

"""Translating text or token ids with a converted model."""

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.errors import InputError, argument, warn
from mx2onnx.files.paths import user_path
from mx2onnx.runtime.plans import Plan, PlanStore, require_batch_size
from mx2onnx.text.codec import line_tokens
from mx2onnx.text.lines import as_they_arrive, in_pairs
from mx2onnx.text.sentences import join_sentences
from mx2onnx.text.unknown import UnknownTokens
from mx2onnx.translation.batches import Batch, in_batches, search_all
from mx2onnx.translation.constraints import Constraints
from mx2onnx.translation.engines import open_layouts, open_static, work_of
from mx2onnx.translation.model import TRANSLATOR, Source, TranslationModel
from mx2onnx.translation.rules import CompleteOptions, Hypothesis, SearchOptions
from mx2onnx.translation.scoring import MAX_TARGET, Score, forced_log_probs
from mx2onnx.translation.search import Engine
from mx2onnx.translation.shortlist import read_shortlist


@dataclass(frozen=True)
class Translation:
    """What one line became."""

    text: str
    ids: list[int]  # Without BOS and EOS.
    score: float  # The summed log probability over the length penalty. Higher is better.
    truncated: bool = False  # It reached the length limit before it ended.
    runners_up: tuple["Translation", ...] = field(default=(), repr=False)

    @property
    def alternatives(self) -> list["Translation"]:
        """This translation and its runners-up, best first: at most `n_best` in all."""
        return [self, *self.runners_up]


class _Sentence(NamedTuple):
    parts: list[Source]  # Several if it is too long for the model, and none if it is empty.
    prefix: list[int]


class Translator:
    """Translates on onnxruntime. Safe to share between threads; pickles by path.

    `plan` has the threads and the batch size for large jobs: those that `tune` found best, or else
    the defaults. Small jobs always use the defaults.
    The languages, for Moses' tokeniser, and the `bpe` codes default to the bundle's.
    `shortlist` is CTranslate2's vocabulary map or Sockeye's top-k lexicon. It makes translating
    faster, raises the scores, and changes some translations.
    `engine` is "static", the default on CUDA and the only one for "float16", or "dynamic". What the
    static one cannot do runs on the dynamic one, in float32.
    A bundle whose verdict is FAILED is refused, unless `ignore_verdict`.
    """

    def __init__(
        self,
        bundle: PathArg | Bundle,
        precision: str = "float32",
        threads: int | None = None,
        *,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        pretokenized: bool = False,
        device: str = "cpu",
        engine: str | None = None,
        tuning_dir: PathArg | None = None,
        bpe: PathArg | None = None,
        shortlist: PathArg | None = None,
        ignore_verdict: bool = False,
    ) -> None:
        self.bundle = opened = open_unless_failed(bundle, ignore_verdict)
        model = TranslationModel.of(opened)
        self._model = model = dataclasses.replace(model, shortlisted=shortlist is not None)
        opened.warn_if_random()
        codes, listed = (
            None if path is None else user_path(path).absolute() for path in (bpe, shortlist)
        )
        vocabs = model.source_vocab, model.target_vocab
        self._shortlist = read_shortlist(listed, *vocabs) if listed else None
        self._source, self._target = model.codecs(src_lang, tgt_lang, pretokenized, codes)
        dynamic = "float32" if precision == "float16" else precision
        store = PlanStore(opened, TRANSLATOR, dynamic, threads, device, tuning_dir)
        with ThreadPoolExecutor(1) as pool:  # Moses takes half as long to load as the weights.
            if not pretokenized and not model.takes_tokens:
                pool.submit(importlib.import_module, "sacremoses")
            self._static = open_static(model, engine, precision, threads, device)
            self._layouts = open_layouts(model, store, lazy=self._static is not None)
        self.plan = self._layouts.for_large_jobs
        self._reopen = functools.partial(
            type(self),
            opened.folder,
            precision,
            threads,
            src_lang=src_lang,
            tgt_lang=tgt_lang,
            pretokenized=pretokenized,
            device=device,
            engine=engine,
            tuning_dir=tuning_dir and user_path(tuning_dir).absolute(),
            bpe=codes,
            shortlist=listed,
            ignore_verdict=ignore_verdict,
        )

    def __reduce__(self) -> tuple[Callable[[], "Translator"], tuple[()]]:
        return self._reopen, ()

    def translate(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        *,
        alpha: float | None = None,
        min_length: int = 0,
        max_length: int | None = None,
        batch_size: int | None = None,
        n_best: int = 1,
        prefixes: Iterable[str] | None = None,
        no_repeat_ngram: int = 0,
        no_unk: bool = False,
        split: bool = True,
    ) -> list[Translation]:
        """One result for each line. An empty line gives an empty result.

        Raw text is translated sentence by sentence, unless `split` is False.
        An option that is None takes the default of the toolkit that trained the model.
        `prefixes` has the words that each translation starts with, or "" for none.
        """
        options = SearchOptions.given(
            beam=beam,
            alpha=alpha,
            min_length=min_length,
            max_length=max_length,
            n_best=n_best,
            no_repeat_ngram=no_repeat_ngram,
            no_unk=no_unk,
        )
        found = self.stream(lines, options, batch_size=batch_size, prefixes=prefixes, split=split)
        return list(found)

    def stream(
        self,
        lines: Iterable[str],
        options: SearchOptions | None = None,
        *,
        batch_size: int | None = None,
        window: int = 1024,
        live: bool = False,
        prefixes: Iterable[str] | None = None,
        split: bool = True,
    ) -> Iterator[Translation]:
        """Translate in order, reading `window` lines ahead to sort them by length.

        Use `live` for lines that arrive slowly, as from a pipe: it then never waits to read ahead.
        """
        if isinstance(lines, str):
            raise InputError("give a list of lines, not one string: translate([text]).")
        if window < 1:
            raise InputError(f"{argument('window')} must be at least 1, not {window}.")
        numbered = enumerate(_with_prefixes(lines, prefixes, ""), 1)
        chunks = iter(lambda: list(itertools.islice(numbered, window)), [])
        return self._stream(
            as_they_arrive(numbered, window) if live else chunks,
            self._model.rules.complete(options or SearchOptions()),
            batch_size,
            split,
        )

    def sentences(self, line: str) -> list[str]:
        """The parts that `translate` splits this line into. Tokenised text is never split."""
        return self._source.sentences(line)

    def translate_ids(
        self,
        sources: Iterable[Source],
        beam: int | None = None,
        min_length: int = 0,
        max_length: int | None = None,
        batch_size: int | None = None,
        *,
        alpha: float | None = None,
        n_best: int = 1,
        prefixes: Iterable[Sequence[int]] | None = None,
        no_repeat_ngram: int = 0,
        no_unk: bool = False,
    ) -> list[Translation]:
        """One result for each list of source ids, which must already end in EOS.

        With source factors, each token is a list: the word's id, then the factors' ids.
        """
        options = SearchOptions.given(
            beam=beam,
            alpha=alpha,
            min_length=min_length,
            max_length=max_length,
            n_best=n_best,
            no_repeat_ngram=no_repeat_ngram,
            no_unk=no_unk,
        )
        options = self._model.rules.complete(options)
        checked, starts = [], []
        for number, (ids, prefix) in enumerate(_with_prefixes(sources, prefixes, ()), 1):
            checked.append(self._checked_source(number, ids))
            starts.append(self._checked_prefix(f"source {number}", prefix, checked[-1:], options))
        found = self._search(checked, starts, options, batch_size)
        return [
            self._result(f"Source {number}", [[best]], options)
            for number, best in enumerate(found, 1)
        ]

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        alpha: float | None = None,
        batch_size: int | None = None,
    ) -> list[Score]:
        """How likely each target is as the translation of its source. No shortlist applies."""
        return list(self.stream_scores(sources, targets, alpha=alpha, batch_size=batch_size))

    def stream_scores(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        alpha: float | None = None,
        batch_size: int | None = None,
    ) -> Iterator[Score]:
        """As `score`, reading only 1,024 lines ahead."""
        model, vocab = self._model, self._target.vocab
        alpha = model.rules.complete(SearchOptions(alpha=alpha)).alpha
        unknown = UnknownTokens("the sources"), UnknownTokens("the targets")
        numbered = enumerate(in_pairs(sources=sources, targets=targets), 1)
        pairs = (self._encode_pair(number, lines, unknown) for number, lines in numbered)
        while chunk := list(itertools.islice(pairs, 1024)):
            given, wanted = zip(*chunk, strict=True)
            engine, plan = self._engine_and_plan(work_of(len(given), 1), batch_size)
            work = functools.partial(self._log_probs, engine, wanted)
            for ids, log_probs in zip(wanted, in_batches(work, plan, given, 1), strict=True):
                total, tokens = sum(log_probs), [vocab.tokens[index] for index in ids]
                score = total / model.rules.final_penalty(len(ids), alpha)
                yield Score(tokens, ids, log_probs, total, score)
        for each in unknown:
            each.warn()

    def _log_probs(
        self, engine: Engine, targets: Sequence[list[int]], batch: Batch
    ) -> list[list[float]]:
        decoding = engine.start(batch.tokens, batch.lengths, 1, 1)
        bos = self._target.vocab.required_id("bos")
        return forced_log_probs(decoding, [targets[index] for index in batch.indices], bos)

    def _encode_pair(
        self, number: int, lines: Sequence[str], unknown: Sequence[UnknownTokens]
    ) -> tuple[Source, list[int]]:
        """The ids of a pair to score. Each side must fit whole, since a pair cannot be split."""
        source, target = map(
            line_tokens, (self._source, self._target), [number] * 2, lines, unknown
        )
        limits = ("source", source, self._model.most_tokens), ("target", target, MAX_TARGET)
        for side, tokens, limit in limits:
            if len(tokens) > limit:
                raise InputError(
                    f"{side} line {number} has {len(tokens):,} tokens, and at most {limit:,} can "
                    "be scored. Split the pair into sentences, or leave it out."
                )
        if not (ids := self._model.source(self._source, source)):
            raise InputError(f"source line {number} is empty. This model needs a token to score.")
        return ids, [*self._target.ids(target), self._target.vocab.required_id("eos")]

    def _stream(
        self,
        chunks: Iterable[list[tuple[int, tuple[str, ...]]]],
        options: CompleteOptions,
        batch_size: int | None,
        split: bool,
    ) -> Iterator[Translation]:
        unknown = UnknownTokens(), UnknownTokens("the prefixes")
        for chunk in chunks:
            lines = {
                number: self._encode_sentences(number, line, prefix, options, split, unknown)
                for number, (line, prefix) in chunk
            }
            sentences = [sentence for line in lines.values() for sentence in line]
            sources = [part for each in sentences for part in each.parts]
            starts = [
                [] if n else each.prefix for each in sentences for n in range(len(each.parts))
            ]
            found = iter(self._search(sources, starts, options, batch_size))
            for number, line in lines.items():
                best = [
                    list(itertools.islice(found, len(parts))) or [Hypothesis(prefix, 0.0, False)]
                    for parts, prefix in line
                ]
                yield self._result(f"Line {number}", best, options)
        for each in unknown:
            each.warn()

    def _encode_sentences(
        self,
        number: int,
        line: str,
        prefix: str,
        options: CompleteOptions,
        split: bool,
        unknown: Sequence[UnknownTokens],
    ) -> list[_Sentence]:
        """Split and encode a line. The prefix's nth sentence starts the nth translation."""
        texts = self.sentences(line) if split else [line]
        starts, last = self._target.sentences(prefix) if texts[1:] else [prefix], len(texts) - 1
        starts[last:] = ["".join(starts[last:])]  # The last takes any that are left over.
        sentences = []
        for text, start in itertools.zip_longest(texts, starts, fillvalue=""):
            parts = self._encode_source(number, text, unknown[0])
            tokens = line_tokens(self._target, number, start, unknown[1]) if start else []
            ids = self._checked_prefix(f"line {number}", self._target.ids(tokens), parts, options)
            sentences.append(_Sentence(parts, ids))
        return sentences

    def _checked_prefix(
        self, label: str, ids: Sequence[int], parts: Sequence[Source], options: CompleteOptions
    ) -> list[int]:
        """Refuse a prefix that cannot start the translation of the first part."""
        if len(ids) == 0:
            return []
        vocab, rules = self._target.vocab, self._model.rules
        for index in ids:
            if not isinstance(index, int | np.integer) or not 0 <= index < len(vocab):
                raise InputError(f"the prefix of {label} must be ids from 0 to {len(vocab) - 1}.")
            if index in (vocab.required_id("eos"), rules.other_end):
                raise InputError(
                    f"the prefix of {label} has {vocab.tokens[index]}, which ends a translation. "
                    "Leave it out."
                )
        if parts and len(ids) > (most := rules.steps(options, len(parts[0])) - rules.forces_eos):
            raise InputError(
                f"the prefix of {label} has {len(ids):,} tokens, and its translation may have "
                f"only {most:,}. Raise {argument('max_length')}."
            )
        return list(map(int, ids))

    def _encode_source(self, number: int, line: str, unknown: UnknownTokens) -> list[Source]:
        parts = self._model.sources(self._source, line_tokens(self._source, number, line, unknown))
        if len(parts) > 1:
            warn(
                f"Line {number} has more tokens than the model's {self._model.most_tokens} in one "
                f"stretch, so that is translated in {len(parts)} parts."
            )
        return parts

    def _checked_source(self, number: int, ids: Source) -> Source:
        sizes = [len(vocab) for vocab in (self._source.vocab, *self._model.factor_vocabs)]
        token_shape = (len(sizes),) if sizes[1:] else ()
        try:
            array = np.asarray(ids)
        except ValueError:  # It is ragged.
            array = np.empty(0)
        shaped = array.ndim and array.size and array.shape[1:] == token_shape
        if not shaped or array.dtype.kind not in "iu":
            each = f", {len(sizes)} for each token," if token_shape else ""
            raise InputError(
                f"source {number} must be a list of integer ids{each} that ends in EOS."
            )
        for column, size in zip(array.reshape(len(array), -1).T.tolist(), sizes, strict=True):
            if min(column) < 0 or max(column) >= size:
                raise InputError(f"source {number} has an id outside 0 to {size - 1}.")
        if len(array) > self._model.longest_source:
            raise InputError(
                f"source {number} has {len(array)} ids, and the model has positions for "
                f"{self._model.longest_source}. Split it into sentences."
            )
        return list(array.tolist())

    def _engine_and_plan(self, work: int, batch_size: int | None) -> tuple[Engine, Plan]:
        require_batch_size(batch_size)
        plan = self._layouts.plan_for(work)
        batches = {"batch_size": batch_size or plan.batch_size}
        return self._layouts.runner(plan), plan.model_copy(update=batches)

    def _search(
        self,
        sources: Sequence[Source],
        prefixes: Sequence[Sequence[int]],
        options: CompleteOptions,
        batch_size: int | None,
    ) -> list[Hypothesis]:
        require_batch_size(batch_size)
        found: dict[int, Hypothesis] = {}
        if self._static:
            free = [index for index, prefix in enumerate(prefixes) if not prefix]
            results = self._static.search([sources[index] for index in free], options, batch_size)
            found = {free[place]: hypothesis for place, hypothesis in results.items()}
        if rest := [index for index in range(len(sources)) if index not in found]:
            left, starts = [sources[i] for i in rest], [prefixes[i] for i in rest]
            found |= zip(
                rest, self._search_dynamically(left, starts, options, batch_size), strict=True
            )
        return [found[index] for index in range(len(sources))]

    def _search_dynamically(
        self,
        sources: Sequence[Source],
        prefixes: Sequence[Sequence[int]],
        options: CompleteOptions,
        batch_size: int | None,
    ) -> list[Hypothesis]:
        rules, vocab = self._model.rules, self._target.vocab
        engine, plan = self._engine_and_plan(work_of(len(sources), options.beam), batch_size)
        bos, eos = map(vocab.required_id, ("bos", "eos"))
        constraints = Constraints(prefixes, vocab.special_id("unknown"), self._shortlist)
        return search_all(
            engine, plan, sources, options, rules, bos=bos, eos=eos, constraints=constraints
        )

    def _result(
        self, label: str, sentences: Sequence[Sequence[Hypothesis]], options: CompleteOptions
    ) -> Translation:
        """Join the parts of a line. Its nth best translation joins the nth best of each part."""

        def joined(rank: int, *others: Translation) -> Translation:
            chosen = [[(part, *part.runners_up)[rank] for part in parts] for parts in sentences]
            ids = [[index for part in parts for index in part.ids] for parts in chosen]
            return Translation(
                join_sentences(map(self._target.text, ids)),
                list(itertools.chain(*ids)),
                sum(self._model.rules.joined_score(parts, options.alpha) for parts in chosen),
                any(part.truncated for parts in chosen for part in parts),
                others,
            )

        runners_up = min(len(part.runners_up) for parts in sentences for part in parts)
        best = joined(0, *map(joined, range(1, runners_up + 1)))
        if best.truncated:
            warn(f"{label} reached the length limit, so its translation is truncated.")
        return best


def _with_prefixes(
    sources: Iterable[Any], prefixes: Iterable[Any] | None, none: object
) -> Iterator[tuple[Any, ...]]:
    if prefixes is None:
        return zip(sources, itertools.repeat(none))
    return in_pairs(sources=sources, prefixes=prefixes)

"""`shortlist`: a vocabulary map, from how often two tokens are in the same pair of sentences."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.progress import track
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.codec import line_tokens
from mx2onnx.text.lines import count_lines, in_pairs, read_lines
from mx2onnx.text.unknown import UnknownTokens
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.shortlist import is_vocabulary_map
from mx2onnx.translation.translator import Translator

_LINES_AT_ONCE = 2048
_LONGEST_TARGET = 1024  # A longer line adds many pairs of tokens, and little information.

Pair = tuple[list[Source], list[int]]  # A line's parts, and the ids of its translation.


@dataclass(frozen=True)
class LearntShortlist:
    """What `shortlist` wrote."""

    path: Path
    lines: int  # How many lines it learnt from.
    seen: int  # How many distinct source tokens those lines had.
    source_tokens: int


def shortlist(
    bundle: PathArg | Bundle,
    source: PathArg,
    output: PathArg,
    *,
    target: PathArg | None = None,
    per_token: int = 100,
    always: int = 500,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    pretokenized: bool = False,
    bpe: PathArg | None = None,
    encoding: str | None = None,
    precision: str = "float32",
    threads: int | None = None,
    device: str = "cpu",
    force: bool = False,
    ignore_verdict: bool = False,
) -> LearntShortlist:
    """Write a vocabulary map, from a text and its `target` or else the model's own translations.

    The `always` most frequent target tokens are always allowed. Each source token adds itself,
    and the `per_token` others that it was most often translated beside.
    """
    for name, value in (("per_token", per_token), ("always", always)):
        if value < 0:
            raise InputError(f"{argument(name)} must be at least 0, not {value}.")
    model = TranslationModel.of(open_unless_failed(bundle, ignore_verdict))
    text, written = user_path(source), user_path(output)
    translations, codes = (None if p is None else user_path(p) for p in (target, bpe))
    require_safe_output(written, model.bundle, filter(None, (text, translations, codes)))
    require_replaceable(written, "a vocabulary map", is_vocabulary_map, force=force)
    total = count_lines([text, translations], encoding)
    reader, writer = model.codecs(src_lang, tgt_lang, pretokenized, codes)
    unknown = UnknownTokens("the sources"), UnknownTokens("the targets")

    def read_pairs() -> Iterator[Pair]:
        sources = read_lines(text, encoding)
        lines = (
            in_pairs(sources=sources, targets=read_lines(translations, encoding))
            if translations
            else zip(sources, itertools.repeat(""))
        )
        for number, (line, translation) in enumerate(lines, 1):
            parts = model.sources(reader, line_tokens(reader, number, line, unknown[0]))
            yield parts, writer.ids(line_tokens(writer, number, translation, unknown[1]))

    pairs = read_pairs()
    if not translations:
        translator = Translator(
            model.bundle, precision, threads, pretokenized=True, device=device, ignore_verdict=True
        )
        pairs = _translated(translator, pairs)
    counts = _Cooccurrences(model)
    for chunk in _chunks(track(pairs, "line", total, "Learning")):
        counts.add(chunk)
    if not counts.lines:
        raise InputError(f"{text} has no sentence with a translation. Give more text.")
    for each in unknown:
        each.warn()
    with staged(written) as new, new.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(
            _map_lines(counts, model.source_vocab, model.target_vocab, per_token, always)
        )
    seen = len(np.unique(counts.pairs()[0]))
    return LearntShortlist(written, counts.lines, seen, len(model.source_vocab))


def _chunks(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    rest = iter(pairs)
    return iter(lambda: list(itertools.islice(rest, _LINES_AT_ONCE)), [])


def _translated(translator: Translator, pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Decodes greedily, which takes a third of a beam's time and gives as good a shortlist."""
    for chunk in _chunks(pairs):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* reached the length limit")
            found = iter(translator.translate_ids([p for parts, _ in chunk for p in parts], beam=1))
        for parts, _ in chunk:
            yield parts, [id_ for each in itertools.islice(found, len(parts)) for id_ in each.ids]


class _Cooccurrences:
    """In how many lines each target token occurs, and each pair of a source and a target token."""

    def __init__(self, model: TranslationModel) -> None:
        self.lines, self.targets = 0, np.zeros(len(model.target_vocab), np.int64)
        self._words = slice(-1 if model.source_has_eos else None)
        self._tables: list[tuple[Array, Array]] = []  # Pairs as single numbers, and their counts.

    def add(self, chunk: list[Pair]) -> None:
        keys = [np.empty(0, np.int64)]
        for parts, translation in chunk:
            if parts and 0 < len(translation) <= _LONGEST_TARGET:
                words = (np.reshape(part, (len(part), -1))[self._words, 0] for part in parts)
                sources, targets = np.unique(np.concatenate([*words])), np.unique(translation)
                keys.append(np.add.outer(sources * len(self.targets), targets).ravel())
                self.targets[targets] += 1
                self.lines += 1
        self._tables.append(np.unique(np.concatenate(keys), return_counts=True))
        if sum(len(keys) for keys, _ in self._tables) > 2 * len(self._tables[0][0]):
            self._merge()

    def pairs(self) -> tuple[Array, Array, Array]:
        """Sources, targets and counts."""
        keys, counts = self._merge()
        return *np.divmod(keys, len(self.targets)), counts

    def _merge(self) -> tuple[Array, Array]:
        if len(self._tables) > 1:
            keys, counts = map(np.concatenate, zip(*self._tables, strict=True))
            keys, places = np.unique(keys, return_inverse=True)
            self._tables = [(keys, np.bincount(places, counts))]
        return self._tables[0]


def _map_lines(
    counts: _Cooccurrences, source: Vocab, target: Vocab, per_token: int, always: int
) -> Iterator[str]:
    def line(key: str, ids: Iterable[int]) -> str:
        tokens = (target.tokens[index] for index in ids)
        return f"{key}\t{' '.join(filter(_is_writable, tokens))}\n"

    by_frequency = (-counts.targets).argsort(kind="stable")
    common = by_frequency[: min(always, np.count_nonzero(counts.targets))]
    yield line("", common)
    sources, targets, together = counts.pairs()
    # Ties go to the target token that is rarer overall.
    order = np.lexsort((counts.targets[targets], -together, sources))
    order = order[~np.isin(targets[order], common)]
    ranked = np.split(targets[order], sources[order].searchsorted(range(1, len(source))))
    for token, index in source.ids.items():
        # A token may always translate to itself, as names and numbers do.
        itself = [target.ids[token]] if token in target.ids else []
        ids = dict.fromkeys([*ranked[index][:per_token].tolist(), *itself])
        if ids and _is_writable(token):
            yield line(token, ids)


def _is_writable(token: str) -> bool:
    """The format has no way to escape its separators."""
    return bool(token) and set(token).isdisjoint(" \t\r\n\0")

"""Comparing an exported translator with `Translator`, on ragged batches."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.tokenizer_check import MOST_SENTENCES, generated_lines
from mx2onnx.commands.export.tokenizer_files import SOURCE, TARGET
from mx2onnx.errors import Mx2onnxWarning
from mx2onnx.parity.tolerance import MAX_OTHER_TRANSLATIONS, Tolerance, relative_error
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.text.codec import line_tokens
from mx2onnx.text.tokenizer_json import Document, load
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.rules import MAX_BEAM, SearchOptions
from mx2onnx.translation.translator import Translator

# The lengths of the generated sources, by batch. The last is cut to the longest that fits.
_LENGTHS = ((6,), (9, 2, 21, 4, 13, 7), (3, 11, 2, 30, 5, 16, 8), (10, 1024))
_BATCH_SIZE = 16  # For the user's own sentences.
_GENERATED_SENTENCES = 3
_LARGE_SCORE = 100  # Above this, the tolerance grows with the score, as float32's rounding does.


class TranslatorCheck:
    def __init__(
        self, model: TranslationModel, search: Mapping[str, Any], precision: str, lines: list[str]
    ) -> None:
        self._model, self._search = model, search
        # Each beam of each sentence has a cache, so a wide beam needs small batches.
        most = MAX_BEAM // model.rules.complete(SearchOptions.given(**search)).beam
        batches = [*_generated(model), *_from_text(model, lines)]
        self._batches = [part for batch in batches for part in _split(batch, most)]
        self._lines, self._batch_size = lines, min(most, _BATCH_SIZE)
        # In int8 a result depends on its batch, which several workers would divide.
        threads = 1 if precision == "int8" else None
        with _quietly():
            self._translator = Translator(model.bundle, precision, threads, ignore_verdict=True)
            self._expected = [
                best
                for batch in self._batches
                for best in self._translator.translate_ids(batch, batch_size=_BATCH_SIZE, **search)
            ]

    def compare(self, path: Path, tokenizers: Mapping[str, Document], report: Export) -> None:
        session = open_graph(path)
        self._compare_ids(session, report)
        if report.passed and SOURCE in tokenizers:
            self._compare_text(session, tokenizers, report)

    def _compare_ids(self, session: Any, report: Export) -> None:
        found = [best for batch in self._batches for best in translate_batch(session, batch)]
        got = np.array([score for _, score in found])
        want = np.array([best.score for best in self._expected])
        other = sum(ids != best.ids for (ids, _), best in zip(found, self._expected, strict=True))
        report.errors = {"ids": other / len(found), "scores": relative_error([(got, want)])}
        report.notes.append(
            f"{len(found) - other} of {len(found)} sentences in ragged batches got the ids that "
            f"Translator gives in {report.precision}."
        )
        scale = np.maximum(abs(want) / _LARGE_SCORE, 1)
        report.problem = Tolerance(report.precision).score_problem(got / scale, want / scale)
        if report.precision != "int8" and other > math.ceil(MAX_OTHER_TRANSLATIONS * len(found)):
            report.problem = f"{other} of {len(found)} sentences got other ids than Translator's"

    def _compare_text(
        self, session: Any, tokenizers: Mapping[str, Document], report: Export
    ) -> None:
        """Do as a client does. Each step was judged by itself, so this only tells the outcome."""
        lines = self._lines or ["", *_generated_sentences(self._model)]
        source, target = load(tokenizers[SOURCE]), load(tokenizers[TARGET])
        encoded = ((line, source.encode(line).ids) for line in lines)
        fitting = [(line, ids) for line, ids in encoded if len(ids) <= self._model.longest_source]
        batches = _split([ids for _, ids in fitting], self._batch_size)
        found = (ids for batch in batches for ids, _ in translate_batch(session, batch))
        with _quietly():
            expected = self._translator.translate([line for line, _ in fitting], **self._search)
        other = [
            line
            for (line, _), ids, best in zip(fitting, found, expected, strict=True)
            if target.decode(ids) != best.text
        ]
        too_long = len(lines) - len(fitting)
        split = sum(len(self._translator.sentences(line)) > 1 for line in other)
        note = (
            f"From text to text, {len(fitting) - len(other)} of {len(lines)} "
            f"{'lines' if self._lines else 'generated lines'} got what `translate` gives."
        )
        if split:
            note += f" It splits {split} of the others into sentences."
        if too_long:
            note += f" The file refuses {too_long} as too long."
        report.notes.append(note)


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():  # Made-up sentences often reach the length limit.
        warnings.simplefilter("ignore", Mx2onnxWarning)
        yield


def translate_batch(session: Any, sources: Sequence[Source]) -> list[tuple[list[int], float]]:
    """The ids and score that an exported translator gives each source."""
    valid_length = np.array(list(map(len, sources)), np.int64)
    tokens = np.zeros((len(sources), valid_length.max(), *np.shape(sources[0])[1:]), np.int64)
    for row, source in zip(tokens, sources, strict=True):
        row[: len(source)] = source
    outputs = run_graph(session, {"tokens": tokens, "valid_length": valid_length})
    return [(ids[:n].tolist(), float(score)) for ids, n, score in zip(*outputs, strict=True)]


def _generated(model: TranslationModel) -> list[list[Source]]:
    rng, vocabs = np.random.default_rng(0), (model.source_vocab, *model.factor_vocabs)
    sizes = np.array(list(map(len, vocabs)))

    def source(length: int) -> Source:
        # Vocabularies are sorted by frequency, so low ids are likelier, as in real text.
        shares = rng.random((min(length, model.longest_source), len(vocabs))) ** 3
        ids = np.minimum(4 + (shares * (sizes - 4)).astype(np.int64), sizes - 1)
        if model.source_has_eos:
            ids[-1] = [vocab.required_id("eos") for vocab in vocabs]
        return list((ids if model.factor_vocabs else ids[:, 0]).tolist())

    return [list(map(source, lengths)) for lengths in _LENGTHS]


def _generated_sentences(model: TranslationModel) -> list[str]:
    """Without unknown tokens, which a vocabulary may have no id for."""
    codec, lines = model.codecs()[0], generated_lines(model.source_vocab)
    sentences = (codec.sentences(line)[0] for line in lines)
    known = (each for each in sentences if not codec.count_unknown(codec.tokens(each)))
    return list(itertools.islice(known, _GENERATED_SENTENCES))


def _from_text(model: TranslationModel, lines: Sequence[str]) -> Iterator[list[Source]]:
    codec = model.codecs()[0]
    tokens = (line_tokens(codec, *line) for line in enumerate(lines, 1))
    parts = (part for each in tokens for part in model.sources(codec, each))
    return _split(list(itertools.islice(parts, MOST_SENTENCES)), _BATCH_SIZE)


def _split(sources: list[Source], size: int) -> Iterator[list[Source]]:
    return (sources[start : start + size] for start in range(0, len(sources), size))

"""Comparing an exported translator with `Translator`, on ragged batches."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mx2onnx.commands.export.report import Export
from mx2onnx.errors import InputError, Mx2onnxWarning, argument
from mx2onnx.parity.tolerance import MAX_OTHER_TRANSLATIONS, Tolerance, relative_error
from mx2onnx.runtime.backend import open_graph, run_graph
from mx2onnx.text.codec import line_tokens
from mx2onnx.text.lines import read_lines
from mx2onnx.translation.model import Source, TranslationModel
from mx2onnx.translation.rules import MAX_BEAM, SearchOptions
from mx2onnx.translation.translator import Translator

# The lengths of the generated sources, by batch. The last is cut to the longest that fits.
_LENGTHS = ((6,), (9, 2, 21, 4, 13, 7), (3, 11, 1, 30, 5, 16, 8), (10, 1024))
_MOST_SENTENCES, _BATCH_SIZE = 256, 16  # For the user's own sentences.
_LARGE_SCORE = 100  # Above this, the tolerance grows with the score, as float32's rounding does.


class TranslatorCheck:
    def __init__(
        self, model: TranslationModel, search: Mapping[str, Any], precision: str, text: Path | None
    ) -> None:
        # Each beam of each sentence has a cache, so a wide beam needs small batches.
        most = MAX_BEAM // model.rules.complete(SearchOptions.given(**search)).beam
        batches = [*_generated(model), *(_from_text(model, text) if text else ())]
        self._batches = [part for batch in batches for part in _split(batch, most)]
        # In int8 a result depends on its batch, which several workers would divide.
        threads = 1 if precision == "int8" else None
        with warnings.catch_warnings():  # Made-up sentences often reach the length limit.
            warnings.simplefilter("ignore", Mx2onnxWarning)
            translator = Translator(
                model.bundle, precision, threads, pretokenized=True, ignore_verdict=True
            )
            self._expected = [
                best
                for batch in self._batches
                for best in translator.translate_ids(batch, batch_size=_BATCH_SIZE, **search)
            ]

    def compare(self, path: Path, report: Export) -> None:
        session = open_graph(path)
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


def _from_text(model: TranslationModel, text: Path) -> Iterator[list[Source]]:
    codec = model.codecs()[0]
    numbered = enumerate(read_lines(text, suggest_encoding=False), 1)
    lines = (line_tokens(codec, *line) for line in numbered)
    parts = (part for line in lines for part in model.sources(codec, line))
    sources = list(itertools.islice(parts, _MOST_SENTENCES))
    if not sources:
        raise InputError(
            f"{text} has no sentences. Leave out {argument('data')} to use generated ones alone."
        )
    return _split(sources, _BATCH_SIZE)


def _split(sources: list[Source], size: int) -> Iterator[list[Source]]:
    return (sources[start : start + size] for start in range(0, len(sources), size))

"""Question answering: from a question and a context to a span of the context as it was typed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, argument, plural, warn
from mx2onnx.families.bert.text_settings import TextSettings
from mx2onnx.families.bert.tokenizer import Row, WordPiece
from mx2onnx.families.bert.windows import Window, windows
from mx2onnx.families.bert.words import word_spans
from mx2onnx.text.unknown import UnknownTokens


class Span(NamedTuple):
    score: float
    tokens: tuple[int, ...]  # Its first and its last in the context. Empty for "no answer".


@dataclass(frozen=True)
class Question:
    line: int
    context: str
    places: list[tuple[int, int]]  # For each token of the context, where its word is.
    windows: list[Window]
    rows: list[Row]
    settings: TextSettings

    def choose(self, logits: Sequence[Array]) -> Span:
        """The best span. `logits` has a start and an end score for each token of each row."""
        settings = self.settings
        spans = [
            _best_span(window, scores[: len(question) + len(part)], len(question), settings)
            for window, (question, part), scores in zip(
                self.windows, self.rows, logits, strict=True
            )
            if window.own
        ]
        # Training points at [CLS] where a window has no answer, so every window has to say so.
        null = Span(min(float(scores[0].sum()) for scores in logits) - settings.null_threshold, ())
        best = max(spans, key=lambda span: span.score, default=null)
        if best.score == -np.inf:
            return null
        if settings.squad_version == 1 or best.score >= null.score:
            return best
        if settings.squad_version is None:
            raise InputError(
                f"line {self.line} has no answer if the model was trained on SQuAD 2, and has one "
                "if on SQuAD 1. No training log told which. Convert it again with "
                f"{argument('log', to='convert')} or {argument('squad_version', to='convert')}."
            )
        return null

    def record(self, logits: Sequence[Array]) -> dict[str, Any]:
        start = end = 0
        if tokens := self.choose(logits).tokens:
            start, end = self.places[tokens[0]][0], self.places[tokens[1]][1]
        return {"answer": self.context[start:end], "start": start, "end": end}

    @staticmethod
    def wording(record: dict[str, Any]) -> str:
        return str(record["answer"])


def read_questions(tokenizer: WordPiece, lines: Iterable[str]) -> list[Question]:
    room, settings = tokenizer.length - 3, tokenizer.text
    longest, questions, cut = min(settings.max_query_length, room - 1), [], []
    unknown = UnknownTokens()
    for number, line in enumerate(lines, 1):
        question, context = _columns(line, number)
        asked = tokenizer.ids(question)
        if len(asked) > longest:
            asked = asked[:longest]
            cut.append(number)
        ids, places = [], []
        for start, end in word_spans(context):
            pieces = tokenizer.ids(context[start:end])
            ids += pieces
            places += [(start, end)] * len(pieces)
        parts = windows(len(ids), room - len(asked), settings.doc_stride)
        if len(parts) > 1:
            tokenizer.require_length(number, len(asked) + len(ids) + 3)
        rows = [tokenizer.row(asked, part.of(ids)) for part in parts]
        unknown.add(number, [*asked, *ids].count(tokenizer.vocab.required_id("unknown")))
        questions.append(Question(number, context, places, parts, rows, settings))
    unknown.warn()
    if cut:
        warn(f"Cut {plural(len(cut), 'question')} to {longest} tokens, from line {cut[0]}.")
    return questions


def _columns(line: str, number: int) -> tuple[str, str]:
    """A blank line gets an empty answer, so that answers stay beside their lines."""
    question, _, context = line.rstrip().partition("\t")
    if line.strip() and not (question.strip() and context and "\t" not in context):
        cause = "more than two columns" if "\t" in context else "no question or no context"
        raise InputError(f"line {number} has {cause}. Give the question, one tab, and the context.")
    return question, context


def _best_span(window: Window, logits: Array, skipped: int, settings: TextSettings) -> Span:
    """The best span that starts in `window.own`. The first `skipped` logits are skipped."""
    if (count := settings.n_best_size) and count < len(logits):
        logits = np.where(logits >= np.sort(logits, axis=0)[-count], logits, -np.inf)
    offset, size = window.tokens.start, len(window.tokens)
    firsts = np.array(window.own)[:, None] - offset
    lasts = np.minimum(firsts + np.arange(min(settings.max_answer_length, size)), size - 1)
    scores = logits[skipped + firsts, 0] + logits[skipped + lasts, 1]
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    return Span(float(scores[row, column]), (window.own[row], offset + int(lasts[row, column])))

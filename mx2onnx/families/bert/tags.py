"""Tagging: from a line to a tag for each of its words."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.families.bert.text_settings import SCRIPT_STRIDE
from mx2onnx.families.bert.tokenizer import Row, WordPiece
from mx2onnx.families.bert.windows import Window, windows
from mx2onnx.text.unknown import UnknownTokens


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    firsts: list[int]  # For each word, the token that carries its tag.
    windows: list[Window]
    rows: list[Row]
    label: Callable[[int], str]

    def word_logits(self, logits: Sequence[Array]) -> Array:
        """The logits of each word's first token. `logits` covers each row, with its [CLS]."""
        owned = [
            scores[1 + np.array(window.own, np.int64) - window.tokens.start]
            for window, scores in zip(self.windows, logits, strict=True)
        ]
        return np.asarray(np.concatenate(owned)[self.firsts])

    def record(self, logits: Sequence[Array]) -> dict[str, Any]:
        pairs = zip(self.words, self.word_logits(logits).argmax(axis=-1).tolist(), strict=True)
        return {"words": [{"word": word, "tag": self.label(tag)} for word, tag in pairs]}

    @staticmethod
    def wording(record: dict[str, Any]) -> str:
        return " ".join(f"{each['word']}/{each['tag']}" for each in record["words"])


def read_sentences(
    tokenizer: WordPiece, lines: Iterable[str], label: Callable[[int], str]
) -> list[Sentence]:
    """As in GluonNLP's script, words lie between spaces, and only their first token was trained."""
    sentences, unknown, unknown_id = [], UnknownTokens(), tokenizer.vocab.required_id("unknown")
    room = tokenizer.length - 2
    for number, line in enumerate(lines, 1):
        words, firsts = line.split(), []
        ids: list[int] = []
        for word in words:
            pieces = tokenizer.ids(word) or [unknown_id]
            firsts.append(len(ids) + min(_leading_brackets(word), len(pieces) - 1))
            ids += pieces
        parts = windows(len(ids), room, min(SCRIPT_STRIDE, room // 2))
        rows = [tokenizer.row(part.of(ids), []) for part in parts]
        unknown.add(number, ids.count(unknown_id))
        sentences.append(Sentence(words, firsts, parts, rows, label))
    unknown.warn()
    return sentences


def _leading_brackets(word: str) -> int:
    """Count the brackets and quotes that start a word. In training they stood alone."""
    opens = [c == '"' or unicodedata.category(c) in ("Ps", "Pi") for c in word]
    return opens.index(False) if False in opens else 0

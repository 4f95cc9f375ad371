"""How a model's training text was tokenised, as its vocabulary shows."""

from typing import Self

from pydantic import BaseModel

from mx2onnx.source.vocab import Vocab

PLAIN_QUOTES = dict.fromkeys("\u2018\u2019\u201a\u201b", "'") | dict.fromkeys(
    "\u201c\u201d\u201e\u201f\u00ab\u00bb", '"'
)
_SPLIT_HYPHEN = "@-@"
ESCAPES = {"&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;"}  # The ampersand goes first.
ESCAPES |= {"'": "&apos;", '"': "&quot;", "[": "&#91;", "]": "&#93;"}
# Tokens with a capital that lower-casing missed, or that were added afterwards.
_STRAY_SHARE, _MOST_STRAYS = 0.005, 10
_WORD_MARKS = {"\u2581": "SentencePiece", "\u0120": "byte-level BPE", "##": "WordPiece"}
_LEAST_MARKED = 0.05


class Conventions(BaseModel, frozen=True):
    """The options with which Moses tokenised the training text."""

    lowercase: bool
    split_hyphens: bool
    escape: bool
    kept_quotes: str  # The typographic quotes that the text had. Any other becomes a plain one.

    @classmethod
    def of(cls, vocab: Vocab) -> Self:
        words = [piece for piece in vocab.pieces if piece[:1].islower() or piece[:1].isupper()]
        capitals = sum(word != word.lower() for word in words)
        text = " ".join(vocab.pieces)
        return cls(
            lowercase=capitals < min(_STRAY_SHARE * len(words), _MOST_STRAYS),
            split_hyphens=_SPLIT_HYPHEN in vocab.ids,
            escape=any(escape in text for escape in ESCAPES.values()),
            kept_quotes="".join(quote for quote in PLAIN_QUOTES if quote in vocab.ids),
        )


def other_tokeniser(vocab: Vocab) -> str | None:
    """The tokeniser that made this vocabulary, if it was not Moses with subword-nmt."""
    for mark, name in _WORD_MARKS.items():
        marked = sum(piece.startswith(mark) for piece in vocab.pieces)
        if marked > _LEAST_MARKED * len(vocab.pieces):
            return name
    return None

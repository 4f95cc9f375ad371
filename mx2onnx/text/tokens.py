"""Text for a model that has no tokeniser: tokens with spaces between them, as `word|factor`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mx2onnx.errors import plural
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.vocab import Vocab
from mx2onnx.text import subwords

SEPARATOR = "|"


class TokenCodec:
    """With BPE `codes`, words are split on the way in and joined on the way out."""

    def __init__(self, vocab: Vocab, factors: Sequence[Vocab], codes: Path | None) -> None:
        self.vocab, self.factors = vocab, factors
        self.codes = read_bpe_codes(codes) if codes else None
        self._vocabs = [vocab, *factors]
        self._segment = subwords.by_bpe_codes(self.codes) if self.codes else None

    def sentences(self, line: str) -> list[str]:
        return [line]

    def tokens(self, line: str) -> list[str]:
        tokens, wanted = line.replace("\ufeff", "").split(), len(self._vocabs) - 1
        for token in tokens if wanted else ():  # Without factors, | is an ordinary character.
            word, *factors = token.split(SEPARATOR)
            if len(factors) != wanted or not all((word, *factors)):
                found = (
                    plural(len(factors), "factor") if len(factors) != wanted else "an empty part"
                )
                raise subwords.LineError(
                    f"{token[:60]!r} has {found}, and the model takes {plural(wanted, 'factor')}. "
                    f"Write each token as word{f'{SEPARATOR}factor' * wanted}."
                )
        if self._segment is None:
            return tokens
        return [
            SEPARATOR.join([piece, *factors])
            for word, *factors in map(self._parts, tokens)
            for piece in self._segment(word)
        ]

    def ids(self, tokens: Sequence[str]) -> list[Any]:
        """With factors, each token gives a list: the word's id, then theirs."""
        rows = [
            [
                vocab.ids.get(part, vocab.required_id("unknown"))
                for part, vocab in self._pairs(token)
            ]
            for token in tokens
        ]
        return rows if self._vocabs[1:] else [word for (word,) in rows]

    def count_unknown(self, tokens: Sequence[str]) -> int:
        return sum(any(part not in vocab.ids for part, vocab in self._pairs(t)) for t in tokens)

    def text(self, ids: Sequence[int]) -> str:
        pieces = [self.vocab.tokens[index] for index in ids]
        return " ".join(subwords.join(pieces) if self._segment else " ".join(pieces).split())

    def _parts(self, token: str) -> list[str]:
        return token.rsplit(SEPARATOR, len(self._vocabs) - 1)

    def _pairs(self, token: str) -> list[tuple[str, Vocab]]:
        return list(zip(self._parts(token), self._vocabs, strict=True))


def split_evenly(tokens: Sequence[str], limit: int) -> list[Sequence[str]]:
    """Split into parts of `limit` tokens, even in the middle of a word."""
    return [tokens[start : start + limit] for start in range(0, len(tokens), limit)]

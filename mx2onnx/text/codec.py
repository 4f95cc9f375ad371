"""From a line of text to token ids and back: Moses tokenisation, then subwords."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from mx2onnx.errors import InputError
from mx2onnx.source.vocab import Vocab
from mx2onnx.text import subwords
from mx2onnx.text.conventions import PLAIN_QUOTES, Conventions
from mx2onnx.text.sentences import split_sentences
from mx2onnx.text.unknown import UnknownTokens

_INVISIBLE = dict.fromkeys("\ufeff\u00ad\u200b", "")  # Byte order mark, soft hyphen, zero width.
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002]+")


def plain(line: str, kept_quotes: str = "") -> str:
    """The line with composed accents, plain quotes and single spaces."""
    return " ".join(unicodedata.normalize("NFC", line.translate(spelling(kept_quotes))).split())


@functools.cache
def spelling(kept_quotes: str) -> dict[int, str]:
    quotes = {quote: spelt for quote, spelt in PLAIN_QUOTES.items() if quote not in kept_quotes}
    return str.maketrans(quotes | _INVISIBLE)


class Codec(Protocol):
    """Turns text into token ids and back, for the source or the target of a translator."""

    vocab: Vocab

    def sentences(self, line: str) -> list[str]: ...

    def tokens(self, line: str) -> list[str]: ...

    def ids(self, tokens: Sequence[str]) -> list[Any]: ...

    def count_unknown(self, tokens: Sequence[str]) -> int: ...

    def text(self, ids: Sequence[int]) -> str: ...


def line_tokens(
    codec: Codec, number: int, line: str, unknown: UnknownTokens | None = None
) -> list[str]:
    try:
        tokens = codec.tokens(line)
    except subwords.LineError as error:
        raise InputError(f"line {number}: {error}") from None
    if unknown:
        unknown.add(number, codec.count_unknown(tokens))
    return tokens


class PretokenizedCodec:
    """A line is the vocabulary's own tokens, with spaces between them."""

    def __init__(self, vocab: Vocab) -> None:
        self.vocab = vocab

    def sentences(self, line: str) -> list[str]:
        return [line]

    def tokens(self, line: str) -> list[str]:
        return line.replace("\ufeff", "").split()

    def ids(self, tokens: Sequence[str]) -> list[int]:
        unknown = self.vocab.special_id("unknown")
        ids = [self.vocab.ids.get(token, unknown) for token in tokens]
        if None in ids:
            token = tokens[ids.index(None)]
            raise InputError(f"{token!r} is not in the vocabulary, which has no unknown token.")
        return [index for index in ids if index is not None]

    def count_unknown(self, tokens: Sequence[str]) -> int:
        return sum(token not in self.vocab.ids for token in tokens)

    def text(self, ids: Sequence[int]) -> str:
        return " ".join(" ".join(self.vocab.tokens[index] for index in ids).split())


class MosesCodec(PretokenizedCodec):
    """For raw text. With a `refusal`, tokenising raises it, but ids still become text."""

    def __init__(
        self,
        vocab: Vocab,
        language: str,
        habits: Conventions,
        codes: Callable[[], str | None],
        refusal: str | None = None,
    ) -> None:
        super().__init__(vocab)
        self.language, self.habits, self.codes, self.refusal = language, habits, codes, refusal

    def sentences(self, line: str) -> list[str]:
        return split_sentences(line, self.language)

    def tokens(self, line: str) -> list[str]:
        if self.refusal:
            raise InputError(self.refusal)
        habits = self.habits
        words = self._tokenizer.tokenize(
            plain(line, habits.kept_quotes),
            aggressive_dash_splits=habits.split_hyphens,
            escape=habits.escape,
        )
        # Case goes last, as in Moses' own recipe: its rules for full stops look at capitals.
        words = map(str.lower, words) if habits.lowercase else words
        return [piece for word in words for piece in self._segment(word)]

    def text(self, ids: Sequence[int]) -> str:
        words = subwords.join([self.vocab.tokens[index] for index in ids])
        return str(self._detokenizer.detokenize(words))

    # Made on first use: they are slow to load, and translating ids needs only the detokeniser.

    @functools.cached_property
    def _tokenizer(self) -> Any:
        from sacremoses import MosesTokenizer

        return MosesTokenizer(self.language)

    @functools.cached_property
    def _detokenizer(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self.language)

    @functools.cached_property
    def _segment(self) -> subwords.Segmenter:
        return subwords.by_bpe_codes(codes) if (codes := self.codes()) else lambda word: [word]


def split_to_fit(tokens: Sequence[str], limit: int) -> list[Sequence[str]]:
    """Split tokens that exceed the limit: at the ends of sentences, or else between words."""
    if len(tokens) <= limit:
        return [tokens] if tokens else []
    parts, start = [], 0
    while start < len(tokens):
        ends = range(start + 1, min(start + limit, len(tokens)) + 1)
        words = [end for end in ends if not tokens[end - 1].endswith(subwords.JOINER)] or [ends[-1]]
        end = next((end for end in words if _SENTENCE_END.fullmatch(tokens[end - 1])), words[-1])
        parts.append(tokens[start:end])
        start = end
    return parts

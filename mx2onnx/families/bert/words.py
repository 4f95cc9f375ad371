"""Where BERT's words lie in a text as it was typed. tokenizers 1.x gives no offsets."""

import functools
import re

from mx2onnx.source.vocab import Vocab
from mx2onnx.text.wordpiece import wordpiece_tokenizer

# Without a vocabulary, it gives one unknown token for each word.
_COUNTER = wordpiece_tokenizer(
    Vocab.of(["?"], {"unknown_token": "?"}), lowercase=False, strip_accents=True
)
_LETTER, _SPACE, _ALONE = "l", " ", "."  # Punctuation and Chinese characters stand alone.


def word_spans(text: str) -> list[tuple[int, int]]:
    kinds = "".join(map(_kind, text))
    return [found.span() for found in re.finditer(f"{_LETTER}+|[{_ALONE}]", kinds)]


@functools.cache
def _kind(character: str) -> str:
    words = len(_COUNTER.encode(f"a{character}a").ids)
    return {1: _LETTER, 2: _SPACE}.get(words, _ALONE)

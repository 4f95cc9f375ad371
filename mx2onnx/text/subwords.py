"""Splitting words into the pieces that a vocabulary knows. `@@` joins a piece to the next."""

import functools
import io
from collections.abc import Callable, Sequence
from typing import TypeAlias

from subword_nmt.apply_bpe import BPE

from mx2onnx.errors import InputError

JOINER = "@@"
MAX_WORD = 1000  # Characters. The time to segment a word grows with the square of its length.
_REMEMBERED_WORDS = 2**16

Segmenter: TypeAlias = Callable[[str], Sequence[str]]


class LineError(InputError):
    """Text that a model cannot be given. The caller knows on which line."""


def by_bpe_codes(codes: str) -> Segmenter:
    bpe = BPE(io.StringIO(codes))

    @functools.lru_cache(_REMEMBERED_WORDS)
    def segment(word: str) -> Sequence[str]:
        if len(word) > MAX_WORD:
            raise LineError(
                f"the word {word[:20]!r}... has {len(word):,} characters, and the limit is "
                f"{MAX_WORD:,}. Put spaces in it, or leave it out."
            )
        bpe.cache = {}  # Its own cache grows without bound.
        return tuple(bpe.segment_tokens([word]))

    return segment


def join(pieces: Sequence[str]) -> list[str]:
    """The words that these pieces spell."""
    return (" ".join(pieces) + " ").replace(f"{JOINER} ", "").split()

"""BPE codes for a vocabulary that comes without them, learnt from its own pieces."""

from contextlib import suppress

import platformdirs

from mx2onnx.bundle import text_hash
from mx2onnx.errors import InputError
from mx2onnx.files.staging import staged
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.merges import BORDER, END, MergeLearner, Pair, as_codes
from mx2onnx.text.subwords import JOINER, MAX_WORD

_TOKEN_FIRST = 10**6  # Nearly every true merge made a token, so such merges go first.


class _VocabularyLearner(MergeLearner):
    def __init__(self, counts: dict[str, int]) -> None:
        super().__init__(counts)
        self._tokens = {word[:-1] if word.endswith(BORDER) else word + END for word in counts}

    def _score(self, pair: Pair) -> int:
        return super()._score(pair) * (_TOKEN_FIRST if "".join(pair) in self._tokens else 1)


def has_subwords(vocab: Vocab) -> bool:
    return any(piece.endswith(JOINER) for piece in vocab.pieces)


def recover_codes(vocab: Vocab) -> str | None:
    """Learn codes, unless the vocabulary has whole words. Zipf's law gives the pieces' counts."""
    if not has_subwords(vocab):
        return None
    is_ranked = vocab.is_by_frequency
    counts = {
        _as_word(piece): 10**9 // (rank + 3) if is_ranked else 1
        for rank, piece in enumerate(vocab.pieces)
        if piece.split() == [piece] and len(piece) <= MAX_WORD
    }
    # A vocabulary of single characters has no merges, and subword-nmt reads no codes without one.
    return as_codes(list(_VocabularyLearner(counts).merges()) or [(END, END)])


def cached_codes(vocab: Vocab) -> str | None:
    """Codes for a bundle that has none. They go in the user's cache, as it may be read-only."""
    if not has_subwords(vocab):
        return None
    path = platformdirs.user_cache_path("mx2onnx") / f"{text_hash(vocab.to_json())[:32]}.codes"
    with suppress(InputError):
        return read_bpe_codes(path)
    codes = recover_codes(vocab)
    assert codes is not None
    with suppress(InputError, OSError), staged(path) as new:
        new.write_text(codes, encoding="utf-8", newline="\n")
    return codes


def _as_word(piece: str) -> str:
    return piece.removesuffix(JOINER) + BORDER if piece.endswith(JOINER) else piece

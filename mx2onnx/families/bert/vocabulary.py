"""What a vocabulary tells of its tokenisation, and a stand-in for one."""

import itertools
import string

from mx2onnx.bundle.settings import Claim
from mx2onnx.families.random_weights import made_up_words
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.wordpiece import CONTINUATION

_SPECIAL = {
    "unknown": "[UNK]",
    "padding": "[PAD]",
    "cls": "[CLS]",
    "sep": "[SEP]",
    "mask": "[MASK]",
}


def is_wordpiece(vocab: Vocab) -> bool:
    continued = (token for token in vocab.tokens if token.startswith(CONTINUATION))
    has_roles = None not in map(vocab.special_id, ("unknown", "cls", "sep"))
    return has_roles and any(token.removeprefix(CONTINUATION).isalnum() for token in continued)


def lowercase_claim(vocab: Vocab | None, dataset: str | None) -> Claim:
    """A zoo dataset's name ends in its casing. Its vocabulary may not show that, as in Chinese."""
    if vocab is None:
        return Claim(None, "vocabulary")
    if dataset:
        return Claim(dataset.endswith("_uncased"), "zoo", dataset)
    words = (token.removeprefix(CONTINUATION) for token in vocab.tokens)
    has_capitals = any(word.isalpha() and word != word.lower() for word in words)
    return Claim(not has_capitals, "vocabulary")


def made_up_vocab(size: int) -> Vocab:
    """Short strings as words and as continuations, so that any plain text can be segmented."""
    words = made_up_words(string.ascii_lowercase + string.digits + string.punctuation)
    pieces = (start + word for word in words for start in ("", CONTINUATION))
    tokens = list(itertools.islice(itertools.chain(_SPECIAL.values(), pieces), size))
    return Vocab.of(tokens, {f"{role}_token": token for role, token in _SPECIAL.items()})

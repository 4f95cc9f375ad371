"""Which target tokens a source may lead to: CTranslate2's vocabulary map, or Sockeye's lexicon."""

import bisect
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError, first_few, plural, warn
from mx2onnx.files.reading import read_bytes, read_text, wrong_kind
from mx2onnx.source.vocab import Vocab

_EXPECTED = "a shortlist"
_LAYOUT = "Each line must be source tokens, a tab, and target tokens with spaces between them"
_Targets = dict[tuple[int, ...], Array]


class Shortlist:
    """`targets` maps each source phrase to target ids. The empty phrase's are always allowed."""

    def __init__(self, targets: _Targets, vocab: Vocab) -> None:
        self._targets, self._phrases = targets, sorted(filter(None, targets))
        special = (vocab.special_id(role) for role in ("unknown", "bos", "eos"))
        self._always = np.zeros(len(vocab), bool)
        self._always[[*targets.get((), ()), *(id_ for id_ in special if id_ is not None)]] = True

    def allowed(self, tokens: Array, lengths: Array, prefixes: Sequence[Sequence[int]]) -> Array:
        """A mask [batch, vocabulary]. Each source has its own, so batching changes no result."""
        words = tokens.reshape(*tokens.shape[:2], -1)[:, :, 0].tolist()  # Without their factors.
        permitted = np.tile(self._always, (len(words), 1))
        for row, ids, length, prefix in zip(permitted, words, lengths, prefixes, strict=True):
            row[np.array(prefix, np.int32)] = True
            for index in set(self._phrases_in(ids[:length])):
                row[self._targets[self._phrases[index]]] = True
        return permitted

    def _phrases_in(self, ids: Sequence[int]) -> Iterator[int]:
        """The places in `_phrases` of those that occur in `ids`, found by binary search."""
        for start in range(len(ids)):
            low, high = 0, len(self._phrases)
            for depth in range(len(ids) - start):
                token, key = ids[start + depth], operator.itemgetter(depth)
                low = bisect.bisect_left(self._phrases, token, low, high, key=key)
                high = bisect.bisect_right(self._phrases, token, low, high, key=key)
                if low < high and len(self._phrases[low]) == depth + 1:
                    yield low
                    low += 1
                if low == high:
                    break


def read_shortlist(path: Path, source: Vocab, target: Vocab) -> Shortlist:
    magic = np.lib.format.MAGIC_PREFIX
    read = _read_lexicon if read_bytes(path, len(magic)) == magic else _read_vocabulary_map
    return Shortlist(read(path, source, target), target)


def is_vocabulary_map(path: Path) -> bool:
    try:
        return any(key == [] for key, _ in _entries(path))
    except InputError:
        return False


def _read_lexicon(path: Path, source: Vocab, target: Vocab) -> _Targets:
    """Sockeye's format: one row of target ids for each source id."""
    try:
        # Mapped first, so that a damaged header cannot make it allocate a huge array.
        table = np.array(np.load(path, mmap_mode="r"))
    except Exception as error:  # numpy parses the header as Python, which can raise anything.
        raise wrong_kind(path, _EXPECTED, f"is a damaged array ({error}). Copy it again") from None
    if table.ndim != 2 or table.dtype.kind not in "iu" or not table.size:
        cause = f"holds {table.dtype}{list(table.shape)}, and Sockeye's lexicon is a matrix of ids"
        raise wrong_kind(path, _EXPECTED, cause)
    if len(table) != len(source) or table.min() < 0 or table.max() >= len(target):
        raise InputError(
            f"{path} is another model's lexicon: it has {plural(len(table), 'row')} and ids from "
            f"{table.min():,} to {table.max():,}, and the vocabularies have {len(source):,} and "
            f"{len(target):,} tokens. Create it again for this model."
        )
    targets: _Targets = {(index,): row for index, row in enumerate(table.astype(np.int32))}
    return targets | {(): np.zeros(1, np.int32)}  # Sockeye always allows its padding, id 0.


class _SeenTokens(dict[str, int]):
    """The ids of the tokens that were asked for, with -1 for one that the vocabulary lacks."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab

    def __missing__(self, token: str) -> int:
        return self.setdefault(token, self._vocab.ids.get(token, -1))


def _read_vocabulary_map(path: Path, source: Vocab, target: Vocab) -> _Targets:
    """CTranslate2's format. As there, the last line with the same source tokens wins."""
    targets = {}
    sources, translations = _SeenTokens(source), _SeenTokens(target)
    for key, tokens in _entries(path):
        ids = np.fromiter(map(translations.__getitem__, tokens), np.int32, len(tokens))
        targets[tuple(map(sources.__getitem__, key))] = ids[ids >= 0]
    if not translations:
        raise wrong_kind(path, _EXPECTED, f"has no target token. {_LAYOUT}")
    for side, named in (("source", sources), ("target", translations)):
        if lacking := [token for token, index in named.items() if index < 0]:
            problem = (
                f"{side} vocabulary lacks {len(lacking):,} of the {plural(len(named), 'token')} "
                f"that {path} has for it ({first_few([repr(each[:40]) for each in lacking[:4]])})"
            )
            if 2 * len(lacking) > len(named):
                raise InputError(f"the {problem}. Use a map of this model's own tokens.")
            warn(f"The {problem}. They are left out.")
    return targets


def _entries(path: Path) -> Iterator[tuple[list[str], list[str]]]:
    """Each line's source and target tokens. Only a plain space separates tokens."""
    for number, line in enumerate(read_text(path, _EXPECTED).split("\n"), 1):
        if not line.strip():
            continue
        key, tab, tokens = line.partition("\t")
        if not tab or "\t" in tokens.rstrip():
            cause = f"has {'several tabs' if tab else 'no tab'} in line {number}. {_LAYOUT}"
            raise wrong_kind(path, _EXPECTED, cause)
        yield _words(key), _words(tokens.rstrip("\t"))


def _words(text: str) -> list[str]:
    return list(filter(None, text.split(" ")))

"""Learning BPE's merges again from the pieces that they made.

BPE merges the most frequent pair of symbols, everywhere at once. So the true next merge never lies
across a border between two pieces of the text. Keeping to that repeats the original learning on
its own text, stays close to it on a part, and ends by itself when every piece is whole.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

Pair: TypeAlias = tuple[str, str]

END = "</w>"  # As subword-nmt marks a word's last symbol.
BORDER = "\0"  # It cannot occur in text, since the readers refuse it.
_INVERTED = bytes(range(255, -1, -1))
_CROSSING_COST = 100_000  # A pair that lies across a border waits until little else is left.


def word_pieces(word: str) -> list[str]:
    return [piece for piece in word.split(BORDER) if piece]


def as_codes(merges: Iterable[Pair]) -> str:
    return "".join(f"{left} {right}\n" for left, right in [("#version:", "0.2"), *merges])


class MergeLearner:
    """Learns merges from the distinct pieces, which are far fewer than the words."""

    def __init__(self, words: Mapping[str, int]) -> None:
        """In `words`, `BORDER` follows each piece that does not end a word."""
        self._counts: Counter[str] = Counter()
        self._symbols: dict[str, list[str]] = {}
        self._after: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._before: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for word, count in words.items():
            self._add_word(word, count)
        self._inside: Counter[Pair] = Counter()
        self._across: Counter[Pair] = Counter()
        self._holders: defaultdict[Pair, set[str]] = defaultdict(set)
        self._changed: set[Pair] = set()
        for piece in self._symbols:
            self._count_inside(piece, 1)
            for following, count in self._after[piece].items():
                self._count_border(piece, following, count)

    def merges(self) -> Iterator[Pair]:
        heap: list[tuple[int, bytes, Pair]] = []
        waiting: dict[Pair, int] = {}  # Each pair's present score. Other entries are outdated.
        seen: set[Pair] = set()  # Later merges can form a pair again, and its first rank holds.
        while True:
            for pair in self._changed:
                if not self._inside[pair]:
                    waiting.pop(pair, None)
                elif waiting.get(pair) != (score := self._score(pair)):
                    waiting[pair] = score
                    heapq.heappush(heap, (-score, _greater_first(pair), pair))
            self._changed.clear()
            if not heap:
                return
            negated, _, pair = heapq.heappop(heap)
            if waiting.get(pair) == -negated:
                del waiting[pair]
                for piece in self._holders.pop(pair):
                    self._merge(piece, pair)
                if pair not in seen:
                    seen.add(pair)
                    yield pair

    def _add_word(self, word: str, count: int) -> None:
        pieces = word_pieces(word)
        last = [piece if word.endswith(BORDER) else piece + BORDER for piece in pieces[-1:]]
        names = [*pieces[:-1], *last]
        for piece, name in zip(pieces, names, strict=True):
            self._counts[name] += count
            if name not in self._symbols:
                self._symbols[name] = [*piece[:-1], piece[-1] + (END if name != piece else "")]
        for left, right in itertools.pairwise(names):
            self._after[left][right] += count
            self._before[right][left] += count

    def _score(self, pair: Pair) -> int:
        return self._inside[pair] - _CROSSING_COST * self._across[pair]

    def _merge(self, piece: str, pair: Pair) -> None:
        old = self._symbols[piece]
        new = _merged(old, pair)
        moved = (old[0], old[-2:]) != (new[0], new[-2:])
        for symbols, sign in ((old, -1), (new, 1)):
            self._symbols[piece] = symbols
            self._count_inside(piece, sign)
            if moved:
                self._count_across(piece, sign)

    def _count_inside(self, piece: str, sign: int) -> None:
        for pair in itertools.pairwise(self._symbols[piece]):
            self._inside[pair] += sign * self._counts[piece]
            self._changed.add(pair)
            if sign > 0:
                self._holders[pair].add(piece)

    def _count_across(self, piece: str, sign: int) -> None:
        for other, count in self._after[piece].items():
            self._count_border(piece, other, sign * count)
        for other, count in self._before[piece].items():
            if other != piece:
                self._count_border(other, piece, sign * count)

    def _count_border(self, left: str, right: str, count: int) -> None:
        end, start = self._symbols[left][-2:], self._symbols[right][0]
        if end != [start, start]:  # Merging from the left does split "000" into "00" and "0".
            self._across[end[-1], start] += count
            self._changed.add((end[-1], start))


def _greater_first(pair: Pair) -> bytes:
    """A sort key that puts the greater pair first, which is how subword-nmt breaks a tie."""
    return BORDER.join([*pair, ""]).encode(errors="surrogatepass").translate(_INVERTED)


def _merged(symbols: Iterable[str], pair: Pair) -> list[str]:
    merged: list[str] = []
    for symbol in symbols:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] += symbol
        else:
            merged.append(symbol)
    return merged

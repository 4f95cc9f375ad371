"""Prefixes, banned tokens and shortlists. A search without them runs none of this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mx2onnx.arrays import Array
from mx2onnx.translation.rules import CompleteOptions
from mx2onnx.translation.search import Decoding, Distributions, Engine
from mx2onnx.translation.shortlist import Shortlist

_NONE = -1


@dataclass(frozen=True)
class Constraints:
    prefixes: Sequence[Sequence[int]] = ()  # One for each source, or none at all.
    unknown: int | None = None  # The id that `no_unk` bans.
    shortlist: Shortlist | None = None

    def start(
        self,
        engine: Engine,
        indices: Sequence[int],
        tokens: Array,
        lengths: Array,
        options: CompleteOptions,
        candidates: int,
    ) -> Decoding:
        """Start decoding one batch. `indices` are the places of its sources among all of them."""
        prefixes = [self.prefixes[index] if self.prefixes else () for index in indices]
        allowed = [self.shortlist.allowed(tokens, lengths, prefixes)] if self.shortlist else []
        decoding = engine.start(tokens, lengths, options.beam, candidates, *allowed)
        banned = [self.unknown] if options.no_unk and self.unknown is not None else []
        if any(prefixes) or banned or options.no_repeat_ngram:
            return _Constrained(decoding, prefixes, options.no_repeat_ngram, banned)
        return decoding


class _Constrained:
    """Changes which tokens a step offers, and never their log probabilities.

    A prefix is forced whatever is banned, and its n-grams count as used.
    """

    def __init__(
        self, decoding: Decoding, prefixes: Sequence[Sequence[int]], ngram: int, banned: list[int]
    ) -> None:
        self._decoding, self._ngram, self._banned = decoding, ngram, np.array(banned, np.int64)
        self._prefixes = np.full((len(prefixes), max(map(len, prefixes))), _NONE, np.int64)
        for row, prefix in zip(self._prefixes, prefixes, strict=True):
            row[: len(prefix)] = prefix
        self._history = np.empty((len(prefixes), 1, 0), np.int64)  # It starts with BOS.
        self._alive = np.ones((len(prefixes), 1), bool)

    def step(self, tokens: Array, keep: bool = False) -> tuple[Array, Array]:
        position = self._history.shape[2]
        prefixing, banning = position < self._prefixes.shape[1], self._ngram or len(self._banned)
        log_probs, ids = self._decoding.step(tokens, keep or prefixing or bool(banning))
        self._history = np.concatenate([self._history, tokens[:, :, None]], axis=2)
        self._ban(log_probs, ids)
        if prefixing:
            wanted = self._prefixes[:, position]
            forced = wanted != _NONE
            log_probs[forced], ids[forced] = -np.inf, wanted[forced, None, None]
            log_probs[forced, :, 0] = self.distributions().of(wanted)[forced]
        return log_probs, ids

    def distributions(self) -> Distributions:
        return self._decoding.distributions()

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        self._decoding.select(sentences, parents, alive)
        self._history = self._history[sentences[:, None], parents]
        self._prefixes, self._alive = self._prefixes[sentences], alive

    def _ban(self, log_probs: Array, ids: Array) -> None:
        """Choose again for each beam that was offered a banned token."""
        always = np.broadcast_to(self._banned, (*ids.shape[:2], len(self._banned)))
        banned = np.concatenate([always, self._repeating()], axis=2)
        offered = (ids[:, :, :, None] == banned[:, :, None, :]).any(axis=(2, 3)) & self._alive
        if not offered.any():
            return
        table, rows, columns = self.distributions()
        for beam in zip(*offered.nonzero(), strict=True):
            tokens = columns[beam[0]]
            costs = -table[rows[beam], : len(tokens)]
            costs[tokens.searchsorted(banned[beam][banned[beam] != _NONE])] = np.inf
            best = costs.argpartition(ids.shape[2] - 1)[: ids.shape[2]]
            best = best[costs[best].argsort()]
            log_probs[beam], ids[beam] = -costs[best], tokens[best]

    def _repeating(self) -> Array:
        """[batch, beams, some]: the tokens that would complete an n-gram for a second time."""
        history = self._history[:, :, 1:]
        if not 0 < self._ngram <= history.shape[2]:
            return history[:, :, :0]
        ngrams = sliding_window_view(history, self._ngram, axis=2)
        continued = (ngrams[..., :-1] == ngrams[:, :, -1:, 1:]).all(axis=3)
        return np.where(continued, ngrams[..., -1], _NONE)

"""One beam search, which follows a toolkit's own step for step, given its rules."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.translation.rules import CompleteOptions, Hypothesis, SearchRules


class Distributions(NamedTuple):
    """All that a step gave, however unlikely. It is overwritten by the next step."""

    log_probs: Array  # [rows, columns]
    rows: Array  # [batch, beams]: the row of each beam that is alive.
    ids: Sequence[Array]  # For each sentence, the token of each column, in rising order.

    def of(self, tokens: Array) -> Array:
        """[batch, beams], for one token of each sentence."""
        columns = [[ids.searchsorted(token)] for ids, token in zip(self.ids, tokens, strict=True)]
        found: Array = self.log_probs[self.rows, columns]
        return found


class Decoding(Protocol):
    """A batch of sentences that is being decoded. It starts with one beam for each."""

    def step(self, tokens: Array, keep: bool = False) -> tuple[Array, Array]:
        """The log probabilities and ids [batch, beams, k] of the likeliest next tokens."""

    def distributions(self) -> Distributions:
        """Those of the last step, which must have been told to `keep` them."""

    def select(self, sentences: Array, parents: Array, alive: Array) -> None:
        """Go on with these sentences only. Each new beam continues its parent, if it is alive."""


class Engine(Protocol):
    """Safe to share between threads: all that changes is in the Decoding."""

    def start(
        self,
        tokens: Array,
        lengths: Array,
        beam: int,
        candidates: int,
        allowed: Array | None = None,
    ) -> Decoding:
        """Encode padded sources. Each step will give the best `candidates` of each beam.

        If the model is `shortlisted`, `allowed` [batch, vocabulary] says which tokens count.
        """


def beam_search(
    decoding: Decoding,
    source_lengths: Sequence[int],
    options: CompleteOptions,
    rules: SearchRules,
    *,
    bos: int,
    eos: int,
) -> Sequence[Hypothesis]:
    """The best hypothesis for each sentence, with its runners-up.

    A finished hypothesis keeps its place in the beam and competes on with its final score.
    """

    def ends(ids: Array) -> Array:
        found: Array = ids == eos
        return found if rules.other_end is None else found | (ids == rules.other_end)

    batch, steps = len(source_lengths), [rules.steps(options, n) for n in source_lengths]
    limits, last_steps = np.array(steps), set(steps)
    last_penalties = np.array([[rules.penalty(limit, options.alpha)] for limit in steps])
    results: dict[int, Hypothesis] = {}
    pending = everyone = np.arange(batch)
    rows = everyone[:, None]
    tokens = np.full((batch, 1), bos, np.int64)
    sums = np.zeros((batch, 1))  # Of log probabilities; -inf for a beam that is not alive.
    finals: Array | None = None  # The scores of finished beams, and -inf for the others.
    history = np.empty((batch, 1, 0), np.int64)
    for length in range(1, max(steps) + 1):
        forcing = rules.forces_eos and length in last_steps and length in limits
        log_probs, ids = decoding.step(tokens, forcing)
        require_numbers(log_probs)
        if forcing:
            cut_short = _force_eos(decoding, log_probs, ids, limits == length, eos) & (
                sums > -np.inf
            )
        final_penalty = rules.final_penalty(length, options.alpha)
        penalty = final_penalty if rules.penalises_live else 1.0
        scores = (sums[:, :, None] + log_probs) / penalty
        if length <= options.min_length:
            scores[ends(ids)] = -np.inf
        if finals is not None:  # One more choice for each beam: to stay as it is, finished.
            scores = np.concatenate([scores, finals[:, :, None]], axis=2)
            ids = np.concatenate([ids, tokens[:, :, None]], axis=2)
        best = (-scores).reshape(len(rows), -1).argsort(kind="stable")[:, : options.beam]
        parents, choices = np.divmod(best, ids.shape[2])
        places = best + rows * scores[0].size
        scores, tokens = scores.take(places), ids.take(places)
        history = np.concatenate([history[rows, parents], tokens[:, :, None]], axis=2)
        sums, ended = scores * penalty, ends(tokens)
        if finals is not None or ended.any():
            if not rules.penalises_live:
                scores[ended & (choices < log_probs.shape[2])] /= final_penalty
            finals = np.where(ended, scores, -np.inf)
            sums[ended] = -np.inf
            reach = sums / np.maximum(max(penalty, final_penalty), last_penalties)
            sums[_hopeless(reach, finals, rules, options.n_best)] = -np.inf
        if length in last_steps:
            sums[limits == length] = -np.inf
        alive = sums > -np.inf
        going = everyone[: len(rows)]
        if not alive.all():
            unfinished = alive.any(axis=1)
            if len(done := going[~unfinished]):
                truncated = ~ended | cut_short[rows, parents] if forcing else ~ended
                last = history[done], ends(history[done]), scores[done], truncated[done]
                results.update(zip(pending[done], _ranked(*last, options.n_best), strict=True))
            going = going[unfinished]
        if len(going) == 0:
            break
        if len(going) < len(rows):
            pending, tokens, sums, history = (a[going] for a in (pending, tokens, sums, history))
            parents, alive, rows = parents[going], alive[going], rows[: len(going)]
            limits, last_penalties = limits[going], last_penalties[going]
            finals = None if finals is None else finals[going]
        decoding.select(going, parents, alive)
    return [results[index] for index in range(batch)]


def require_numbers(log_probs: Array) -> None:
    if math.isnan(log_probs.max()):
        raise InputError("the model's output is not a number. Check it with `verify`.")


def _force_eos(decoding: Decoding, log_probs: Array, ids: Array, forced: Array, eos: int) -> Array:
    """Make EOS the only candidate of the `forced` sentences. True for a beam that would go on."""
    unwilling: Array = forced[:, None] & (ids[:, :, 0] != eos)
    log_probs[forced], ids[forced] = -np.inf, eos
    log_probs[forced, :, 0] = decoding.distributions().of(np.full(len(ids), eos))[forced]
    return unwilling


def _ranked(
    history: Array, ends: Array, scores: Array, truncated: Array, count: int
) -> Iterator[Hypothesis]:
    """From each sentence's last beam, in which a place is empty if too few tokens were allowed."""
    lengths = np.count_nonzero(~ends, axis=2)  # Nothing but ends follows an end.
    for row, beams in enumerate((-scores).argsort(kind="stable")[:, :count].tolist()):
        found = [
            (history[row, beam, : lengths[row, beam]].tolist(), score, truncated.item(row, beam))
            for beam in beams
            if (score := scores.item(row, beam)) > -math.inf
        ]
        if not found:
            raise InputError("too few tokens are allowed to reach min_length. Lower it.")
        yield Hypothesis(*found[0], tuple(Hypothesis(*each) for each in found[1:]))


def _hopeless(reach: Array, finals: Array, rules: SearchRules, count: int) -> Array:
    """What can be dropped without changing the best `count` results. A sum can only fall."""
    beams: Array = reach < np.sort(finals)[:, -min(count, finals.shape[1]), None]
    if rules.penalises_live:  # Whatever such a beam would keep out is more hopeless still.
        return beams
    # Its score would jump as it ends, and it could then keep out a better one. So all or none go.
    return np.asarray(beams.all(axis=1))

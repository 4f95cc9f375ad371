"""One step of `translation/search.py`'s beam search in a graph, for `export` and the static engine.

The two must rank alike, so sums are float64 here too, and TopK breaks ties as a stable sort does.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.value import Value
from mx2onnx.translation.model import TranslationModel

NEVER = -math.inf


class Candidates(NamedTuple):
    """What may come next after each beam."""

    log_probs: Value  # [batch, beam, candidates], with the best first.
    ids: Value  # The same shape.
    eos: Value  # [batch, beam, 1]: the log probability of EOS, however unlikely.


class Ranked(NamedTuple):
    """The beams after a step. Each is [batch, beam]."""

    tokens: Value
    parents: Value
    sums: Value  # Of log probabilities; -inf for a beam that is not alive.
    finals: Value  # The scores of finished beams, and -inf for the others.


@dataclass(frozen=True)
class BeamStep:
    g: Builder
    model: TranslationModel
    penalties: Value  # By length. As a table, it needs no second copy of the rules' arithmetic.
    limits: Value  # [batch, 1]: the most steps.
    last_penalties: Value  # [batch, 1]: the penalties at those limits.
    min_length: Value | None = None

    def advance(self, sums: Value, finals: Value, offered: Candidates, length: Value) -> Ranked:
        """Keep the best beams, each of which is now `length` tokens long or has finished."""
        g, rules = self.g, self.model.rules
        beam, count = offered.ids.size(1), offered.ids.size(2)
        at_limit = g.Equal(self.limits, length)
        final_penalty = g.Gather(self.penalties, length if rules.counts_eos else length - 1)
        penalty = final_penalty if rules.penalises_live else g.constant([1], "float64")
        best, ids = self._allowed(offered, length, at_limit)
        scores = (g.Unsqueeze(sums, [2]) + g.cast(best, "float64")) / penalty

        # One more choice for each beam: to stay as it is, finished.
        scores = self._with_column(scores, g.Unsqueeze(finals, [2]), count)
        ids = self._with_column(ids, g.constant(self._eos, "int64"), count)
        scores, chosen = g.node("TopK", g.Flatten(scores), [beam], outputs=2)
        tokens, parents = g.GatherElements(g.Flatten(ids), chosen, axis=1), g.Div(chosen, count + 1)

        sums, ended = scores * penalty, self.ends(tokens)
        if not rules.penalises_live:
            just_ended = g.And(ended, g.Less(chosen - parents * (count + 1), count))
            scores = g.Where(just_ended, scores / final_penalty, scores)
        # What the limit cuts off stays with its score too, while other sentences go on.
        stopped = g.Or(ended, at_limit)
        finals, sums = g.Where(stopped, scores, NEVER), g.Where(stopped, NEVER, sums)
        reach = sums / g.Max(penalty, final_penalty, self.last_penalties)
        if not rules.penalises_live:  # Then all of a sentence's beams are dropped, or none.
            reach = g.ReduceMax(reach, [1])
        sums = g.Where(g.Less(reach, g.ReduceMax(finals, [1])), NEVER, sums)
        return Ranked(tokens, parents, sums, finals)

    def ends(self, ids: Value) -> Value:
        g, other = self.g, self.model.rules.other_end
        found = g.Equal(ids, self._eos)
        return found if other is None else g.Or(found, g.Equal(ids, other))

    @property
    def _eos(self) -> int:
        return self.model.target_vocab.required_id("eos")

    def _allowed(self, offered: Candidates, length: Value, at_limit: Value) -> tuple[Value, Value]:
        g, (best, ids, eos) = self.g, offered
        if self.min_length is not None:
            too_early = g.And(self.ends(ids), g.LessOrEqual(length, self.min_length))
            best = g.Where(too_early, NEVER, best)
        if not self.model.rules.forces_eos:
            return best, ids
        forced = g.Unsqueeze(at_limit, [2])
        only_eos = eos + g.constant([0, *[NEVER] * (ids.size(2) - 1)], "float32")
        return g.Where(forced, only_eos, best), g.Where(forced, self._eos, ids)

    def _with_column(self, table: Value, column: Value, count: int) -> Value:
        """On CUDA, a Concat of unequal parts reads host memory, which a replay may not rely on."""
        g = self.g
        widened = g.Gather(table, [*range(count), 0], axis=2)
        return g.Where(g.constant([False] * count + [True]), column, widened)

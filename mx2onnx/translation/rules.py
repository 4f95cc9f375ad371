"""The options that a caller gives a search, and the rules that differ between toolkits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from mx2onnx.errors import Give, InputError, argument

MAX_BEAM = 1024
_NEARLY_ZERO = 1e-30


@dataclass(frozen=True)
class SearchOptions:
    """How to search. None means the default of the toolkit that trained the model."""

    beam: int | None = None
    alpha: float | None = None  # The exponent of the length penalty.
    min_length: int = 0
    max_length: int | None = None
    n_best: int = 1  # How many hypotheses of the last beam to return.
    no_repeat_ngram: int = 0  # No n-gram of this length may come twice. 0 turns this off.
    no_unk: bool = False  # Never choose the unknown token.

    def __post_init__(self) -> None:
        for name, least in {"beam": 1, "max_length": 1, "n_best": 1, "no_repeat_ngram": 0}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise InputError(f"{argument(name)} must be at least {least}, not {value}.")
        if self.beam is not None and self.beam > MAX_BEAM:
            raise InputError(
                f"{argument('beam', self.beam)} is over the limit of {MAX_BEAM:,}. 4 is usual."
            )
        if not 0 <= self.min_length <= (self.max_length or math.inf):
            raise InputError(f"min_length must be from 0 to max_length, not {self.min_length}.")
        if self.alpha is not None and not abs(self.alpha) <= 10:
            raise InputError(
                f"{argument('alpha')} must be from -10 to 10, not {self.alpha}. 0.6 is usual."
            )

    @classmethod
    def given(cls, **values: Any) -> Self:
        """Build options from keywords, ignoring those that are None."""
        return cls(**{name: value for name, value in values.items() if value is not None})

    @property
    def candidates(self) -> int:
        """How many next tokens to consider for each beam: one more where EOS may be forbidden."""
        return (self.beam or SearchRules.beam) + (self.min_length > 0)

    def penalty(self, length: int) -> float:
        """GluonNLP's length penalty."""
        rules = SearchRules()
        return rules.penalty(length, rules.alpha if self.alpha is None else self.alpha)


@dataclass(frozen=True)
class CompleteOptions(SearchOptions):
    """Options with the model's defaults filled in. Its length limit depends on each source."""

    beam: int
    alpha: float


class Hypothesis(NamedTuple):
    ids: list[int]
    score: float
    truncated: bool
    runners_up: Sequence["Hypothesis"] = ()  # The next best, in order.


class StepLimit(NamedTuple):
    """`ceil(ratio * length) + extra` steps, for a source's length rounded up to its bucket."""

    ratio: float = 0.0
    extra: int = 200
    bucket: int = 1
    last_bucket: float = math.inf

    def steps(self, length: int) -> int:
        rounded = min(math.ceil(length / self.bucket) * self.bucket, self.last_bucket)
        return math.ceil(self.ratio * rounded) + self.extra


@dataclass(frozen=True)
class SearchRules:
    """A toolkit's search, as data. The defaults are GluonNLP's."""

    beam: int = 4
    alpha: float = 0.6
    offset: float = 5  # The length penalty is ((offset + length) / (offset + 1)) ** alpha.
    limit: StepLimit = StepLimit()  # noqa: RUF009
    penalises_live: bool = True  # Otherwise a hypothesis is ranked by its plain sum until it ends.
    counts_eos: bool = True  # Whether EOS counts in the length penalty of a finished hypothesis.
    forces_eos: bool = False  # Whether the last step must be EOS, scored like any token.
    other_end: int | None = None  # A token that ends a hypothesis as EOS does.
    rescales_parts: bool = False  # Whether the parts of a long line are penalised as one.

    def complete(self, options: SearchOptions) -> CompleteOptions:
        """Fill in this toolkit's beam and alpha where the caller gave none."""
        beam = self.beam if options.beam is None else options.beam
        alpha = self.alpha if options.alpha is None else options.alpha
        if options.n_best > beam:
            raise InputError(
                f"{argument('n_best', options.n_best)} is more than the beam of {beam} holds. "
                f"Ask for fewer, or add {argument('beam', options.n_best)}.",
                Give("beam", options.n_best),
            )
        values: dict[str, Any] = vars(options) | {"beam": beam, "alpha": alpha}
        return CompleteOptions(**values)

    def candidates(self, options: SearchOptions) -> int:
        return options.candidates + (options.min_length > 0 and self.other_end is not None)

    def steps(self, options: SearchOptions, source_length: int) -> int:
        """The most steps for a source of this length. A forced EOS takes a step of its own."""
        if options.max_length is None:
            return max(self.limit.steps(source_length), options.min_length + self.forces_eos)
        return options.max_length + self.forces_eos

    def penalty(self, length: int, alpha: float) -> float:
        return float(max((self.offset + length) / (self.offset + 1), _NEARLY_ZERO) ** alpha)

    def final_penalty(self, steps: int, alpha: float) -> float:
        """The length penalty of a hypothesis that ends at this step."""
        return self.penalty(steps - (not self.counts_eos), alpha)

    def joined_score(self, parts: Sequence[Hypothesis], alpha: float) -> float:
        """The score of a line that was translated in these parts."""
        if not self.rescales_parts or len(parts) < 2:
            return sum((part.score for part in parts), 0.0)
        # Here EOS counts, even where the search itself did not count it.
        eos = [self.forces_eos or not part.truncated for part in parts]
        sums = (
            part.score * self.penalty(len(part.ids) + end, alpha)
            for part, end in zip(parts, eos, strict=True)
        )
        return sum(sums) / self.penalty(sum(len(part.ids) for part in parts) + eos[-1], alpha)

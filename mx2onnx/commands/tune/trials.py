"""Timing plans. Each trial varies one setting of the best plan so far."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mx2onnx.errors import InputError, listing
from mx2onnx.runtime.plans import Plan
from mx2onnx.runtime.thread_layouts import for_little_work

BUDGET_SECONDS = 140
_REPEATS, _SECONDS_PER_PLAN = 5, 6
_MARGIN = 0.97  # A smaller gain is noise, and does not unseat the best plan.
_REMATCHES = 2
_MOST_SLOWDOWN = 1.05  # Of a single item, for graphs that are faster on many.


class Workload(Protocol):
    """One kind of bundle, with the data to measure it on."""

    default: Plan
    items: int  # How many sentences or rows one run handles.

    def choices(self) -> Sequence[Sequence[Mapping[str, Any]]]:
        """For each setting in turn, the changes to a plan that are worth a try."""

    def prepare(self, plan: Plan, items: int | None = None) -> Callable[[], Any]:
        """Load and warm up a plan, and return what runs the data, or its first `items`, by it."""

    def problem(self, plan: Plan, result: Any) -> str | None:
        """How a result differs too much from the portable graphs', if it does."""


@dataclass(frozen=True)
class Trial:
    """One plan, timed and checked."""

    plan: Plan
    seconds: float
    problem: str | None


def find_best(workload: Workload, deadline: float) -> tuple[Trial, list[Trial]]:
    """The fastest correct trial, and all trials. No trial starts too near the deadline."""
    trials = {workload.default: _measure(workload, workload.default)}
    best = default = trials[workload.default]
    deadline -= 2 * _REMATCHES * default.seconds
    for changes in workload.choices():
        for plan in [best.plan.model_copy(update=change) for change in changes]:
            slowest = max(trial.seconds for trial in trials.values())
            if plan in trials or time.monotonic() + 2 * slowest > deadline:
                continue
            trial = trials[plan] = _measure(workload, plan)
            if not trial.problem and (best.problem or trial.seconds < _MARGIN * best.seconds):
                best = trial
    if best.problem:
        problems = (f"{trial.plan.variant}: {trial.problem}" for trial in trials.values())
        raise InputError(
            f"no variant agrees with the portable graphs{listing(problems)}Run `verify`."
        )
    if best is not default and not default.problem and not _wins_rematch(workload, best.plan):
        best = default
    return best, list(trials.values())


def _wins_rematch(workload: Workload, plan: Plan) -> bool:
    """Times a plan against the default in turns, since the machine's load may have changed."""
    default = workload.default
    if max(_time_ratios(workload.prepare(plan), workload.prepare(default), _REMATCHES)) > _MARGIN:
        return False
    if plan.variant == default.variant:
        return True
    # The new graphs will also run single items, which must not get slower.
    new, old = workload.prepare(for_little_work(plan, default), 1), workload.prepare(default, 1)
    return statistics.median(_time_ratios(new, old, _REPEATS)) <= _MOST_SLOWDOWN


def _time_ratios(run: Callable[[], Any], other: Callable[[], Any], rounds: int) -> list[float]:
    """The time of `run` over that of `other`, in each round."""
    return [_timed(run)[0] / _timed(other)[0] for _ in range(rounds)]


def thread_splits(limit: int) -> list[dict[str, int]]:
    """Ways to spend the threads: all inside operators, all on workers, and between."""
    inside = {limit >> shift for shift in range(limit.bit_length())}
    return [{"threads": count, "workers": limit // count} for count in sorted(inside, reverse=True)]


def _measure(workload: Workload, plan: Plan) -> Trial:
    run = workload.prepare(plan)
    times: list[float] = []
    while len(times) < _REPEATS and sum(times) + min(times, default=0) < _SECONDS_PER_PLAN:
        seconds, result = _timed(run)
        times.append(seconds)
    # Whatever else the machine does can only add time.
    return Trial(plan, min(times), workload.problem(plan, result))


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result

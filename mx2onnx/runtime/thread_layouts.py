"""Spending the threads by the work that arrives: as tuned for much, and by default for little."""

import threading
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from mx2onnx.runtime.plans import Plan

Runner = TypeVar("Runner")


def for_little_work(tuned: Plan, default: Plan) -> Plan:
    """`tune` measures throughput. The graphs stay, so that no result depends on the amount."""
    return default.model_copy(update={"variant": tuned.variant})


class Layouts(Generic[Runner]):
    """A session's threads are fixed, so a plan with others opens a second when it is first used."""

    def __init__(self, plans: Mapping[int, Plan], open_runner: Callable[[Plan], Runner]) -> None:
        """`plans` has each plan under the least work that it is for, from 0 up."""
        self._plans, self._open, self._lock = plans, open_runner, threading.Lock()
        self.for_most = plans[max(plans)]
        self._runners = {plans[0].threads: open_runner(plans[0])}

    def plan_for(self, work: int) -> Plan:
        return self._plans[max(least for least in self._plans if least <= work)]

    def runner(self, plan: Plan) -> Runner:
        if plan.threads not in self._runners:
            with self._lock:
                if plan.threads not in self._runners:
                    self._runners[plan.threads] = self._open(plan)
        return self._runners[plan.threads]

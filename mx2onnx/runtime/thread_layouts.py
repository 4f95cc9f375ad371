"""Choosing threads by the size of a job: the tuned plan for a large one, else the default."""

import threading
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from mx2onnx.bundle import Bundle
from mx2onnx.runtime.plans import Plan

Runner = TypeVar("Runner")


def for_little_work(tuned: Plan, default: Plan) -> Plan:
    """The plan for small jobs: the default threads, since `tune` measures only throughput.

    It keeps the tuned graphs, so that no result depends on the size of the job.
    """
    return default.model_copy(update={"variant": tuned.variant})


class Layouts(Generic[Runner]):
    """A runner for each plan, opened on first use. A session cannot change its threads."""

    def __init__(
        self,
        bundle: Bundle,
        plans: Mapping[int, Plan],
        open_runner: Callable[[Plan], Runner],
        *,
        lazy: bool = False,
    ) -> None:
        """`plans` maps the smallest job that each plan is for to that plan. One must be at 0.

        That one is opened at once, so that a bad graph is an error now, unless `lazy`.
        """
        self._plans, self._open, self._lock = plans, open_runner, threading.Lock()
        self._bundle, self.for_large_jobs = bundle, plans[max(plans)]
        self._runners = {} if lazy else {plans[0].threads: open_runner(plans[0])}

    def plan_for(self, work: int) -> Plan:
        return self._plans[max(least for least in self._plans if least <= work)]

    def runner(self, plan: Plan) -> Runner:
        if plan.threads not in self._runners:
            with self._lock:
                if plan.threads not in self._runners:
                    self._bundle.require_same_model()
                    self._runners[plan.threads] = self._open(plan)
        return self._runners[plan.threads]

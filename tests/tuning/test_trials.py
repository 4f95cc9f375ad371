"""The choice among plans, on a clock that the test sets."""

import time

import pytest

from mx2onnx.commands.tune import trials
from mx2onnx.runtime.plans import Plan

DEFAULT = Plan(variant="fused", threads=2)


class Scripted:
    default, items = DEFAULT, 100

    def __init__(self, change, seconds):
        self.change, self.seconds, self.now = change, seconds, 0.0

    def choices(self):
        return [[self.change]]

    def prepare(self, plan, items=None):
        def run():
            self.now += self.seconds(plan != DEFAULT, items, self.now)

        return run

    def problem(self, plan, result):
        return None


@pytest.mark.parametrize(
    ("change", "seconds", "kept"),
    [
        ({"threads": 1}, lambda new, items, now: 0.8 if new else 1, True),
        # The machine was busy while the default was measured.
        (
            {"threads": 1},
            lambda new, items, now: (1.2 if new else 1) * (2 if now < 6 else 1),
            False,
        ),
        ({"variant": "other"}, lambda new, items, now: 0.8 if new else 1, True),
        ({"variant": "other"}, lambda new, items, now: (2 if items else 0.8) if new else 1, False),
    ],
    ids=["faster", "lucky", "faster graphs", "graphs that are slower for one"],
)
def test_a_winner_must_hold_up(monkeypatch, change, seconds, kept):
    workload = Scripted(change, seconds)
    monkeypatch.setattr(trials.time, "perf_counter", lambda: workload.now)
    best, (default, other) = trials.find_best(workload, time.monotonic() + 1000)
    assert other.seconds < default.seconds
    assert best is (other if kept else default)

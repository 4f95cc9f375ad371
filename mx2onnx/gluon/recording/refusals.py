"""What no recording can keep: a decision on a value, and Python's own random numbers."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from mx2onnx.errors import Give, UnsupportedError
from mx2onnx.gluon.recording.source_lines import users_line

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


class DecisionError(UnsupportedError):
    """The block does something that a graph would get right only for the inputs it was shown."""


def reads_a_value(cut: Give | None) -> DecisionError:
    return _refusal(
        "reads an array's values into Python (asscalar, asnumpy, item, bool or a print). A graph "
        "would keep what they were this once, and be wrong for other inputs. Keep them in MXNet: "
        "choose with `nd.where(condition, a, b)` or `np.where`, and use MXNet's operators in "
        "place of numpy's.",
        cut,
    )


def draws_in_python(cut: Give | None = None) -> DecisionError:
    return _refusal(
        "draws a random number in Python or numpy. A graph would keep this one draw for ever. "
        "Draw with `nd.random` or MXNet's `np.random`, or only `if autograd.is_training()`.",
        cut,
    )


def changes_a_weight(name: str) -> DecisionError:
    return _refusal(
        f"writes to the parameter {name}, and a graph keeps nothing from one call to the next. "
        "Write it only `if autograd.is_training()`, or take it as an input and return it.",
        None,
    )


def trains(op: str) -> DecisionError:
    return _refusal(
        f"runs {op} in training mode, and a graph is for inference. Leave out `train_mode` or "
        "`record` there.",
        None,
    )


def _refusal(problem: str, cut: Give | None) -> DecisionError:
    message = f"{users_line().quoted()} {problem}"
    if cut is None:
        return DecisionError(message)
    return DecisionError(f"{message} Or convert what comes before this step, with {cut}.", cut)


@contextmanager
def watching_random_numbers(on_draw: Callable[[], None]) -> Iterator[None]:
    """Call `on_draw` when this thread uses any generator of Python's or numpy's."""

    def profile(_: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and isinstance(getattr(function, "__self__", None), _GENERATORS):
            on_draw()

    before = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(before)

"""Calling a block without leaving anything behind in it."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from mx2onnx.gluon.loader import load_mxnet

_MUTABLE = (list, deque, set, dict)


@contextmanager
def restoring(block: Any) -> Iterator[None]:
    """Undo what calls do to its attributes, its weights, and the containers and arrays in them.

    A weight whose initialisation was deferred stays initialised.
    """
    held, array_type = list(_reachable(block)), load_mxnet().nd.NDArray
    arrays = [(each, each.copy()) for each in held if isinstance(each, array_type)]
    containers = [each for each in held if isinstance(each, _MUTABLE)]
    saved = [dict(each) if isinstance(each, dict) else list(each) for each in containers]
    try:
        yield
    finally:
        for array, values in arrays:
            values.copyto(array)
        for container, contents in zip(containers, saved, strict=True):
            if list(map(id, _items(container))) != list(map(id, _items(contents))):
                container.clear()
                if isinstance(container, list | deque):
                    container.extend(contents)
                else:
                    container.update(contents)


def _reachable(block: Any) -> Iterator[Any]:
    gluon, pending, seen = load_mxnet().gluon, [block], {id(block)}
    while pending:
        yield (each := pending.pop())
        if isinstance(each, gluon.Parameter):
            inner = each._data or ()
        elif isinstance(each, (*_MUTABLE, tuple)):
            inner = _items(each)
        elif isinstance(each, gluon.Block | SimpleNamespace) or _is_users(each):
            inner = [vars(each)]
        else:
            continue
        new = {id(x): x for x in inner if type(x) not in (str, int, float) and id(x) not in seen}
        seen.update(new)
        pending += new.values()


def _is_users(item: object) -> bool:
    """Not a logger, a thread or a function, whose state is none of the block's."""
    package = type(item).__module__.partition(".")[0]
    is_foreign = package == "mxnet" or package in sys.stdlib_module_names
    return not is_foreign and not isinstance(item, type) and hasattr(item, "__dict__")


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container

"""Calling a block without leaving anything behind in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def descendants(block: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, block
    for name, child in block._children.items():
        yield from descendants(child, f"{path}.{name}" if path else name)


@contextmanager
def restoring(block: Any) -> Iterator[None]:
    """Undo what calls assign to attributes, or put in a list, dict or set that is one."""
    blocks = [vars(child) for _, child in descendants(block)]
    held = (each for attributes in blocks for each in (attributes, *attributes.values()))
    containers = [each for each in held if isinstance(each, list | dict | set)]
    saved = [dict(each) if isinstance(each, dict) else list(each) for each in containers]
    try:
        yield
    finally:
        for container, contents in zip(containers, saved, strict=True):
            if _identities(container) != _identities(contents):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(contents)


def _identities(container: Any) -> list[int]:
    return list(map(id, container.values() if isinstance(container, dict) else container))

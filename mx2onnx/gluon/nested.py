"""A block's arguments and results, which may be nested in lists, tuples and dicts."""

from collections.abc import Callable, Iterator
from typing import Any


def map_nested(function: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, dict):
        return {key: map_nested(function, each) for key, each in item.items()}
    if isinstance(item, list | tuple):
        return [map_nested(function, each) for each in item]
    return None if item is None else function(item)


def leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, dict | list | tuple):
        for each in item.values() if isinstance(item, dict) else item:
            yield from leaves(each)
    elif item is not None:
        yield item

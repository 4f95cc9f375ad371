"""Choosing sizes for a graph's free dimensions at which it runs."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from mx2onnx.arrays import TRIAL_NUMBERS
from mx2onnx.bundle import TensorSpec

Sizes: TypeAlias = dict[str, int]

_COMMON_SIDES = (224, 299, 227, 112, 28, 32, 64, 96, 128, 256, 416, 512)
_COMMON_FRAMES = (16, 8, 32, 4, 64)
_STRIDED_SIDES = range(8, 513, 8)  # Behind a stride of 8 or more, one of them fits if any does.
_LARGEST = 1024
_LARGEST_FIXED = 2**28  # Numbers in inputs that cannot be any smaller: 1 GiB of float32.
_SIDE_BY_RANK = {3: 48, 4: 224, 5: 32}  # Large enough to survive the usual strides.


def shapes_at(specs: Sequence[TensorSpec], sizes: Sizes) -> dict[str, tuple[int, ...]]:
    return {
        spec.name: tuple(dim if isinstance(dim, int) else sizes[str(dim)] for dim in spec.shape)
        for spec in specs
    }


def choose_sizes(
    specs: Sequence[TensorSpec], examples: Mapping[str, int], accepts: Callable[[Sizes], bool]
) -> list[Sizes]:
    """Two choices of sizes that differ wherever the graph allows, or none if nothing runs.

    `accepts` is never asked about sizes beyond the memory budget.
    """
    places: dict[str, tuple[int, int]] = {}
    for spec in specs:
        for axis, dim in enumerate(spec.shape):
            if not isinstance(dim, int):
                places.setdefault(str(dim), (axis, len(spec.shape)))
    # Where the fixed sizes alone are large, there must still be room for batches of 2 and 3.
    smallest = _element_count(specs, dict.fromkeys(places, 1))
    budget = min(max(TRIAL_NUMBERS, 3 * smallest), _LARGEST_FIXED)

    def runs(sizes: Sizes) -> bool:
        return _element_count(specs, sizes) <= budget and accepts(sizes)

    first = next(filter(runs, _candidates(places, examples)), None)
    if first is None:
        return []
    second = dict(first)
    # Equal sizes on the same axis move together. MXNet can crash, rather than refuse, if they
    # had to stay equal, as when one input is indexed by positions in another.
    for names in _groups(first, lambda name: (first[name], places[name][0])) + _groups(
        first, first.get
    ):
        if all(second[name] == first[name] for name in names):
            changed = (
                second | dict.fromkeys(names, size)
                for size in _nearby_sizes(first[names[0]], second)
            )
            second = next(filter(runs, changed), second)
    # Two sizes may be free as long as their sum or their product stays the same.
    for one, other in itertools.permutations(first, 2):
        if (second[one], second[other]) == (a := first[one], b := first[other]):
            pairs = [(b, a), (a + 1, b - 1), (2 * a, b // 2), (3 * a, b // 3)]
            changed = (second | {one: x, other: y} for x, y in pairs if x != a and y > 0)
            second = next(filter(runs, changed), second)
    return [first, second]


def _element_count(specs: Sequence[TensorSpec], sizes: Sizes) -> int:
    return sum(map(math.prod, shapes_at(specs, sizes).values()))


def _groups(names: Iterable[str], key: Callable[[str], object]) -> list[list[str]]:
    groups: dict[object, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return list(groups.values())


def _nearby_sizes(size: int, others: Sizes) -> list[int]:
    """Sizes to try instead of `size`. Odd steps and unused sizes come first: they expose more."""
    steps = (1, 3, 2, -1, -2, 4, 8, 16, 32, 64, size, -size // 2)
    sizes = dict.fromkeys(size + step for step in steps if size + step > 0)
    return sorted(sizes, key=lambda candidate: candidate in others.values())


def _candidates(
    places: Mapping[str, tuple[int, int]], examples: Mapping[str, int]
) -> Iterator[Sizes]:
    """Sizes to try, likeliest first. `places` has each free dimension's axis and tensor rank."""
    named_batch = [name for name in places if "batch" in name.lower()]
    batches = named_batch or [name for name, (axis, _) in places.items() if axis == 0]
    others = [name for name in places if name not in batches]
    # Equal sizes would hide swapped axes, so they come only after these.
    distinct = {name: 2 + index for index, name in enumerate(batches)}
    for index, name in enumerate(others):
        axis, rank = places[name]
        is_side = axis >= 2 or name in ("depth", "height", "width")
        side = _SIDE_BY_RANK.get(rank) if is_side else None
        distinct[name] = side + 32 * (axis % 2) if side else 7 + 2 * index
    same_batch = distinct | dict.fromkeys(batches, 2)
    known = {name: size for name, size in examples.items() if name in places}
    # An example's batch size is that of training, which would be slow, so it is tried later.
    yield from (
        base | {w: known[w] for w in others if w in known} for base in (same_batch, distinct)
    )
    yield distinct | known
    yield same_batch
    by_axis = {places[name]: distinct[name] for name in others}
    yield same_batch | {name: by_axis[places[name]] for name in others}
    yield from (base | dict.fromkeys(batches, 1) for base in (distinct, distinct | known))
    # A leading axis may be the batch times another size, as a decoder's rows are batch * beam.
    for rows, other in itertools.permutations(others, 2):
        if batches and places[rows][0] == 0:
            yield same_batch | {rows: 2 * distinct[other]}
    # A video has far fewer frames than pixels on a side.
    if len(video := [name for name in others if places[name][1] == 5][-3:]) == 3:
        for frames, side in itertools.product(_COMMON_FRAMES, _COMMON_SIDES):
            yield same_batch | dict(zip(video, (frames, side, side), strict=True))
    every = dict.fromkeys([*_COMMON_SIDES, *range(1, _LARGEST + 1)])
    for names in (others, batches, *([name] for name in others if len(others) > 1)):
        if names:
            yield from (same_batch | dict.fromkeys(names, size) for size in every)
    for choices in (range(16, 513, 16), range(1, 33)) if len(others) > 1 else ():
        for sides in itertools.product(choices, repeat=2):
            yield same_batch | dict(zip(others[-2:], sides, strict=True))
    yield from (dict.fromkeys(places, 1) | dict.fromkeys(others, side) for side in _COMMON_SIDES)
    # Two images may each need a size of its own, as a tracker's template and scene do.
    if len(others) == 4 and places[others[0]] == places[others[2]]:
        for batch, a, b in itertools.product((1, 2), _STRIDED_SIDES, _STRIDED_SIDES):
            yield dict.fromkeys(batches, batch) | dict(zip(others, (a, a, b, b), strict=True))
    yield from (dict.fromkeys(places, size) for size in range(1, 65))

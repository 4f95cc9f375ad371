"""Searching many sources by a plan: sorted by length, in batches, on one or more workers."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.runtime.plans import Plan
from mx2onnx.translation.constraints import Constraints
from mx2onnx.translation.model import Source
from mx2onnx.translation.rules import MAX_BEAM, Hypothesis, SearchOptions, SearchRules
from mx2onnx.translation.search import Engine, beam_search

_TOKENS_PER_SENTENCE = 64  # Longer sentences get smaller batches, which bounds the memory.
_Result = TypeVar("_Result")


class Batch(NamedTuple):
    indices: list[int]
    tokens: Array
    lengths: Array


def search_all(
    engine: Engine,
    plan: Plan,
    sources: Sequence[Source],
    options: SearchOptions,
    rules: SearchRules = SearchRules(),  # noqa: B008
    *,
    bos: int,
    eos: int,
    constraints: Constraints = Constraints(),  # noqa: B008
) -> list[Hypothesis]:
    options = rules.complete(options)

    def search(batch: Batch) -> Sequence[Hypothesis]:
        decoding = constraints.start(engine, *batch, options, rules.candidates(options))
        return beam_search(decoding, batch.lengths.tolist(), options, rules, bos=bos, eos=eos)

    return in_batches(search, plan, sources, options.beam)


def in_batches(
    work: Callable[[Batch], Sequence[_Result]], plan: Plan, sources: Sequence[Source], beam: int
) -> list[_Result]:
    """Run `work` on batches of the sources, and return its results in the sources' order."""

    def run(batch: Batch) -> list[tuple[int, _Result]]:
        return list(zip(batch.indices, work(batch), strict=True))

    size = min(plan.batch_size or 1, math.ceil(len(sources) / plan.workers))
    size = min(size, MAX_BEAM // beam)  # Each beam has logits, and may have keys of its own.
    batches = list(padded_batches(sources, size))
    if plan.workers == 1 or len(batches) == 1:
        results = list(map(run, batches))
    else:
        with ThreadPoolExecutor(plan.workers) as pool:  # onnxruntime releases the GIL.
            results = list(pool.map(run, batches))
    found = dict(itertools.chain.from_iterable(results))
    return [found[index] for index in range(len(sources))]


def padded_batches(sources: Sequence[Source], size: int) -> Iterator[Batch]:
    """Batches of similar length. The longest come first, so that the workers finish together."""
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    start = 0
    while start < len(order):
        longest = len(sources[order[start]])
        indices = order[start : start + max(1, min(size, size * _TOKENS_PER_SENTENCE // longest))]
        lengths = np.array([len(sources[index]) for index in indices], np.int64)
        tokens = np.zeros((len(indices), *np.shape(sources[indices[0]])), np.int64)
        for row, index in enumerate(indices):
            tokens[row, : lengths[row]] = sources[index]
        yield Batch(indices, tokens, lengths)
        start += len(indices)

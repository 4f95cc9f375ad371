"""Tuning one piece of a bundle, on the user's arrays or on generated ones."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.bundle.family import example_sizes
from mx2onnx.commands.optimize.optimize import is_writable, optimize
from mx2onnx.commands.tune.trials import thread_splits
from mx2onnx.errors import InputError, argument, warn
from mx2onnx.graph.passes.qdq import has_convolutions
from mx2onnx.graph.reader import load_graph
from mx2onnx.parity.inputs.from_graph import draws_random_numbers, generated_samples
from mx2onnx.parity.tolerance import Tolerance
from mx2onnx.progress import announce
from mx2onnx.runtime.backend import run_graph, thread_limit
from mx2onnx.runtime.data import Arrays, piece_data, require_no_pixels
from mx2onnx.runtime.dataset import Data
from mx2onnx.runtime.pixels import Pixels
from mx2onnx.runtime.plans import Plan
from mx2onnx.runtime.rows import count_rows, has_independent_rows, run_in_parts, take_rows
from mx2onnx.runtime.variants import OptimizedGraphs, open_variant, require_precision

_PROBE_ROWS, _SECONDS_PER_RUN = 8, 4
_BATCH_SIZES = (1, 4, 16, 64)
_GENERATED_SIZES = {"seq": 64}


class ArraysWorkload:
    def __init__(
        self,
        bundle: Bundle,
        piece: str,
        data: Path | None,
        precision: str,
        threads: int | None,
        device: str,
        pixels: Pixels,
    ) -> None:
        require_precision(precision, device)
        self._piece, self._precision = bundle.piece(piece), precision
        self._limit = thread_limit(threads)
        self._can_split = has_independent_rows(bundle, self._piece)
        given = None
        if data is None:
            require_no_pixels(pixels)
        else:
            given = piece_data(bundle, piece, data, pixels, may_guess=precision == "float32")
        graph = load_graph(bundle.path(self._piece.file)).graph
        self._feeds, self._expected = self._sample(bundle, graph, given, device)
        for note in given.notes() if given else ():
            announce(note)
        self.items = count_rows(self._piece.inputs, self._feeds)
        # Generated inputs, or the few rows that are timed, would calibrate badly.
        calibrates = precision == "int8" and has_convolutions(graph)
        source, source_pixels = (data, pixels) if calibrates else (self._feeds, Pixels())
        graphs = _optimized(bundle, precision, source, source_pixels)
        self._files = graphs.variants(piece, precision, device)
        self.default = Plan(variant=next(iter(self._files)), threads=self._limit)
        self._open = functools.lru_cache(2)(functools.partial(open_variant, device=device))
        if calibrates:  # `optimize` has checked it, and these rows may be outside its ranges.
            self._expected = self.prepare(self.default)()

    def choices(self) -> Sequence[Sequence[Mapping[str, Any]]]:
        variants = [{"variant": variant} for variant in self._files]
        threads = [
            split | {"workers": min(split["workers"], self.items if self._can_split else 1)}
            for split in thread_splits(self._limit)
        ]
        batches = [{"batch_size": size} for size in _BATCH_SIZES if size < self.items]
        return [variants, threads, batches if self._can_split else []]

    def prepare(self, plan: Plan, items: int | None = None) -> Callable[[], list[Array]]:
        session = self._open(self._files[plan.variant], plan.threads)
        feeds = self._feeds
        if items and self._can_split:
            feeds = take_rows(self._piece.inputs, feeds, np.arange(items))
        run = functools.partial(run_in_parts, session, self._piece, plan, feeds)
        run()
        return run

    def problem(self, plan: Plan, result: list[Array]) -> str | None:
        names = [spec.name for spec in self._piece.outputs]
        tolerance = Tolerance(self._precision, is_cast=True)
        return tolerance.agreement(names, [result], [self._expected]).problem

    def _sample(
        self, bundle: Bundle, graph: ir.Graph, data: Data | None, device: str
    ) -> tuple[dict[str, Array], list[Array]]:
        """As many of the rows as there is time for, and the portable graph's outputs for them."""
        specs, path = self._piece.inputs, bundle.path(self._piece.file)
        feeds = None if data is None else data.trials()[0]
        if draws_random_numbers(graph):
            raise InputError(f"{path} draws random numbers, so no two runs can be compared.")
        session = open_variant(path, self._limit, device)
        if feeds is None:
            sizes = _GENERATED_SIZES | dict(example_sizes(bundle))
            if not (samples := generated_samples(graph, specs, sizes, session)):
                raise InputError(
                    f"{path} runs on no generated inputs. Give yours with {argument('data')}."
                )
            feeds = samples[0].inputs
            if self._can_split:
                feeds = take_rows(specs, feeds, np.arange(_PROBE_ROWS) % count_rows(specs, feeds))
        if self._can_split and (rows := count_rows(specs, feeds)) > _PROBE_ROWS:
            start = time.perf_counter()
            run_graph(session, take_rows(specs, feeds, np.arange(_PROBE_ROWS)))
            affordable = int(_PROBE_ROWS * _SECONDS_PER_RUN / (time.perf_counter() - start))
            feeds = take_rows(specs, feeds, np.arange(min(rows, max(affordable, _PROBE_ROWS))))
        return feeds, run_graph(session, feeds)


def _optimized(
    bundle: Bundle, precision: str, data: Path | Arrays | None, pixels: Pixels
) -> OptimizedGraphs:
    """Runs `optimize` first, unless its graphs are current or the bundle is read-only."""
    graphs = OptimizedGraphs(bundle)
    if not graphs.are_current(precision) and is_writable(bundle):
        # `tune` has checked the verdict.
        done = optimize(bundle, precision=precision, data=data, ignore_verdict=True, **vars(pixels))
        for report in done.variants:
            if report.problem:
                warn(f"Dropped {report.variant} of {report.piece}: {report.problem}")
    return graphs

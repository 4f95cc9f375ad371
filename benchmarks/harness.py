"""Timing engines in turn. Each lives in a process of its own, with its own threads and memory."""

import multiprocessing
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tabulate import tabulate

THREADS = int(os.environ.get("BENCH_THREADS", "2"))
DEVICE = os.environ.get("BENCH_DEVICE", "cpu")
PRECISIONS = ("float32", "int8" if DEVICE == "cpu" else "float16")
_engine: Any = None

Recipes = dict[str, tuple[Any, ...]]  # By name: an engine's factory, and then its arguments.


class Engine:
    """`factory(*arguments)` builds a callable in a new process; `run` calls and times it there."""

    def __init__(self, factory: Callable[..., Callable[..., Any]], *arguments: Any) -> None:
        os.environ["OMP_NUM_THREADS"] = str(THREADS)  # Otherwise MXNet uses one of two cores.
        os.environ["DNNL_MAX_CPU_ISA"] = "ALL"  # mx2onnx would limit MXNet to AVX2.
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process.submit(_build, factory, *arguments).result()

    def run(self, *arguments: Any) -> tuple[float, float, Any]:
        """Seconds, the process's peak MB so far, and the result."""
        return self._process.submit(_run, *arguments).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()


@contextmanager
def start_engines(recipes: Recipes) -> Iterator[dict[str, Engine]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(Engine(*recipe)) for name, recipe in recipes.items()}


@dataclass
class Timing:
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0.0
    result: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        """Milliseconds: the median, with the fastest and the slowest run."""
        digits = 2 if self.median < 0.005 else 0
        spread = f"{min(self.seconds) * 1e3:,.{digits}f} to {max(self.seconds) * 1e3:,.{digits}f}"
        return f"{self.median * 1e3:,.{digits}f} ({spread if len(self.seconds) > 1 else 'one run'})"


def take_turns(
    engines: Mapping[str, Engine], *arguments: Any, rounds: int = 7, patience: float = 10
) -> dict[str, Timing]:
    """Run each engine once a round. One that has used `patience` seconds runs no more."""
    timings = {name: Timing() for name in engines}
    for _ in range(rounds + 1):
        for name, timing in timings.items():
            if sum(timing.seconds) < patience:
                time.sleep(0.1)  # The last engine's threads spin for a while.
                seconds, timing.peak_mb, timing.result = engines[name].run(*arguments)
                timing.seconds.append(seconds)
    for timing in timings.values():
        if len(timing.seconds) > 1:
            del timing.seconds[0]  # The first run is the warm-up.
    return timings


def show_machine() -> None:
    from mx2onnx.runtime.plans import cpu_name

    if DEVICE == "cuda":
        subprocess.run(["nvidia-smi", "--list-gpus"], check=True)
    print(f"{cpu_name()}; {THREADS} threads; medians, with the fastest and slowest run")


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, header, 'github', disable_numparse=True)}", flush=True)


def _build(factory: Callable[..., Any], *arguments: Any) -> None:
    global _engine
    _engine = factory(*arguments)


def _run(*arguments: Any) -> tuple[float, float, Any]:
    start = time.perf_counter()
    result = _engine(*arguments)
    seconds = time.perf_counter() - start
    # getrusage would include the peak of the process that started this one.
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak_kb) * 1024 / 1e6, result

"""The graphs that can stand for one piece: the portable one, and those that `optimize` kept."""

from pathlib import Path
from typing import Any

from mx2onnx.bundle import Bundle
from mx2onnx.errors import InputError, MissingDependencyError, argument, call, warn
from mx2onnx.runtime.backend import (
    WEIGHTS_FOLDER,
    old_runtime_advice,
    open_graph,
    require_choice,
    require_device,
)
from mx2onnx.runtime.derived import DerivedCache, Entry
from mx2onnx.runtime.seeding import PerProcess, has_draws, with_seeds

PORTABLE, FUSED, FUSED_RESIDUAL = "portable", "fused", "fused-residual"
FLOAT16, INT8 = "fused-float16", "fused-int8"
PRECISION_OF = {FUSED: "float32", FUSED_RESIDUAL: "float32", FLOAT16: "float16", INT8: "int8"}
ALL_PRECISIONS = ("float32", "float16", "int8")

CPU_CONFIG = {
    # On a CPU, SkipLayerNormalization takes three times as long as the nodes that it replaces.
    # So onnxruntime must not make it, and the variant that has it runs only if it wins in `tune`.
    "optimization.disable_specified_optimizers": "SkipLayerNormFusion",
    # Work goes to whichever thread is free, so that one slow core does not hold up the rest.
    "session.dynamic_block_base": "4",
}
_PREFERENCE = {
    ("float32", "cpu"): (FUSED, PORTABLE, FUSED_RESIDUAL),
    ("float32", "cuda"): (FUSED_RESIDUAL, FUSED, PORTABLE),
    ("float16", "cpu"): (FLOAT16,),
    ("float16", "cuda"): (FLOAT16,),
    ("int8", "cpu"): (INT8,),
}


class OptimizedGraphs:
    """What `optimize` keeps in the cache: a folder for each precision."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self._cache = bundle, DerivedCache(bundle)

    def entry(self, precision: str) -> Entry:
        return self._cache.entry(_pattern(precision), copies_weights=True)

    def are_current(self, precision: str) -> bool:
        return self._cache.holds(_pattern(precision)) and self.entry(precision).path.is_dir()

    def files(self, piece: str, precision: str) -> dict[str, Path]:
        """The files that `optimize` kept for this piece, by variant."""
        kinds = PRECISION_OF if self.are_current(precision) else ()
        paths = {v: self.entry(precision).path / file_name(self.bundle, piece, v) for v in kinds}
        return {variant: path for variant, path in paths.items() if path.exists()}

    def variants(self, piece: str, precision: str, device: str) -> dict[str, Path]:
        """The files by variant. The one that is expected to be fastest comes first."""
        require_precision(precision, device)
        files = {PORTABLE: self.bundle.path(self.bundle.piece(piece).file)}
        advice = f"Run {call('optimize', str(self.bundle.folder), precision=precision)}"
        if self.are_current(precision):
            files |= self.files(piece, precision)
            if precision != "float32" and len(files) == 1:
                raise InputError(f"{piece} has no {precision} variant. {advice} to see why.")
        elif self._cache.holds(_pattern(precision)):
            stale = f"the {precision} graphs of `optimize` are of another model or format"
            if precision != "float32":
                raise InputError(f"{stale}. {advice} again.")
            warn(f"Running the portable graph, since {stale}. {advice} again.")
        elif precision != "float32":
            raise InputError(f"{self.bundle.folder} has no {precision} graphs yet. {advice} first.")
        return {name: files[name] for name in _PREFERENCE[precision, device] if name in files}


def _pattern(precision: str) -> str:
    return f"optimized-{precision}-*"


def file_name(bundle: Bundle, piece: str, variant: str) -> str:
    return f"{Path(bundle.piece(piece).file).stem}.{variant}.onnx"


def require_precision(precision: str, device: str) -> None:
    require_choice("precision", precision, ALL_PRECISIONS)
    require_device(device)
    if (precision, device) not in _PREFERENCE:
        raise InputError(
            f"{argument('precision', precision)} runs only with {argument('device', 'cpu')}."
        )
    if (precision, device) == ("float16", "cuda") and old_runtime_advice():
        raise MissingDependencyError(
            "this onnxruntime-gpu may normalise in float16, where an overflow leaves no trace. "
            f"Upgrade it, or use {argument('precision', 'float32')}."
        )


def open_variant(
    path: Path, threads: int | None = None, device: str = "cpu", seed: int | None = 0
) -> Any:
    """By default every session draws the same numbers, so that two variants can be compared."""
    config = CPU_CONFIG if device == "cpu" else {}
    if not has_draws(path):
        return open_graph(path, threads=threads, device=device, config=config)

    def seeded(count: int | None) -> Any:
        settings = {**config, WEIGHTS_FOLDER: str(path.absolute().parent)}
        return open_graph(with_seeds(path, seed), threads=count, device=device, config=settings)

    # Some kernels round differently with more threads, and a seed must repeat every digit.
    return PerProcess(lambda: seeded(threads)) if seed is None else seeded(1)

"""The engines, and which one runs by default."""

from mx2onnx.errors import InputError, argument
from mx2onnx.runtime.backend import PRECISIONS, require_choice, thread_limit
from mx2onnx.runtime.plans import Plan, PlanStore
from mx2onnx.runtime.thread_layouts import Layouts, for_little_work
from mx2onnx.runtime.variants import PORTABLE, require_precision
from mx2onnx.translation.in_place import InPlaceEngine
from mx2onnx.translation.model import NARROW, TranslationModel
from mx2onnx.translation.portable import PortableEngine
from mx2onnx.translation.search import Engine
from mx2onnx.translation.static import StaticEngine

_MANY_SENTENCES = 256  # Enough to keep all workers busy, and to be worth a second engine.
_INT8_ROWS = 32  # From this many rows a thread, int8 is faster with workers than with threads.


def open_static(
    model: TranslationModel, engine: str | None, precision: str, threads: int | None, device: str
) -> StaticEngine | None:
    """None if all is left to the dynamic engines, whose search runs in numpy."""
    require_precision(precision, device)
    if engine is None:
        wanted = precision == "float16" or (device == "cuda" and precision == "float32")
        engine = "static" if wanted else "dynamic"
    require_choice("engine", engine, ("static", "dynamic"))
    if (engine, precision) in (("static", "int8"), ("dynamic", "float16")):
        raise InputError(
            f"{argument('precision', precision)} does not run on {argument('engine', engine)}."
        )
    if engine == "dynamic" or model.shortlisted:
        return None
    return StaticEngine(model, precision, threads, device)


def variants(precision: str, device: str) -> list[str]:
    """The graph variants that are at least as precise as asked for, with the default first."""
    require_choice("precision", precision, PRECISIONS)
    require_precision(precision, device)
    fused = dict.fromkeys([f"fused-{precision}", "fused-float32"]) if device == "cpu" else []
    return [*fused, PORTABLE]


def default_plan(model: TranslationModel, precision: str, threads: int | None, device: str) -> Plan:
    variant, limit = variants(precision, device)[0], thread_limit(threads)
    if model.cache.width <= NARROW and device == "cpu":  # Too small to share between threads.
        return Plan(variant=variant, threads=1, workers=limit, batch_size=64)
    return Plan(variant=variant, threads=limit, batch_size=32)


def open_engine(model: TranslationModel, plan: Plan, device: str) -> Engine:
    if plan.variant == PORTABLE:
        return PortableEngine(model, plan.threads, device)
    return InPlaceEngine(model, plan.threads, plan.variant.removeprefix("fused-"))


def open_layouts(model: TranslationModel, store: PlanStore, *, lazy: bool) -> Layouts[Engine]:
    """The plans for small and for large jobs, and their engines."""
    default = default_plan(model, store.precision, store.threads, store.device)
    tuned = store.load(variants(store.precision, store.device))
    little = for_little_work(tuned or default, default)
    plans, several = {0: little}, _INT8_ROWS * little.threads
    if little.variant == "fused-int8" and little.threads > 1 and several < _MANY_SENTENCES:
        plans[several] = little.model_copy(update={"threads": 1, "workers": little.threads})
    if tuned and tuned != default:
        plans[_MANY_SENTENCES] = tuned
    return Layouts(
        model.bundle, plans, lambda plan: open_engine(model, plan, store.device), lazy=lazy
    )


def work_of(sentences: int, beam: int) -> int:
    """The size of a job, by which `Layouts` picks a plan.

    A large job counts its sentences, and a small one its rows. A beam counts as at most 4 rows,
    since workers cannot share one sentence.
    """
    return (
        sentences
        if sentences >= _MANY_SENTENCES
        else min(sentences * min(beam, 4), _MANY_SENTENCES - 1)
    )

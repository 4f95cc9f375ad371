"""`tune`: from a bundle to a saved plan."""

import time
from dataclasses import dataclass
from pathlib import Path

from mx2onnx.bundle import DECODER, ENCODER, Bundle, PathArg
from mx2onnx.bundle.family import find_family
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.commands.tune.sentences import SentencesWorkload, sample_sentences
from mx2onnx.commands.tune.trials import BUDGET_SECONDS, Trial, Workload, find_best
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.runtime.data import require_no_pixels
from mx2onnx.runtime.pixels import Numbers, Pixels, Size
from mx2onnx.runtime.plans import PlanStore
from mx2onnx.translation.model import TRANSLATOR


@dataclass(frozen=True)
class Tuning:
    """What `tune` measured."""

    best: Trial
    trials: list[Trial]  # The untuned default comes first.
    items: int  # How many sentences or rows each trial ran.
    path: Path  # Where the best plan was saved.


def tune(
    bundle: PathArg | Bundle,
    data: PathArg | None = None,
    *,
    piece: str | None = None,
    precision: str = "float32",
    threads: int | None = None,
    device: str = "cpu",
    tuning_dir: PathArg | None = None,
    src_lang: str | None = None,
    pretokenized: bool = False,
    encoding: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool | None = None,
    size: Size = None,
    resize: str | None = None,
    filter: str | None = None,
    ignore_verdict: bool = False,
) -> Tuning:
    """Measure graph variants, threads and batch sizes, and save the winner for later runs.

    `data` is a text for a translator, and arrays or images for any other bundle or a `piece`.
    """
    deadline = time.monotonic() + BUDGET_SECONDS
    opened = open_unless_failed(bundle, ignore_verdict)
    opened.warn_if_random()
    path = None if data is None else user_path(data)
    pixels = Pixels(mean, std, bgr, size, resize, filter)
    workload: Workload
    family = find_family(opened)
    # The translator's graphs run only together, so naming one of them tunes both.
    together = piece in (None, TRANSLATOR, ENCODER, DECODER)
    if model := family.translation_model(opened) if family and together else None:
        require_no_pixels(pixels)
        codec, _ = model.codecs(src_lang, None, pretokenized)
        text = sample_sentences(model, codec, path, encoding)
        subject, workload = TRANSLATOR, SentencesWorkload(model, text, precision, threads, device)
    else:
        # Imported late, since the rewrite rules are slow to load.
        from mx2onnx.commands.tune.arrays import ArraysWorkload

        if src_lang not in (None, "en") or pretokenized or encoding:
            raise InputError(
                f"{argument('src_lang')}, {argument('pretokenized', True)} and "
                f"{argument('encoding')} are for a translator."
            )
        subject = opened.piece_name(piece)
        workload = ArraysWorkload(opened, subject, path, precision, threads, device, pixels)
    best, trials = find_best(workload, deadline)
    store = PlanStore(opened, subject, precision, threads, device, tuning_dir)
    return Tuning(best, trials, workload.items, store.save(best.plan))

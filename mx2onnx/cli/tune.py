from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli.options import PIXELS, RUNNING, BundleDir, shared_flags
from mx2onnx.cli.output import say, show_table


@shared_flags("piece", *RUNNING, "src_lang", "pretokenized", "encoding", *PIXELS)
def tune(
    bundle: BundleDir,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your sentences, arrays or images; else made up."),
    ] = None,
    **flags: Any,
) -> None:
    """Measure ways to run a bundle here, and save the fastest for later runs.

    \b
    Examples:
      mx2onnx tune my-model-onnx --data news.en --precision int8
      mx2onnx tune bert_12_768_12-onnx --data batch.npz
    """
    tuning = mx2onnx.tune(bundle, data, **flags)
    rows = (
        (
            trial.plan.variant,
            trial.plan.workers,
            trial.plan.threads,
            trial.plan.batch_size or "-",
            f"{tuning.items / trial.seconds:,.1f}",
            f"{tuning.trials[0].seconds / trial.seconds:.2f}",
            trial.problem or ("agrees, best" if trial is tuning.best else "agrees"),
        )
        for trial in tuning.trials
    )
    show_table(("variant", "workers", "threads", "batch", "per second", "gain", "output"), rows)
    say(f"Measured on {tuning.items} inputs. Saved the best in {tuning.path}")

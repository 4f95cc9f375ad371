import json
import statistics
import timeit
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli import forecast
from mx2onnx.cli.options import (
    DATA,
    PIXELS,
    RUNNING,
    BundleDir,
    Encoding,
    PieceName,
    pick,
    shared_flags,
)
from mx2onnx.cli.output import complain, require_safe_output, say
from mx2onnx.errors import InputError, first_few, plural

if TYPE_CHECKING:
    from mx2onnx.arrays import Array
    from mx2onnx.runtime.dataset import Data
    from mx2onnx.runtime.session import Session

_ROWS_AT_A_TIME = 64


@shared_flags(*RUNNING, *PIXELS)
def run(
    context: typer.Context,
    bundle: BundleDir,
    data: Annotated[
        Path | None, typer.Option(metavar=f"{DATA}|X.csv", help="Arrays, images or series.")
    ] = None,
    text: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For BERT: a sentence a line, or two with a tab."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The answers, an object a line.")] = False,
    top: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Show the K likeliest classes or boxes.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For --top; by default the bundle's.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="Y.npz", help="The outputs.")
    ] = None,
    piece: PieceName = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run N more times, and show the latency.")
    ] = None,
    encoding: Encoding = None,
    batch_size: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Rows at a time; else one image, or all arrays."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Repeats a run's random draws.")
    ] = None,
    quantiles: forecast.Quantiles = None,
    samples: forecast.Samples = None,
    columns: forecast.Columns = None,
    items: forecast.Items = None,
    freq: forecast.Freq = None,
    date_format: forecast.DateFormat = None,
    decimal: forecast.DecimalMark = None,
    **flags: Any,
) -> None:
    """Run one graph of a bundle on arrays or images, BERT on text, or a forecaster on series.

    \b
    Examples:
      mx2onnx run resnet-onnx --data images.npz -o scores.npz
      mx2onnx run resnet-onnx --data photos/ --top 5
      mx2onnx run resnet-onnx --data photos/ --mean 124,116,104 --std 58,57,57 -o scores.npz
      mx2onnx run bert_12_768_12-onnx --text sentences.txt -o vectors.npz
      mx2onnx run squad-onnx --text questions.tsv --json
      mx2onnx run predictor-onnx --data series.csv -o forecast.csv
      mx2onnx run bert_12_768_12-onnx --data batch.npz --precision int8 --repeat 20
    """
    from mx2onnx.runtime.data import require_no_pixels
    from mx2onnx.runtime.pixels import Pixels
    from mx2onnx.runtime.run_text import run_text
    from mx2onnx.text.lines import read_lines

    @cache
    def open_piece(name: str | None) -> "Session":
        return mx2onnx.Session(bundle, name, seed=seed, **pick(flags, RUNNING))

    require_safe_output(output, bundle, data, text, labels)
    series = forecast.SeriesFlags(quantiles, samples, columns, items, freq, date_format, decimal)
    if series.asks_for_forecast(data):
        forecast.forecast(context, series)
        return
    again: Callable[[], object]
    if text and not data:
        if piece not in (None, "model"):
            raise InputError(f"--text runs the piece model, not {piece}. Give that one --data.")
        if batch_size or top or labels:
            raise InputError("--batch-size, --top and --labels are for --data.")
        require_no_pixels(Pixels(**pick(flags, PIXELS)))
        answers = run_text(mx2onnx.Bundle.open(bundle), read_lines(text, encoding), open_piece)
        for line in map(json.dumps, answers.required_records()) if as_json else answers.lines:
            say(line)
        session, again = open_piece("model"), answers.again
        _save_and_describe(answers.arrays, output, quietly=as_json)
    elif data and not text:
        shows_predictions = bool(top or as_json or labels)
        if not shows_predictions and output is None and repeat is None:
            raise InputError("say where the outputs go, with -o Y.npz, or ask for --top K.")
        session = open_piece(piece)
        rows = session.read(data, **pick(flags, PIXELS))
        if rows.files and data.is_dir():
            require_safe_output(output, None, *(data / name for name in rows.files))
        if shows_predictions:
            at_a_time = batch_size or (1 if rows.files else _ROWS_AT_A_TIME)
            records = session.predict(rows, top, labels=labels, batch_size=at_a_time, output=output)
            _show_predictions(records, as_json)
            for note in rows.notes():
                complain(note)
            first = next(rows.batches(at_a_time)).inputs if repeat else {}
        else:
            first = _run_rows(session, rows, batch_size, output)
        again = partial(session.run, first)
    else:
        raise InputError("give the inputs with either --data or --text.")
    if repeat:
        show = complain if as_json else say  # Standard output then holds JSON alone.
        show(_latency(session, timeit.repeat(again, number=1, repeat=repeat)))


def _show_predictions(records: Iterable[dict[str, Any]], as_json: bool) -> None:
    for record in records:
        if as_json:
            say(json.dumps(record))
            continue
        say(record.get("file") or f"row {record['row']}")
        found = record.get("top") or record.get("boxes")
        for each in found or ():
            box = "  [{:.5g}, {:.5g}, {:.5g}, {:.5g}]".format(*each["box"]) if "box" in each else ""
            say(f"  {each['score']:.3f}  {each['label']}{box}")
        if not found:
            say("  nothing found")


def _run_rows(
    session: "Session", data: "Data", batch_size: int | None, output: Path | None
) -> dict[str, "Array"]:
    """Save or describe the outputs, and return the first batch of inputs for timing."""
    from mx2onnx.runtime.batching import files_name, run_batches

    at_once = data.files is None and batch_size is None
    first = data.whole() if at_once else next(data.batches(batch_size or 1)).inputs
    names = [spec.name for spec in session.outputs]
    if at_once:
        _save_and_describe(dict(zip(names, session.run(first), strict=True)), output)
    elif output is None:
        result = next(run_batches(session.run, data, batch_size or 1))
        _save_and_describe(dict(zip(names, result.outputs, strict=True)), None)
    else:
        for spec in session.run_to_file(data, output, batch_size or 1):
            say(spec)
        if data.files:
            say(f"{files_name(session.outputs)}: each row's image: {first_few(data.files, 5)}")
    for note in data.notes():
        say(note)
    return first


def _save_and_describe(
    results: "Mapping[str, Array]", output: Path | None, quietly: bool = False
) -> None:
    from mx2onnx.parity.compare import describe
    from mx2onnx.runtime.feeds import write_arrays

    if output is not None:
        write_arrays(output, results)
    for name, array in () if quietly else results.items():
        say(f"{name}:{describe(array)}")


def _latency(session: "Session", seconds: list[float]) -> str:
    from mx2onnx.runtime.session import ROWS_A_WORKER

    plan, ms = session.plan, [1e3 * run for run in seconds]
    threads = f"{plural(plan.workers, 'worker')} of {plural(plan.threads, 'thread')}"
    if plan.workers > 1:
        threads += f" from {ROWS_A_WORKER * plan.workers} rows on"
    return (
        f"Latency over {plural(len(ms), 'run')}: median {statistics.median(ms):.2f} ms, "
        f"fastest {min(ms):.2f} ms, slowest {max(ms):.2f} ms ({plan.variant}, {threads})"
    )

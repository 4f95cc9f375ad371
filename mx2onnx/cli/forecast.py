"""What `run` does with a table of series."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli.options import RUNNING, pick
from mx2onnx.cli.output import say, write_lines
from mx2onnx.errors import InputError, argument, plural

# Workbooks are listed so that they get the error that says to save them as CSV.
_TABLES = (".csv", ".tsv", ".txt", ".ods", ".xls", ".xlsx")
# The other flags of `run` that apply.
_SHARED = ("bundle", "data", "output", "seed", "encoding", "batch_size", *RUNNING)


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"Series: {help}")


Quantiles = Annotated[str | None, _option("Q,Q", "which to give; by default 0.1,0.5,0.9.")]
Samples = Annotated[int | None, _option("N", "paths to draw for each; by default 1000.")]
Columns = Annotated[
    list[str] | None,
    _option("ROLE=NAME,NAME", "the columns of item_id, timestamp, target or a feature."),
]
Items = Annotated[str | None, _option("ID,ID", "which to forecast, in the model's order.")]
Freq = Annotated[str | None, _option("D|h|...", "their step; by default what the dates show.")]
DateFormat = Annotated[str | None, _option("%d/%m/%Y", "if the dates can be read in two ways.")]
DecimalMark = Annotated[str | None, _option(".|,", "if the numbers can be read in two ways.")]


@dataclass(frozen=True)
class SeriesFlags:
    quantiles: str | None
    samples: int | None
    columns: list[str] | None
    items: str | None
    freq: str | None
    date_format: str | None
    decimal: str | None

    def asks_for_forecast(self, data: Path | None) -> bool:
        if data is not None and data.suffix.lower() in _TABLES:
            return not data.is_dir()
        if given := [name for name, value in vars(self).items() if value is not None]:
            raise InputError(f"{argument(given[0])} is for --data series.csv.")
        return False


def forecast(context: typer.Context, flags: SeriesFlags) -> None:
    """`context` has the other flags of `run`."""
    given = context.params
    for flag in context.command.params:
        source = context.get_parameter_source(str(flag.name))
        if flag.name not in (*_SHARED, *vars(flags)) and source and source.name == "COMMANDLINE":
            raise InputError(f"{flag.opts[0]} is not for a table of series.")
    output = Path(given["output"]) if given["output"] else None
    if output and output.suffix.lower() in (".npz", ".npy", ".xls", ".xlsx"):
        raise InputError(f"a forecast is written as CSV. Name it {output.with_suffix('.csv')}.")
    forecaster = mx2onnx.Forecaster(given["bundle"], **pick(given, RUNNING))
    from mx2onnx.runtime.forecasting.table import ITEM, TIME, csv_lines

    keywords = vars(flags) | pick(given, ("seed", "encoding", "batch_size"))
    if flags.quantiles is not None:
        keywords["quantiles"] = _levels(flags.quantiles)
    if flags.items is not None:
        keywords["items"] = _names(flags.items)
    keywords["columns"] = dict(map(_role, flags.columns or ()))
    keywords = {name: value for name, value in keywords.items() if value is not None}
    frame = forecaster.forecast(given["data"], **keywords)
    write_lines(output, csv_lines(frame))
    if output:
        count = frame[ITEM].nunique()
        say(
            f"Wrote {output}: {count:,} series, {plural(len(frame) // count, 'step')} each, "
            f"from {frame[TIME].astype(str).min()}"
        )


def _levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise InputError(f"give --quantiles as in 0.1,0.5,0.9, not {text}.") from None


def _role(text: str) -> tuple[str, list[str]]:
    role, _, names = text.partition("=")
    if not names:
        raise InputError(f"give --columns as in timestamp=day, once for each role, not {text}.")
    return role, _names(names)


def _names(text: str) -> list[str]:
    """Names with commas between them. A name that holds a comma is in quotes."""
    return [name.strip() for row in csv.reader(text.splitlines()) for name in row]

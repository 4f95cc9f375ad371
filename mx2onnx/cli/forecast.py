"""What `run` does with a table of series."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from mx2onnx.errors import InputError, argument


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Forecasts")


Quantiles = Annotated[str | None, _option("Q,Q", "To forecast; by default 0.1,0.5,0.9.")]
Samples = Annotated[int | None, _option("N", "Paths to draw for each series.")]
Columns = Annotated[
    list[str] | None, _option("ROLE=NAME,NAME", "For item_id, timestamp, target or a feature.")
]
Items = Annotated[str | None, _option("ID,ID", "The series to forecast, in the model's order.")]
Freq = Annotated[
    str | None, _option("D|h|...", "The series' step; by default what the dates show.")
]
DateFormat = Annotated[str | None, _option("%d/%m/%Y", "If the dates can be read in two ways.")]
DecimalMark = Annotated[str | None, _option(".|,", "If the numbers can be read in two ways.")]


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
        if data is not None and data.suffix.lower() in (".csv", ".tsv", ".txt"):
            return not data.is_dir()
        if given := [name for name, value in vars(self).items() if value is not None]:
            raise InputError(f"{argument(given[0])} is for --data series.csv.")
        return False


def forecast(context: typer.Context, flags: SeriesFlags) -> None:
    raise InputError("this build cannot read a table of series yet.")

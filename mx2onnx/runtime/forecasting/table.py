"""Tables of series, from a file as a spreadsheet saves it or from a data frame."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mx2onnx.errors import Give, InputError, argument, first_few, plural, running_command
from mx2onnx.text.lines import read_lines

ITEM, TIME, TARGET = "item_id", "timestamp", "target"
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50  # How far down the header may be.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d+(\.\d+)?$)")


@dataclass(frozen=True)
class Table:
    name: str
    cells: Any  # A data frame, whose index holds the number of each line or row.
    roles: Mapping[str, Sequence[str]]  # The columns that the user named.
    separator: str | None = None  # None for a data frame.

    def place(self, number: int) -> str:
        return f"{'line' if self.separator else 'row'} {number} of {self.name}"

    def columns(self, role: str) -> list[Any]:
        """The columns that the user named for a role, or else `role`, or `role_0`, `role_1`..."""
        keys = [_key(name) for name in self.cells.columns]
        numbered = [key for key in keys if re.fullmatch(rf"{re.escape(_key(role))}_\d+", key)]
        usual = [role] if _key(role) in keys else sorted(numbered, key=lambda key: (len(key), key))
        found = []
        for name in self.roles.get(role, usual):
            if (count := keys.count(_key(name))) != 1:
                raise InputError(f"{self.name} has {plural(count, 'column')} named {name}.")
            found.append(self.cells.iloc[:, keys.index(_key(name))])
        return found

    def column(self, role: str) -> Any:
        if len(found := self.columns(role)) != 1:
            raise _no_column(self.name, role, list(map(str, self.cells.columns)))
        return found[0]


def from_frame(frame: Any, roles: Mapping[str, Sequence[str]]) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"give the series as a data frame or a path, not {type(frame).__name__}.")
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and not frame.index.name:
        frame = frame.rename_axis(TIME)
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    return Table("the frame", frame.reset_index(drop=True), roles)


def read_table(path: Path, roles: Mapping[str, Sequence[str]], encoding: str | None) -> Table:
    if path.suffix.lower() in (".ods", ".xls", ".xlsx"):
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    lines = (f"{line}\n" for line in read_lines(path, encoding))
    top = list(itertools.islice(lines, _TITLE_LINES))
    skipped, separator, header = _find_header(path, top, roles)
    below = itertools.chain(top[skipped:], lines)
    reader = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise InputError(
                    f"line {skipped + reader.line_num} of {path} has more cells than the header's "
                    f"{len(header)}. Put a cell that holds {separator!r} in quotes."
                )
            if any(cells):
                rows[skipped + reader.line_num] = (cells + [""] * len(header))[: len(header)]
    except csv.Error as error:
        raise InputError(f"line {skipped + reader.line_num} of {path}: {error}.") from None
    cells = pd.DataFrame(list(rows.values()), list(rows), header, dtype=object)
    return Table(str(path), cells, roles, separator)


def _find_header(
    path: Path, top: list[str], roles: Mapping[str, Sequence[str]]
) -> tuple[int, str, list[str]]:
    """Return the header's line number, separator and names. A title may stand above it."""
    wanted = {role: roles.get(role, [role])[0] for role in (TIME, TARGET)}
    readings = [
        (
            number,
            separator,
            [name.strip() for name in next(csv.reader([line], delimiter=separator))],
        )
        for number, line in enumerate((line[: csv.field_size_limit()] for line in top), 1)
        for separator in _SEPARATORS
    ]

    def lacking(names: list[str]) -> list[str]:
        return [role for role, name in wanted.items() if _key(name) not in map(_key, names)]

    if not any(any(names) for *_, names in readings):
        raise InputError(f"{path} is empty.")
    number, separator, names = min(
        readings, key=lambda each: (len(lacking(each[2])), -sum(map(bool, each[2])))
    )
    if missing := lacking(names):
        raise _no_column(str(path), missing[0], names, wanted[missing[0]])
    while not names[-1]:
        names.pop()
    return number, separator, names


def _no_column(table: str, role: str, names: list[str], wanted: str | None = None) -> InputError:
    return InputError(
        f"{table} has no column {wanted or role} among {first_few(names, 12)}. "
        f"Say which one it is, as in {columns_argument(role, 'NAME')}.",
        Give("columns"),
    )


def columns_argument(role: str, *names: str) -> str:
    """How to name the columns of a role. The flag takes text, and Python a mapping."""
    value = f"{role}={','.join(names)}" if running_command() else {role: list(names)}
    return argument("columns", value)


def _key(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def csv_lines(forecast: Any) -> Iterator[str]:
    """The forecast as CSV. An id that a spreadsheet would run as a formula gets an apostrophe."""
    ids = [f"'{item}" if _FORMULA.match(item) else item for item in forecast[ITEM]]
    text = forecast.assign(**{ITEM: ids}).to_csv(index=False, lineterminator="\n")
    yield from text.removesuffix("\n").split("\n")

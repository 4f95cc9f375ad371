"""Dates and numbers as people write them. A column that can be read in two ways is refused."""

import contextlib
import datetime
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.runtime.forecasting.table import Table

_MISSING = ("", "#n/a", "<na>", "n/a", "na", "nan", "none", "null")
_YEARS_AHEAD = 10
_THREE_NUMBERS = re.compile(r"(?<![\d:./-])(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})(?![\d:])")
# The spellings that have a year. In any other, pandas would make up the missing part.
_WHOLE_DATE = re.compile(r"(?<!\d)\d{4}(?!\d)|^\d{8}(T\d+Z?)?$")
_NAMED_MONTH = re.compile(r"(\d\d?[ /-][A-Za-z]{3,}[ /-])(\d\d\b)(.*)")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group}'\u2019\s]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def read_dates(table: Table, column: Any, date_format: str | None) -> Any:
    """Parse a column as a `DatetimeIndex` in local time. GluonTS ignores time zones."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(column) and not column.hasnans:
        return pd.DatetimeIndex(column).tz_localize(None).as_unit("ns")
    texts = column.astype(str).str.strip()
    readers: dict[str, Callable[[str], Any]]
    if date_format:
        readers = {date_format: partial(_formatted_date, date_format)}
    else:
        readers = {order: partial(_parse_date, order) for order in _orders(texts)}
    readings, failed = _readings(texts, readers)
    if not readings:
        raise InputError(
            f"{table.place(_first_row(texts, failed))}{_date_problem(failed, date_format)}"
        )
    # 13/03/21 could be in 2013. Drop that reading if its dates span longer and are less even.
    spreads = {order: _spread(each.values()) for order, each in readings.items()}
    if "ymd" in spreads and any((spreads["ymd"] > other).all() for other in spreads.values()):
        del readings["ymd"]
    if text := _first_ambiguous(readings):
        choices = " or ".join(
            f"{each[text].day} {each[text]:%B %Y} ({argument('date_format', _format(order, text))})"
            for order, each in readings.items()
        )
        raise InputError(
            f"{table.place(_first_row(texts, text))}: the date {text} is ambiguous, and no other "
            f"settles it. Say whether it is {choices}.",
            Give("date_format"),
        )
    return pd.DatetimeIndex(texts.map(next(iter(readings.values())))).as_unit("ns")


def read_numbers(table: Table, columns: Sequence[Any], decimal: str | None) -> list[Array]:
    """Parse columns as floats, with NaN where one is missing. They share one decimal mark."""
    if decimal not in (None, *_NUMBERS):
        raise InputError(f"{argument('decimal')} is a point or a comma, not {decimal!r}.")
    written = [column for column in columns if not pd.api.types.is_numeric_dtype(column)]
    texts = pd.concat([pd.Series([], dtype=str), *written]).astype(str)
    marks = [decimal] if decimal else _NUMBERS
    readings, failed = _readings(texts, {mark: partial(_parse_number, mark) for mark in marks})
    if not readings:
        raise InputError(
            f"{table.place(_first_row(texts, failed))}: {failed!r} is not a number like the "
            "others. Correct it, or leave the cell empty if the value is missing. "
            f"{argument('decimal')} gives the decimal mark.",
            Give("decimal"),
        )
    text = _first_ambiguous(readings)
    # Where commas separate the cells, a point is the decimal mark.
    if text and ("," in text or table.separator not in (",", None)):
        raise InputError(
            f"{table.place(_first_row(texts, text))}: the number {text} is ambiguous, and no other "
            f"settles it. Say whether it is {readings['.'][text]:g} ({argument('decimal', '.')}) "
            f"or {readings[','][text]:g} ({argument('decimal', ',')}).",
            Give("decimal"),
        )
    values = next(iter(readings.values()))
    return [_floats(table, column, values) for column in columns]


def _spread(dates: Iterable[Any]) -> Array:
    """The time from the first to the last, and how many strides are longer than the usual one."""
    strides = np.diff(np.unique([date.value / 1e9 for date in dates]))
    usual = np.median(strides) if strides.size else 0
    return np.array([strides.sum(), (strides > 1.5 * usual).sum()])


def _date_problem(text: str, date_format: str | None) -> str:
    if text.lower() in (*_MISSING, "nat"):
        return " has no date. If it holds a total, units or a note, remove it."
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return (
            f": {text} is a spreadsheet's count of days. Format the column as dates, and save it."
        )
    wanted = f"a date of the form {date_format}" if date_format else "a date like the others"
    return (
        f": {text!r} is not {wanted}. Correct it, or give the form of all, "
        f"as in {argument('date_format', '%d/%m/%Y')}."
    )


def _floats(table: Table, column: Any, values: Mapping[str, float]) -> Array:
    is_numeric = pd.api.types.is_numeric_dtype(column)
    numbers = column if is_numeric else column.astype(str).map(values)
    array: Array = numbers.to_numpy(np.float64, na_value=np.nan)
    if (huge := np.abs(array) > np.finfo(np.float32).max).any():
        raise InputError(
            f"{table.place(column.index[huge][0])}: {array[huge][0]:g} is too large for the model."
        )
    return array


def _readings(
    texts: Any, readers: Mapping[str, Callable[[str], Any]]
) -> tuple[dict[str, dict[str, Any]], str]:
    """The values from each reader that accepts every text.

    If none does, also return the text at which the most successful one failed.
    """
    distinct = texts.unique()
    readings: dict[str, dict[str, Any]] = {name: {} for name in readers}
    for name, reader in readers.items():
        with contextlib.suppress(ValueError, OverflowError):
            for text in distinct:
                readings[name][text] = reader(text)
    whole = {name: each for name, each in readings.items() if len(each) == len(distinct)}
    return whole, "" if whole else distinct[max(map(len, readings.values()))]


def _first_ambiguous(readings: Mapping[str, Mapping[str, Any]]) -> str | None:
    first, *others = readings.values()
    for text, value in first.items():
        if not pd.isna(value) and any(other[text] != value for other in others):
            return text
    return None


def _first_row(texts: Any, text: str) -> int:
    return int(texts.index[texts == text].min())


def _parse_number(mark: str, text: str) -> float:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in _MISSING:
        return np.nan
    if not _NUMBERS[mark].fullmatch(text):
        raise ValueError(text)
    return float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))


def _orders(texts: Any) -> list[str]:
    """The possible orders of day, month and year. With points, the month never comes first."""
    found = [each for each in map(_THREE_NUMBERS.search, texts.unique()) if each]
    if not (marks := {each[2] for each in found if len(each[1]) < 4}):
        return ["ymd"]
    return ["dmy", "ymd"] if marks == {"."} else ["dmy", "mdy", "ymd"]


def _parse_date(order: str, text: str) -> Any:
    if found := _THREE_NUMBERS.search(text):
        parts = dict(zip("ymd" if len(found[1]) == 4 else order, found.group(1, 3, 4), strict=True))
        year = _read_time(parts["y"], "%Y" if len(parts["y"]) > 2 else "%y").year
        day = datetime.date(year, int(parts["m"]), int(parts["d"]))
        text = text.replace(found[0], day.isoformat())
    elif re.fullmatch(r"[A-Za-z]{3}-\d\d", text):  # As Excel shows a month.
        return _formatted_date("%b-%y", text)
    elif found := _NAMED_MONTH.fullmatch(text):
        text = f"{found[1]}{_read_time(found[2], '%y').year}{found[3]}"
    elif not _WHOLE_DATE.search(text):
        raise ValueError(text)
    return _local_time(pd.Timestamp(re.sub(r"^(Q[1-4])[ /-]?(\d{4})$", r"\2\1", text)))


def _formatted_date(date_format: str, text: str) -> Any:
    try:
        return _local_time(pd.Timestamp(_read_time(text, date_format)))
    except re.error as error:
        raise ValueError(error) from None


def _read_time(text: str, date_format: str) -> datetime.datetime:
    """Python reads a year of 49 as 2049, but a series lies in the past or just ahead."""
    found = datetime.datetime.strptime(text, date_format)
    is_far_ahead = "%y" in date_format and found.year > datetime.date.today().year + _YEARS_AHEAD
    return found.replace(year=found.year - 100) if is_far_ahead else found


def _local_time(stamp: Any) -> Any:
    return stamp.tz_localize(None).as_unit("ns")


def _format(order: str, text: str) -> str:
    """The `date_format` that reads this text in that order."""
    found = _THREE_NUMBERS.search(text)
    assert found
    year = "Y" if len(found[4]) > 2 else "y"
    date = found[2].join(f"%{part}" for part in order.replace("y", year))
    hour = "%I" if re.search("(?i)[ap]m", text) else "%H"
    time = re.sub(r"\d\d?:\d\d", f"{hour}:%M", text[found.end() :], count=1)
    weekday = re.sub("[A-Za-z]+", lambda day: "%A" if day[0][3:] else "%a", text[: found.start()])
    return weekday + date + re.sub("(?i)[ap]m", "%p", re.sub(r":\d\d", ":%S", time))

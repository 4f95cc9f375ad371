"""The step of a series. GluonTS does not save it, so the dates have to show it."""

from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument
from mx2onnx.runtime.forecasting.table import Table

_DAY = pd.Timedelta(days=1)
_MONTHS = {offsets.YearEnd: 12, offsets.QuarterEnd: 3, offsets.MonthEnd: 1}
_PERIODS = {
    offsets.YearBegin: offsets.YearEnd,
    offsets.QuarterBegin: offsets.QuarterEnd,
    offsets.MonthBegin: offsets.MonthEnd,
}
_DAYS = ("day_of_week", "day_of_month", "day_of_year")
# The time features that GluonTS's estimators choose for each unit, and then DeepVAR's.
_UNITS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("second_of_minute", "minute_of_hour", "hour_of_day", *_DAYS): ("Second",),
    ("minute_of_hour", "hour_of_day", *_DAYS): ("Minute",),
    ("hour_of_day", *_DAYS): ("Hour",),
    _DAYS: ("Day", "BusinessDay"),
    ("day_of_month", "week_of_year"): ("Week",),
    ("month_of_year",): ("MonthEnd", "QuarterEnd"),
    ("minute", "hour", "dayofweek"): ("Minute",),
    ("hour", "dayofweek"): ("Hour",),
    ("dayofweek",): ("Day",),
    ("dayofweek", "dayofyear"): ("BusinessDay",),
    ("daysinmonth", "weekofyear"): ("Week",),
    ("weekofyear",): ("MonthEnd",),
}


def parse_frequency(freq: Any) -> Any:
    """Parse it as a pandas offset, of a kind that a `Period` accepts."""
    try:
        step = to_offset(freq)
        step = _of_period(_PERIODS[type(step)], step.n) if type(step) in _PERIODS else step
        if step.n > 0 and pd.Period("2020-01-06", step):
            return step
    except (AttributeError, OverflowError, TypeError, ValueError):
        pass
    raise InputError(
        f"{argument('freq', freq)} is no step of a series. Try 15min, h, D, B, W, M, Q or Y.",
        Give("freq"),
    )


def infer_frequency(table: Table, series: Array, dates: Any, calendar: tuple[str, ...]) -> Any:
    """The step between the dates. `series` numbers each row's series, and each is sorted."""
    units = _UNITS.get(calendar, ())
    follows = (np.diff(series) == 0) & (dates[1:] > dates[:-1])
    if not follows.any():
        if units[:1] == ("Day",):
            return offsets.Day()
        raise InputError(
            f"{table.name} has too few dates to show their step. Give {argument('freq')}.",
            Give("freq"),
        )
    unit, ticks = _ticks(dates, follows, units)
    strides = np.diff(ticks)
    sizes, counts = np.unique(strides[follows], return_counts=True)
    usual = int(sizes[counts.argmax()])
    if (odd := follows & (strides % usual != 0)).any():
        row = int(odd.argmax()) + 1
        raise InputError(
            f"{table.place(table.cells.index[row])}: {dates[row]} is out of step with the other "
            f"dates. Correct it, or give their step, as in {argument('freq', 'D')}.",
            Give("freq"),
        )
    step = _coarsest(unit, usual)
    if units and type(step).__name__ not in units:
        raise InputError(
            f"the dates of {table.name} go in steps of {step.freqstr}, but the model's time "
            f"features are those for steps of a {units[0].removesuffix('End').lower()}. Give it "
            "series like those that it was trained on, or state their step with "
            f"{argument('freq')}.",
            Give("freq"),
        )
    if calendar and isinstance(step, offsets.Week) and dates[0].dayofweek not in (0, 6):
        raise InputError(
            f"the dates of {table.name} are {dates[0]:%A}s, and the model's time features depend "
            f"on the day on which a week ends. Give the {argument('freq')} that it was trained "
            f"with: W or W-{dates[0].day_name()[:3].upper()}.",
            Give("freq"),
        )
    first = dates[0]
    bounds_a_quarter = first.month % 3 == (0 if first.day > 25 else 1)
    if calendar and isinstance(step, offsets.QuarterEnd) and not bounds_a_quarter:
        last = first if first.day > 25 else first - pd.DateOffset(months=1)
        raise InputError(
            f"the quarters of {table.name} are dated like {first:%Y-%m-%d}, and the model's time "
            f"features depend on the month in which a year ends. Give the {argument('freq')} that "
            f"it was trained with, such as Q or Q-{last.month_name()[:3].upper()}.",
            Give("freq"),
        )
    return step


def _ticks(dates: Any, follows: Array, units: tuple[str, ...]) -> tuple[Any, Array]:
    """The dates as counts of months, of business days or of nanoseconds."""
    apart = (dates[1:] - dates[:-1])[follows]
    in_step = min(np.ptp(dates.day), np.ptp(dates.days_in_month - dates.day)) <= 3
    if apart.min() >= 25 * _DAY and in_step:
        return offsets.MonthEnd, np.asarray(dates.year * 12 + dates.month)
    only_weekdays = dates.dayofweek.max() < 5 and apart.min() == _DAY and apart.max() > 2 * _DAY
    if only_weekdays and units != ("Day",):
        return offsets.BusinessDay, dates.to_period("B").asi8
    return offsets.Nano, dates.asi8


def _coarsest(unit: Any, count: int) -> Any:
    if unit is offsets.MonthEnd:
        kind, months = next(each for each in _MONTHS.items() if count % each[1] == 0)
        return _of_period(kind, count // months)
    if unit is offsets.BusinessDay:
        return unit(count)
    weeks, rest = divmod(pd.Timedelta(count), 7 * _DAY)
    return to_offset(pd.Timedelta(count)) if rest else offsets.Week(weeks, weekday=6)


def _of_period(kind: Any, count: int) -> Any:
    return kind(count, startingMonth=12) if kind is offsets.QuarterEnd else kind(count)


def dates_after(dates: Any, step: Any, counts: Array) -> Any:
    """The dates `counts` steps after the last, on the series' own day of the week or month."""
    last = dates.max()
    if months := _MONTHS.get(type(step), 0) * step.n:
        day = 31 if dates.is_month_end.all() else dates.day.max()
        return pd.DatetimeIndex(
            [last + pd.DateOffset(months=months * int(n), day=day) for n in counts]
        )
    stride = 7 * _DAY * step.n if isinstance(step, offsets.Week) else step
    return pd.DatetimeIndex([last + stride * int(n) for n in counts])

"""From the rows of a table to the entries of a GluonTS dataset."""

import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument, first_few, listing, plural, warn
from mx2onnx.runtime.forecasting.cells import read_dates, read_numbers
from mx2onnx.runtime.forecasting.frequency import dates_after, infer_frequency, parse_frequency
from mx2onnx.runtime.forecasting.recipe import Feature, Recipe
from mx2onnx.runtime.forecasting.table import ITEM, TARGET, TIME, Table, columns_argument

MAX_MISSING = 10_000_000  # Steps in the gaps of one table.
_NEEDS = {
    "static": "one value for each series",
    "past": "a value at each past step",
    "known": "a value at each past step, and at each step to forecast",
}


@dataclass(frozen=True)
class TableOptions:
    """What the user says of a table, where its cells do not show it."""

    items: Sequence[Any] | None = None
    freq: Any = None
    date_format: str | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class Series:
    """What the network takes as one row: an item, or all items if it is multivariate."""

    items: list[Any]
    entry: dict[str, Any]
    dates: Any  # Those of its rows in the table.

    def __str__(self) -> str:
        return first_few(list(map(str, self.items)))

    def dates_from(self, first: Any, count: int) -> Any:
        """The dates of `count` steps from the period `first`."""
        step = self.entry["start"].freq
        ahead = (first.ordinal - self.dates.max().to_period(step).ordinal) // step.n
        return dates_after(self.dates, step, ahead + np.arange(count))


@dataclass(frozen=True)
class _Rows:
    """Rows of the table, with their dates and numbers parsed."""

    table: Table
    numbers: Array  # The line number of each row.
    item: Array  # The place of each row's item in the order.
    dates: Any
    values: dict[str, Array]  # By field, [columns, rows].

    def __getitem__(self, rows: Any) -> "_Rows":
        values = {name: each[:, rows] for name, each in self.values.items()}
        return _Rows(self.table, self.numbers[rows], self.item[rows], self.dates[rows], values)

    def place(self, row: Any) -> str:
        return self.table.place(self.numbers[row])


def read_series(table: Table, recipe: Recipe, options: TableOptions) -> list[Series]:
    columns = {TARGET: [table.column(TARGET)]} | _feature_columns(table, recipe.features)
    times = table.column(TIME)
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows.")
    dates = read_dates(table, times, options.date_format)
    ids = _ids(table, times)
    items = _ordered_items(table, ids, dates, options.items, recipe.multivariate)
    flat = [column for each in columns.values() for column in each]
    numbers = iter(read_numbers(table, flat, options.decimal))
    values = {name: np.stack([next(numbers) for _ in each]) for name, each in columns.items()}
    rows = _Rows(table, times.index.to_numpy(), pd.Index(items).get_indexer(ids), dates, values)
    order = np.lexsort((dates.asi8, rows.item))
    rows = rows[order[rows.item[order] >= 0]]

    if freq := options.freq or getattr(times.dtype, "freq", None):
        step = parse_frequency(freq)
    else:
        in_order = replace(table, cells=table.cells.loc[rows.numbers])
        step = infer_frequency(in_order, rows.item, rows.dates, recipe.calendar)
    if recipe.multivariate:
        groups = [(items, rows)]
    else:
        ends = np.searchsorted(rows.item, np.arange(len(items) + 1))
        groups = [([item], rows[ends[n] : ends[n + 1]]) for n, item in enumerate(items)]
    places = [_step_numbers(group, step) for _, group in groups]
    missing = sum(
        (int(each.max()) + 1) * len(names) - len(each)
        for (names, _), each in zip(groups, places, strict=True)
    )
    if missing > MAX_MISSING:
        raise InputError(
            f"in steps of {step.freqstr}, the gaps in {table.name} come to {missing:,} values, "
            f"above the limit of {MAX_MISSING:,}. Look for a wrong date between "
            f"{rows.dates.min()} and {rows.dates.max()}."
        )
    if missing:
        warn(f"{table.name} skips {plural(missing, 'step')} of {step.freqstr}, taken as missing.")
    return [_series(*group, at, step, recipe) for group, at in zip(groups, places, strict=True)]


def _feature_columns(table: Table, features: list[Feature]) -> dict[str, list[Any]]:
    columns = {feature.name: table.columns(feature.name) for feature in features}
    roles = [ITEM, TIME, TARGET, *columns]
    if unknown := [role for role in table.roles if role not in roles]:
        raise InputError(
            f"the model has no {unknown[0]}. {argument('columns')} can name {', '.join(roles)}.",
            Give("columns"),
        )
    if lacking := [feature for feature in features if not columns[feature.name]]:
        name = lacking[0].name
        raise InputError(
            f"the model needs features that {table.name} lacks"
            + listing(f"{each.name}: {_NEEDS[each.span]}" for each in lacking)
            + f"Add a column of that name, or several such as {name}_0 and {name}_1, or name "
            f"yours in the order of training, as in {columns_argument(name, 'A', 'B')}.",
            Give("columns"),
        )
    return columns


def _ids(table: Table, times: Any) -> Any:
    """The id of each row. A table without a column of ids is one series."""
    if not table.columns(ITEM):
        return pd.Series(table.column(TARGET).name, times.index)
    ids = table.column(ITEM).astype(object)
    if (blank := ids.isna() | (ids == "")).any():
        raise InputError(f"{table.place(ids.index[blank][0])} has no {ids.name}.")
    return ids


def _ordered_items(
    table: Table, ids: Any, dates: Any, chosen: Sequence[Any] | None, matters: bool
) -> list[Any]:
    """Order the items as they appear if the rows go by time, or else by name, as in GluonTS."""
    appearing = ids.unique().tolist()
    if chosen is not None:
        known = {str(item): item for item in appearing}
        names = list(map(str, chosen))
        if not names or len(set(names)) < len(names) or not set(names) <= known.keys():
            raise InputError(
                f"{argument('items')} must name series of {table.name}, each once. "
                f"It has {first_few(list(known), 12)}.",
                Give("items"),
            )
        return [known[name] for name in names]
    _refuse_misspelt_ids(table, ids, dates)
    numeric = all(str(item).isdecimal() for item in appearing)
    by_name = sorted(appearing, key=lambda item: (len(str(item)) if numeric else 0, str(item)))
    backwards = pd.Series(dates, ids.index).groupby(ids, sort=False).diff() < pd.Timedelta(0)
    items = by_name if backwards.any() else appearing
    if matters and appearing != by_name:
        warn(
            f"Taking the series in the order {first_few(list(map(str, items)), 6)}. "
            f"If the model was trained with another, give it with {argument('items')}."
        )
    return list(items)


def _refuse_misspelt_ids(table: Table, ids: Any, dates: Any) -> None:
    """Ids that look alike and share no date are probably one series, cut in two."""
    first_spelling: dict[str, Any] = {}
    for item in ids.unique():
        key = unicodedata.normalize("NFKC", str(item)).casefold().rstrip(string.punctuation)
        other = first_spelling.setdefault(key, item)
        if other != item and not dates[ids == item].isin(dates[ids == other]).any():
            raise InputError(
                f"{table.place(ids.index[ids == item][0])} has the id {item!a}, and "
                f"{table.place(ids.index[ids == other][0])} has {other!a}. Spell them alike, or if "
                f"they are two series, list all with {argument('items')}.",
                Give("items"),
            )


def _step_numbers(rows: _Rows, step: Any) -> Array:
    """How many steps after the first date each row is."""
    ordinals = rows.dates.to_period(step).asi8
    places, rest = np.divmod(ordinals - ordinals.min(), step.n)
    if rest.any():
        row = np.flatnonzero(rest)[0]
        raise InputError(
            f"{rows.place(row)}: {rows.dates[row]} is not a whole number of steps of "
            f"{step.freqstr} after {rows.dates.min()}. Correct it, or give {argument('freq')}.",
            Give("freq"),
        )
    if (again := (np.diff(places) == 0) & (np.diff(rows.item) == 0)).any():
        row = again.argmax()
        raise InputError(
            f"{rows.place(row + 1)} repeats the step of {rows.dates[row]}, which "
            f"{rows.place(row)} has. Keep one row for each series and step of {step.freqstr}. If "
            "they are of two series, name their column, as in "
            f"{columns_argument(ITEM, 'NAME')}.",
            Give("columns"),
        )
    return np.asarray(places)


def _series(items: list[Any], rows: _Rows, places: Array, step: Any, recipe: Recipe) -> Series:
    target = np.full((len(items), places.max() + 1), np.nan, np.float32)
    target[rows.item - rows.item[0], places] = rows.values[TARGET][0]
    if (empty := np.isnan(target).all(axis=1)).any():
        raise InputError(f"the series {items[empty.argmax()]} of {rows.table.name} has no values.")
    if any(feature.span == "known" for feature in recipe.features):
        # The rows after the last value bring the features of the steps to forecast.
        target = target[:, : np.flatnonzero(~np.isnan(target).all(axis=0))[-1] + 1]
    entry = {
        "start": rows.dates.min().to_period(step),
        TARGET: target if recipe.multivariate else target[0],
    }
    series = Series(items, entry, rows.dates)
    lengths = {"static": 1, "past": target.shape[1], "known": target.shape[1] + recipe.horizon}
    for feature in recipe.features:
        entry[feature.name] = _feature(feature, series, rows, places, lengths[feature.span])
    return series


def _feature(feature: Feature, series: Series, rows: _Rows, places: Array, length: int) -> Array:
    places = np.zeros_like(places) if feature.span == "static" else places
    given = rows.values[feature.name]
    values: Array = np.full((len(given), max(length, places.max() + 1)), np.nan)
    for filled, column in zip(values, given, strict=True):
        stated = ~np.isnan(column)
        filled[places[stated][::-1]] = column[stated][::-1]  # The first row wins.
        if (differs := stated & (filled[places] != column)).any():
            raise InputError(
                f"{rows.place(differs.argmax())}: {feature.name} differs from another row's. "
                f"The model takes {_NEEDS[feature.span]}."
            )
    values = values[:, :length].astype(np.float32)
    if (lacking := np.isnan(values).any(axis=0)).any():
        date = series.dates_from(series.entry["start"] + int(lacking.argmax()), 1)[0]
        when = "" if feature.span == "static" else f" at {date}"
        advice = " Give those in rows whose target is empty." if feature.span == "known" else ""
        raise InputError(
            f"the series {series} of {rows.table.name} has no {feature.name}{when}. "
            f"The model needs {_NEEDS[feature.span]}.{advice}"
        )
    is_flat = feature.span == "static" or (feature.ndim == 1 and len(values) == 1)
    return np.ravel(values) if is_flat else values

"""Forecasts from a bundle of a GluonTS predictor."""

import importlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.verdict import open_unless_failed
from mx2onnx.errors import (
    Give,
    InputError,
    MissingDependencyError,
    UnsupportedError,
    argument,
    plural,
)
from mx2onnx.files.paths import user_path
from mx2onnx.files.reading import read_json
from mx2onnx.progress import track
from mx2onnx.runtime.forecasting.recipe import CATEGORIES, ForecastSettings, read_recipe
from mx2onnx.runtime.seeding import has_draws
from mx2onnx.runtime.session import Session

if TYPE_CHECKING:
    from mx2onnx.runtime.forecasting.series import Series

SAMPLES, MAX_SAMPLES = 1000, 100_000
BATCH_SIZE = 32


class Forecaster:
    """A GluonTS predictor, from a table of series to quantiles. It needs the `forecast` extra."""

    def __init__(
        self,
        bundle: PathArg | Bundle,
        precision: str = "float32",
        threads: int | None = None,
        *,
        device: str = "cpu",
        tuning_dir: PathArg | None = None,
        ignore_verdict: bool = False,
    ) -> None:
        opened = open_unless_failed(bundle, ignore_verdict)
        if "transform" not in opened.manifest.files:
            raise InputError(
                f"{opened.folder} is no forecaster, so it takes no table of series. "
                "Convert the folder that a GluonTS predictor was serialized to."
            )
        _require_extra()
        from mx2onnx.runtime.forecasting.transformation import Transformation

        self._file = opened.path(opened.manifest.files["transform"])
        self._inputs, self._output = opened.piece().inputs, opened.piece().outputs[0]
        document = read_json(self._file, "a GluonTS transformation in JSON")
        with self._running_gluonts("cannot be read"):
            self._transformation = Transformation(document)
            self._recipe = read_recipe(document, [spec.name for spec in self._inputs])
        self._draws = has_draws(opened.path(opened.piece().file))
        self._settings = self._complete_settings(opened)
        if self._settings.cardinality == [1]:  # One category, so GluonTS's default is right.
            needed = [each for each in self._recipe.features if not each.has_default]
            self._recipe = replace(self._recipe, features=needed)
        self._open = partial(
            Session,
            opened,
            None,
            precision,
            threads,
            device=device,
            tuning_dir=tuning_dir,
            ignore_verdict=True,
        )
        self._unseeded: Session | None = None

    def forecast(
        self,
        frame: Any,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        seed: int | None = None,
        *,
        samples: int = SAMPLES,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        items: Sequence[Any] | None = None,
        freq: str | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> Any:
        """A data frame of `item_id`, `timestamp` and a column for each quantile, such as "0.5".

        `frame` is a data frame or a CSV file, with `item_id`, `timestamp` and `target`.
        `columns` names others for those, or for a feature: `{"timestamp": "day"}`.
        A model that samples draws `samples` paths for each series, and `seed` repeats them.
        """
        import pandas as pd

        from mx2onnx.runtime.forecasting import table as tables
        from mx2onnx.runtime.forecasting.series import TableOptions, read_series

        levels = _levels(quantiles)
        if not 0 < samples <= MAX_SAMPLES or batch_size < 1:
            raise InputError(
                f"{argument('samples')} is from 1 to {MAX_SAMPLES:,}, and "
                f"{argument('batch_size')} from 1."
            )
        roles = {
            role: [names] if isinstance(names, str) else list(names)
            for role, names in (columns or {}).items()
            if names
        }
        if isinstance(frame, str | PathLike):
            table = tables.read_table(user_path(frame), roles, encoding)
        else:
            table = tables.from_frame(frame, roles)
        with warnings.catch_warnings():
            # pandas has deprecated periods of business days, and the letters that GluonTS used.
            warnings.simplefilter("ignore", FutureWarning)
            options = TableOptions(items, freq or self._settings.freq, date_format, decimal)
            series = read_series(table, self._recipe, options)
            self._require_dimensions(series[0], table.name)
            session = self._session(seed)
            ids: list[Any] = []
            dates, values = [], []
            for at in track(range(0, len(series), batch_size), "batch", label="Forecasting"):
                batch = series[at : at + batch_size]
                rows = [self._prepare(each) for each in batch]
                found = self._quantiles(session, rows, levels, samples)
                for each, row, numbers in zip(batch, rows, found, strict=True):
                    if not np.isfinite(numbers).all():
                        raise InputError(f"the model's forecast for {each} is not a number.")
                    ahead = each.dates_from(row["forecast_start"], numbers.shape[1])
                    ids += [item for item in each.items for _ in ahead]
                    dates.append(np.tile(ahead, len(each.items)))
                    values.append(numbers.T.reshape(-1, len(levels)))
        named = dict(zip(map(str, levels), np.concatenate(values, dtype="f4").T, strict=True))
        return pd.DataFrame({tables.ITEM: ids, tables.TIME: np.concatenate(dates)} | named)

    def _session(self, seed: int | None) -> Session:
        if seed is not None:
            return self._open(seed=seed)
        self._unseeded = self._unseeded or self._open()
        return self._unseeded

    def _complete_settings(self, bundle: Bundle) -> ForecastSettings:
        from mx2onnx.runtime.forecasting.quantiles import DISTRIBUTIONS

        settings = bundle.settings(ForecastSettings)
        if bundle.manifest.settings.get("cut_at") or self._inputs[0].name.startswith("data"):
            raise InputError(
                f"{bundle.folder} lacks the predictor's own inputs or outputs. "
                f"Convert it again, without {argument('cut_at', to='convert')} "
                "and without naming data0."
            )
        if settings.forecast is None:
            # An earlier release kept only the transformation. Samples show in the graph.
            first, *others = bundle.piece().outputs
            by_quantile = self._recipe.kinds & {"ForkingSequenceSplitter", "TFTInstanceSplitter"}
            is_path = first.shape[1:2] == [1] and not by_quantile
            unsure = any(each.has_default for each in self._recipe.features)
            if others or unsure or not (self._draws or is_path):
                raise InputError(
                    f"{bundle.folder} does not say what its network takes and gives. "
                    "Convert the predictor again."
                )
            settings.forecast = "samples"
        if settings.forecast not in ("samples", "quantiles", "distribution"):
            raise UnsupportedError(f"forecasts by {settings.forecast} are not supported.")
        if settings.forecast == "distribution" and settings.distribution not in DISTRIBUTIONS:
            raise UnsupportedError(
                f"the quantiles of {settings.distribution} are not supported, only those of "
                f"{', '.join(DISTRIBUTIONS)}. Export a predictor that samples."
            )
        return settings

    def _require_dimensions(self, series: "Series", source: str) -> None:
        wanted = self._output.shape[-1]
        if self._recipe.multivariate and isinstance(wanted, int) and wanted != len(series.items):
            raise InputError(
                f"the model forecasts {wanted} series together, and {source} gives "
                f"{len(series.items)}: {series}. Give those that it was trained on; "
                f"{argument('items')} chooses and orders them.",
                Give("items"),
            )

    def _prepare(self, series: "Series") -> dict[str, Any]:
        with self._running_gluonts(f"fails on the series {series}"):
            row = self._transformation(series.entry)
            arrays = [np.asarray(row[spec.name], spec.dtype) for spec in self._inputs]
        for spec, array in zip(self._inputs, arrays, strict=True):
            sizes = zip(spec.shape[1:], array.shape, strict=False)
            if any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
                given = ", ".join(
                    f"{each.name} has {plural(len(series.entry[each.name]), 'column')}"
                    for each in self._recipe.features
                    if each.span == "static" or each.ndim != 1
                )
                raise InputError(
                    f"the model takes {spec}, and the table makes {list(array.shape)} for a "
                    "series. Give the features that it was trained with, by "
                    f"{argument('columns')}: {given}.",
                    Give("columns"),
                )
            if not np.isfinite(array).all():
                raise InputError(
                    f"the series {series} has missing values, which this model cannot take as "
                    f"{spec.name}. Fill them in."
                )
            row[spec.name] = array
        if counts := self._settings.cardinality:
            _require_categories(series, row[CATEGORIES], counts)
        return row

    def _quantiles(
        self, session: Session, rows: list[dict[str, Any]], levels: list[float], samples: int
    ) -> Array:
        from mx2onnx.runtime.forecasting import quantiles

        feeds = {spec.name: np.stack([row[spec.name] for row in rows]) for spec in self._inputs}
        settings, outputs = self._settings, session.run(feeds)
        if settings.forecast == "distribution":
            return quantiles.of_distribution(str(settings.distribution), outputs, levels)
        if settings.forecast == "quantiles":
            known = settings.quantile_levels
            if len(known) == 1 and levels != [float(known[0])]:
                remedy = Give("quantiles", float(known[0]))
                raise InputError(f"the model gives one quantile alone: {remedy}.", remedy)
            return quantiles.of_quantiles(outputs[0], known, levels)
        more = (samples - 1) // outputs[0].shape[1] if self._draws else 0
        paths = np.concatenate([outputs[0], *(session.run(feeds)[0] for _ in range(more))], axis=1)
        with self._running_gluonts("cannot be undone"):
            paths = self._transformation.finish(rows, paths[:, :samples])
        return quantiles.of_samples(paths, levels)

    @contextmanager
    def _running_gluonts(self, failure: str) -> Iterator[None]:
        """Report any error as the file's fault, since the file decides which code runs."""
        try:
            with np.errstate(all="ignore"):
                yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self._file} {failure}: {error!r}") from error


def _require_extra() -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Using `json`-module")  # GluonTS prefers orjson.
            for module in ("pandas", "scipy", "gluonts.model", "gluonts.transform"):
                importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"cannot import {error.name}. Forecasts need the extra `forecast`, "
            "such as with `pip install '.[cpu,forecast]'` in a clone."
        ) from None


def _levels(quantiles: Sequence[float]) -> list[float]:
    levels: list[Any] = [quantiles] if isinstance(quantiles, Real | str) else list(quantiles)
    if not levels or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise InputError(f"{argument('quantiles')} are numbers between 0 and 1, not {quantiles}.")
    return list(dict.fromkeys(map(float, levels)))


def _require_categories(series: "Series", categories: Array, counts: list[int]) -> None:
    """MXNet would take the nearest category in place of one that it does not know."""
    if len(categories) != len(counts) or not all(
        category == int(category) and 0 <= category < count
        for category, count in zip(categories, counts, strict=True)
    ):
        given = ", ".join(f"{category:g}" for category in categories)
        known = ", ".join(f"0 to {count - 1}" for count in counts)
        raise InputError(
            f"the series {series} has the {CATEGORIES} {given}, and the model takes "
            f"{plural(len(counts), 'whole number')}: {known}."
        )

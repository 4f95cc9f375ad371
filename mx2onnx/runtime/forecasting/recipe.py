"""What a predictor's files say of its data, read as plain JSON. This needs no GluonTS."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, PositiveInt

# One value for a series, one for each past step, or one for each step to forecast as well.
Span: TypeAlias = Literal["static", "past", "known"]
CATEGORIES = "feat_static_cat"


class ForecastSettings(BaseModel):
    forecast: str | None = None  # What the network gives: samples, quantiles or a distribution.
    quantile_levels: list[str] = []
    distribution: str | None = None
    cardinality: list[PositiveInt] = []  # How many categories each static feature has.
    freq: str | None = None  # Only early versions of GluonTS save it.


@dataclass
class Feature:
    """A field that the training data had besides the target."""

    name: str
    span: Span = "static"
    ndim: int | None = None
    has_default: bool = False


@dataclass(frozen=True)
class Recipe:
    horizon: int
    multivariate: bool
    features: list[Feature]
    calendar: tuple[str, ...]  # The names of the time features.
    kinds: frozenset[str]  # The class names of the transformation's steps.


def steps(transform: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The class of each step, without its module, and its arguments."""
    for step in flattened(transform):
        yield short_name(step), step.get("kwargs", {})


def flattened(transform: Any) -> Iterator[Any]:
    if short_name(transform) == "Chain":
        given = transform["kwargs"]
        for step in given.get("transformations", given.get("trans")):
            yield from flattened(step)
    else:
        yield transform


def short_name(encoded: Any) -> str:
    return str(encoded["class"].rpartition(".")[2])


def read_recipe(transform: Any, inputs: Collection[str]) -> Recipe:
    """Follows the fields up to the step that cuts the series. `inputs` are the network's."""
    fields = _Fields()
    calendar: list[str] = []
    multivariate = False
    for kind, given in steps(transform):
        if kind.endswith("Splitter"):
            break
        fields.follow(kind, given)
        if kind == "AddTimeFeatures":
            calendar += map(_calendar_name, given["time_features"])
        elif kind == "AsNumpyArray" and given["field"] == "target":
            multivariate = given["expected_ndim"] > 1
    else:
        raise ValueError("no step cuts the series")
    for span, keys in _SPANS.items():
        for name in (name for key in keys for name in given.get(key) or ()):
            for feature in fields[name]:
                feature.span = span
    read = [
        each for name in (CATEGORIES, "feat_static_real") if name in inputs for each in fields[name]
    ]
    return Recipe(
        int(given.get("future_length") or given["dec_len"]),
        multivariate,
        [each for each in fields.features if each in read or not each.has_default],
        tuple(calendar),
        frozenset(kind for kind, _ in steps(transform)),
    )


# A splitter's lists of fields. A field that is in both kinds is known in advance.
_SPANS: dict[Span, tuple[str, ...]] = {
    "past": ("past_time_series_fields", "encoder_series_fields"),
    "known": ("time_series_fields", "decoder_series_fields"),
}


def _calendar_name(time_feature: Any) -> str:
    name = short_name(time_feature)
    if name == "FourierDateFeatures":
        return str(time_feature["kwargs"]["freq"])
    return function_name(name)


def function_name(time_feature: str) -> str:
    """Before GluonTS 0.11, `day_of_week` was the class `DayOfWeek`."""
    return re.sub("(?<=.)(?=[A-Z])", "_", time_feature).lower()


class _Fields(dict[str, list[Feature]]):
    """The dataset's features that went into each field."""

    def __init__(self) -> None:
        super().__init__(target=[], start=[])
        self.features: list[Feature] = []

    def __missing__(self, name: str) -> list[Feature]:
        self.features.append(Feature(name))
        self[name] = self.features[-1:]
        return self[name]

    def follow(self, kind: str, given: Mapping[str, Any]) -> None:
        if kind == "AsNumpyArray":
            for feature in self[given["field"]]:
                feature.ndim = feature.ndim or given["expected_ndim"]
        elif kind == "SetFieldIfNotPresent" and given["field"] not in self:
            self[given["field"]][0].has_default = True
        elif kind in ("VstackFeatures", "ConcatFeatures"):
            parts = [self[name] for name in given["input_fields"]]
            self[given["output_field"]] = [feature for part in parts for feature in part]
        elif kind == "RenameFields":
            self.update({new: self[old] for old, new in given["mapping"].items() if old in self})
        elif "output_field" in given:
            self[given["output_field"]] = []

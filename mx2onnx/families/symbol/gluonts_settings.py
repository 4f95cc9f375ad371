"""What a forecast needs to know of a GluonTS predictor, beyond its transformation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mx2onnx.bundle.settings import Setting
from mx2onnx.files.reading import wrong_kind
from mx2onnx.runtime.forecasting.recipe import CATEGORIES, ForecastSettings, short_name
from mx2onnx.source.input_specs import InputSpec
from mx2onnx.source.symbol import Symbol, read_symbol

_FORECASTS = {
    "SampleForecastGenerator": "samples",
    "QuantileForecastGenerator": "quantiles",
    "DistributionForecastGenerator": "distribution",
}
_SLICING = ("squeeze", "split", "SliceChannel")


def forecast_settings(
    file: Path, parameters: Mapping[str, Any], symbol: Path, inputs: Mapping[str, InputSpec]
) -> list[Setting]:
    try:
        values = _of_generator(parameters.get("forecast_generator"))
        settings = ForecastSettings(freq=parameters.get("freq"), **values)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"has a damaged `forecast_generator` or `freq` ({error!r})"
        raise wrong_kind(file, "a GluonTS predictor's settings in JSON", cause) from None
    stated = [
        Setting(name=name, value=value, origin="config", detail=file.name)
        for name, value in settings.model_dump(exclude_defaults=True).items()
    ]
    for variable, spec in inputs.items():
        if spec.name == CATEGORIES and (counts := _cardinality(read_symbol(symbol), variable)):
            stated.append(
                Setting(name="cardinality", value=counts, origin="config", detail=symbol.name)
            )
    return stated


def _of_generator(generator: Any) -> dict[str, Any]:
    if generator is None:
        return {}
    kind = _FORECASTS.get(_own_name(generator), generator["class"])
    given = [*generator.get("args", ()), *generator.get("kwargs", {}).values()]
    if kind == "quantiles":
        return {"forecast": kind, "quantile_levels": [str(float(level)) for level in given[0]]}
    if kind == "distribution":
        return {"forecast": kind, "distribution": _own_name(given[0]).removesuffix("Output")}
    return {"forecast": kind}


def _own_name(encoded: Any) -> str:
    """A class from elsewhere keeps its module, so that it is not taken for GluonTS's."""
    return short_name(encoded) if encoded["class"].startswith("gluonts.") else encoded["class"]


def _cardinality(symbol: Symbol, variable: str) -> list[int]:
    """The number of rows of the table that each column of the variable looks up."""
    counts = {}
    for node in symbol.nodes():
        rows = node.attrs.get("input_dim", "")
        if node.op == "Embedding" and node.inputs and rows.isdecimal():
            port, column = node.inputs[0], 0
            while port.node.op in _SLICING and port.node.inputs:
                port, column = port.node.inputs[0], column + port.output
            if port.node.is_variable and port.node.name == variable:
                counts[column] = int(rows)
    return [counts[column] for column in sorted(counts)]

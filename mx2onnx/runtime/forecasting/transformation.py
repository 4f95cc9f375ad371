"""A predictor's transformation, built from GluonTS's classes.

GluonTS's own `load_json` imports and calls whatever a file names. Here a name only chooses from
the lists below, whose classes do nothing but compute on arrays.
"""

import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import gluonts
import gluonts.time_feature
import gluonts.transform
import numpy as np
from gluonts.transform import feature, sampler, split

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.runtime.forecasting.recipe import flattened, function_name, short_name

Entry: TypeAlias = dict[str, Any]

_TRANSFORMS = """
    AddAgeFeature AddConstFeature AddObservedValuesIndicator AddTimeFeatures AsNumpyArray
    CDFtoGaussianTransform ConcatFeatures ExpandDimArray Identity InstanceSplitter
    PredictionSplitSampler RemoveFields RenameFields SelectFields SetField SetFieldIfNotPresent
    SwapAxes TargetDimIndicator TFTInstanceSplitter VstackFeatures
    CausalMeanValueImputation DummyValueImputation LastValueImputation LeavesMissingValues
    MeanValueImputation RollingMeanValueImputation
"""
_HOMES = (gluonts.transform, feature, sampler, split)
_TIME_FEATURES = """
    second_of_minute minute_of_hour hour_of_day day_of_week day_of_month day_of_year
    week_of_year month_of_year
"""
_DTYPES = ("float16", "float32", "float64", "int32", "int64")


class Transformation:
    def __init__(self, document: Any) -> None:
        self._steps = [(short_name(step), _decode(step)) for step in flattened(document)]

    def __call__(self, entry: Entry) -> Entry:
        """Transform one series. The result has the network's inputs among its fields."""
        for kind, step in self._steps:
            if kind == "ForkingSequenceSplitter":
                _require_future(step, entry)
            (entry,) = step([entry], is_train=False)
        return entry

    def finish(self, rows: list[Entry], samples: Array) -> Array:
        """Undo `CDFtoGaussianTransform` on the samples. GluonTS does, though no file states it."""
        if any(kind == "CDFtoGaussianTransform" for kind, _ in self._steps):
            fields = ("past_target_sorted", "slopes", "intercepts")
            batch = {name: np.stack([row[name] for row in rows], dtype="f4") for name in fields}
            samples = gluonts.transform.cdf_to_gaussian_forward_transform(batch, samples)
        return samples


def _require_future(splitter: Any, entry: Entry) -> None:
    """This splitter takes a strided view, which would read past the end of a shorter field."""
    needed = len(entry[splitter.target_field]) + splitter.dec_len
    for name in set(splitter.decoder_series_fields) - set(splitter.prediction_time_decoder_exclude):
        if entry[name].shape[-1] < needed:
            raise ValueError(f"{name} ends before the forecast does")


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "__kind__" not in value:
        return {key: _decode(item) for key, item in value.items()}
    named = _find(value["class"])
    if value["__kind__"] == "type":
        return named
    return named(*_decode(value.get("args", [])), **_decode(value.get("kwargs", {})))


def _find(path: str) -> Any:
    module, _, name = path.rpartition(".")
    package = ".".join(module.split(".")[:2])
    if package == "gluonts.transform" and name in _TRANSFORMS.split():
        return next(vars(home)[name] for home in _HOMES if name in vars(home))
    is_time_feature = function_name(name).removesuffix("_index") in _TIME_FEATURES.split()
    if package == "gluonts.time_feature" and is_time_feature:
        function = getattr(gluonts.time_feature, function_name(name))
        # The classes of 0.6 counted otherwise. They take an argument, and so fail here.
        return function if name.islower() else lambda: function
    if package in ("gluonts.mx", "gluonts.model") and name in _BESIDE_MXNET:
        return _BESIDE_MXNET[name]()
    if module == "numpy" and name in _DTYPES:
        return getattr(np, name)
    if path in _VALUES:
        return _VALUES[path]
    raise InputError(
        f"the model's transformation names {path}, which is none of the GluonTS classes that a "
        "forecast may run. Make the network's inputs yourself, and give them as arrays."
    )


@cache
def _model_file(model: str) -> Any:
    """Load a model's `_transform.py` by itself, since importing its package needs MXNet."""
    path = Path(gluonts.__file__).parent / "mx" / "model" / model / "_transform.py"
    spec = importlib.util.spec_from_file_location(f"{__name__}.{model}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _fourier(freq: str) -> Callable[[Any], Array]:
    """DeepVAR's time feature: a field of the calendar as a point on a circle."""
    if freq not in _CALENDAR_FIELDS.split():
        raise ValueError(f"{freq} is no field of a calendar")

    def features(index: Any) -> Array:
        counts = np.asarray(getattr(index, freq))
        angles = 2 * np.pi * counts / (counts.max() + 1)
        return np.stack([np.cos(angles), np.sin(angles)])

    return features


def _quantizer(
    bin_edges: list[float], past_target: str, future_target: str, scale: str = "scale"
) -> Any:
    """WaveNet's step: divide the past by its mean magnitude, and replace it with bin numbers."""

    def quantize(entry: Entry) -> Entry:
        size = np.abs(entry[past_target]).mean() or 1.0
        bins = np.digitize(entry[past_target] / size, bin_edges)
        return entry | {past_target: bins, scale: np.array([size])}

    return gluonts.transform.AdhocTransform(quantize)


def _dtype(name: str) -> np.dtype[Any]:
    if (dtype := np.dtype(name)).name not in _DTYPES:
        raise ValueError(f"{name} is no type of numbers")
    return dtype


_CALENDAR_FIELDS = "month day hour minute weekofyear weekday dayofweek dayofyear daysinmonth"
_BESIDE_MXNET: dict[str, Callable[[], Any]] = {
    "BroadcastTo": lambda: _model_file("tft").BroadcastTo,
    "ForkingSequenceSplitter": lambda: _model_file("seq2seq").ForkingSequenceSplitter,
    "TFTInstanceSplitter": lambda: split.TFTInstanceSplitter,  # Its place in earlier versions.
    # These share their files with estimators, so GluonTS cannot load them without MXNet.
    "FourierDateFeatures": lambda: _fourier,
    "QuantizeScaled": lambda: _quantizer,
}
# How GluonTS writes plain values.
_VALUES: dict[str, Callable[..., Any]] = {
    "builtins.tuple": tuple,
    "numpy.array": lambda values, dtype: np.array(values, _dtype(dtype)),
    "numpy.dtype": _dtype,
}

"""The shapes that a GluonTS transformation gives the fields of one series, read from its JSON."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from mx2onnx.runtime.forecasting.recipe import steps

# Until a splitter cuts it, a series has time as its last axis, which is left out here.
Shape: TypeAlias = list[int | str]


class _Fields(dict[str, Shape]):
    def __missing__(self, name: str) -> Shape:
        """A field that no step makes comes from the dataset, so its shape is unknown."""
        return [] if name == "target" else [f"{name}_size"]


def field_shapes(transform: Any) -> dict[str, Shape]:
    """A size is a word where it depends on the dataset. An unknown step changes nothing."""
    fields = _Fields()
    fields.update({name: fields[name] for name in ("feat_static_cat", "feat_static_real")})
    for kind, given in steps(transform):
        if kind.endswith("InstanceSplitter"):
            _split(fields, given)
        elif kind == "ForkingSequenceSplitter":
            _fork(fields, given)
        elif kind == "RenameFields":
            fields.update({new: fields[old] for old, new in given["mapping"].items()})
        elif made := _made(kind, given, fields):
            fields.update(made)
    # Yearly series have no time features.
    sizes = (size for shape in fields.values() if shape != [0] for size in shape)
    if not all(isinstance(size, str) or (type(size) is int and size > 0) for size in sizes):
        raise ValueError("a length is not a whole number")
    return dict(fields)


def _made(kind: str, given: Mapping[str, Any], fields: _Fields) -> dict[str, Shape] | None:
    match kind:
        case "SetField" if isinstance(given["value"], list):
            return {given["output_field"]: [len(given["value"])]}
        case "SetField" if isinstance(given["value"], dict):
            return {given["output_field"]: [len(given["value"]["args"][0])]}
        case "AsNumpyArray" if given["field"] == "target":
            return {"target": (["target_dim"] if given["expected_ndim"] > 1 else [])}
        case "ExpandDimArray" if given.get("axis") == 0:
            return {given["field"]: [1, *fields[given["field"]]]}
        case "AddObservedValuesIndicator":
            return {given["output_field"]: fields[given["target_field"]]}
        case "AddTimeFeatures":
            return _stacked(given["output_field"], list(map(_rows, given["time_features"])))
        case "AddAgeFeature" | "AddConstFeature":
            return {given["output_field"]: [1]}
        case "VstackFeatures" if given.get("h_stack"):
            name, first = given["output_field"], fields[given["input_fields"][0]]
            return {name: [*first[:-1], f"{name}_size"]}
        case "VstackFeatures":
            rows = [(fields[name] or [1])[0] for name in given["input_fields"]]
            return _stacked(given["output_field"], rows)
        case "TargetDimIndicator":
            return {given["field_name"]: fields[given["target_field"]]}
        case "CDFtoGaussianTransform":
            past = f"past_{given['target_field']}"
            return {past + given.get("cdf_suffix", "_cdf"): fields[past]}
        case "QuantizeScaled":
            return {given.get("scale", "scale"): [1]}
    return None


def _rows(time_feature: Mapping[str, Any]) -> int | str:
    kind = time_feature["class"]
    return (2 if "Fourier" in kind else 1) if kind.startswith("gluonts.") else "unknown"


def _stacked(name: str, rows: Shape) -> dict[str, Shape]:
    known = [count for count in rows if isinstance(count, int)]
    return {name: [sum(known) if known == rows else f"{name}_size"]}


def _split(fields: _Fields, given: Mapping[str, Any]) -> None:
    past, future = given["past_length"], given["future_length"]

    def timed(name: str, length: int) -> Shape:
        return [length, *fields[name]] if given.get("output_NTC", True) else [*fields[name], length]

    known = given.get("time_series_fields") or []
    observed = [given["target_field"]]
    if "observed_value_field" in given:  # The Temporal Fusion Transformer's keeps these whole.
        observed.append(given["observed_value_field"])
        fields.update({name: timed(name, past + future) for name in known})
        fields.update({name: timed(name, past) for name in given["past_time_series_fields"]})
    else:
        fields.update({f"future_{name}": timed(name, future) for name in known})
        observed += known
    fields.update({f"past_{name}": timed(name, past) for name in observed})
    fields[f"past_{given['is_pad_field']}"] = [past]


def _fork(fields: _Fields, given: Mapping[str, Any]) -> None:
    for name in (given.get("target_field", "target"), *given["encoder_series_fields"]):
        fields[f"past_{name}"] = [given["enc_len"], *(fields[name] or [1])]
    for name in given["decoder_series_fields"]:
        forks = given.get("num_forking") or given["enc_len"]
        fields[f"future_{name}"] = [forks, given["dec_len"], *(n for n in fields[name] if n != 1)]

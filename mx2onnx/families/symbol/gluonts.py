"""A folder that a GluonTS predictor was serialized to. Nothing that its files name is run."""

import json
from dataclasses import dataclass
from pathlib import Path

from mx2onnx.bundle.settings import Setting
from mx2onnx.errors import InputError, warn
from mx2onnx.families.symbol.gluonts_fields import field_shapes
from mx2onnx.families.symbol.gluonts_settings import forecast_settings
from mx2onnx.files.reading import read_json, wrong_kind
from mx2onnx.source.input_specs import InputSpec
from mx2onnx.source.locate import Checkpoint

TRANSFORM = "input_transform.json"
_PARAMETERS, _SYMBOL, _PARAMS = (
    "parameters.json",
    "prediction_net-symbol.json",
    "prediction_net-0000.params",
)


@dataclass(frozen=True)
class Predictor:
    checkpoint: Checkpoint
    inputs: dict[str, InputSpec]  # By the symbol's name for each, in the order of the call.
    texts: dict[str, tuple[str, str]]  # For the bundle. Role: file name, content.
    stated: list[Setting]


def is_predictor(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (_PARAMETERS, TRANSFORM, _PARAMS))


def read_predictor(claimed: Checkpoint) -> Predictor:
    folder = claimed.folder
    if not (folder / _SYMBOL).is_file():
        raise _no_graph(folder)
    expected = "a GluonTS predictor's settings in JSON"
    parameters = read_json(folder / _PARAMETERS, expected)
    names = parameters.get("input_names") if isinstance(parameters, dict) else None
    is_list = isinstance(names, list) and all(str(name).isidentifier() for name in names)
    if not names or not is_list or len(set(names)) < len(names):
        cause = "does not list the `input_names`. Serialize the predictor again"
        raise wrong_kind(folder / _PARAMETERS, expected, cause)
    transform = read_json(folder / TRANSFORM, "a GluonTS transformation in JSON")
    try:
        shapes = field_shapes(transform)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        warn(f"The inputs' lengths cannot be read from {TRANSFORM} ({error!r}).")
        shapes = {}
    specs = [
        InputSpec(name, dims=["batch", *shapes[name]] if name in shapes else None, from_files=True)
        for name in names
    ]
    variables = [f"data{place}" for place in range(len(names))] if names[1:] else ["data"]
    files = Checkpoint(claimed.name, folder / _SYMBOL, claimed.params or folder / _PARAMS, folder)
    texts = {"transform": (TRANSFORM, json.dumps(transform))}
    inputs = dict(zip(variables, specs, strict=True))
    stated = forecast_settings(folder / _PARAMETERS, parameters, folder / _SYMBOL, inputs)
    return Predictor(files, inputs, texts, stated)


def _no_graph(folder: Path) -> InputError:
    return InputError(
        f"{folder} is a GluonTS predictor that was saved without its graph. Where GluonTS runs, "
        "export one, with any dataset that the predictor can forecast:\n"
        "  from pathlib import Path\n"
        "  from gluonts.model.predictor import Predictor\n"
        f"  predictor = Predictor.deserialize(Path({str(folder)!r}))\n"
        "  Path('with-graph').mkdir()\n"
        "  predictor.as_symbol_block_predictor(dataset=dataset).serialize(Path('with-graph'))\n"
        "Then convert the folder with-graph."
    )

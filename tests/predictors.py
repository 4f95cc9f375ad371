"""GluonTS's folders, written without GluonTS."""

import json

from mx2onnx.source.params import write_params
from tests.checkpoints import save


def step(kind, package="gluonts.transform", **kwargs):
    return {"__kind__": "instance", "class": f"{package}.{kind}", "kwargs": kwargs}


def splitter(past, future, *fields):
    names = {f"{name}_field": name for name in ("target", "is_pad", "start", "forecast_start")}
    return step(
        "InstanceSplitter",
        instance_sampler=step("PredictionSplitSampler"),
        past_length=past,
        future_length=future,
        time_series_fields=list(fields),
        **names,
    )


def generator(kind="Sample", **kwargs):
    return step(f"{kind}ForecastGenerator", "gluonts.model.forecast_generator", **kwargs)


def save_predictor(folder, net, names, steps, weights=None, **parameters):
    """The network's variables are data0, data1 and so on, or data if there is one."""
    save(folder, net, prefix="prediction_net")
    write_params(folder / "prediction_net-0000.params", weights or {})
    (folder / "parameters.json").write_text(json.dumps({"input_names": names} | parameters))
    (folder / "input_transform.json").write_text(json.dumps(step("Chain", transformations=steps)))
    return folder

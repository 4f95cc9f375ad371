"""Trains small GluonTS predictors, and records what they forecast: `python -m ... FOLDER NAME...`.

This is the old system, so it runs in a process of its own, on the GluonTS that `make toolkits` puts
in `.venv/gluonts`. Each NAME gets `predictor/`, `with-graph/`, `series.csv` and `gluonts.npz`.
"""

import re
import sys
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mx2onnx.gluon.loader import load_mxnet

MANUAL = (Path(__file__).parents[1] / "docs/gluonts.md").read_text("utf-8")
LEVELS = [0.05, 0.1, 0.5, 0.75, 0.9]  # A model of quantiles has to interpolate two of them.
SAMPLES = 3000
STEPS = 3
ITEMS = {"west": 40, "east": 2, "007": 9}  # Their means.
RECURRENT = {"num_cells": 6, "num_layers": 1, "num_parallel_samples": 500}
JOINT = {"target_dim": 3, "rank": 1}
STATIC = {"use_feat_static_cat": True, "cardinality": [3, 4]}


@dataclass
class Model:
    estimator: str
    freq: str
    keywords: dict = field(default_factory=dict)
    output: str | None = None  # The distribution.
    features: dict = field(default_factory=dict)  # The columns of each field.
    multivariate: bool = False


CATEGORIES = {"feat_static_cat": ["shop", "kind"]}
PRICES = {"feat_dynamic_real": ["price", "offer"]}
MODELS = {
    "deepar": Model("DeepAR", "M", RECURRENT),
    "deepar-gaussian": Model(
        "DeepAR",
        "B",
        RECURRENT | STATIC | {"use_feat_dynamic_real": True, "lags_seq": [1, 5]},
        "Gaussian",
        CATEGORIES | PRICES,
    ),
    "deepar-counts": Model(
        "DeepAR",
        "Q",
        RECURRENT | {"use_feat_static_real": True},
        "NegativeBinomial",
        {"feat_static_real": ["area"]},
    ),
    "transformer": Model(
        "Transformer",
        "15min",
        {"model_dim": 8, "num_heads": 2, "lags_seq": [1, 4], "num_parallel_samples": 500},
    ),
    "deepfactor": Model(
        "DeepFactor",
        "H",
        {"cardinality": [3], "num_hidden_global": 6, "num_factors": 2},
        features={"feat_static_cat": ["shop"]},
    ),
    "wavenet": Model(
        "WaveNet", "W", {"num_bins": 64, "dilation_depth": 2, "n_residue": 4, "n_skip": 4}
    ),
    "feedforward": Model("SimpleFeedForward", "Y"),
    "deepvar": Model("DeepVAR", "D", RECURRENT | JOINT, multivariate=True),
    "deepvar-marginal": Model(
        "DeepVAR",
        "H",
        RECURRENT | JOINT | {"use_marginal_transformation": True, "lags_seq": [1, 24]},
        multivariate=True,
    ),
    "mqcnn": Model(
        "MQCNN",
        "D",
        STATIC | {"use_feat_dynamic_real": True, "use_past_feat_dynamic_real": True},
        features=CATEGORIES | PRICES | {"past_feat_dynamic_real": ["visits"]},
    ),
    "mqcnn-gaussian": Model("MQCNN", "2H", output="Gaussian"),
    "mqcnn-yearly": Model("MQCNN", "Y"),
    "mqrnn": Model("MQRNN", "M"),
    "tft": Model("TemporalFusionTransformer", "D", {"hidden_dim": 8, "num_heads": 2}),
    "tft-features": Model(
        "TemporalFusionTransformer",
        "W",
        {
            "hidden_dim": 8,
            "num_heads": 2,
            "static_cardinalities": {"shop": 3, "kind": 4},
            "static_feature_dims": {"area": 1},
            "dynamic_cardinalities": {"offer": 2},
            "dynamic_feature_dims": {"price": 1, "visits": 1},
            "past_dynamic_features": ["visits"],
        },
        features={name: [name] for name in ("shop", "kind", "area", "offer", "price", "visits")},
    ),
    "nbeats": Model("NBEATS", "D", {"num_stacks": 2, "widths": [8]}),
    "lstnet": Model(
        "LSTNet",
        "D",
        {"context_length": 12, "num_series": 3, "skip_size": 2, "ar_window": 2, "channels": 4}
        | {"rnn_num_cells": 4, "rnn_num_layers": 1, "lead_time": 2},
        multivariate=True,
    ),
}
DISTRIBUTIONS = """
    StudentT Gaussian NegativeBinomial Poisson Laplace Gamma Beta Uniform PiecewiseLinear
"""
MODELS |= {
    f"feedforward-{name}": Model("SimpleFeedForward", "D", {"sampling": False}, name)
    for name in DISTRIBUTIONS.split()
}


def make_data(model):
    """A table, and the same as GluonTS's dataset. One series is shorter than any context."""
    import pandas as pd
    from gluonts.dataset.common import ListDataset

    rng = np.random.default_rng(0)
    tables, entries = [], []
    for place, (item, mean) in enumerate(ITEMS.items()):
        length = 2 if place == 2 and not model.multivariate else 60
        periods = pd.period_range("2001-03-05", periods=length + STEPS, freq=model.freq)
        target = rng.poisson(mean, length) + 1.0
        if model.output == "Beta":
            target /= 100
        if length > 2:
            target[-2 - place] = np.nan
        columns = {
            "shop": [place],
            "kind": [3 - place],
            "area": [mean / 10],
            "price": rng.normal(size=length + STEPS).round(2),
            "offer": rng.integers(2, size=length + STEPS),
            "visits": rng.normal(size=length).round(2),
        }
        entry = {"start": periods[0], "target": target}
        table = pd.DataFrame({"item_id": item, "timestamp": periods.start_time})
        table["target"] = pd.Series(target)
        for name, names in model.features.items():
            values = np.array([columns[each] for each in names])
            is_static = values.shape[1] == 1
            entry[name] = values[:, 0] if is_static else values[0] if name == "offer" else values
            for each in names:
                table[each] = columns[each][0] if is_static else pd.Series(columns[each])
        ahead = "price" in table
        tables.append(table if ahead else table[:length].dropna())
        entries.append(entry)
    if model.multivariate:
        entries = [entries[0] | {"target": np.stack([each["target"] for each in entries])}]
    dataset = ListDataset(entries, model.freq, one_dim_target=not model.multivariate)
    return pd.concat(tables), dataset


def without_future(entry):
    length = entry["target"].shape[-1]
    return {
        name: value[..., :length] if np.shape(value)[-1:] == (length + STEPS,) else value
        for name, value in entry.items()
    }


def train(model, dataset):
    import inspect

    import gluonts.mx as ts

    kind = getattr(ts, f"{model.estimator}Estimator")
    keywords = model.keywords | {"prediction_length": STEPS}
    if "freq" in inspect.signature(kind.__init__).parameters:
        keywords["freq"] = model.freq
    if model.output:
        pieces = {"num_pieces": 3} if model.output == "PiecewiseLinear" else {}
        keywords["distr_output"] = getattr(ts.distribution, f"{model.output}Output")(**pieces)
    trainer = ts.Trainer(
        epochs=1, num_batches_per_epoch=2, hybridize=False, add_default_callbacks=False
    )
    # Not every estimator can learn from a missing value.
    whole = [each | {"target": np.nan_to_num(each["target"], nan=0.5)} for each in dataset[:2]]
    return kind(**keywords, trainer=trainer, batch_size=4).train(list(map(without_future, whole)))


def record(predictor, dataset):
    """The network's inputs, and [series, samples, steps] or else [series, levels, steps]."""
    forecasts = list(predictor.predict(dataset, num_samples=2))
    if hasattr(forecasts[0], "distribution"):
        kind, values = "samples", [f.distribution.sample(SAMPLES).asnumpy() for f in forecasts]
    elif np.ptp(getattr(forecasts[0], "samples", [0]), axis=0).any():
        kind, values = "samples", [f.samples for f in predictor.predict(dataset, SAMPLES)]
    else:
        kind, values = "quantiles", [list(map(f.quantile, LEVELS)) for f in forecasts]
    values, dates = np.array(values), np.array([each.index.start_time for each in forecasts])
    if values.ndim == 4:
        values, dates = np.moveaxis(values[0], -1, 0), dates.repeat(len(ITEMS), axis=0)
    rows = list(predictor.input_transform(dataset, is_train=False))
    inputs = {name: np.stack([row[name] for row in rows]) for name in predictor.input_names}
    np.savez("gluonts.npz", dates=dates, **{kind: values}, **inputs)


def main(folder, *names):
    mx = load_mxnet()
    (export,) = (code for code in re.findall(r"(?s)```python\n(.*?)```", MANUAL) if "graph" in code)
    for name in names:
        mx.random.seed(0)
        np.random.seed(0)
        Path(folder, name, "predictor").mkdir(parents=True)
        with chdir(Path(folder, name)):
            table, dataset = make_data(MODELS[name])
            table.to_csv("series.csv", index=False)
            predictor = train(MODELS[name], dataset)
            record(predictor, dataset)
            predictor.serialize(Path("predictor"))
            exec(export, {"dataset": dataset})


if __name__ == "__main__":
    main(*sys.argv[1:])

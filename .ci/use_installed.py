"""Use an installed mx2onnx through its command. Arguments: the Python version, and the checkout."""

import importlib.resources
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mx2onnx
from mx2onnx.source.params import write_params

SENTENCES = 50


def command(*arguments, text=""):
    program = [Path(sys.executable).with_name("mx2onnx"), *arguments]
    done = subprocess.run(program, input=text, encoding="utf-8", stdout=subprocess.PIPE, check=True)
    return done.stdout


def check_environment(version):
    assert "{}.{}".format(*sys.version_info) == version, sys.version
    assert Path(mx2onnx.__file__).is_relative_to(sys.prefix), mx2onnx.__file__
    assert importlib.util.find_spec("mxnet") is None
    assert (importlib.resources.files(mx2onnx) / "py.typed").is_file()
    assert command("--version") == f"mx2onnx {mx2onnx.__version__}\n"


def write_checkpoint(folder):
    """One dense layer. Returns its symbol, an input and the right output."""
    random = np.random.default_rng(0)
    data, weight, bias = (random.normal(size=size).astype("f4") for size in ((2, 5), (3, 5), 3))
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "weight", "bias")]
    dense = {"op": "FullyConnected", "name": "fc", "attrs": {"num_hidden": "3"}}
    nodes.append(dense | {"inputs": [[0, 0], [1, 0], [2, 0]]})
    (folder / "net-symbol.json").write_text(json.dumps({"nodes": nodes, "heads": [[3, 0]]}))
    write_params(folder / "net-0000.params", {"arg:weight": weight, "arg:bias": bias})
    return folder / "net-symbol.json", data, data @ weight.T + bias


def check_checkpoint(folder):
    symbol, data, expected = write_checkpoint(folder)
    said = command("convert", symbol, "--input", "data:float32[batch,5]", "-o", folder / "net")
    assert "Not verified" in said, said
    np.savez(folder / "x.npz", data=data)
    command("run", folder / "net", "--data", folder / "x.npz", "-o", folder / "y.npz")
    (output,) = np.load(folder / "y.npz").values()
    np.testing.assert_allclose(output, expected, atol=1e-5)


def check_forecaster():
    """A network that repeats the last two values, behind one of GluonTS's steps."""
    fields = {f"{name}_field": name for name in ("target", "is_pad", "start", "forecast_start")}
    sampler = {"__kind__": "instance", "class": "gluonts.transform.sampler.PredictionSplitSampler"}
    splitter = sampler | {
        "class": "gluonts.transform.split.InstanceSplitter",
        "kwargs": fields | {"instance_sampler": sampler, "past_length": 2, "future_length": 2},
    }
    path = {"op": "expand_dims", "name": "path", "attrs": {"axis": "1"}, "inputs": [[0, 0]]}
    nodes = [{"op": "null", "name": "data", "inputs": []}, path]
    documents = {
        "input_transform.json": splitter,
        "parameters.json": {"input_names": ["past_target"]},
        "prediction_net-symbol.json": {"nodes": nodes, "heads": [[1, 0]]},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "predictor")
        folder.mkdir()
        for name, document in documents.items():
            (folder / name).write_text(json.dumps(document))
        write_params(folder / "prediction_net-0000.params", {})
        bundle, series = Path(scratch, "bundle"), Path(scratch, "series.csv")
        series.write_text("item_id;timestamp;target\n007;31.01.2024;1,5\n007;29.02.2024;2\n")
        command("convert", folder, "-o", bundle, "--no-verify")
        found = command("run", bundle, "--data", series, "--quantiles", "0.5").split()
    assert found[1:] == ["007,2024-03-31,1.5", "007,2024-04-30,2.0"], found


def check_translator(folder, checkout):
    multi30k = checkout.parent / "shared" / "multi30k"
    if multi30k.is_dir():
        model = multi30k / "model"
        source, expected = (
            (multi30k / name).read_text("utf-8").splitlines()[:SENTENCES]
            for name in ("test2016.en", "test2016.gluonnlp.de")
        )
    else:
        model = checkout / "models" / "numbers"
        source, expected = ["three hundred and forty-two"], ["dreihundertzweiundvierzig"]
    command("convert", model, "--heads", "4", "-o", folder / "translator")
    found = command("translate", folder / "translator", text="\n".join(source)).splitlines()
    assert found == expected, found
    return model


if __name__ == "__main__":
    version, checkout = sys.argv[1], Path(sys.argv[2])
    check_environment(version)
    with tempfile.TemporaryDirectory() as scratch:
        check_checkpoint(Path(scratch))
        model = check_translator(Path(scratch), checkout)
    check_forecaster()
    print(f"Python {version}, numpy {np.__version__}: ran, forecast, and translated with {model}")

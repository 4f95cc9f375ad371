"""The models of `make_gluoncv.py`: exporting one as the table does, and what it should give."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx_ir as ir

import mx2onnx
from mx2onnx.commands.export.detectors import end_before_suppression
from mx2onnx.graph.reader import load_graph
from mx2onnx.runtime.backend import open_graph, run_graph

MAKER = Path(__file__).resolve().parents[3] / "shared" / "make_gluoncv.py"
GLUONCV = Path(sys.prefix, "gluoncv")


def make(folder, names):
    environment = os.environ | {"PYTHONPATH": str(GLUONCV)}
    subprocess.run([sys.executable, MAKER, folder, *names], env=environment, check=True)


def all_names():
    return re.findall(r'^    "(.+?)": \(', MAKER.read_text(), re.MULTILINE)


def keeps_nms(name):
    return not name.startswith(("ssd", "yolo"))


def export(source, bundle, file, opset, **options):
    """At the size of the model's photo."""
    inputs = (source / "input.txt").read_text().split()[1::2]
    nms = keeps_nms(source.name)
    return mx2onnx.export(bundle, file, opset=opset, inputs=inputs, nms=nms, force=True, **options)


def photo_and_outputs(source, bundle):
    """The outputs are those of the bundle's own graph."""
    photo, model = dict(np.load(source / "photo.npz")), load_graph(bundle / "model.onnx")
    if not keeps_nms(source.name):
        end_before_suppression(model)
    results = run_graph(open_graph(ir.to_proto(model).SerializeToString()), photo)
    return photo, {v.name: array for v, array in zip(model.graph.outputs, results, strict=True)}

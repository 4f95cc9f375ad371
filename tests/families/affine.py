"""A family as another package would write it: one dense layer, saved by Gluon."""

import numpy as np

from mx2onnx.families.base import Claim, Converted, Family, Graph, Option, Reference, Sample, settle
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.ops import Builder
from mx2onnx.source.params import read_params


class AffineReference(Reference):
    def __init__(self, params):
        self._mx = load_mxnet()
        self._weights = self._mx.nd.load(str(params))

    def samples(self, piece):
        rng, width = np.random.default_rng(0), len(self._weights["affine.matrix"])
        for rows in (1, 5):
            inputs = {"x": rng.standard_normal((rows, width), "f4")}
            yield Sample(f"{rows} rows", inputs, self.run(piece, inputs))

    def run(self, piece, inputs):
        product = self._mx.nd.dot(self._mx.nd.array(inputs["x"]), self._weights["affine.matrix"])
        return [(product + self._weights["affine.shift"]).asnumpy()]


class AffineFamily(Family):
    name = "affine"
    options = ("params", Option("unit", str, "What the outputs are measured in."))
    packages = ("mxnet",)
    independent_rows = True

    def recognises(self, weight_names):
        return "affine.matrix" in weight_names

    def takes_folder(self, folder):
        return (folder / "affine.cfg").is_file()

    def convert(self, model, options):
        sources = {"params": model.params or model.folder / "weights.best"}
        sources |= {"config": model.folder / "affine.cfg"} if model.claimed else {}
        g, arrays = Builder(), read_params(sources["params"])
        matrix, shift = (g.weight(name, arrays[name]) for name in ("affine.matrix", "affine.shift"))
        y = g.MatMul(g.input("x", "float32", ["batch", matrix.size(0)]), matrix) + shift
        unit = settle("unit", Claim(options.unit, "given"))
        graph = Graph(g.model({"y": y}))
        return Converted({"model": graph}, sources, stated=[unit] if unit else [])

    def reference(self, bundle, sources):
        assert sources.keys() == bundle.manifest.sources.keys()
        return AffineReference(sources["params"])


FAMILY = AffineFamily()

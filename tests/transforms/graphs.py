"""Small graphs for the rules' tests, written with MXNet's operators or with the builder."""

from collections import Counter

import numpy as np
import onnx_ir as ir

from mx2onnx.graph.builder import Builder
from mx2onnx.graph.passes.pipeline import FUSING, transform
from mx2onnx.parity.compare import compare
from mx2onnx.runtime.backend import open_graph


def weight(g, *shape):
    name = g.unique("weight") + "_"
    rng = np.random.default_rng(list(name.encode()))
    return g.weight(name, rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5))


def build(body, dtype="float32", **shapes):
    """The model of `body(g, *inputs)`, which gives one value or a list."""
    g = Builder()
    results = body(g, *(g.input(name, dtype, shape) for name, shape in shapes.items()))
    results = results if isinstance(results, list) else [results]
    return g.model({f"out{index}": value for index, value in enumerate(results)})


def random_inputs(model, **sizes):
    rng, sizes = np.random.default_rng(0), {"batch": 5, "seq": 7, "keys": 9} | sizes
    return {
        value.name: rng.standard_normal([sizes.get(str(dim), dim) for dim in value.shape]).astype(
            value.dtype.numpy()
        )
        for value in model.graph.inputs
    }


def run(model, inputs):
    return open_graph(ir.to_proto(model).SerializeToString(), threads=1).run(None, inputs)


def operators(model):
    return Counter(node.op_type for node in model.graph if node.op_type != "Constant")


def rewritten(model, rules=FUSING, sizes=({},), **given):
    """The operators that remain, once the rewritten model is seen to compute the same."""
    new, _ = transform(model, rules)
    for chosen in sizes:
        inputs = random_inputs(model, **chosen) | given
        for got, want in zip(run(new, inputs), run(model, inputs), strict=True):
            assert compare(got, want).problem is None
    return operators(new)

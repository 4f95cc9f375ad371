"""Differentiate one case in live MXNet and through its translation."""

import re

import numpy as np
import onnx_ir as ir

from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.symbols import to_ndarray
from mx2onnx.training.autodiff.backward import backpropagate, is_float
from mx2onnx.training.autodiff.rules.common import zeros_like
from mx2onnx.training.autodiff.tape import Tape
from tests.ops.harness import run_onnx, symbol_json


def gradient_model(model):
    """From the inputs and the float outputs' gradients to those of float inputs and weights."""
    g = Tape(ir.from_proto(model))
    wanted = {name: x for name, x in (g.inputs | g.weights).items() if is_float(x)}
    seeds = {
        y: g.like(g.input(f"d{name}", y.np_type, [None] * y.rank), y)
        for name, y in g.outputs.items()
        if is_float(y)
    }
    found = backpropagate(g, seeds, wanted.values())
    gradients = [
        g.rename(g.Identity(found.get(x) or zeros_like(g, x)), f"d{name}")
        for name, x in wanted.items()
    ]
    return ir.to_proto(g.extract("gradient", [*g.inputs.values(), *seeds.values()], gradients))


def our_gradients(model, arrays, seeds):
    results = run_onnx(model, arrays | {f"dy{index}": seed for index, seed in enumerate(seeds)})
    return {spec.name[1:]: dx for spec, dx in zip(model.graph.output, results, strict=True)}


def mxnet_gradients(row, arrays):
    """The gradients by name, and those of the outputs, drawn at random, that they come from."""
    mx = load_mxnet()
    # Max pooling and RNN need training mode, in which these would compute another function.
    training = not re.search("Batch_?Norm|Dropout|rrelu", str(row), re.IGNORECASE)
    with mx.np_shape(row.numpy_shapes):
        symbol = mx.sym.load_json(symbol_json(row))
        names = symbol.list_arguments()
        gradients = {
            name: to_ndarray(np.zeros_like(arrays[name]))
            for name in names
            if arrays[name].dtype.kind == "f" and not _is_label(row, name)
        }
        executor = symbol.bind(
            mx.cpu(),
            args={name: to_ndarray(arrays[name]) for name in names},
            args_grad=gradients,
            aux_states={name: to_ndarray(arrays[name]) for name in symbol.list_auxiliary_states()},
        )
        rng = np.random.default_rng(99)  # Not an input's seed: a norm would cancel the two.
        outputs = executor.forward(is_train=training)
        seeds = [np.asarray(rng.standard_normal(y.shape), y.dtype) for y in outputs]
        if row.attrs.get("output_mean_var"):  # MXNet ignores the statistics' gradients.
            seeds[1:] = map(np.zeros_like, seeds[1:])
        executor.backward([to_ndarray(seed) for seed in seeds], is_train=training)
        return {name: gradient.asnumpy() for name, gradient in gradients.items()}, seeds


def _is_label(row, name):
    """MXNet refuses to be asked for these gradients."""
    return (
        name == "x0" if "mbedding" in row.op else (row.op, name) == ("softmax_cross_entropy", "x1")
    )

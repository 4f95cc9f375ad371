"""Formulas of sizes mean the same in Python, as text, and in a graph."""

import math
import operator
import random
from types import SimpleNamespace

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

from mx2onnx import InputError
from mx2onnx.gluon.recording.sizes import Size
from mx2onnx.graph.builder import Builder
from mx2onnx.ops.size_formulas import compute
from mx2onnx.source.size_formulas import evaluate

STEPS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
    *(lambda a, b: b - a, lambda a, _: -a, lambda a, _: abs(a), lambda a, _: a**2),
    *(lambda a, _, f=f: f(a / 4) for f in (math.ceil, math.floor, math.trunc, round)),
]


def test_random_arithmetic_holds_at_other_sizes():
    rng, listener = random.Random(0), SimpleNamespace(is_open=True)
    programs = [[(rng.choice(STEPS), rng.randrange(3)) for _ in range(4)] for _ in range(60)]

    def run(program, rows, columns):
        for step, operand in program:
            rows = step(rows, (columns, 3, -2)[operand])
        return rows

    sizes = Size(7, "s0[0]", listener), Size(5, "s0[1]", listener)
    formulas = [run(program, *sizes).formula for program in programs]
    g = Builder()
    x = g.input("x", "float32", ["rows", "columns"])
    model = g.model({f"y{n}": compute(g, text, [x]) for n, text in enumerate(formulas)})
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    for shape in ((1, 1), (10, 3), (2, 13)):
        expected = [run(program, *shape) for program in programs]
        assert [evaluate(text, lambda _, axis, s=shape: s[axis]) for text in formulas] == expected
        assert [y.item() for y in session.run(None, {"x": np.ones(shape, "f4")})] == expected


@pytest.mark.parametrize(
    "formula",
    [
        "s0[0] +",
        "s0[9]",
        "open(1)",
        "s0.real",
        "(0,) * s0[0]",
        "s0[0] ** 9",
        "1 // 0",
        "'a'",
        "(" * 999,
    ],
)
def test_anything_else_is_refused(formula):
    with pytest.raises(InputError, match="cannot compute"):
        evaluate(formula, lambda _, axis: (2, 3)[axis])

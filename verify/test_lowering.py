"""Every operator's cases, as `export` would rewrite them for opset 11."""

import re

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from mx2onnx.commands.export.fixed_inputs import set_inputs
from mx2onnx.errors import UnsupportedError
from mx2onnx.graph.passes.lowering import write_in_opset
from mx2onnx.graph.passes.plain_operators import make_plain, use_resize
from mx2onnx.parity.compare import compare
from tests.ops.cases import CASES
from tests.ops.harness import SIZES, run_onnx, sample, translate


def lowered(model, opset, inputs, arrays):
    graph = ir.from_proto(model)
    set_inputs(graph.graph, inputs)
    # In a large image, `export` finds Resize's rounding too coarse and keeps the long form.
    if all(np.size(array) < 100_000 for array in arrays.values()):
        use_resize(graph)
    make_plain(graph)
    write_in_opset(graph, opset)
    return ir.to_proto(graph)


@pytest.mark.parametrize("row", [row for row in CASES if not row.random], ids=str)
def test_it_agrees_or_names_an_opset_that_does(row):
    dtype = row.dtypes[0]
    (model, _), arrays = translate(row, dtype), sample(row, dtype, SIZES[0])
    wanted = run_onnx(model, arrays)
    fixed = [f"{x.name}{list(np.shape(arrays[x.name]))}" for x in model.graph.input]
    for inputs in ([], fixed):
        try:
            older = lowered(model, 11, inputs, arrays)
        except UnsupportedError as error:
            older = lowered(model, int(re.search(r"opset=(\d+)", str(error))[1]), inputs, arrays)
        onnx.checker.check_model(older, full_check=True)
        for got, want in zip(run_onnx(older, arrays), wanted, strict=True):
            assert compare(got, want).problem is None

"""Every rule against central differences of the graph that it was given."""

import math
import re

import numpy as np
import pytest

import mx2onnx
from mx2onnx.runtime.backend import open_graph
from mx2onnx.training.autodiff.rules import RULES
from tests.autodiff.cases import CASES, SIZES
from tests.autodiff.graphs import parsed, whole_and_split

STEP = 2**-8


def spaced(shapes, low, high, rng):
    """Distinct values, so that no step crosses a tie."""
    counts = [math.prod(shape) for shape in shapes.values()]
    grid = low + (rng.permutation(sum(counts)) + 0.37) * (high - low) / sum(counts)
    parts = np.split(grid.astype("f4"), np.cumsum(counts)[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


def differences(function, array):
    slopes = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        value, ends = array[index], []
        for step in (STEP, -STEP):
            array[index] = value + step
            ends.append(function())
        array[index] = value
        slopes[index] = (ends[0] - ends[1]) / (2 * STEP)
    return slopes


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[1]} {case[2]}")
def test_rule_agrees_with_finite_differences(tmp_path, case):
    opset, inputs, body, (low, high) = (*case, (-2, 2))[:4]
    declared = dict(re.findall(r"(\w+)\[(.*?)\]", inputs))
    listed = (f"float[{dims}] {name}".replace("[]", "") for name, dims in declared.items())
    model = parsed(f"({', '.join(listed)}) => (float[] y) {{ {body} }}", opset)
    shapes = {
        name: [SIZES.get(dim) or int(dim) for dim in dims.split(",") if dim]
        for name, dims in declared.items()
    }
    rng = np.random.default_rng(0)
    arrays = spaced(shapes, low, high, rng)
    original = open_graph(model.SerializeToString(), threads=1)
    y = original.run(None, arrays)[0]
    seed = rng.standard_normal(y.shape, "f4")

    def total():
        return (original.run(None, arrays)[0].astype("f8") * seed).sum()

    mx2onnx.build_gradient(model, tmp_path, input_grads=list(arrays))
    results = whole_and_split(tmp_path, arrays | {"y_grad": seed})
    expected = {f"{name}_grad": differences(total, array) for name, array in arrays.items()}
    scale = max(np.abs(slopes).max() for slopes in expected.values())
    assert scale > 0
    for result in results:
        np.testing.assert_allclose(result["y"], y, rtol=1e-5, atol=1e-6)
        for name, slopes in expected.items():
            assert result[name].shape == slopes.shape
            np.testing.assert_allclose(
                result[name], slopes, rtol=0, atol=1e-3 * scale, err_msg=name
            )


def test_every_rule_has_a_case():
    tried = {op for case in CASES for op in re.findall(r"= ([A-Z]\w+)", case[2])}
    assert set(RULES) <= tried

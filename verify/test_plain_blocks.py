"""The plain blocks of the reference data, against what MXNet gave for them at two sizes."""

import numpy as np
import pytest

import mx2onnx


def convert(folder, output):
    inputs = (folder / "inputs.txt").read_text().split()
    block = f"{folder / 'block.py'}:build"
    return mx2onnx.convert(folder / "model.params", output, block=block, inputs=inputs)


@pytest.mark.parametrize("name", ["styler", "elmo", "textbook-transformer"])
def test_one_graph_matches_both_recorded_runs(shared, name, tmp_path):
    folder = shared / "plain-blocks" / name
    assert mx2onnx.verify(convert(folder, tmp_path)).passed
    session = mx2onnx.Session(tmp_path)
    for file in ("io.npz", "io2.npz"):
        run = np.load(folder / file)
        (got,) = session.run({key[3:]: run[key] for key in run if key.startswith("in:")})
        np.testing.assert_allclose(got, run["out:0"], rtol=0, atol=1e-4)


def test_a_branch_on_a_value_is_refused(shared, tmp_path):
    with pytest.raises(mx2onnx.InputError, match=r"block\.py:11 .* reads an array's values"):
        convert(shared / "plain-blocks" / "branching", tmp_path)

import json

import numpy as np
import pytest

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.source.symbol import parse_symbol
from tests.ops.cases.control_flow import branches, built, counting, number, running_sum
from tests.ops.harness import SIZES, outputs_of, run_onnx, sample, symbol_json, translate, weight


@pytest.mark.parametrize("steps", [0, 2])
def test_rows_after_a_loops_last_step_are_zero(steps):
    row = built("_while_loop", counting(steps, 5), number(0), "b,3", weight("1,3"))
    arrays = sample(row, "float32", SIZES[0])
    stacked, count, _ = run_onnx(translate(row)[0], arrays)
    assert count == steps
    assert stacked[:steps].all()
    np.testing.assert_array_equal(stacked[steps:], np.zeros((5 - steps, 2, 3)))


def test_branches_of_different_ranks_are_refused():
    def build(mx, flag, data):
        return mx.sym.contrib.cond(flag, lambda: data * 2, lambda: data.reshape(-1))

    with pytest.raises(InputError, match="its branches must be alike"):
        translate(built("_cond", build, number(1), "b,3"))


def test_a_condition_of_several_numbers_is_refused():
    with pytest.raises(InputError, match="must be a single number"):
        translate(built("_cond", branches, "2", "b", "b"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda node: node["attrs"].update(in_state_locs="[7]"), "do not match its inputs"),
        (lambda node: node["attrs"].update(in_state_index="[1]"), "skips a state"),
        (lambda node: node.pop("subgraphs"), "needs 1 subgraph, but has 0"),
    ],
)
def test_a_damaged_loop_is_refused(damage, message):
    document = json.loads(symbol_json(built("_foreach", running_sum, "s,3", "3")))
    damage(document["nodes"][-1])
    g = Builder()
    values = {"x0": g.input("x0", "f4", ["s", 3]), "x1": g.input("x1", "f4", [3])}
    with pytest.raises(InputError, match=message):
        outputs_of(g, parse_symbol(document), values)

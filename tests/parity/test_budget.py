"""Generated inputs stay within their budget. Only sizes are looked at: nothing large is made."""

import math

import numpy as np
import pytest

import mx2onnx
from mx2onnx.arrays import TRIAL_NUMBERS
from mx2onnx.bundle import TensorSpec
from mx2onnx.parity.inputs import from_graph
from mx2onnx.parity.inputs.sizes import choose_sizes, shapes_at
from mx2onnx.runtime.data import open_data

VIDEO = ["batch", 3, "frames", "height", "width"]


def specs(*shapes):
    return [TensorSpec(name=f"x{i}", dtype="float32", shape=s) for i, s in enumerate(shapes)]


def numbers(inputs, sizes):
    return sum(map(math.prod, shapes_at(inputs, sizes).values()))


@pytest.mark.parametrize(
    "shapes",
    [[VIDEO], [list("ncdhw")], [["batch", 3, 224, 224]], [list("nchw"), list("nchw"), ["m", 4096]]],
)
@pytest.mark.parametrize("examples", [{}, {"batch": 256, "n": 256, "height": 10**6}])
def test_no_size_that_is_tried_is_beyond_the_budget(shapes, examples):
    inputs, tried = specs(*shapes), []
    assert choose_sizes(inputs, examples, tried.append) == []
    assert TRIAL_NUMBERS / 2 < max(numbers(inputs, sizes) for sizes in tried) <= TRIAL_NUMBERS


def test_the_second_choice_is_within_it_too():
    inputs = specs(["batch", 3, "height", "width"])
    first, second = choose_sizes(inputs, {"height": 1100, "width": 1200}, lambda _: True)
    assert all(first[word] != second[word] for word in first)
    assert max(numbers(inputs, first), numbers(inputs, second)) <= TRIAL_NUMBERS


def test_a_video_of_the_usual_size_is_found():
    wanted = {"frames": 32, "height": 112, "width": 112}
    first, _ = choose_sizes(specs(VIDEO), {}, lambda sizes: sizes.items() >= wanted.items())
    assert first == {"batch": 2, **wanted}


def test_large_fixed_sizes_still_get_two_batches_and_huge_ones_none():
    chosen = choose_sizes(specs(["batch", 3, 32, 512, 512]), {}, lambda _: True)
    assert chosen == [{"batch": 2}, {"batch": 3}]
    assert choose_sizes(specs(["batch", 3, 1024, 1024, 1024]), {}, pytest.fail) == []


def test_commands_ask_for_no_more_on_a_video_that_never_runs(mx, tmp_path, monkeypatch):
    net = mx.sym.Dropout(mx.sym.relu(mx.sym.var("data")))
    net.save(str(tmp_path / "m-symbol.json"))
    bundle = mx2onnx.convert(tmp_path / "m-symbol.json", tmp_path / "b", inputs=["data[n,c,d,h,w]"])
    asked = []

    def empty_inputs(rng, inputs, sizes, meanings, positive):
        asked.append(numbers(inputs, sizes))
        return {}

    monkeypatch.setattr(from_graph, "generate_inputs", empty_inputs)
    assert "runs on no generated inputs" in " ".join(mx2onnx.optimize(bundle).notes)
    with pytest.raises(mx2onnx.InputError, match="runs on no generated inputs"):
        mx2onnx.tune(bundle)
    assert len(asked) > 100 and max(asked) <= TRIAL_NUMBERS


def test_of_many_given_rows_a_few_are_tried():
    rows = np.broadcast_to(np.arange(4000, dtype="f4")[:, None], (4000, 4096))
    data = open_data(specs(["batch", 4096]), {"x0": rows})
    tried = np.concatenate([trial["x0"][:, 0] for trial in data.trials()])
    assert tried.tolist() == list(range(0, 4000, 250))
    assert data.notes() == ["Trials ran on 16 of 4,000 rows."]

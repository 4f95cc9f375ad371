"""Converting blocks that have no symbol, by recording them."""

import copy
import functools
import inspect
import math
import random
import shutil
import warnings
from math import sqrt
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.gluon.loader import load_mxnet
from mx2onnx.gluon.nested import leaves
from mx2onnx.gluon.recording import indexing
from mx2onnx.source.input_specs import parse_inputs
from tests.checkpoints import listed, verified

mx = load_mxnet()
nd, nn, rnn = mx.nd, mx.gluon.nn, mx.gluon.rnn
SEQUENCE = ["x[batch,seq,3]"]


class Plain(nn.Block):
    def __init__(self, function, **layers):
        super().__init__()
        self.function, self.dense = function, nn.Dense(4, flatten=False, in_units=3)
        for name, layer in layers.items():
            setattr(self, name, layer)
        mx.random.seed(0)
        self.initialize(mx.init.Normal(0.5))

    def forward(self, *arrays):
        return self.function(self, *arrays)


def arrays_for(inputs, **sizes):
    """Whole numbers from 1 to 3, which suit ids and lengths too."""
    rng = np.random.default_rng(1)
    return {
        spec.name: rng.integers(1, 4, [sizes.get(d, d) for d in spec.dims]).astype(
            spec.dtype or "f4"
        )
        for spec in parse_inputs(inputs)
    }


def live(block, arrays):
    make = mx.np.array if mx.is_np_array() else nd.array
    outputs = block(*(make(array, dtype=array.dtype) for array in arrays.values()))
    return [output.asnumpy() for output in leaves([outputs])]


def assert_follows(block, inputs, folder, **sizes):
    """It is proved with these inputs, and agrees with the live block at these sizes too."""
    arrays = arrays_for(inputs, **sizes)
    expected = live(block, arrays)
    with warnings.catch_warnings():
        warnings.simplefilter("error", Mx2onnxWarning)
        piece = verified(block, folder, inputs=inputs)
    assert [spec.shape for spec in piece.inputs] == [spec.dims for spec in parse_inputs(inputs)]
    for got, want in zip(mx2onnx.Session(folder).run(arrays), expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_plain_blocks.py:{first + next(n for n, s in enumerate(lines) if text in s)} "


def test_writes_in_place_reach_every_view(tmp_path):
    def forward(block, x):
        y = block.dense(x)
        flat, detached = y.reshape((-1, 4)), y.detach()
        flat *= 2
        y[:, -1] = 0
        y[0][1:3] += 1
        y[:, : x.shape[1] // 2, ::2] = x[:, :1, :2]
        chosen = nd.zeros(x.shape[:2])
        chosen[nd.arange(len(x)), x[:, :, 0].argmax(1)] = 1
        return flat, detached, chosen, y[..., None, -2], y[::-1, x.shape[1] - 1]

    assert_follows(Plain(forward), SEQUENCE, tmp_path, batch=4, seq=11)


def test_masks_and_numbers_follow_their_sizes(tmp_path):
    def forward(block, ids, lengths):
        rows, steps = ids.shape
        x, places = block.words(ids), nd.arange(steps)
        seen = places.reshape((1, steps)) < lengths.reshape((rows, 1))
        ahead = places.expand_dims(0) > places.expand_dims(1)
        scores = nd.batch_dot(x, x, transpose_b=True) / sqrt(steps) + nd.eye(steps)
        x = nd.batch_dot((scores - 1e4 * ahead.broadcast_to(scores.shape)).softmax(), x)
        mean = (x * seen.expand_dims(2)).sum(1) / float(steps)
        scale = steps**-0.5 * np.sqrt(rows) * math.log(steps) / np.prod(x.shape[1:])
        return block.dense(mean), nd.one_hot(lengths, steps + 1) * scale, nd.full((rows,), steps)

    block = Plain(forward, words=nn.Embedding(20, 3))
    assert_follows(block, ["ids[batch,seq]", "lengths[batch]"], tmp_path, batch=6, seq=3)


def test_a_table_with_embeddings_and_a_hybridized_child(tmp_path):
    def forward(block, kinds, history):
        columns = [block.kinds(kinds[:, column]) for column in range(kinds.shape[1])]
        past = block.past(history[:, :, [0, 2]]).sum(1) / history.shape[1]
        return nd.concatenate([*columns, block.dense(past), kinds.astype("float32")], axis=1)

    past = nn.HybridSequential()
    past.add(rnn.GRU(3, layout="NTC"), nn.Dropout(0.5))
    past.hybridize()
    block = Plain(forward, kinds=nn.Embedding(7, 2), past=past)
    inputs = ["kinds:int32[batch,3]", "history[batch,seq,3]"]
    assert_follows(block, inputs, tmp_path, batch=1, seq=12)


def test_images_are_padded_pooled_and_resized_by_their_sizes(tmp_path):
    def forward(block, x):
        h, w = x.shape[2:]
        y = block.conv(nd.pad(x, mode="edge", pad_width=(0, 0, 0, 0, 0, -h % 4, 0, -w % 4)))
        y = y * nd.Pooling(y, kernel=y.shape[2:], pool_type="avg")
        y = nd.contrib.BilinearResize2D(y, height=h, width=w) + nd.linspace(-1, 1, w)
        return y[:, :, h // 4 : min(h - 2, 20), int(w * 0.3) :]

    block = Plain(forward, conv=nn.Conv2D(2, 3, 2, 1))
    assert_follows(block, ["x[batch,3,h,w]"], tmp_path, batch=2, h=27, w=10)


def test_a_bare_size_is_a_shape_and_counts_and_factors_follow_too(tmp_path):
    def forward(block, x):
        rows, _, h, w = x.shape
        y = block.conv(x)
        grid = nd.GridGenerator(nd.ones(rows).reshape((-1, 1)) * turn, "affine", (h, w))
        flat = nd.BilinearSampler(y, grid).reshape((rows, 2, -1))
        gram = nd.linalg.gemm2(flat, flat, transpose_b=True, alpha=1 / (h * w))
        best = nd.topk(flat, k=np.maximum(1, w // 3), ret_typ="value")
        return gram, best, nd.contrib.AdaptiveAvgPooling2D(y, output_size=h // 2)

    turn = nd.array([[0.8, 0.1, 0, -0.1, 0.7, 0.1]])
    block = Plain(forward, conv=nn.Conv2D(2, 3))
    assert_follows(block, ["x[batch,3,h,w]"], tmp_path, batch=4, h=13, w=20)


def test_the_numpy_interface(tmp_path):
    def forward(block, x, lengths):
        rows, steps, _ = x.shape
        seen = mx.np.arange(steps)[None, :] < lengths[:, None]
        y = block.dense(x) * seen[..., None].astype("float32") / steps + mx.np.zeros((rows, 1, 4))
        y[y > 0.1] = 0.25
        y[0, 1, 2] = y[0, 0, 0]
        return mx.np.tensordot(y, y[0], ([2], [1])) + mx.np.tril(mx.np.ones((steps, steps)))

    with mx.np_shape(True), mx.util.np_array(True):
        assert_follows(Plain(forward), [*SEQUENCE, "lengths[batch]"], tmp_path, batch=4, seq=3)


def test_sizes_in_keys_tables_extremes_and_whole_kernels(tmp_path):
    def forward(block, x):
        rows, steps, _ = x.shape
        y = copy.deepcopy(block.dense(x))
        y[nd.arange(rows), steps - 1] *= 2
        ends = y[:, [0, steps - 1], 1] / nd.array([[steps, max(y.shape)]])
        return y[:, : min(steps, 9, 5)], ends, nn.MaxPool1D(steps)(y.swapaxes(1, 2))

    assert_follows(Plain(forward), SEQUENCE, tmp_path, batch=6, seq=3)


def test_results_whose_sizes_depend_on_values_are_proved(tmp_path):
    def forward(block, x):
        y = block.dense(x)
        return mx.np.unique(y.argmax(2)), mx.npx.nonzero(y > 0), mx.np.delete(y, 0, axis=1)

    with mx.np_shape(True), mx.util.np_array(True):
        assert_follows(Plain(forward), SEQUENCE, tmp_path, batch=4, seq=3)


@pytest.mark.filterwarnings("ignore:ndarray.as_in_context")
@pytest.mark.parametrize("numpy", [False, True])
def test_any_key_reads_and_writes_what_mxnet_does(numpy, tmp_path):
    make, rng = mx.np.array if numpy else nd.array, np.random.default_rng(0)
    choices = [rng.integers(8, size=rng.integers(1, 5)) for _ in range(25)]

    def entries(n):
        """None is negative, since MXNet would then write outside the array."""
        arrays = make([1, 0], dtype="int32"), make([[0], [1]], dtype="int32")
        return 0, n - 1, slice(None), slice(None), slice(1, n), [n - 1, 0], *arrays

    def forward(_, x):
        results = []
        for chosen in choices:
            key = tuple(entries(n)[choice] for n, choice in zip(x.shape, chosen, strict=False))
            changed = x.copy()
            changed[key] = -x[key]
            results += [x[key], changed]
        return results

    with mx.np_shape(numpy), mx.util.np_array(numpy):
        block, arrays = Plain(forward), {"x": np.arange(120, dtype="f4").reshape(2, 3, 4, 5)}
        bundle = mx2onnx.convert(block, tmp_path, inputs=["x[2,3,4,5]"])
        for got, want in zip(mx2onnx.Session(bundle).run(arrays), live(block, arrays), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_two_copies_of_one_tensor_are_written_apart(tmp_path):
    def forward(block, x):
        y = block.dense(x)
        one, other = y.copy(), y.copy()
        one[[0], [1]], other[[0], [0]] = 1, 2
        return one * other + y

    assert_follows(Plain(forward), SEQUENCE, tmp_path, batch=2, seq=3)
    assert mx2onnx.verify(tmp_path, inputs=arrays_for(SEQUENCE, batch=3, seq=4)).passed


def test_examples_show_which_sizes_are_free_and_which_are_equal(tmp_path):
    def forward(block, x, mask):
        return (block.dense(x) * mask.reshape((*x.shape[:2], 1))).sum(1) / x.shape[1]

    inputs = {"x": np.ones((1, 3, 3), "f4"), "mask": np.ones((1, 3), "f4")}
    piece = verified(Plain(forward), tmp_path, inputs=inputs)
    assert listed(piece.inputs) == "x:float32[batch,size1,3] mask:float32[batch,size1]"


def test_arguments_may_be_nested_and_index_each_other(tmp_path):
    def forward(block, batch):
        y, (lengths,) = block.dense(batch["steps"]), batch["lengths"]
        y[:, :, [0, 2]] = 0
        return {"last": y[nd.arange(len(y)), lengths - 1] / nd.array([y.shape[1]])}

    steps, lengths = arrays_for([*SEQUENCE, "n[batch]"], batch=2, seq=5).values()
    piece = verified(Plain(forward), tmp_path, inputs=[{"steps": steps, "lengths": [lengths]}])
    assert listed(piece.inputs) == "data0:float32[batch,size1,3] data1:float32[batch]"


def by_range(block, x):
    total = nd.zeros((x.shape[0], 4))
    for step in range(x.shape[1]):
        total = nd.tanh(total + block.dense(x[:, step]))
    return total


def by_rows(block, x):
    return nd.add_n(*[block.dense(step) for step in x.swapaxes(0, 1)])


def by_numpy(block, x):
    return x * nd.array(np.arange(x.shape[1])).reshape((1, -1, 1))


def by_branch(block, x):
    return x if x.shape[1] % 2 else -x


@pytest.mark.parametrize(
    ("forward", "code"),
    [(by_range, "for step"), (by_rows, "return"), (by_numpy, "return"), (by_branch, "return")],
)
def test_python_fixes_a_size_and_the_line_is_named(forward, code, tmp_path):
    with pytest.warns(Mx2onnxWarning, match=f"seq cannot be free: {line_of(forward, code)}"):
        bundle = mx2onnx.convert(Plain(forward), tmp_path, inputs=SEQUENCE)
    assert listed(mx2onnx.Bundle.open(bundle).piece().inputs) == "x:float32[batch,7,3]"


def test_the_graph_fails_where_python_would_take_another_branch(tmp_path):
    def forward(block, x):
        return x.mean((0, 1)) * (1 if x.shape[1] < 100 else -1)

    block, inputs = Plain(forward), ["x[batch,seq,5]"]
    with pytest.warns(Mx2onnxWarning, match=f"Only some sizes will run: {line_of(forward, '<')}"):
        verified(block, tmp_path / "out", inputs=inputs)
    mx2onnx.export(tmp_path / "out", tmp_path / "old.onnx", opset=11)
    mx2onnx.optimize(tmp_path / "out")
    short, long = (arrays_for(inputs, batch=1, seq=size) for size in (99, 100))
    exported = functools.partial(onnxruntime.InferenceSession(tmp_path / "old.onnx").run, None)
    for run in (mx2onnx.Session(tmp_path / "out").run, exported):
        np.testing.assert_allclose(run(short), live(block, short), atol=1e-4)
        with pytest.raises(Exception, match="needs other sizes"):
            run(long)


def swallowed(block, x):
    try:
        return x * x.max().asscalar()
    except Exception:
        return x


def with_state(block, x):
    block.total = getattr(block, "total", 0) + x.mean()
    return block.total


def caching_an_input(block, x):
    if not hasattr(block, "norm"):
        block.norm = x.abs().sum() + 1
    return x / block.norm


def caching_in_a_dict(block, x):
    return x / block.cache.layers[0].setdefault("norm", x.abs().sum() + 1)


def with_state_in_place(block, x):
    block.cache.total[:] += x.mean()
    return x + block.cache.total


def counting_calls(block, x):
    block.calls = getattr(block, "calls", 0) + 1
    return x * block.calls


def counting(block, x):
    return x * np.ones(len(nd.contrib.boolean_mask(x, x[:, 0, 0] > 0))).sum()


def writing_a_weight(block, x):
    block.dense.bias.data()[:] += 1
    return block.dense(x)


@pytest.mark.parametrize(
    ("forward", "code", "reason"),
    [
        (lambda _, x: x if x.max() > 1e6 else -x, "if", "reads an array's values"),
        (lambda _, x: nd.array(np.tanh(x.asnumpy())), "tanh", "reads an array's values"),
        (lambda _, x: x if random.random() < 2 else -x, "if", "draws a random number"),
        (lambda _, x: x + np.random.default_rng(0).random(), "rng", "draws a random number"),
        (swallowed, "asscalar", "reads an array's values"),
        (with_state, "getattr", "did something else when it was called again"),
        (caching_an_input, "return", "If it caches what it computed from an input"),
        (caching_in_a_dict, "return", "If it caches what it computed from an input"),
        (with_state_in_place, "+=", "did something else when it was called again"),
        (counting_calls, "return", "did something else when it was called again"),
        (counting, "boolean_mask", "did something else when it was called again"),
        (writing_a_weight, "+=", "writes to the parameter dense.bias"),
    ],
)
@pytest.mark.parametrize("inputs", [SEQUENCE, [np.ones((2, 5, 3), "f4")]])
def test_a_decision_is_refused_with_its_line(forward, code, reason, inputs, tmp_path):
    block = Plain(forward, cache=SimpleNamespace(layers=[{}], total=nd.zeros(1)))
    attributes = set(vars(block))
    with pytest.raises(InputError, match=f"{line_of(forward, code)}.*{reason}") as refusal:
        mx2onnx.convert(block, tmp_path / "out", inputs=inputs)
    assert not refusal.value.remedies and not any(tmp_path.iterdir())
    assert (set(vars(block)), block.cache.layers) == (attributes, [{}])
    assert block.cache.total.asscalar() == block.dense.bias.data().sum().asscalar() == 0
    assert math.sqrt is sqrt and "len" not in globals() and type(nd.ones(2).shape[0]) is int


def test_a_table_that_grows_fixes_its_own_size_alone(tmp_path):
    def forward(block, x):
        if len(getattr(block, "table", ())) < x.shape[1]:
            block.table = nd.arange(x.shape[1]).reshape((-1, 1))
        return x + block.table[: x.shape[1]]

    with pytest.warns(Mx2onnxWarning, match="seq cannot be free"):
        piece = verified(Plain(forward), tmp_path, inputs=SEQUENCE)
    assert listed(piece.inputs) == "x:float32[batch,7,3]"


@pytest.mark.parametrize("inputs", [SEQUENCE, [np.ones((2, 5, 3), "f4")]])
def test_a_table_of_the_first_call_is_a_constant(tmp_path, inputs):
    def forward(block, x):
        if not hasattr(block, "table"):
            block.length = max(x.shape[2], 64)
            block.table = nd.array(np.random.RandomState(0).normal(size=64))
        return x * block.table[:3] + block.length

    verified(Plain(forward), tmp_path, inputs=inputs)


@pytest.mark.parametrize("text", [str, "{}".format])
def test_a_size_that_becomes_a_key_is_fixed(tmp_path, text):
    block = Plain(lambda _, x: x * {"70": 2}.get(text(x.shape[1]), repr(x.shape).count("(")))
    with pytest.warns(Mx2onnxWarning, match="seq cannot be free"):
        piece = verified(block, tmp_path, inputs=SEQUENCE)
    assert listed(piece.inputs) == "x:float32[batch,7,3]"


def test_one_row_is_tried_whatever_its_size_is_called(tmp_path):
    def forward(block, x):
        y = block.dense(x)
        first = y[:, 0]  # With one row, and only then, this is a view.
        first *= 2
        return y.sum(1) + first

    bundle = mx2onnx.convert(Plain(forward), tmp_path, inputs=["x[n,seq,3]"])
    assert mx2onnx.verify(bundle).verdict == "failed"


def test_tracing_keeps_no_random_draw_either(tmp_path):
    block = nn.HybridLambda(lambda _, x: x * random.random())
    with pytest.raises(InputError, match="draws a random number"):
        mx2onnx.convert(block, tmp_path / "out")


def test_the_cut_that_is_offered_gives_what_python_was_about_to_read(tmp_path):
    block = Plain(lambda block, x: np.argsort(block.dense(x).softmax().asnumpy()))
    with pytest.raises(InputError, match="convert what comes before") as refusal:
        mx2onnx.convert(block, tmp_path, inputs=SEQUENCE)
    verified(block, tmp_path, inputs=SEQUENCE, cut_at=refusal.value.remedies[0].value)
    arrays = arrays_for(SEQUENCE, batch=1, seq=2)
    expected = block.dense(nd.array(arrays["x"])).softmax().asnumpy()
    np.testing.assert_allclose(mx2onnx.Session(tmp_path).run(arrays)[0], expected, atol=1e-5)


def test_a_wrong_recording_fails_against_the_live_block(tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "_as_slice", lambda _: slice(0, 2))
    bundle = mx2onnx.convert(Plain(lambda _, x: x[1:3]), tmp_path, inputs=["x[4]"])
    assert mx2onnx.verify(bundle).verdict == "failed"


SCRIPT = """
from mxnet import npx
from mxnet.gluon import nn

npx.set_np()

class Mean(nn.Block):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, flatten=False)

    def forward(self, steps):
        return self.dense(steps).sum(1) / steps.shape[1]
"""


def test_from_a_script_to_every_later_command(cli, tmp_path):
    (script := tmp_path / "net.py").write_text(SCRIPT)
    weight = np.arange(12, dtype="f4").reshape(4, 3) / 10
    nd.save(
        str(tmp_path / "net.params"), {"dense.weight": nd.array(weight), "dense.bias": nd.ones(4)}
    )
    out = tmp_path / "out"
    command = ("convert", tmp_path / "net.params", "--block", f"{script}:Mean", "-o", out)
    assert "--input 'steps[DIMS]'" in cli(*command).err
    assert "PASSED" in cli(*command, "--input", "x[batch,seq,3]").out
    assert not mx.is_np_array() and not mx.is_np_shape()
    script.unlink()  # Nothing runs it again.
    arrays = arrays_for(SEQUENCE, batch=2, seq=20)
    assert mx2onnx.verify(out, replay=True).passed
    report = mx2onnx.verify(out, inputs=arrays)
    assert report.passed and "through the recording" in " ".join(report.notes)
    mx2onnx.optimize(out)
    expected = arrays["x"].mean(1) @ weight.T + 1
    np.testing.assert_allclose(mx2onnx.Session(out).run(arrays)[0], expected, rtol=1e-4)
    assert cli("grad", out, "-o", tmp_path / "grad").status == 0


def test_keys_of_sizes_and_constants_export_and_differentiate(tmp_path):
    def forward(block, x):
        y = block.dense(x)
        y[:, [0, x.shape[1] - 1]] = 1
        return y[0, nd.arange(x.shape[1])]

    block, arrays = Plain(forward), arrays_for(SEQUENCE, batch=2, seq=5)
    bundle = mx2onnx.convert(block, tmp_path / "out", inputs=SEQUENCE)
    assert mx2onnx.export(bundle, tmp_path / "one.onnx").passed
    mx2onnx.build_gradient(bundle, tmp_path / "grad", train=["dense.bias"])
    gradient = onnxruntime.InferenceSession(tmp_path / "grad/gradient.onnx")
    _, of_bias = gradient.run(None, arrays | {"result_output_grad": np.ones((5, 4), "f4")})
    assert of_bias.tolist() == [3] * 4  # The first and the last step were overwritten.


def test_a_stored_recording_still_verifies(tmp_path):
    stored = Path(__file__).parents[2] / "data" / "recording-1"
    report = mx2onnx.verify(shutil.copytree(stored, tmp_path / "out"))
    assert report.passed and not report.replayed

"""Rows are split only along an axis that was shown to be independent."""

import numpy as np
import onnxruntime
import pytest

import mx2onnx
from mx2onnx import InputError, Session
from mx2onnx.bundle import Bundle, Piece, RowAxes, TensorSpec
from mx2onnx.runtime import data as reading
from mx2onnx.runtime.independence import find_row_axes

RNG = np.random.default_rng(0)


def lstm(mx):
    layer = mx.gluon.rnn.LSTM(4, input_size=8)  # Time comes first.
    layer.initialize(mx.init.Normal(0.5))
    return layer


@pytest.fixture(params=["new", "released"])
def aged(request, as_released):
    return as_released if request.param == "released" else lambda bundle: bundle


def run(cli, bundle, arrays, *flags):
    np.savez(bundle.parent / "x.npz", **arrays)
    outcome = cli(
        "run", bundle, "--data", bundle.parent / "x.npz", *flags, "-o", bundle.parent / "y.npz"
    )
    assert outcome.status == 0, outcome.err
    return list(np.load(bundle.parent / "y.npz").values())


@pytest.mark.parametrize(
    ("dims", "shape", "axis"),
    [
        ("T,N,8", (7, 5, 8), 1),
        ("batch,N,8", (7, 5, 8), 1),
        ("7,3,8", (7, 5, 8), 1),
        ("seq,1,8", (7, 1, 8), None),
    ],
)
def test_a_time_first_lstm_is_never_cut_along_time(mx, cli, aged, tmp_path, dims, shape, axis):
    net, x = lstm(mx), RNG.normal(size=shape).astype("f4")
    bundle = mx2onnx.convert(net, tmp_path / "b", inputs=[f"data[{dims}]"])
    assert Bundle.open(bundle).piece().rows.inputs.get("data") == axis
    want = net(mx.nd.array(x)).asnumpy()
    np.testing.assert_allclose(
        run(cli, aged(bundle), {"data": x}, "--batch-size", 2)[0], want, atol=1e-4
    )
    session = Session(bundle)
    session.run_to_file(session.read({"data": x}), tmp_path / "z.npz")
    np.testing.assert_allclose(*np.load(tmp_path / "z.npz").values(), want, atol=1e-4)


def test_trials_sample_sequences_and_not_their_steps(mx, aged, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "TRIAL_NUMBERS", 100)
    bundle = aged(mx2onnx.convert(lstm(mx), tmp_path / "b", inputs=["data[batch,N,8]"]))
    rows = Session(bundle).read({"data": RNG.normal(size=(30, 40, 8))})
    assert [trial["data"].shape for trial in rows.trials()] == [(30, 2, 8)] * 8


def dilated(sym, x):
    steps = sym.expand_dims(sym.transpose(x), 0)
    layer = sym.Convolution(steps, kernel=(3,), dilate=(8,), pad=(8,), num_filter=3)
    return sym.transpose(sym.squeeze(layer, 0))


MIXING = {
    "softmax": lambda sym, x: sym.softmax(x, axis=0),
    "centred": lambda sym, x: sym.broadcast_sub(x, sym.mean(x, axis=0, keepdims=True)),
    "largest": lambda sym, x: sym.broadcast_div(x, sym.max(x, keepdims=True)),
    "reversed": lambda sym, x: sym.reverse(x, axis=0),
    "position": lambda sym, x: x + sym.contrib.arange_like(x),
    "total": lambda sym, x: sym.sum(x, axis=0),
    "pairs": lambda sym, x: sym.reshape(x, (-1, 2, 3)),
    "dilated": dilated,
}


@pytest.mark.parametrize("name", MIXING)
def test_rows_that_affect_each_other_run_whole(mx, cli, saved, aged, tmp_path, name):
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3)
    file = saved(MIXING[name](mx.sym, x), {"data": (20, 3)})
    bundle = aged(mx2onnx.convert(file, tmp_path / "b", inputs=["data[batch,3]"]))
    arrays = {"data": RNG.normal(size=(20, 3))}
    (got,), (want,) = run(cli, bundle, arrays, "--batch-size", 3), Session(bundle).run(arrays)
    np.testing.assert_array_equal(got, want, strict=True)


def test_a_masks_fill_does_not_hide_that_rows_affect_each_other():
    def run(feeds):
        x = feeds["data"]
        return [np.stack([x - x.mean(), 1e3 * x, np.full_like(x, -1e7)], axis=1)]

    def sample(axes, size, most):
        return {"data": np.float32([1, 2, 4])}

    piece = Piece(
        file="none",
        inputs=[TensorSpec(name="data", dtype="float32", shape=["batch"])],
        outputs=[TensorSpec(name="scores", dtype="float32", shape=["batch", 3])],
    )
    assert find_row_axes(piece, run, sample) == RowAxes()


def test_few_rows_are_tried_where_each_gives_a_large_output(mx, aged, tmp_path, monkeypatch):
    counts, run_session = [], onnxruntime.InferenceSession.run

    def counting(session, names, feeds, *rest):
        counts.append(len(feeds["data"]))
        return run_session(session, names, feeds, *rest)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", counting)
    net = mx.gluon.nn.HybridLambda(lambda sym, x: sym.tile(x, (1, 2**19)))
    bundle = aged(mx2onnx.convert(net, tmp_path / "b", inputs=["data[batch,2]"]))
    rows = Session(bundle).read({"data": RNG.normal(size=(200, 2))})
    assert rows.split.axes.inputs == {"data": 0}
    assert max(counts) == 8  # 32 MiB of outputs.


def test_a_fixed_batch_is_padded_only_if_its_rows_are_independent(mx, cli, saved, aged, tmp_path):
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
    arrays = {"data": RNG.normal(size=(6, 3))}

    def convert(symbol, batch):
        file = saved(symbol, {"data": (4, 3)})
        return aged(
            mx2onnx.convert(file, tmp_path / str(batch), inputs=[f"data[{batch},3]"], force=True)
        )

    (want,) = Session(convert(x, "batch")).run(arrays)
    for batch in (1, 4):
        np.testing.assert_allclose(
            run(cli, convert(x, batch), arrays, "--batch-size", 2)[0], want, atol=1e-5
        )
    session = Session(convert(mx.sym.softmax(x, axis=0), 4))
    with pytest.raises(InputError, match=r"has the shape \[6, 3\]"):
        session.run_to_file(session.read(arrays), tmp_path / "z.npz")


def test_each_input_and_output_has_its_own_axis(mx, cli, saved, tmp_path):
    x, state, table = map(mx.sym.var, ("x", "state", "table"))
    total = mx.sym.dot(x, table) + mx.sym.sum(state, axis=0)
    shapes = {"x": (5, 3), "state": (2, 5, 4), "table": (3, 4)}
    file = saved(mx.sym.Group([total, mx.sym.transpose(total)]), shapes)
    bundle = mx2onnx.convert(file, tmp_path / "b", inputs=["x[n,3]", "state[2,n,4]", "table[3,4]"])
    rows = Bundle.open(bundle).piece().rows
    assert (rows.inputs, list(rows.outputs.values())) == ({"x": 0, "state": 1}, [0, 1])
    arrays = {name: RNG.normal(size=shape) for name, shape in shapes.items()}
    for got, want in zip(
        run(cli, bundle, arrays, "--batch-size", 2), Session(bundle).run(arrays), strict=True
    ):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_images_that_affect_each_other_run_together(mx, cli, saved, aged, photos, tmp_path):
    x = mx.sym.softmax(mx.sym.mean(mx.sym.var("data") / 255, axis=(2, 3)), axis=0)
    bundle = mx2onnx.convert(
        saved(x, {"data": (1, 3, 8, 8)}), tmp_path / "b", inputs=["data[n,3,8,8]"]
    )
    assert Bundle.open(bundle).piece().rows == RowAxes()
    outcome = cli(
        "run", aged(bundle), "--data", photos, "--batch-size", 4, "-o", tmp_path / "y.npz"
    )
    scores, files = np.load(tmp_path / "y.npz").values()
    assert "Ran all at once" in outcome.out and len(scores) == len(files) == 21
    np.testing.assert_allclose(scores.sum(0), 1, atol=1e-5)


def test_images_that_affect_each_other_are_not_padded(mx, saved, photos, tmp_path):
    x = mx.sym.softmax(mx.sym.mean(mx.sym.var("data") / 255, axis=(2, 3)), axis=0)
    file = saved(x, {"data": (4, 3, 8, 8)})
    session = Session(mx2onnx.convert(file, tmp_path / "b", inputs=["data[4,3,8,8]"]))
    for given in (photos, photos / "00.png"):
        with pytest.raises(InputError, match="Give it 4"):
            session.run_to_file(session.read(given), tmp_path / "y.npz")


def test_outputs_that_are_all_alike_show_nothing(mx, saved, tmp_path):
    """Noise never passes the threshold, so only real data show the mixing."""
    x = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2) - 1000)
    file = saved(mx.sym.reverse(x, axis=0), {"data": (4, 3)})
    bundle = mx2onnx.convert(file, tmp_path / "b", inputs=["data[batch,3]"])
    assert Bundle.open(bundle).piece().rows is None
    rows = Session(bundle).read({"data": RNG.normal(size=(9, 3)) * 1e5})
    assert [len(batch.inputs["data"]) for batch in rows.batches(2)] == [9]

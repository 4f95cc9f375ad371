"""Converting a live Gluon block."""

import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.ops.registry import REGISTRY, Operator
from mx2onnx.parity.bundle_comparison import BundleComparison
from tests.checkpoints import listed, seed_block, verified


@pytest.fixture
def cnn(mx):
    nn = mx.gluon.nn
    block = nn.HybridSequential()
    block.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Dropout(0.5), nn.GlobalAvgPool2D(), nn.Dense(2))
    return seed_block(block, mx.nd.ones((1, 3, 8, 8)))


def test_a_block_agrees_at_other_sizes_and_stays_verifiable(mx, cnn, tmp_path):
    piece = verified(cnn, tmp_path / "out", inputs=[mx.nd.ones((1, 3, 8, 8))])
    assert listed(piece.inputs) == "data:float32[batch,3,height,width]"
    assert not cnn._active, "the block was hybridized"
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    images = np.random.default_rng(0).random((3, 3, 9, 7), np.float32)
    (got,) = mx2onnx.Session(moved).run({"data": images})
    np.testing.assert_allclose(got, cnn(mx.nd.array(images)).asnumpy(), atol=1e-5)
    assert mx2onnx.verify(moved).passed


@pytest.mark.parametrize(
    ("inputs", "result"),
    [
        (np.ones((1, 3, 8, 8), "f4"), "data:float32[batch,3,height,width]"),
        ({"image": np.ones((1, 3, 8, 8), "f4")}, "image:float32[batch,3,height,width]"),
        (["image[n,3,8,8]"], "image:float32[n,3,8,8]"),
        ((), "data:float32[batch,3,height,width]"),
    ],
)
def test_ways_to_give_the_inputs(cnn, tmp_path, inputs, result):
    assert listed(verified(cnn, tmp_path / "out", inputs=inputs).inputs) == result


def test_nested_inputs_and_outputs_with_deferred_weights(mx, tmp_path):
    block = mx.gluon.rnn.LSTM(3, num_layers=2)
    block.initialize(mx.init.Uniform(1))
    examples = [mx.nd.ones((5, 2, 4)), block.begin_state(2)]
    piece = verified(block, tmp_path / "out", inputs=examples)
    states = "data1:float32[2,batch,3] data2:float32[2,batch,3]"
    assert listed(piece.inputs) == f"data0:float32[seq,batch,4] {states}"
    assert len(piece.outputs) == 3


def test_inputs_that_index_one_another_keep_equal_sizes(mx, tmp_path):
    def values_at_peaks(functions, scores, values):
        return functions.take(values.reshape(-1), scores.reshape(-1).argmax(0))

    examples = [np.ones((2, 5), "f4")] * 2
    bundle = mx2onnx.convert(
        mx.gluon.nn.HybridLambda(values_at_peaks), tmp_path / "out", inputs=examples
    )
    first, second = (
        sample.inputs for sample in BundleComparison(bundle).reference.samples("model")
    )
    assert (
        first["data0"].shape
        == first["data1"].shape
        != second["data0"].shape
        == second["data1"].shape
    )


def test_numpy_mode(mx, tmp_path):
    with mx.np_shape(True), mx.util.np_array(True):
        block = mx.gluon.nn.Dense(3, activation="tanh")
        block.initialize(mx.init.Uniform(1))
        bundle = mx2onnx.convert(block, tmp_path / "out", inputs=[mx.np.ones((2, 4))])
    assert mx2onnx.verify(bundle).passed


def test_a_size_that_must_be_fixed_takes_the_examples(mx, tmp_path, monkeypatch):
    def needs_width(g, data):
        return g.reshape(g.Abs(data), [-1, data.size(1)])

    monkeypatch.setitem(REGISTRY, "abs", Operator(needs_width))
    with pytest.warns(Mx2onnxWarning, match="Fixing size1 at 5, after abs node"):
        piece = verified(mx.gluon.nn.HybridLambda("abs"), tmp_path / "out", inputs=np.ones((2, 5)))
    assert listed(piece.inputs) == "data:float64[batch,5]"


# Each traces without an error, to a symbol that means something else.
UNLIKE_THEIR_SYMBOLS = {
    "row": lambda f, x: f.broadcast_sub(x, x[0:1]),
    "rank": lambda f, x: f.relu(x)[0],
    "broadcast": lambda f, x: x * f.sigmoid(f.mean(x, axis=1, keepdims=True)),
    "drawn": lambda f, x: (x + 0 * f.random.normal_like(x))[0],
    "branch": lambda f, x: x * 2 if f.__name__.endswith("ndarray") else x * 3,
}


@pytest.mark.parametrize("inputs", [["data[batch,width]"], [np.ones((2, 4), "f4")]])
@pytest.mark.parametrize("kind", UNLIKE_THEIR_SYMBOLS)
def test_a_block_that_is_not_hybridized_gives_what_it_does_on_arrays(mx, tmp_path, kind, inputs):
    block = mx.gluon.nn.HybridLambda(UNLIKE_THEIR_SYMBOLS[kind])
    with pytest.warns(Mx2onnxWarning, match="computes something else on arrays"):
        verified(block, tmp_path, inputs=inputs)
    x = np.random.default_rng(0).standard_normal((5, 3), np.float32)
    (got,) = mx2onnx.Session(tmp_path).run({"data": x})
    assert got == pytest.approx(block(mx.nd.array(x)).asnumpy(), abs=1e-5)


def test_a_block_unlike_its_symbol_needs_shapes_unless_it_is_hybridized(mx, tmp_path):
    block, x = mx.gluon.nn.HybridSequential(), np.float32([[1, 2], [3, 5]])
    block.add(
        mx.gluon.nn.Dense(3, in_units=2), mx.gluon.nn.HybridLambda(UNLIKE_THEIR_SYMBOLS["row"])
    )
    block.initialize()
    with pytest.raises(InputError, match=r"(?s)call `hybridize`.*\[DIMS\]"):
        mx2onnx.convert(block, tmp_path)
    block.hybridize()
    (got,) = mx2onnx.Session(mx2onnx.convert(block, tmp_path)).run({"data": x})
    np.testing.assert_array_equal(got, block(mx.nd.array(x)).asnumpy())


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
def test_a_hybrid_block_with_a_state_is_refused_and_left_as_it_was(mx, tmp_path):
    class Running(mx.gluon.HybridBlock):
        total = None

        def hybrid_forward(self, _, x):
            self.total = x * 1 if self.total is None else self.total + x
            return self.total

    with pytest.raises(InputError, match="keeps a state"):
        mx2onnx.convert(block := Running(), tmp_path, inputs=["x[batch,3]"])
    assert block.total is None


def last_before(f, x, lengths):
    return f.SequenceLast(x, f.floor(lengths / 2), use_sequence_length=True)


def reversed_beyond(f, x, lengths):
    return f.SequenceReverse(x, lengths + 2, use_sequence_length=True)


def looping(f, x, lengths):
    rows, _ = f.contrib.while_loop(
        lambda n: n < 2, lambda n: (x * 2, [n + 1]), [f.zeros((1,))], max_iterations=5
    )
    return f.broadcast_add(rows, f.sum(lengths))


def keeping_nothing(f, x, lengths):
    return f.contrib.boolean_mask(f.swapaxes(x, 0, 1), lengths > 3)


@pytest.mark.filterwarnings("error:.*computes something else")
@pytest.mark.parametrize("forward", [last_before, reversed_beyond, looping, keeping_nothing])
def test_a_block_like_its_symbol_keeps_it(mx, tmp_path, forward):
    examples = [np.ones((6, 2, 3), "f4"), np.float32([2, 4])]
    mx2onnx.convert(mx.gluon.nn.HybridLambda(forward), tmp_path, inputs=examples)
    assert not (tmp_path / "mxnet-outputs.npz").exists()


def test_a_weight_that_the_first_call_sets_is_set_once(mx, tmp_path):
    class Folding(mx.gluon.nn.Dense):
        folded = False

        def forward(self, x):
            if not self.folded:
                self.folded = True
                self.weight.set_data(self.weight.data() / 2)
            return super().forward(x)

    (block := Folding(1, in_units=1)).initialize(mx.init.One())
    verified(block, tmp_path, inputs=[x := np.float32([[4]])])
    assert mx2onnx.Session(tmp_path).run({"data": x})[0] == block(mx.nd.array(x)).asscalar() == 2


@pytest.mark.filterwarnings("ignore:ndarray.context")
@pytest.mark.parametrize("hybridized", [False, True])
def test_a_recurrent_layer_without_states_in_numpy_mode(mx, tmp_path, hybridized):
    with mx.np_shape(True), mx.util.np_array(True):
        (block := mx.gluon.rnn.LSTM(2)).initialize(mx.init.Uniform(1))
        block.hybridize(hybridized)
        piece = verified(block, tmp_path, inputs=[mx.np.ones((6, 3, 4))])
    assert listed(piece.inputs) == "data:float32[batch,size1,4]"


def test_a_graph_that_needs_positive_inputs_is_exported(mx, tmp_path):
    block = mx.gluon.nn.HybridLambda(lambda f, x: f.sum(f.log(x), axis=1))
    bundle = mx2onnx.convert(block, tmp_path / "out", inputs=["x[batch,40]"])
    mx2onnx.export(bundle, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").is_file()


def test_what_cannot_be_traced_is_explained(mx, cnn, tmp_path):
    by_shape = mx.gluon.nn.HybridLambda(lambda _, x: x.reshape((x.shape[0], -1)))
    for model, inputs, message in [
        (cnn, [np.ones((1, 5, 8, 8), "f4")], "does not run on the examples"),
        (cnn, [3], "must be an array, not int"),
        (by_shape, (), r"(?s)HybridLambda has no symbol.*inputs=\['x\[DIMS\]'\]"),
        (mx.gluon.nn.Dense(3), (), "weights must be loaded"),
        (mx.sym.var("data"), (), "use export_model"),
        (tmp_path, [np.ones(2)], "arrays are inputs for a live block"),
    ]:
        with pytest.raises(InputError, match=message):
            mx2onnx.convert(model, tmp_path / "out", inputs=inputs)
    assert not any(tmp_path.iterdir())

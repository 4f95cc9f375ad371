import json

import numpy as np
import onnx
import pytest

import mx2onnx
from mx2onnx.cli import main
from mx2onnx.runtime.backend import open_graph
from tests.autodiff.graphs import parsed, run, whole_and_split

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape, "f4")


def network():
    """Two layers after a position table and a BatchNorm. One output needs no weight."""
    text = """(float[n,3] x, float[n] other) => (float[n,2] y, float[n] side, int64[n] best) {
        placed = Add(x, position_weight)
        normal = BatchNormalization(placed, gamma, beta, m, v)
        first = MatMul(normal, w1)
        hidden = Tanh(first)
        second = MatMul(hidden, w2)
        y = Mul(second, half)
        side = Exp(other)
        best = ArgMax<axis = 1, keepdims = 0>(y)
    }"""
    vectors = {name: noise(3) ** 2 for name in ("position_weight", "gamma", "beta", "m", "v")}
    return parsed(text, **vectors, w1=noise(3, 400), w2=noise(400, 2), half=np.float32(0.5))


def names(specs):
    return [spec.name for spec in specs]


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_split_lists_what_passes_between_the_graphs(tmp_path):
    split = mx2onnx.build_gradient(network(), tmp_path)
    assert names(split.user_inputs) == ["x", "other"]
    assert names(split.user_outputs) == ["y", "side", "best"]
    assert names(split.trained_weights) == ["gamma", "beta", "w1", "w2"]
    assert names(split.output_gradients) == ["y_grad", "side_grad"]
    assert list(map(str, split.backward_output_gradients)) == ["y_grad:float32[n,2]"]
    assert list(map(str, split.intermediates)) == [
        "placed:float32[n,3]",
        "normal:float32[n,3]",
        "hidden:float32[n,400]",
    ]
    assert (names(split.backward_inputs), names(split.backward_weights)) == (
        [],
        ["m", "v", "w1", "w2", "half"],
    )
    assert str(split.gradients[2]) == "w1_grad:float32[3,400]"
    assert json.loads((tmp_path / "split.json").read_text()) == split.model_dump()


def test_nothing_is_computed_for_frozen_weights(tmp_path):
    split = mx2onnx.build_gradient(network(), tmp_path, train=["w2"])
    assert names(split.intermediates) == ["hidden"]
    assert operators(tmp_path / "backward.onnx") == ["Mul", "Gemm", "Identity"]


@pytest.mark.parametrize(
    ("globs", "trained"),
    [
        (["*"], ["gamma", "beta", "w1", "w2"]),
        (["w?", "*position*"], ["position_weight", "w1", "w2"]),
        ("half", ["half"]),
    ],
)
def test_a_glob_takes_fixed_weights_only_if_it_matches_nothing_else(tmp_path, globs, trained):
    assert (
        names(mx2onnx.build_gradient(network(), tmp_path, train=globs).trained_weights) == trained
    )


def test_a_weight_can_be_fed_in_place_of_its_stored_value(tmp_path):
    model = parsed("(float[n] x) => (float[n] y) { y = Mul(x, w) }", w=np.ones(1, "f4"))
    mx2onnx.build_gradient(model, tmp_path, input_grads=["x"])
    session = open_graph(tmp_path / "gradient.onnx")
    feeds = {"x": np.array([1, 2], "f4"), "y_grad": np.ones(2, "f4"), "w": np.array([5], "f4")}
    assert [a.tolist() for a in session.run(None, feeds)] == [[5, 10], [3], [5, 5]]


def test_external_weights_give_the_same_gradients_in_a_folder_that_moves(tmp_path):
    model = network()
    mx2onnx.build_gradient(model, tmp_path / "embedded")
    (tmp_path / "source").mkdir()
    onnx.save(model, tmp_path / "source/m.onnx", save_as_external_data=True, location="m.data")
    mx2onnx.build_gradient(tmp_path / "source/m.onnx", tmp_path / "external")
    (tmp_path / "source/m.data").unlink()
    moved = (tmp_path / "external").rename(tmp_path / "moved")
    arrays = {"x": noise(5, 3), "other": noise(5), "y_grad": noise(5, 2), "side_grad": noise(5)}
    expected = run(tmp_path / "embedded/gradient.onnx", arrays)
    for result in whole_and_split(moved, arrays):
        np.testing.assert_allclose(result["w1_grad"], expected["w1_grad"], rtol=1e-5, atol=1e-7)
    with pytest.raises(mx2onnx.InputError, match=r"cannot read the weight w1 .* from m\.data"):
        mx2onnx.build_gradient(tmp_path / "source/m.onnx", tmp_path / "again")


def test_every_missing_rule_is_named_at_once_unless_it_is_frozen(tmp_path):
    text = """(float[n,2,2] x) => (float[n] y) {
        a = Mul(x, early)
        b = Celu(a)
        c = Celu(b)
        d = LpNormalization(c)
        e = Det(d)
        y = Mul(e, late)
    }"""
    model = parsed(text, early=noise(2), late=noise(1))
    with pytest.raises(mx2onnx.InputError, match=r"(?s)3 operators.*Celu +\(2 nodes.*Det.*LpNorm"):
        mx2onnx.build_gradient(model, tmp_path / "all")
    assert not (tmp_path / "all").exists()
    mx2onnx.build_gradient(model, tmp_path / "late", train=["late"])


def test_control_flow_runs_forward_and_is_refused_backward(tmp_path):
    text = """(float[n] x, bool flag) => (float[n] y) {
        a = Mul(x, early)
        b = If(flag) <
            then_branch = yes () => (float[n] t) { t = Neg(a) },
            else_branch = no () => (float[n] e) { e = Abs(a) }>
        y = Mul(b, late)
    }"""
    model = parsed(text, early=np.full(1, 2, "f4"), late=noise(1))
    with pytest.raises(mx2onnx.InputError, match="If"):
        mx2onnx.build_gradient(model, tmp_path)
    mx2onnx.build_gradient(model, tmp_path, train=["late"])
    arrays = {"x": np.array([1, 2], "f4"), "flag": np.array(True), "y_grad": np.ones(2, "f4")}
    assert [result["late_grad"] for result in whole_and_split(tmp_path, arrays)] == [-6, -6]


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (18, "y = ReduceSum(x, axes)", "ReduceSum: its axes are computed"),
        (18, 'y = Conv<auto_pad = "SAME_UPPER", strides = [2]>(x, k)', "a stride and a free size"),
        (18, "y = ConvTranspose<output_shape = [4]>(x, k)", "output_shape"),
        (18, "y, m, v = BatchNormalization<training_mode = 1>(x, s, s, s, s)", "training_mode=1"),
        (18, "z, y = LayerNormalization(x, s)", "only its first output"),
        (10, "f = Constant<value = float[3] {1, 1, 0.5}>() y = Resize(x, f)", "opset 10"),
    ],
)
def test_a_form_without_an_exact_rule_is_refused(tmp_path, opset, body, message):
    text = f"(float[1,1,n] x, int64[1] axes) => (float[a,b,c] y) {{ {body} }}"
    model = parsed(text, opset, k=noise(1, 1, 2), s=noise(1))
    with pytest.raises(mx2onnx.InputError, match=message):
        mx2onnx.build_gradient(model, tmp_path, input_grads=["x"])


def test_active_dropout_passes_its_own_mask_back(tmp_path):
    text = "(float[n] x, float r, bool on) => (float[n] y) { y = Dropout(x, r, on) }"
    mx2onnx.build_gradient(parsed(text), tmp_path, input_grads=["x"])
    ones = np.ones(100, "f4")
    for on in (True, False):
        arrays = {"x": ones, "y_grad": ones, "r": np.array(0.5, "f4"), "on": np.array(on)}
        for result in whole_and_split(tmp_path, arrays):
            assert set(result["x_grad"]) == ({0, 2} if on else {1})
            assert (result["x_grad"] == result["y"]).all()


def test_a_gradient_graph_can_be_differentiated_again(tmp_path):
    text = "(float[n] x) => (float[n] y) { x_grad = Mul(x, x) y = Mul(x_grad, x) }"
    mx2onnx.build_gradient(parsed(text), tmp_path / "first", input_grads=["x"])
    first = onnx.load(tmp_path / "first/gradient.onnx")
    for item in (*first.graph.input, *first.graph.output):
        item.name = item.name.replace("_grad", "1")
    for node in first.graph.node:
        for ends in (node.input, node.output):
            ends[:] = [{"x_grad": "x1", "y_grad": "y1"}.get(name, name) for name in ends]
    mx2onnx.build_gradient(first, tmp_path / "second", input_grads=["x"])
    one = np.ones(1, "f4")
    arrays = {"x": 2 * one, "y1": one, "y_grad": 0 * one, "x1_grad": one}
    assert run(tmp_path / "second/gradient.onnx", arrays)["x_grad"] == 12


def test_blocked_and_scaled_gradients_are_mxnets(tmp_path, mx):
    data = mx.sym.var("data")
    symbol = mx.sym.BlockGrad(data) * data + mx.sym.contrib.gradientmultiplier(data, scalar=-3)
    symbol.save(str(tmp_path / "m-symbol.json"))
    mx.nd.save(str(tmp_path / "m-0000.params"), {})
    bundle = mx2onnx.convert(tmp_path / "m", tmp_path / "m-onnx", inputs=["data:float32[n]"])
    split = mx2onnx.build_gradient(bundle, tmp_path / "grad", input_grads=["data"])
    arrays = {"data": np.array([5], "f4"), split.output_gradients[0].name: np.ones(1, "f4")}
    assert run(tmp_path / "grad/gradient.onnx", arrays)["data_grad"] == 5 - 3


def test_what_mxnet_never_updates_is_not_trained(tmp_path, mx):
    class Block(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__(prefix="")
            self.table = self.params.get_constant("table", np.ones(3))
            self.held = self.params.get("held", shape=3, lr_mult=0)
            self.free = self.params.get("free", shape=3, init="ones")

        def hybrid_forward(self, F, x, table, held, free):
            return x * table * held * free

    (block := Block()).initialize()
    bundle = mx2onnx.convert(block, tmp_path / "bundle", inputs=["data:float32[3]"])
    assert names(mx2onnx.build_gradient(bundle, tmp_path / "grad").trained_weights) == ["free"]


def grad(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["grad", *map(str, arguments)])
    printed = capsys.readouterr()
    return stopped.value.code, printed.out + printed.err


def test_command_prints_the_table_and_replaces_only_its_own_folder(tmp_path, capsys):
    onnx.save(network(), model := tmp_path / "m.onnx")
    for _ in range(2):
        code, text = grad(capsys, model, "-o", tmp_path / "g", "--train", "w*", "--input-grad", "x")
        assert code == 0
    assert ["gradients", "x_grad", "float32", "[n,3]"] in map(str.split, text.splitlines())
    code, text = grad(capsys, model, "-o", tmp_path)
    assert (code, model.exists()) == (2, True)
    assert f"the folder that holds {model}" in text


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, ["--train", "nothing*"], "matches none of the weights"),
        (None, ["--input-grad", "z"], "no input z. Its inputs are: x, other"),
        (b"plain text", [], "is not an ONNX file"),
        (b"", [], "holds no ONNX graph"),
    ],
)
def test_bad_input_is_explained(tmp_path, capsys, content, flags, message):
    model = tmp_path / "m.onnx"
    model.write_bytes(network().SerializeToString() if content is None else content)
    code, text = grad(capsys, model, "-o", tmp_path / "g", *flags)
    assert code == 2
    assert message in text

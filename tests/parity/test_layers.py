import json

import numpy as np
import pytest
from onnx import helper, numpy_helper

import mx2onnx
from mx2onnx.bundle import Bundle
from mx2onnx.parity.bundle_comparison import BundleComparison
from tests.families.berts import small_bert_bundle
from tests.faults import dropped_bias, edited, epsilon, swapped


@pytest.fixture
def net(mx):
    """Two nodes are called `dense`, and `same` translates to no node."""

    def dense(x, number):
        weight, bias = mx.sym.var(f"w{number}"), mx.sym.var(f"{number}.bias")
        return mx.sym.FullyConnected(x, weight, bias, num_hidden=4, name="dense")

    first = mx.sym.Cast(dense(mx.sym.var("data"), 1), dtype="float32", name="same")
    second = dense(mx.sym.LayerNorm(first, eps=1e-3, name="norm"), 2)
    return mx.sym.tanh(mx.sym.elemwise_sub(second, first, name="minus"), name="squash")


def layers_after(bundle, fault=lambda graph: None):
    with edited(bundle / "model.onnx", fault):
        return mx2onnx.verify(bundle, layers=True).pieces[0].layers


def node_of(graph, op_type, position=0):
    return [node for node in graph.node if node.op_type == op_type][position]


def reversed_subtraction(graph):
    node_of(graph, "Sub").input.reverse()


def skipped_norm(graph):
    node_of(graph, "Gemm", 1).input[0] = node_of(graph, "Gemm").output[0]


def nudged_weight(graph):
    tensor = next(tensor for tensor in graph.initializer if tensor.name == "w2")
    array = numpy_helper.to_array(tensor).copy()
    array[2, 1] = np.nextafter(array[2, 1], np.float32(9))
    tensor.CopyFrom(numpy_helper.from_array(array, "w2"))


def softsign(graph):
    node_of(graph, "Tanh").op_type = "Softsign"


@pytest.mark.parametrize("opset", [18, 21])
def test_every_node_of_a_sound_graph_agrees(convert, net, opset):
    found = layers_after(convert(net, opset=opset))
    names = ["dense", "same", "norm", "dense", "minus", "squash"]
    assert [layer.name for layer in found.layers] == names
    assert [bool(layer.onnx_nodes) for layer in found.layers] == [n != "same" for n in names]
    assert found.culprit is None
    assert 0 < max(layer.chained.share for layer in found.layers) < 0.1


@pytest.mark.parametrize(
    ("fault", "depth", "cause", "detail"),
    [
        (epsilon(0.1), 2, "translation", "its output is"),
        (softsign, 5, "translation", "its output is"),
        (reversed_subtraction, 4, "wiring", "in each other's place"),
        (skipped_norm, 3, "wiring", "where MXNet's node reads norm, w2, 2.bias"),
        (dropped_bias, 3, "wiring", "it reads no_bias"),
        (nudged_weight, 3, "weight", "the weight w2 is"),
    ],
)
def test_the_node_at_fault_is_named_with_the_cause(convert, net, fault, depth, cause, detail):
    found = layers_after(convert(net), fault)
    assert found.faults == [found.layers[depth]] == [found.culprit]
    assert found.cause == cause
    assert detail in found.culprit.detail


def test_every_node_at_fault_is_listed(convert, net):
    found = layers_after(convert(net), swapped("w1", "w2"))
    assert found.faults == [found.layers[0], found.layers[3]]
    assert ("also at fault", "dense") in found.facts()


def test_a_wrong_weight_fails_though_no_output_shows_it(convert, net):
    with edited((bundle := convert(net)) / "model.onnx", nudged_weight):
        (piece,) = mx2onnx.verify(bundle).pieces
    assert (piece.verdict, piece.failed_cases) == ("MISMATCH", [])
    assert "w2" in piece.problems[0]


def test_rounding_is_told_from_a_fault(convert, mx):
    """The map doubles an error or more at each step, whichever runtime rounds."""
    x = mx.sym.var("data")
    for _ in range(25):
        x = mx.sym.sin(mx.sym.tanh(x) * 9)
    (piece,) = mx2onnx.verify(convert(x, (8, 8)), layers=True).pieces
    found = piece.layers
    assert piece.verdict == "ok" and "differs in" in piece.rounding[0]
    assert (found.cause, found.faults) == ("rounding", [])
    assert found.culprit.chained.share > 1 > found.culprit.alone.share
    assert found.layers.index(found.culprit) > 3


def test_constants_split_outputs_and_random_nodes(convert, mx):
    data = mx.sym.var("data")
    left, right = mx.sym.split(data, 2, name="halves")
    noisy = mx.sym.tanh(mx.sym.random.uniform_like(left, name="noise") + right, name="squash")
    zeros = mx.sym.zeros_like(mx.sym.exp(data, name="unread"))
    bundle = convert(mx.sym.Group([noisy, zeros, data]))
    found = layers_after(bundle)
    assert (found.random, found.unneeded, found.culprit) == (["noise"], ["unread"], None)
    assert layers_after(bundle, softsign).culprit.name == "squash"


def test_an_output_that_is_wired_to_another_tensor(convert, net):
    def stop_early(graph):
        graph.node.append(helper.make_node("Identity", node_of(graph, "Sub").output, ["early"]))
        graph.output[0].name = "early"
        manifest = bundle / "manifest.json"
        manifest.write_text(manifest.read_text().replace("squash_output", "early"))

    bundle = convert(net)
    with edited(bundle / "model.onnx", stop_early):
        found = BundleComparison(bundle).piece("model", layers=True).layers
    assert (found.culprit.op, found.cause) == ("graph output", "wiring")


def test_a_cut_graph_has_only_its_own_layers(convert, net):
    found = layers_after(convert(net, cut_at=["norm"]), epsilon(0.1))
    assert [layer.fault for layer in found.layers] == [None, None, "translation"]


def test_terminal_and_json_name_the_node(cli, convert, net, tmp_path):
    with edited((bundle := convert(net)) / "model.onnx", epsilon(0.1)):
        outcome = cli("verify", bundle, "--layers", "--json", tmp_path / "report.json")
    assert outcome.status == 1
    for words in ("first to diverge is norm", "eps=0.001", "norm/LayerNormalization_"):
        assert words in outcome.out
    layers = json.loads((tmp_path / "report.json").read_text())["pieces"][0]["layers"]
    assert (layers["cause"], layers["first_divergence"]["operator"]) == ("translation", "LayerNorm")
    assert len(layers["nodes"]) == 6


def test_a_graph_without_a_symbol_has_no_layers(demo_bundle):
    found = BundleComparison(demo_bundle).piece("translator_encoder", layers=True).layers
    assert "no layers to compare" in found.summary


def test_layers_that_cannot_be_compared_do_not_pass(cli, convert, net):
    path = (bundle := convert(net)) / "model.onnx"
    path.write_bytes(path.read_bytes().replace(b"mx2onnx.layers", b"something.else"))
    outcome = cli("verify", bundle, "--layers")
    assert outcome.status == 2
    assert "Convert the model again" in outcome.out
    assert "PASSED" not in outcome.out


def test_page_shows_the_fault_and_keeps_names_as_text(cli, convert, mx, tmp_path):
    name = '<script src="//x">\x9b2J\u202e'
    bundle = convert(mx.sym.exp(mx.sym.tanh(mx.sym.var("data"), name=name)))
    with edited(bundle / "model.onnx", softsign):
        outcome = cli("verify", bundle, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert outcome.status == 1
    assert "FAILED" in page
    assert "first to diverge is &lt;script src=&#34;//x&#34;&gt;\\x9b2J\\u202e" in page
    assert (page.count("<circle"), page.count('<circle class="fault"')) == (2, 1)
    assert "<script" not in page
    assert not {"\x9b", "\u202e"} & set(page + outcome.out)


def test_page_of_a_traced_family_has_assumptions_and_the_order_of_inputs(cli, tmp_path):
    bundle = small_bert_bundle(tmp_path)
    outcome = cli("verify", bundle, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    piece = Bundle.open(bundle).piece()
    assert (outcome.status, page.count("<svg")) == (0, 2)
    for words in ("PASSED", "heads: 4 (given)", ", ".join(piece.mxnet_order), piece.permutation):
        assert str(words) in page

    replayed = cli("verify", bundle, "--replay", "--layers")
    assert replayed.status == 2
    assert "takes live MXNet" in replayed.out

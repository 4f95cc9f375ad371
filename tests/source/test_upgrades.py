"""Nodes that other versions of MXNet, its plugins and MKLDNN's fusion wrote."""

import json

import pytest

import mx2onnx
from mx2onnx.errors import UnsupportedOperatorError
from mx2onnx.ops.translate import require_translatable, untranslatable
from mx2onnx.source.symbol import parse_symbol
from tests.ops.harness import (
    SIZES,
    Tensor,
    case,
    check,
    run_mxnet,
    sample,
    symbol_json,
    uniform,
    weight,
)


def parsed(row):
    return parse_symbol(json.loads(symbol_json(row.using(foreign=True))))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (case("MultiBoxPrior", "b,3,h,w"), case("_contrib_MultiBoxPrior", "b,3,h,w")),
        (
            case("SoftmaxActivation", "b,3,h,w", type="channel"),
            case("SoftmaxActivation", "b,3,h,w", mode="channel"),
        ),
        (
            case("Pooling", "b,3,h,w", kernel=(2, 2), output_size=None),
            case("Pooling", "b,3,h,w", kernel=(2, 2)),
        ),
        (
            case("Deconvolution", "b,3,h", "3,2,2", kernel=(2,), num_filter=2, target_shape=None),
            case("Deconvolution", "b,3,h", "3,2,2", kernel=(2,), num_filter=2),
        ),
        (
            case("WarpCTC", "b,s,6", "b,s", label_length=2, input_length=4),
            case("SoftmaxOutput", "b,s,6", "b,s", preserve_shape=True),
        ),
    ],
    ids=str,
)
def test_another_spelling_becomes_one_that_mxnet_runs(written, meant):
    node = parsed(written).heads[0].node
    assert (node.op, node.attrs) == (meant.op, {k: str(v) for k, v in meant.attrs.items()})
    arrays = [sample(meant, "float32", sizes) for sizes in SIZES]
    wanted = iter([run_mxnet(meant, each) for each in arrays])
    check(written.using(foreign=True, reference=lambda *_: next(wanted)))


def test_adaptive_pooling_of_mxnet_2_is_not_taken_for_plain():
    (problem,) = untranslatable(parsed(case("Pooling", "b,3,h,w", output_size=(2, 2))))
    assert "output_size" in problem


def convolved(mx, x, w):
    return mx.sym.Convolution(x, w, kernel=(1, 1), num_filter=3, no_bias=True)


def block(mx, x, y, w, gamma, beta, mean, var):
    normal = mx.sym.BatchNorm(convolved(mx, x, w), gamma, beta, mean, var, fix_gamma=False)
    return mx.sym.Activation(y + normal, "relu")


def attention(mx, x):
    scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(x, heads=2)
    return mx.sym.contrib.interleaved_matmul_selfatt_valatt(x, scores.softmax(), heads=2)


def dense(mx, x, w, bias):
    return mx.sym.FullyConnected(x, w, bias, num_hidden=4)


IMAGE, KERNEL, DENSE = "b,3,h,w", weight("3,3,1,1"), ["b,4", weight("4,4"), weight("4")]


@pytest.mark.parametrize(
    ("build", "inputs"),
    [
        (lambda mx, x, y, w: convolved(mx, x, w) + y, [IMAGE, IMAGE, KERNEL]),
        (lambda mx, x, w: x + convolved(mx, x, w), [IMAGE, KERNEL]),
        (lambda mx, x, w, v: convolved(mx, x, w) + convolved(mx, x, v), [IMAGE, KERNEL, KERNEL]),
        (block, [IMAGE, IMAGE, KERNEL, *[weight("3")] * 3, weight("3", uniform(0.5, 2))]),
        (lambda mx, *inputs: dense(mx, *inputs).clip(0, 2), DENSE),
        (lambda mx, y, *inputs: y + dense(mx, *inputs), ["b,4", *DENSE]),
        (attention, [Tensor("s,b,12", uniform(-1, 1))]),
    ],
)
def test_a_fused_symbol_computes_what_its_original_does(build, inputs):
    plain = case("fused", *inputs).using(build=build)
    fused = plain.using(
        build=lambda *variables: build(*variables).get_backend_symbol("MKLDNN"),
        reference=lambda *arrays: run_mxnet(plain, {f"x{i}": a for i, a in enumerate(arrays)}),
    )
    document = json.loads(symbol_json(fused))
    if not any(node["op"].startswith("_sg_mkldnn") for node in document["nodes"]):
        pytest.skip("this MXNet fuses nothing")
    (head,) = parse_symbol(document).heads
    assert head.node.name == document["nodes"][document["heads"][0][0]]["name"]
    check(fused)


def test_a_quantized_node_is_not_taken_for_its_float_subgraph(mx):
    fused = dense(mx, *map(mx.sym.var, "xwb")).get_backend_symbol("MKLDNN")
    document = json.loads(fused.tojson())
    document["nodes"][-1]["attrs"] = {"quantized": "True"}
    with pytest.raises(UnsupportedOperatorError, match="MXNet int8"):
        require_translatable(parse_symbol(document), "net")


def test_an_int8_model_is_refused_with_advice(shared, tmp_path):
    with pytest.raises(
        UnsupportedOperatorError, match=r"MXNet int8.*optimize\('BUNDLE', precision='int8'\)"
    ):
        mx2onnx.convert(shared / "as-saved/mkldnn-int8/model-symbol.json", tmp_path / "out")

import json

import numpy as np
import onnx_ir as ir
import pytest

from mx2onnx.errors import InputError
from mx2onnx.graph.builder import Builder
from mx2onnx.parity.compare import compare
from mx2onnx.source.symbol import parse_symbol
from tests.ops.cases.numpy_layers import einsum
from tests.ops.harness import (
    SIZES,
    Tensor,
    case,
    check,
    integers,
    outputs_of,
    run_mxnet,
    run_onnx,
    translate,
)


def sequential(mx, *layers):
    block = mx.gluon.nn.HybridSequential()
    block.add(*layers)
    return block


def image_classifier(mx):
    nn = mx.gluon.nn
    layers = nn.Conv2D(4, 3, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(), nn.PReLU()
    rest = nn.Conv2DTranspose(3, 2), nn.GlobalAvgPool2D(), nn.Flatten(), nn.Dense(5), nn.Swish()
    return sequential(mx, *layers, *rest)


def text_classifier(mx):
    nn = mx.gluon.nn
    layers = nn.Embedding(9, 4), nn.LayerNorm(), nn.Dropout(0.5), nn.Dense(6, flatten=False)
    return sequential(mx, *layers, nn.GELU(), nn.HybridLambda(lambda F, x: x.max(1) - x[:, -1]))


def self_attention(mx):
    def attend(F, x):
        q, k, v = F.np.split(F.npx.reshape(x, (-2, -2, 2, -1)).transpose(0, 2, 1, 3), 3, axis=-1)
        scores = F.np.einsum("bnic,bnjc->bnij", q, k) / 2
        causal = F.np.tril(F.np.ones_like(scores)) > 0
        mixed = F.np.matmul(F.npx.softmax(F.np.where(causal, scores, -1e18)), v)
        joined = F.npx.reshape(F.np.swapaxes(mixed, 1, 2), (-2, -2, -5))
        centred = joined - joined.mean(axis=-1, keepdims=True)
        return F.np.clip(centred / F.np.sqrt(joined.var(axis=-1, keepdims=True) + 1e-5), None, 1)

    nn = mx.gluon.nn
    return sequential(mx, nn.Dense(24, flatten=False), nn.HybridLambda(attend))


def recurrent(mx):
    class Tagger(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.gru = mx.gluon.rnn.GRU(3, bidirectional=True, layout="NTC", input_size=3)

        def hybrid_forward(self, F, x):
            return self.gru(x, [F.np.stack([x.mean(axis=1), x[:, 0] ** 2])])[0]

    return Tagger()


@pytest.mark.parametrize(
    ("make", "data"),
    [
        (image_classifier, Tensor("b,3,h,w")),
        (text_classifier, Tensor("b,s", integers(0, 8))),
        (self_attention, Tensor("b,s,5")),
        (recurrent, Tensor("b,s,3")),
    ],
    ids=lambda item: getattr(item, "__name__", ""),
)
def test_an_exported_gluon_block_agrees_with_mxnet(mx, tmp_path, make, data):
    rng = np.random.default_rng(0)
    arrays = [data.sample(rng, sizes, "float32") for sizes in SIZES]
    with mx.np_shape(), mx.util.np_array():
        block = make(mx)
        block.initialize()
        block.hybridize()
        block(mx.np.array(arrays[0]))
        weights = {}
        for name, parameter in block.collect_params().items():
            low = 0.5 if name.endswith("var") else -1
            weights[name] = rng.uniform(low, 1, parameter.shape).astype("f4")
            parameter.set_data(mx.np.array(weights[name]))
        wanted = [block(mx.np.array(array)).asnumpy() for array in arrays]
        block.export(str(tmp_path / "model"))

    symbol = parse_symbol(json.loads((tmp_path / "model-symbol.json").read_text()))
    g = Builder()
    values = {name: g.weight(name, array) for name, array in weights.items()}
    values["data"] = g.input("data", "float32", data.dims)
    (output,) = outputs_of(g, symbol, values)
    model = ir.to_proto(g.model({"output": output}))
    for array, want in zip(arrays, wanted, strict=True):
        assert compare(run_onnx(model, {"data": array})[0], want).problem is None


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("sum", {"axis": "[1]", "dtype": "None", "initial": "None", "keepdims": "0"}),
        ("prod", {"axis": "None", "keepdims": "1"}),
        ("max", {"axis": "[0]", "initial": "None", "keepdims": "1"}),
        ("min", {"axis": "[0,1]"}),
        ("all", {"axis": "[1]"}),
        ("any", {"axis": "[1]"}),
        ("cumsum", {"axis": "1", "dtype": "None"}),
        ("transpose", {"axes": "None"}),
        ("moveaxis", {"source": "[0]", "destination": "[1]"}),
        ("roll", {"shift": "[1]", "axis": "None"}),
        ("trace", {"offset": "1"}),
        ("copy", {}),
    ],
)
def test_mxnet_2s_name_and_spelling_mean_the_same(name, attrs):
    older = case(f"_np_{name}", "b,s", **attrs)
    newer = older.using(op=f"_npi_{name}", foreign=True)
    check(newer.using(reference=lambda data: run_mxnet(older, {"x0": data})))


def integer(shape, dtype="int32"):
    return Tensor(shape, dtype=dtype)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (case("_npi_add", integer("b", "int8"), integer("b", "uint8")), "mix int8 and uint8"),
        (case("_npi_bitwise_and", "b", "b"), "takes integers or bool"),
        (case("_np_sum", "b", initial=1), "initial=1"),
        (case("_npi_var", integer("b"), dtype="float32"), "Cast its input"),
        (case("_npi_average", integer("b"), weighted=False), "Cast its input"),
        (case("_npi_average", "b,s,t", "s,t", axis=1), "do not fit"),
        (case("_npi_norm", "b,s", ord=2, flag=0), "only vector and Frobenius"),
        (case("_npi_norm", "b,s", ord=1), "only vector and Frobenius"),
        (case("_np_reshape", "b,s", newshape=-1, order="F"), "order=F"),
        (case("_np_reshape", "2,3", newshape=(4, -1)), "cannot reshape"),
        (case("_npx_reshape", "b,2", newshape=(-2, -7)), "does not fit"),
        (case("_npx_reshape", "b,2", newshape=(-2, -3)), "do not fit"),
        (case("_npi_broadcast_to", "b,2", shape=(4,)), "cannot broadcast"),
        (case("_npi_pad", "b,2", pad_width=(1, 1)), "two widths for each axis"),
        (case("_npi_pad", "b", pad_width=(1, 1), reflect_type="odd"), "reflect_type=odd"),
        (case("_np_roll", "b,s", shift=(1, 2), axis=0), "does not fit"),
        (case("_npi_repeats", "3", repeats=(1, 2)), "does not fit"),
        (case("_npi_zeros", shape=(-1, 3)), "leaves a size"),
        *((einsum(text, "b,s"), "does not fit") for text in ("i", "ij,j", "ij->k", "ij->ii", "1j")),
    ],
    ids=str,
)
def test_what_has_no_exact_translation_is_refused(row, message):
    with pytest.raises(InputError, match=message):
        translate(row.using(foreign=True))

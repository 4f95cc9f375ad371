"""Files that older and newer versions of MXNet saved get those versions' answers.

The expected values of single operators are what the named release computes.
"""

import json
import math

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mx2onnx
from mx2onnx.errors import UnsupportedOperatorError
from mx2onnx.gluon.runner import Runner
from mx2onnx.graph.builder import Builder
from mx2onnx.source import symbol as reading
from mx2onnx.source.symbol import parse_symbol
from mx2onnx.source.symbol_json import symbol_json
from tests.ops.harness import outputs_of, run_onnx

BEFORE_0_9, BY_HAND = "before 0.9", "by hand"


def document(version, *steps):
    """Each step is (operator, the places of its inputs, attributes). Place 0 is `data`."""
    nodes = []
    for op, inputs, attrs in [("null", [], {}), *steps]:
        attrs = {name: str(value) for name, value in attrs.items()}
        node = {"op": op, "name": f"n{len(nodes)}" if nodes else "data"}
        if version == BEFORE_0_9:
            node |= {"param": attrs, "inputs": [[i, 0] for i in inputs], "backward_source_id": -1}
        else:
            node |= {"attrs": attrs, "inputs": [[i, 0, 0] for i in inputs]}
        nodes.append(node)
    variables = [place for place, node in enumerate(nodes) if node["op"] == "null"]
    found = {"nodes": nodes, "arg_nodes": variables, "heads": [[len(steps), 0]]}
    if isinstance(version, int):
        found["attrs"] = {"mxnet_version": ["int", version]}
        if any(op.startswith("_np") for op, _, _ in steps):
            found["attrs"]["is_np_shape"] = ["int", 1]
    return found


def assert_both_give(want, saved, **inputs):
    """Both the translation, and what verification has MXNet 1.9 run."""
    symbol, g = parse_symbol(saved), Builder()
    fed = {name: g.input(name, array.dtype, array.shape) for name, array in inputs.items()}
    (result,) = outputs_of(g, symbol, fed)
    (ours,) = run_onnx(ir.to_proto(g.model({"y": result})), inputs)
    (reference,) = Runner({}, symbol.numpy_shapes).run(symbol_json(symbol), inputs).outputs
    tolerance = 1e-2 if want.dtype == np.float16 else 1e-5
    for got in (ours, reference):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, tolerance, tolerance)


def floats(values):
    return np.array(values, np.float32)


def noise(*shape):
    return floats(np.random.default_rng(0).normal(size=shape))


def pooling(kind="max", kernel=3, stride=2, pad=0, source=0, **more):
    sizes = {"kernel": (kernel, kernel), "stride": (stride, stride), "pad": (pad, pad)}
    return "Pooling", [source], {"pool_type": kind, **sizes, **more}


def pooled_as_in_2015(data, kind, kernel, stride, pad):
    padded = np.pad(data, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    rows, columns = (range(0, min(n - kernel + stride, n), stride) for n in padded.shape[2:])
    reduce = np.max if kind == "max" else np.sum
    cells = [
        [reduce(padded[..., y : y + kernel, x : x + kernel], axis=(2, 3)) for x in columns]
        for y in rows
    ]
    return floats(cells).transpose(2, 3, 0, 1) / (kernel**2 if kind == "avg" else 1)


@pytest.mark.parametrize("kind", ["max", "avg", "sum"])
@pytest.mark.parametrize("window", [(3, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1), (1, 2, 0)], ids=str)
def test_pooling_of_2015_rounds_up_and_pads_with_zeros(kind, window):
    data = noise(2, 3, 8, 7) - 1
    want = pooled_as_in_2015(data, kind, *window)
    assert_both_give(want, document(BEFORE_0_9, pooling(kind, *window)), data=data)


def test_pooling_of_2015_with_gaps_is_refused(tmp_path):
    with pytest.raises(UnsupportedOperatorError, match="before July 2016"):
        convert(tmp_path, document(BEFORE_0_9, pooling(kernel=2, stride=3)), "data[1,1,9,9]")


def convolution(source=0, **more):
    sizes = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 2, "workspace": 512}
    return "Convolution", [source], sizes | more


def inception(pad):
    relu = "Activation", [1], {"act_type": "relu"}
    return convolution(), relu, pooling(pad=pad), ("Concat", [2, 3], {"num_args": 2})


def without_source_ids(saved):
    for node in saved["nodes"]:
        del node["backward_source_id"]
    return saved


OF_JUNE = convolution(dilate=(1, 1)), pooling(source=1, global_pool=False)
OF_JULY = convolution(dilate=(1, 1), cudnn_tune="off"), pooling(source=1, global_pool=False)
SHORT = "Pooling", [0], {"kernel": (3, 3), "stride": (2, 2)}


@pytest.mark.parametrize(
    ("saved", "convention"),
    [
        (document(BEFORE_0_9, *OF_JUNE), "full"),
        (document(BEFORE_0_9, *OF_JULY), None),
        (document(BEFORE_0_9, pooling(global_pool=False)), None),
        (document(BEFORE_0_9, pooling(pooling_convention="valid")), "valid"),
        (document(BEFORE_0_9, *inception(pad=0)), "full"),
        (document(BEFORE_0_9, *inception(pad=1)), None),
        (without_source_ids(document(BEFORE_0_9, pooling())), "full"),
        (without_source_ids(document(BEFORE_0_9, SHORT)), None),
        (document(BY_HAND, pooling()), None),
        (document(903, pooling()), None),
        (document(10901, pooling()), None),
    ],
)
def test_only_a_file_that_shows_its_age_rounds_up(saved, convention):
    (pool,) = (node for node in parse_symbol(saved).nodes() if node.op.startswith("Pooling"))
    assert pool.attrs.get("pooling_convention") == convention


@pytest.mark.parametrize(
    ("version", "attrs", "is_learnt"),
    [(BEFORE_0_9, {}, True), (BEFORE_0_9, {"fix_gamma": True}, False), (BY_HAND, {}, False)],
)
def test_batch_norm_of_2015_uses_its_gamma(version, attrs, is_learnt):
    variable = "null", [], {}
    saved = document(version, variable, variable, ("BatchNorm", [0, 1, 2], {"eps": 1} | attrs))
    data, gamma, zeros = noise(2, 3, 4, 4), floats([2, 3, 4]), floats([0, 0, 0])
    want = data * gamma[:, None, None] if is_learnt else data
    assert_both_give(
        want, saved, data=data, n1=gamma, n2=zeros, n3_moving_mean=zeros, n3_moving_var=zeros
    )


TABLE, MAP = floats([[3, 0, 0], [0, 0, 4]]), noise(1, 1, 1, 2)
ROWS = floats([[-1, 0.9, 0, 0, 1, 1], [0, 0.5, 2, 2, 3, 3], [0, -0.5, 4, 4, 5, 5]])
NOTHING = floats([-1] * 6)
PRIOR, ANCHOR = "_contrib_MultiBoxPrior", {"sizes": (0.4,), "ratios": (4,)}
OLD_ANCHORS = [
    [0.05, 0.3, 0.45, 0.7],
    [0, 0.4, 0.65, 0.6],
    [0.55, 0.3, 0.95, 0.7],
    [0.35, 0.4, 1, 0.6],
]
PLACES = np.array([[1], [5]], np.int32)


@pytest.mark.parametrize(
    ("version", "op", "attrs", "data", "want"),
    [
        (BEFORE_0_9, "sum_axis", {"axis": -1}, TABLE, floats([7])),
        (BY_HAND, "sum_axis", {"axis": -1}, TABLE, floats([3, 4])),
        (1201, "expand_dims", {"axis": -1}, TABLE, TABLE[:, None]),
        (10000, "expand_dims", {"axis": -1}, TABLE, TABLE[..., None]),
        (BY_HAND, "expand_dims", {"axis": -1}, TABLE, TABLE[..., None]),
        (10100, "norm", {"axis": 1}, TABLE, floats([5])),
        (10201, "norm", {"axis": 1}, TABLE, floats([3, 4])),
        (1100, PRIOR, ANCHOR | {"ratios": (1, 4), "clip": True}, MAP, floats([OLD_ANCHORS])),
        (1200, PRIOR, ANCHOR, MAP, floats([[[0.15, 0.3, 0.35, 0.7], [0.65, 0.3, 0.85, 0.7]]])),
        (10401, PRIOR, ANCHOR, MAP[..., :1], floats([[[0.3, 0.3, 0.7, 0.7]]])),
        (10501, PRIOR, ANCHOR, MAP[..., :1], floats([[[0.1, 0.4, 0.9, 0.6]]])),
        (10201, "_contrib_box_nms", {"id_index": 0}, ROWS, ROWS),
        (10401, "_contrib_box_nms", {"id_index": 0}, ROWS, floats([*ROWS[:2], NOTHING])),
        (10501, "_contrib_box_nms", {"id_index": 0}, ROWS, floats([ROWS[1], NOTHING, NOTHING])),
        (10600, "_npi_argmax", {"axis": 1}, TABLE, floats([0, 2])),
        (10700, "_npi_argmax", {"axis": 1}, TABLE, np.array([0, 2], np.int64)),
        (20000, "_unravel_index", {"shape": (2, 3)}, PLACES, np.array(np.divmod(PLACES, 3))),
        (20000, "_npi_sum", {"axis": 1}, TABLE, floats([3, 4])),
        (
            20000,
            "_contrib_AdaptiveAvgPooling2D",
            {"kernel": (1, 1), "output_size": (1, 2)},
            MAP,
            MAP,
        ),
        (10901, "_npi_sqrt", {}, PLACES, np.array([[1], [2]], np.int32)),
        (20000, "sqrt", {}, PLACES, np.array([[1], [2]], np.int32)),
        (20000, "_npi_reciprocal", {}, PLACES, np.array([[1], [0]], np.int32)),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else str(value),
)
def test_an_operator_computes_as_in_the_version_that_saved_it(version, op, attrs, data, want):
    assert_both_give(want, document(version, (op, [0], attrs)), data=data)


def test_the_default_types_of_mxnet_2():
    indices = document(20000, ("_npi_indices", [], {"dimensions": (2,)}))
    assert_both_give(np.array([[0, 1]], np.int64), indices)
    ones = document(20000, ("_npi_ones", [], {"shape": (2,), "dtype": None}))
    assert_both_give(floats([1, 1]), ones)


def test_the_name_of_a_random_operator_before_0_12():
    saved = document(1100, ("_sample_uniform", [], {"low": 3, "high": 3, "shape": (2,)}))
    assert_both_give(floats([3, 3]), saved)


REAL = """sqrt cbrt exp expm1 log log1p log2 log10 degrees radians sin cos tan arcsin arccos arctan
    sinh cosh tanh arcsinh arccosh arctanh ceil floor rint trunc fix"""


@pytest.mark.parametrize("name", REAL.split())
def test_mxnet_2_takes_real_functions_of_integers_in_floats(name):
    data = np.array([0, 1, 2, 7], np.int64)
    with np.errstate(all="ignore"):
        want = floats(getattr(np, name)(data))
    assert_both_give(want, document(20000, (f"_npi_{name}", [0], {})), data=data)


@pytest.mark.parametrize(
    ("given_type", "result_type"),
    [("bool", "f2"), ("uint8", "f2"), ("int8", "f2"), ("i4", "f4"), ("f2", "f2"), ("f8", "f8")],
)
def test_the_float_that_mxnet_2_picks(given_type, result_type):
    data = np.array([0, 2, 7]).astype(given_type)
    saved = document(20000, ("_npi_sqrt", [0], {}), ("_npi_exp", [1], {}))
    assert_both_give(np.exp(np.sqrt(data.astype("f8"))).astype(result_type), saved, data=data)


def convert(folder, saved, *inputs):
    (folder / "net-symbol.json").write_text(json.dumps(saved))
    return mx2onnx.convert(folder / "net-symbol.json", folder / "bundle", inputs=list(inputs))


def test_an_input_beside_the_root_of_an_integer_is_a_float(tmp_path):
    saved = document(20000, ("_npi_sqrt", [0], {}), ("null", [], {}), ("_npi_add", [1, 2], {}))
    session = mx2onnx.Session(convert(tmp_path, saved, "data:int32[batch]", "n2[batch]"))
    (total,) = session.run({"data": [2], "n2": [0.5]})
    assert total[0] == pytest.approx(math.sqrt(2) + 0.5)


@pytest.mark.parametrize(
    ("saved", "spec"),
    [
        (document(BEFORE_0_9, pooling()), "data[batch,2,8,8]"),
        (document(BEFORE_0_9, pooling("avg", pad=1)), "data[batch,2,h,w]"),
        (document(20000, ("_npi_log1p", [0], {})), "data:uint8[batch,9]"),
        (document(20000, ("_npi_abs", [0], {}), ("_npi_sqrt", [1], {})), "data:int32[batch,9]"),
        (document(1100, (PRIOR, [0], ANCHOR | {"ratios": (1, 2)})), "data[1,2,h,w]"),
        (document(10201, ("_contrib_box_nms", [0], {"id_index": 0})), "data[batch,40,6]"),
    ],
    ids=["max", "avg", "uint8", "int32", "anchors", "suppression"],
)
def test_verification_tells_the_old_meaning_from_todays(saved, spec, tmp_path, monkeypatch):
    (tmp_path / "right").mkdir()
    report = mx2onnx.verify(convert(tmp_path / "right", saved, spec))
    assert report.passed, report.pieces[0].problems
    with monkeypatch.context() as patch:
        patch.setattr(reading, "keep_meaning", lambda symbol, version: None)
        wrong = convert(tmp_path, saved, spec)
    assert mx2onnx.verify(wrong).pieces[0].problems


OPERATORS = f"Pooling Convolution Concat expand_dims {PRIOR} _npi_argmax _unravel_index"
ATTRIBUTES = "kernel stride pad pool_type axis ratios sizes clip global_pool"
STEPS = st.tuples(
    st.sampled_from(OPERATORS.split()),
    st.lists(st.just(0), max_size=2),
    st.dictionaries(st.sampled_from(ATTRIBUTES.split()), st.text("(), -.0123L", max_size=7)),
)


@given(st.sampled_from([BEFORE_0_9, 903, 1100, 10600, 20000]), STEPS)
def test_any_attributes_are_read_and_rewritten_only_once(version, step):
    written = symbol_json(parse_symbol(document(version, step)))
    assert symbol_json(parse_symbol(json.loads(written))) == written

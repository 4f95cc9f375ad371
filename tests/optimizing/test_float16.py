"""BERT in float16, and data that stays on the device. `make test-gpu` runs these on CUDA."""

import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning, Session
from mx2onnx.bundle import Bundle
from mx2onnx.graph.reader import load_graph
from mx2onnx.graph.shapes import infer_shapes
from mx2onnx.parity.derived_files import check_files
from mx2onnx.parity.tolerance import relative_error
from mx2onnx.runtime import cuda
from mx2onnx.runtime.variants import OptimizedGraphs
from tests.cuda_kernels import nodes_without_kernel
from tests.families.berts import LAYERS, ragged_inputs

INPUTS = ragged_inputs((9, 0, 1, 6))


@pytest.fixture(scope="module")
def half(_bert_bundles, tmp_path_factory):
    bundle = shutil.copytree(_bert_bundles[0], tmp_path_factory.mktemp("half") / "bundle")
    assert mx2onnx.optimize(bundle, precision="float16").passed
    return bundle


def graph_of(bundle, precision, piece="model"):
    files = OptimizedGraphs(Bundle.open(bundle)).files(piece, precision)
    model = load_graph(list(files.values())[-1])
    infer_shapes(model)
    return model


def test_the_layers_are_fused_and_in_float16_with_no_casts_between(half):
    nodes = list(graph_of(half, "float16").graph)
    attention = [place for place, n in enumerate(nodes) if n.op_type == "MultiHeadAttention"]
    assert len(attention) == LAYERS
    for node in nodes[attention[0] : attention[-1] + 1]:
        from_layers = any(each in nodes[attention[0] :] for each in node.predecessors())
        if from_layers and node.op_type in ("Cast", "MatMul", "Mul", "SkipLayerNormalization"):
            assert node.outputs[0].dtype.name == "FLOAT16", node


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_every_node_has_a_kernel_on_cuda(half, precision):
    for piece in Bundle.open(half).manifest.pieces:
        if OptimizedGraphs(Bundle.open(half)).files(piece, precision):
            assert nodes_without_kernel(graph_of(half, precision, piece)) == []


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_self_attention_may_use_every_kernel_on_cuda(half, precision):
    for path in OptimizedGraphs(Bundle.open(half)).files("model", precision).values():
        assert cuda.prepare(path, replayed=False) == (path, {"use_tf32": "0"})


def test_it_is_near_float32_and_ignores_padding(half, device):
    session = Session(half, precision="float16", device=device)
    pairs = list(zip(session.run(INPUTS), Session(half).run(INPUTS), strict=True))
    assert session.plan.variant == "fused-float16"
    assert all(got.dtype == "float32" for got, _ in pairs)
    assert 1e-5 < relative_error(pairs) < 2e-2


def test_verification_accepts_the_variants_on_the_device(half, device):
    """Their attention's scale is no float32 until it is written, which must not break the seal."""
    report = check_files(Bundle.open(half), device)
    assert report.pieces == []
    assert {name.split(".")[-2] for name in report.files} >= {"fused", "fused-float16"}


def test_a_run_that_overflows_is_repeated_in_float32(half, device):
    heads = [Session(half, "masked_words", each, device=device) for each in ("float16", "float32")]
    sequence = Session(half).run(INPUTS)[0]
    sequence[0] = np.inf  # A CPU computes in float32, so no finite number would overflow there.
    inputs = {"sequence": sequence, "masked_positions": np.zeros((len(sequence), 1), int)}
    with pytest.warns(Mx2onnxWarning, match="overflows float16"):
        (got,) = heads[0].run(inputs)
    np.testing.assert_array_equal(got, heads[1].run(inputs)[0])
    np.testing.assert_array_equal(got, heads[0].run_on_device(inputs)[0].numpy())


def test_float16_must_be_made_first(bert):
    with pytest.raises(InputError, match=r"no float16 graphs yet.*optimize"):
        Session(bert, precision="float16")


def test_one_pieces_output_goes_into_the_next_on_the_device(half, device):
    model, head = (Session(half, piece, device=device) for piece in ("model", "masked_words"))
    sequence, positions = model.run_on_device(INPUTS)[0], np.zeros((4, 2), int)
    assert sequence.device_name() == device
    got, want = (
        head.run({"sequence": each, "masked_positions": positions})[0]
        for each in (sequence, model.run(INPUTS)[0])
    )
    np.testing.assert_allclose(got, want, atol=1e-4)
    with pytest.raises(InputError, match=r"masked_positions has the shape \[3, 2\]"):
        head.run({"sequence": sequence, "masked_positions": positions[:3]})

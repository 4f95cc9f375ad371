import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning, Session
from mx2onnx.bundle import Bundle
from mx2onnx.graph.passes import attention
from mx2onnx.parity.compare import compare
from mx2onnx.parity.inputs.from_graph import generated_samples
from mx2onnx.runtime.backend import open_graph
from tests.families.berts import LAYERS, VOCAB, ragged_inputs, small_bert_bundle

INPUTS = ragged_inputs((9, 0, 1, 6))


def disagreements(got, want):
    return [found for a, b in zip(got, want, strict=True) if (found := compare(a, b).problem)]


def top_files(bundle):
    return {path.name: path.read_bytes() for path in bundle.iterdir() if path.is_file()}


def test_every_layer_of_bert_fuses(bert_report):
    fused, residual, int8 = (report for report in bert_report.variants if report.piece == "model")
    for rule in ("attention fused", "QKV fused", "GELU recognised", "bias + GELU fused"):
        assert fused.rewrites[rule] == LAYERS
    assert residual.rewrites["residual + LayerNorm fused"] == 2 * LAYERS
    assert int8.rewrites["products quantized"] == 4 * LAYERS + 1
    assert fused.nodes_after < fused.nodes_before / 2
    assert bert_report.passed


def test_a_session_runs_the_variants_by_itself(bert, optimized_bert):
    portable, fused = Session(bert), Session(optimized_bert)
    int8 = Session(optimized_bert, precision="int8")
    assert [s.plan.variant for s in (portable, fused, int8)] == ["portable", "fused", "fused-int8"]
    want = portable.run(INPUTS)
    assert disagreements(fused.run(INPUTS), want) == []
    assert 1e-4 < abs(int8.run(INPUTS)[0] - want[0]).max() < 0.3
    assert top_files(optimized_bert) == top_files(bert)


@pytest.mark.parametrize("kind", ["roberta classifier", "ernie"])
def test_berts_kin_fuse(kind, tmp_path):
    result = mx2onnx.optimize(small_bert_bundle(tmp_path, kind))
    assert result.passed and result.variants[0].rewrites["attention fused"] == LAYERS


def test_the_translators_encoder_fuses_without_mxnet(demo_bundle, demo_copy):
    code = "import sys; sys.modules['mxnet'] = None; import mx2onnx.cli; mx2onnx.cli.main()"
    command = [sys.executable, "-c", code, "optimize", demo_copy]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "attention fused: 2" in out.partition("encoder, fused\n")[2].partition("\n\n")[0]
    (file,) = demo_copy.glob("derived/*/encoder.fused.onnx")
    assert "Softmax" not in {node.op_type for node in ir.load(file).graph}
    embedded = np.random.default_rng(0).standard_normal((4, 9, 64))
    inputs = {"inputs": embedded, "valid_length": INPUTS["valid_length"]}
    got, want = (Session(bundle, "encoder").run(inputs) for bundle in (demo_copy, demo_bundle))
    assert disagreements(got, want) == []


def test_the_command_shows_counts_and_the_int8_error(cli, bert, tmp_path):
    np.savez(tmp_path / "x.npz", **INPUTS)
    outcome = cli("optimize", bert, "--precision", "int8", "--data", tmp_path / "x.npz")
    assert outcome.status == 0
    got, want = (Session(bert, precision=p).run(INPUTS)[0] for p in ("int8", "float32"))
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    for expected in ("nodes before", f"QKV fused: {LAYERS}", f"{error:.1e} sequence"):
        assert expected in outcome.out


def test_generated_inputs_are_ragged_and_use_the_whole_vocabulary(bert):
    path, specs = bert / "model.onnx", Bundle.open(bert).piece().inputs
    trials = generated_samples(ir.load(path).graph, specs, {}, open_graph(path))
    lengths = {(n, t.inputs["tokens"].shape[1]) for t in trials for n in t.inputs["valid_length"]}
    assert {0, 1} <= {n for n, longest in lengths if longest > 1}
    assert any(1 < n < longest for n, longest in lengths)
    assert any(1 < n == longest for n, longest in lengths)
    assert trials[0].inputs["tokens"].max() > VOCAB / 2
    assert set(trials[0].inputs["token_types"].flat) == {0, 1}


def test_a_rule_that_forgets_the_mask_is_caught(cli, bert, monkeypatch):
    right = attention.bias_and_row_factor

    def unmasked(op, mask):
        return right(op, op.Equal(mask, mask))

    monkeypatch.setattr(attention, "bias_and_row_factor", unmasked)
    outcome = cli("optimize", bert, "--precision", "float32")
    assert outcome.status == 1 and "DROPPED" in outcome.out
    assert Session(bert).plan.variant == "portable"
    assert Session(bert, "masked_words").plan.variant == "fused"


def test_a_ruinous_quantization_is_not_kept(bert, monkeypatch):
    def zeros(matrix):
        return np.zeros(matrix.shape, "i1"), np.ones(matrix.shape[1], "f4")

    monkeypatch.setattr("mx2onnx.graph.passes.quantization.quantize_pairs", zeros)
    assert not mx2onnx.optimize(bert, precision="int8").passed
    with pytest.raises(InputError, match="no int8 variant"):
        Session(bert, precision="int8")


def test_int8_says_what_to_run_first(bert):
    with pytest.raises(InputError, match=r"optimize\(.*, precision='int8'\)"):
        Session(bert, precision="int8")
    with pytest.raises(InputError, match="float32 or float16 or int8"):
        mx2onnx.optimize(bert, precision="int4")


def edit_graph(bundle):
    model = onnx.load(bundle / "model.onnx", load_external_data=False)
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Relu"
    onnx.save(model, bundle / "model.onnx")


def edit_weights(bundle):
    (np.fromfile(bundle / "weights.bin", "f4") * 2).tofile(bundle / "weights.bin")


@pytest.mark.parametrize("edit", [edit_graph, edit_weights])
def test_stale_graphs_are_never_run(bert, optimized_bert, edit):
    edit(bert)
    edit(optimized_bert)
    with pytest.warns(Mx2onnxWarning, match="another model"):
        assert disagreements(Session(optimized_bert).run(INPUTS), Session(bert).run(INPUTS)) == []
    with pytest.raises(InputError, match="another model"):
        Session(optimized_bert, precision="int8")
    mx2onnx.optimize(optimized_bert)
    assert Session(optimized_bert).plan.variant == "fused"
    assert len(list(optimized_bert.glob("derived/optimized-float32-*"))) == 1


def test_damaged_or_deleted_graphs(optimized_bert):
    for path in optimized_bert.glob("derived/*/weights.bin"):
        path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(Mx2onnxWarning, match="does not load"):
        assert Session(optimized_bert).plan.variant == "portable"
    with pytest.raises(InputError, match="does not load"):
        Session(optimized_bert, precision="int8")
    shutil.rmtree(optimized_bert / "derived")
    assert Session(optimized_bert).plan.variant == "portable"


def test_a_read_only_bundle(cli, bert, monkeypatch, tmp_path):
    monkeypatch.setattr(
        os, "access", lambda path, mode: mode != os.W_OK
    )  # Root can write anywhere.
    outcome = cli("optimize", bert)
    assert outcome.status == 2 and "read-only" in outcome.err
    assert mx2onnx.tune(bert, tuning_dir=tmp_path / "tuned").best.plan.variant == "portable"
    assert not (bert / "derived").exists()


def test_arrays_for_no_piece(bert):
    with pytest.raises(InputError, match="no piece takes the arrays words"):
        mx2onnx.optimize(bert, data={"words": [[1]]})

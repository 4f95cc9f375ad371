import json
import shutil

import numpy as np
import pytest

import mx2onnx
from mx2onnx.parity.bundle_comparison import BundleComparison
from mx2onnx.source import params
from mx2onnx.translation.key_pool import KeyPool
from tests.faults import FAULTS, edited
from tests.transformers import save_transformer, tiny


@pytest.fixture
def bundle(tmp_path):
    save_transformer(tmp_path / "model", tiny())
    return mx2onnx.convert(tmp_path / "model", tmp_path / "bundle", heads=4)


@pytest.mark.parametrize(("piece", "fault"), FAULTS)
def test_planted_fault_is_caught_by_its_values(demo_copy, piece, fault):
    with edited(demo_copy / f"{piece}.onnx", fault):
        report = BundleComparison(demo_copy).piece(piece)
    assert report.verdict == "MISMATCH"
    assert report.worst.share > 1


def test_mismatch_exits_1_and_is_written_as_json(cli, bundle, tmp_path):
    with edited(bundle / "encoder.onnx", FAULTS[0][1]):
        outcome = cli("verify", bundle, "--json", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (outcome.status, report["passed"]) == (1, False)
    assert [piece["name"] for piece in report["pieces"] if not piece["passed"]] == ["encoder"]
    assert "heads: 4 (given" in outcome.out
    assert [report["settings"][0][key] for key in ("name", "value")] == ["heads", 4]


def test_inputs_in_another_order_are_a_mismatch(bundle):
    def swap(graph):
        graph.input.append(graph.input.pop(0))

    with edited(bundle / "one_step_ahead_decoder.onnx", swap):
        (problem,) = BundleComparison(bundle).piece("one_step_ahead_decoder").problems
    assert "(mem_value, mem_mask, inputs), but the Python call has (inputs," in problem


def test_a_fault_in_our_reader_shows(tmp_path, monkeypatch):
    save_transformer(tmp_path / "model", tiny())
    read = params._Reader.values
    monkeypatch.setattr(params._Reader, "values", lambda *args: read(*args)[::-1])
    bundle = mx2onnx.convert(tmp_path / "model", tmp_path / "bundle", heads=4)
    assert BundleComparison(bundle).piece("src_embed").verdict == "MISMATCH"


@pytest.mark.slow
def test_moved_source_is_named_with_source(cli, bundle, tmp_path):
    shutil.move(tmp_path / "model", tmp_path / "moved")
    outcome = cli("verify", bundle)
    assert outcome.status == 2
    assert "--source" in outcome.err
    assert cli("verify", bundle, "--source", tmp_path / "moved").status == 0


def test_another_checkpoint_fails_and_is_pointed_out(bundle, tmp_path):
    weights = params.read_params(tmp_path / "model/model.params")
    other = weights | {"tgt_proj.bias": weights["tgt_proj.bias"] + 0.01}
    params.write_params(tmp_path / "other.params", other)
    report = mx2onnx.verify(bundle, source=tmp_path / "other.params")
    assert not report.passed
    assert "not the file that was converted" in report.notes[0]


@pytest.mark.slow
def test_given_inputs_go_to_the_pieces_that_take_them(bundle):
    report = mx2onnx.verify(bundle, inputs={"tokens": np.array([[1, 2, 3]])})
    assert report.passed
    assert [piece.name for piece in report.pieces] == ["src_embed", "tgt_embed"]


def test_a_fault_in_the_fused_decoding_shows(bundle, monkeypatch):
    monkeypatch.setattr(KeyPool, "move", lambda self, source, target: None)
    report = mx2onnx.verify(bundle)
    assert [piece.name for piece in report.pieces if piece.problems] == ["translator"]
    assert "expected" in report.pieces[-1].problems[0]

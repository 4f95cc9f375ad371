"""The flagship's architecture from raw text to raw text, against GluonNLP's own."""

import shutil
from pathlib import Path

import pytest

import mx2onnx
from mx2onnx.parity.bundle_comparison import BundleComparison
from mx2onnx.parity.raw_text import compare_raw_text
from mx2onnx.text import codec


def raw_text(bundle):
    comparison = BundleComparison(bundle)
    try:
        return compare_raw_text(comparison.bundle, comparison.reference, "cpu")
    finally:
        comparison.reference.close()


@pytest.mark.parametrize("left_out", ["nothing", "bpe.codes"])
@pytest.mark.parametrize(("model", "scaled"), [("multi30k", True), ("as-trained/unscaled", False)])
def test_raw_lines_get_gluonnlps_translations(shared, tmp_path, model, scaled, left_out):
    for path in (shared / model / "model").iterdir():
        if path.name != left_out and path.suffix != ".log":
            shutil.copyfile(path, tmp_path / path.name)
    bundle = mx2onnx.convert(tmp_path, tmp_path / "bundle")
    assert mx2onnx.inspect(bundle).settings["scaled"] is scaled
    report = raw_text(bundle)
    assert (report.verdict, report.problems, len(report.cases)) == ("ok", [], 5)


@pytest.mark.parametrize(
    ("method", "fault", "problem"),
    [
        ("tokens", lambda tokens: tokens[:-1], "it is read as the ids"),
        ("text", str.upper, "it gives"),
    ],
)
def test_a_fault_in_our_text_handling_fails(tmp_path, monkeypatch, method, fault, problem):
    bundle = mx2onnx.convert(Path(__file__).parents[1] / "models/numbers", tmp_path)
    right = getattr(codec.MosesCodec, method)
    monkeypatch.setattr(codec.MosesCodec, method, lambda *arguments: fault(right(*arguments)))
    report = mx2onnx.verify(bundle)
    assert [piece.name for piece in report.pieces if piece.problems] == ["raw text"]
    assert report.verdict == "failed" and problem in report.reason

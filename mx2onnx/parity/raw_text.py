"""Comparing the whole path from raw text to answer with the toolkit's own text handling."""

from mx2onnx.bundle import Bundle
from mx2onnx.parity.compare import Difference
from mx2onnx.parity.reference import Reference, TextAnswer, family_of
from mx2onnx.parity.report import PieceReport

NAME = "raw text"
_TIE = 1e-3  # Relative, or absolute for a score below 1. Rounding is a hundred times smaller.


def compare_raw_text(bundle: Bundle, reference: Reference, device: str) -> PieceReport | None:
    """None for a model that reads no text. The error is that of the answers' scores."""
    probe = family_of(bundle).text_probe(bundle, device)
    if probe is None or (expected := reference.read_text(probe.lines)) is None:
        return None
    report = PieceReport(NAME, list(probe.lines))
    for line, ours, theirs in zip(probe.lines, probe.answer(), expected, strict=True):
        difference = Difference(abs(ours.score - theirs.score), _TIE * max(abs(theirs.score), 1))
        report.record(line, difference)
        if problem := _problem(ours, theirs, difference):
            report.fail(repr(line), problem)
        elif ours.text != theirs.text:
            report.rounding.append(f"{line!r}: {ours.text!r} ties with {theirs.text!r}")
    return report


def _problem(ours: TextAnswer, theirs: TextAnswer, score: Difference) -> str | None:
    if ours.read != theirs.read:
        return f"it is read as the ids {ours.read}, and by the toolkit as {theirs.read}"
    is_tie = ours.chosen != theirs.chosen and score.error <= score.allowed
    if ours.text != theirs.text and not is_tie:
        return f"it gives {ours.text!r}, and the toolkit {theirs.text!r}"
    if not score.error <= score.allowed:
        return f"its score is {ours.score:g}, and the toolkit's {theirs.score:g}"
    return None

"""What a verification found."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from mx2onnx.bundle import Bundle
from mx2onnx.bundle.settings import Setting
from mx2onnx.errors import Give, first_few
from mx2onnx.parity.advice import USE_MXNET, Advice
from mx2onnx.parity.compare import Difference
from mx2onnx.parity.layers.report import Coverage, LayersReport

REPORT_VERSION = 1


@dataclass
class PieceReport:
    name: str
    cases: list[str] = field(default_factory=list)  # The names of the samples that were compared.
    worst: Difference = field(default_factory=Difference)
    worst_case: str | None = None
    orders_refuted: int = 0  # Other orders of the inputs that were tried, and did not agree.
    not_compared: list[str] = field(default_factory=list)  # Outputs of a random operator.
    problems: list[str] = field(default_factory=list)
    failed_cases: list[str] = field(default_factory=list)
    layers: LayersReport | None = None  # Kept if it was asked for, or explains a failure.
    nodes: Coverage | None = None  # If it was compared node by node.
    gaps: list[str] = field(default_factory=list)  # What keeps it from being proved.
    remedies: list[Give] = field(default_factory=list)  # Arguments that may close those gaps.
    rounding: list[str] = field(default_factory=list)  # Differences that are no fault.
    undefined: list[str] = field(default_factory=list)  # Generated cases that make a NaN inside.
    uninformative: list[str] = field(default_factory=list)  # Outputs that never varied.
    sizes: dict[str, list[int]] = field(default_factory=dict)  # The sizes of each free dimension.
    graph: dict[str, Any] = field(default_factory=dict)  # Its hash and inputs, if it is a file.

    @property
    def verdict(self) -> str:
        if self.problems:
            return "MISMATCH"
        if self.gaps:
            return "not proved"
        return "ok" if self.worst_case or self.nodes else "not compared"

    @property
    def single_sizes(self) -> dict[str, int]:
        """The free dimensions that ran at one size only."""
        return {word: sizes[0] for word, sizes in self.sizes.items() if len(sizes) == 1}

    @property
    def nodes_tested(self) -> str:
        """How many nodes were tested, as a cell of a table."""
        return f"{self.nodes.tested:,} of {self.nodes.total:,}" if self.nodes else "-"

    def remarks(self) -> list[str]:
        remarks = [f"Rounding, not a fault, on {line}" for line in self.rounding]
        remarks += [
            f'"{case}" makes a NaN inside the model, so only its nodes were compared.'
            for case in self.undefined
        ]
        if self.uninformative:
            instead = ", so its nodes were tested on inputs of their own" if self.nodes else ""
            remarks.append(f"Nothing varied in {first_few(self.uninformative)}{instead}.")
        if self.not_compared and self.nodes:
            names = first_few(self.not_compared)
            remarks.append(f"Random, and so compared by nodes and distributions: {names}")
        elif self.not_compared:
            remarks.append(f"Not compared: {', '.join(self.not_compared)}")
        return remarks

    @property
    def figures(self) -> tuple[str, str]:
        """The worst error and its tolerance, for a table."""
        if self.worst.error:
            return f"{self.worst.error:.1e}", f"{self.worst.allowed:.1e}"
        return "0" if self.worst_case else "-", "-"

    def fail(self, case: str, problem: str) -> None:
        self.failed_cases.append(case)
        self.problems.append(f"{case}: {problem}")

    def add_gap(self, gap: str, advice: Advice) -> None:
        self.gaps.append(f"{gap} {advice.text}".rstrip())
        self.remedies += [each for each in advice.remedies if each not in self.remedies]

    def record(self, case: str, difference: Difference) -> None:
        if self.worst_case is None or difference.share > self.worst.share:
            self.worst, self.worst_case = difference, case

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "verdict": self.verdict,
            "passed": self.verdict == "ok",
            "worst_error": self.worst.error if math.isfinite(self.worst.error) else None,
            "tolerance": self.worst.allowed,
            "worst_case": self.worst_case,
            "cases": self.cases,
            "orders_refuted": self.orders_refuted,
            "not_compared": self.not_compared,
            "problems": self.problems,
            "gaps": self.gaps,
            "rounding": self.rounding,
            "undefined": self.undefined,
            "uninformative": self.uninformative,
            "sizes": self.sizes,
            "nodes": self.nodes and self.nodes.to_json(),
            "layers": self.layers and self.layers.to_json(),
            **self.graph,
        }


@dataclass
class Report:
    """What `verify` found, piece by piece."""

    bundle: str
    reference: str  # What the pieces were compared with.
    pieces: list[PieceReport]
    assumptions: list[str]  # The settings in words. The reference uses the same ones.
    random_weights: bool = False
    notes: list[str] = field(default_factory=list)
    replayed: bool = False  # Against MXNet's stored outputs, not against MXNet itself.
    caveat: str | None = None  # What the bundle says of its random weights.
    files: list[str] = field(default_factory=list)  # The text and derived files that were checked.
    unproved: str | None = None  # Why no piece was compared.
    settings: list[Setting] = field(default_factory=list)  # Each has a name, value and origin.
    # The SHA-256 of the `sources` and `outputs`, the `versions`, and a command to `check_again`.
    evidence: dict[str, Any] = field(default_factory=dict)
    remedies: list[Give] = field(default_factory=list)  # Arguments of `verify` that may prove it.

    @classmethod
    def of(cls, bundle: Bundle, reference: str = "nothing", **fields: Any) -> Self:
        """A report on this bundle, with no pieces yet."""
        manifest = bundle.manifest
        known = manifest.settings_in_words(), manifest.random_weights
        fields |= {"caveat": manifest.caveat, "settings": manifest.stated()}
        return cls(str(bundle.folder), reference, [], *known, **fields)

    @property
    def verdict(self) -> str:
        """One of "passed", "failed" and "not proved"."""
        if any(piece.problems for piece in self.pieces):
            return "failed"
        return "passed" if self.passed else "not proved"

    @property
    def reason(self) -> str | None:
        """The first thing that keeps it from passing."""
        advice = f" {USE_MXNET.text}" if self.replayed else ""
        found = [
            *(f"{piece.name}: {problem}" for piece in self.pieces for problem in piece.problems),
            *(f"{piece.name}: {gap}" for piece in self.pieces for gap in piece.gaps),
            *(
                f"{piece.name} had nothing to be compared with.{advice}"
                for piece in self.pieces
                if piece.verdict == "not compared"
            ),
        ]
        return next(iter(found), self.unproved)

    @property
    def remarks(self) -> list[str]:
        return [*self.notes, *filter(None, [self.caveat])]

    @property
    def passed(self) -> bool:
        """Whether everything was compared, and agrees."""
        return {piece.verdict for piece in self.pieces} == {"ok"}

    @property
    def lacks_layers(self) -> bool:
        """Whether a piece has layers that were asked for, and could not be compared."""
        return any(piece.layers and piece.layers.unavailable for piece in self.pieces)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": REPORT_VERSION,
            "passed": self.passed,
            "verdict": self.verdict,
            "reason": self.reason,
            "bundle": self.bundle,
            "reference": self.reference,
            "replayed": self.replayed,
            "random_weights": self.random_weights,
            "assumptions": self.assumptions,
            "settings": [setting.to_json() for setting in self.settings],
            "notes": self.notes,
            "files": self.files,
            "pieces": [piece.to_json() for piece in self.pieces],
            **self.evidence,
        }

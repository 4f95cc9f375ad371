"""What the comparison of a piece's layers found."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mx2onnx.errors import first_few, plural
from mx2onnx.parity.advice import Advice
from mx2onnx.parity.compare import Difference

Cause = Literal["translation", "weight", "wiring", "rounding"]
_CAUSES: dict[Cause, str] = {
    "translation": "a wrong translation: it diverges from MXNet on the same inputs",
    "weight": "a wrong weight",
    "wiring": "a wrong input",
    "rounding": "rounding that has built up: every node agrees on MXNet's own inputs",
}


@dataclass(frozen=True)
class LayerResult:
    name: str
    op: str
    attributes: dict[str, str]
    onnx_nodes: list[str]
    alone: Difference  # On MXNet's inputs.
    chained: Difference  # On what the graph's earlier nodes made of the piece's inputs.
    fault: Cause | None = None
    detail: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "operator": self.op,
            "attributes": self.attributes,
            "onnx_nodes": self.onnx_nodes,
            "alone": _difference_json(self.alone),
            "chained": _difference_json(self.chained),
            "fault": self.fault,
            "detail": self.detail,
        }


class Untested(NamedTuple):
    name: str
    op: str
    reason: str
    advice: Advice | None = None  # If the reason calls for something in particular.


@dataclass(frozen=True)
class Coverage:
    """How many of a piece's MXNet nodes were tested, those in subgraphs included."""

    total: int
    untested: list[Untested]

    @property
    def tested(self) -> int:
        return self.total - len(self.untested)

    def gaps(self) -> list[tuple[str, Advice | None]]:
        """One sentence for each reason why nodes were not tested."""
        names: dict[tuple[str, Advice | None], list[str]] = {}
        for node in self.untested:
            names.setdefault((node.reason, node.advice), []).append(f"{node.name} ({node.op})")
        return [
            (f"{plural(len(each), 'node')} not tested, {first_few(each)}: {reason}.", advice)
            for (reason, advice), each in names.items()
        ]

    def to_json(self) -> dict[str, Any]:
        untested = [{"name": n.name, "operator": n.op, "reason": n.reason} for n in self.untested]
        return {"total": self.total, "tested": self.tested, "untested": untested}


@dataclass
class LayersReport:
    case: str | None = None  # The inputs that the layers were compared on.
    layers: list[LayerResult] = field(default_factory=list)
    unneeded: list[str] = field(default_factory=list)  # Nodes whose values the graph never makes.
    random: list[str] = field(default_factory=list)
    unavailable: str | None = None  # Why nothing was compared.
    has_symbol: bool = True
    outputs_agree: bool = True
    is_rounding: bool = False  # Whether rounding explains outputs that do not agree.

    @property
    def faults(self) -> list[LayerResult]:
        return [layer for layer in self.layers if layer.fault]

    @property
    def culprit(self) -> LayerResult | None:
        """The first node at fault. If rounding changed an output, the first past its tolerance."""
        mattered = self.is_rounding and not self.outputs_agree
        drifted = [layer for layer in self.layers if layer.chained.problem and mattered]
        return next(iter(self.faults + drifted), None)

    @property
    def cause(self) -> Cause | None:
        return (layer.fault or "rounding") if (layer := self.culprit) else None

    @property
    def summary(self) -> str:
        if not self.has_symbol:
            return "no layers to compare, since no MXNet symbol stands behind it"
        if self.unavailable:
            return f"no layers were compared: {self.unavailable}"
        nodes = f'{plural(len(self.layers), "node")} on "{self.case}"'
        if self.culprit:
            return f"of {nodes}, the first to diverge is {self.culprit.name}"
        if not self.outputs_agree and not self.is_rounding:
            least_exact = max(self.layers, key=lambda each: each.alone.share, default=None)
            small = (
                f", or in a small error that grows, as of {least_exact.name}" if least_exact else ""
            )
            return (
                f"no divergence in {nodes}, and the outputs differ by more than rounding can do. "
                f"So the fault is in tracing, in how onnxruntime fuses nodes{small}"
            )
        if not self.outputs_agree:
            return f"no divergence in {nodes}: the outputs differ by rounding"
        if drifted := sum(bool(layer.chained.problem) for layer in self.layers):
            return (
                f"no divergence in {nodes}, though rounding builds up past the tolerance in "
                f"{drifted} of them without reaching an output"
            )
        return f"no divergence in {nodes}"

    def facts(self) -> list[tuple[str, str]]:
        """What a reader needs beside the summary, by heading."""
        facts = []
        if (layer := self.culprit) and self.cause:
            attributes = ", ".join(f"{key}={value}" for key, value in layer.attributes.items())
            least_exact = max(self.layers, key=lambda each: each.alone.share)
            facts = [
                ("operator", layer.op),
                ("attributes", attributes or "none"),
                ("ONNX nodes", ", ".join(layer.onnx_nodes) or "none"),
                ("cause", _CAUSES[self.cause]),
                ("found", layer.detail or f"its output {layer.chained.problem}"),
            ]
            if not layer.fault:
                share = f"{least_exact.alone.share:.2g} of its tolerance"
                facts.append(
                    ("least exact node", f"{least_exact.name} ({least_exact.op}), {share}")
                )
        others = {
            "also at fault": [layer.name for layer in self.faults[1:]],
            "by distribution": self.random,
            "values not needed": self.unneeded,
        }
        return facts + [(heading, first_few(names)) for heading, names in others.items() if names]

    def to_json(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "has_symbol": self.has_symbol,
            "unavailable": self.unavailable,
            "case": self.case,
            "cause": self.cause,
            "first_divergence": self.culprit and self.culprit.to_json(),
            "nodes": [layer.to_json() for layer in self.layers],
            "random": self.random,
            "unneeded": self.unneeded,
        }


def _difference_json(difference: Difference) -> dict[str, Any]:
    return {
        "error": difference.error if math.isfinite(difference.error) else None,
        "tolerance": difference.allowed,
        "problem": difference.problem,
    }

"""What `optimize` did."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from mx2onnx.errors import plural


@dataclass
class Calibration:
    """What calibrated int8 costs on the user's data."""

    rows: int  # How many rows set the ranges.
    held_out: bool  # Whether it was compared on other rows than those.
    compared: int = 0
    errors: dict[str, float] = field(default_factory=dict)  # Relative, by output.
    same_top_class: dict[str, int] = field(default_factory=dict)  # In how many rows, by output.
    problem: str | None = None  # Set if it is too far off to keep.

    def notes(self) -> list[str]:
        others = f"{self.compared:,} that calibration did not see"
        same = "the same, as there are too few to hold any out. New data may fare worse"
        rows = plural(self.rows, "row")
        return [f"Calibrated on {rows}, and compared on {others if self.held_out else same}."] + [
            f"{name} has float32's top class in {count:,} of {self.compared:,}, "
            f"or {count / self.compared:.1%}."
            for name, count in self.same_top_class.items()
        ]


@dataclass
class VariantReport:
    piece: str
    variant: str
    nodes_before: int
    nodes_after: int
    rewrites: Counter[str]  # Not counting those of the variant that it was made from.
    errors: dict[str, float] = field(default_factory=dict)  # Relative, by output.
    problem: str | None = None  # Set if it disagrees with the portable graph, and so was dropped.
    calibration: Calibration | None = None


@dataclass
class Optimization:
    variants: list[VariantReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # On the data, and on missing variants.
    folders: list[Path] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(variant.problem for variant in self.variants)

"""What `export` did."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Export:
    path: Path
    opset: int
    precision: str
    inputs: list[str] = field(default_factory=list)  # Each as NAME:DTYPE[DIMS].
    outputs: list[str] = field(default_factory=list)
    nodes: int = 0
    errors: dict[str, float] = field(default_factory=dict)  # Relative to the bundle, by output.
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # Set if it disagrees with the bundle, and so was not kept.

    @property
    def passed(self) -> bool:
        return self.problem is None

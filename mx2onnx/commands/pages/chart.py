"""Where things lie in the chart of error against depth, in SVG's units."""

import math

WIDTH, HEIGHT = 900, 300
LEFT, RIGHT, TOP, BOTTOM = 84, 884, 14, 254
_DECADES = 4  # Powers of ten on each side of the tolerance. Errors beyond them share a row.

ROWS = [("exact", 0.0), ("0.0001", 1e-4), ("0.01", 1e-2), ("1", 1.0), ("100", 1e2)]
ROWS += [("10,000", 1e4), ("more", math.inf)]


def x(depth: int, count: int) -> float:
    """The position of a node. `depth` counts from 1 to `count`."""
    return round(LEFT + (RIGHT - LEFT) * (depth - 0.5) / count, 1)


def y(share: float) -> float:
    """The position of an error, given as a share of its tolerance, on a logarithmic scale."""
    edge = _DECADES + 1
    decade = min(max(math.log10(share), 0.5 - edge), edge) if share else -edge
    return round(BOTTOM - (BOTTOM - TOP) * (decade + edge) / (2 * edge), 1)


def depths(count: int) -> list[int]:
    """The depths to label: about ten round numbers at most."""
    steps = (factor * 10**power for power in range(10) for factor in (1, 2, 5))
    step = next(step for step in steps if count <= 10 * step)
    return sorted({1, *range(step, count + 1, step)})

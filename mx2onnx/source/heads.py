"""The number of attention heads. No file states it and a wrong one still runs, but training shows.

Rows of the query and key matrices are trained together only inside one head. So the product of two
rows' cosines, one in each matrix, is biased where they share a head, up or down by the head.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle.settings import Claim, Setting, settle
from mx2onnx.errors import Give, InputError, argument

Attention: TypeAlias = tuple[Array, Array]  # The query and key matrices, with a row for each unit.

# docs/settings.md has the measurements behind these.
_LEAST_STRENGTH = 8
_MOST_RUNNER_UP = 0.85  # Of the best fit. Twice the true number reaches 0.71 by itself.
_ROUNDING = 1e-5  # Products that differ by less are equal.


class Evidence(NamedTuple):
    """For one number of heads, in standard deviations of what unrelated rows give."""

    fit: float  # Head by head. It tells the numbers apart, but chance can make it large.
    strength: float  # Layer by layer. By chance it rarely passes 5, at any width and depth.


def settle_heads(
    attentions: Sequence[Attention], origin: str, *claims: Claim, advice: str = ""
) -> Setting:
    """One of the `claims` should be that of the weights, from `shown_heads`."""
    heads = settle("heads", *claims)
    if heads is None:
        raise InputError(
            f"the number of attention heads cannot be read from {origin}, and a wrong one still "
            "runs. Weights do not show it if they are small, barely trained or of a single head. "
            f"Give it with {argument('heads')}. {advice}".rstrip(),
            Give("heads"),
        )
    for query, _ in attentions:
        if len(query) % heads.value:
            raise InputError(
                f"{argument('heads', heads.value)} does not divide the width {len(query)} of "
                f"{origin}.",
                Give("heads"),
            )
    return heads


def attentions_in(arrays: Mapping[str, Array]) -> list[Attention]:
    """Those of GluonNLP's attention cells."""
    query, key = ".proj_query.weight", ".proj_key.weight"
    cells = (name.removesuffix(query) for name in arrays if name.endswith(query))
    return [(arrays[cell + query], arrays[cell + key]) for cell in cells]


def shown_heads(attentions: Sequence[Attention]) -> int | None:
    """None where the evidence is weak. A single head leaves none, and nor do heads of one row."""
    if not (evidence := head_evidence(attentions)):
        return None
    count = max(evidence, key=evidence.__getitem__)
    best = evidence.pop(count)
    clear = all(other.fit <= _MOST_RUNNER_UP * best.fit for other in evidence.values())
    return count if clear and best.strength >= _LEAST_STRENGTH else None


def head_evidence(attentions: Sequence[Attention]) -> dict[int, Evidence]:
    widths = [len(query) for query, _ in attentions]
    counts = [n for n in range(2, min(widths) // 2 + 1) if math.gcd(*widths) % n == 0]
    scores: dict[int, list[Array]] = {count: [] for count in counts}
    for products in map(_standard_products, attentions if counts else ()):
        for count, layers in scores.items():
            size = len(products) // count
            inside = np.einsum("aiaj->a", products.reshape(count, size, count, size))
            layers.append(inside / math.sqrt(2 * size * (size - 1)))
    return {
        count: Evidence(_beyond_chance(z), _beyond_chance(np.sum(z, 1) / math.sqrt(count - 1)))
        for count, z in scores.items()
    }


def _beyond_chance(z_scores: Array | list[Array]) -> float:
    """Each square is 1 by chance, so a layer that learnt nothing costs the others nothing."""
    return math.sqrt(max(float(np.sum(np.square(z_scores) - 1)), 0))


def _standard_products(attention: Attention) -> Array:
    """For each two rows. Their variance is 1, and each row's mean is 0."""
    width = len(attention[0])
    products = np.ones((width, width), np.float32)
    with np.errstate(all="ignore"):  # Rows may be zero or not finite. They give no evidence.
        for matrix in attention:
            rows = matrix.astype(np.float32)
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            np.nan_to_num(rows, copy=False, posinf=0, neginf=0)
            products *= rows @ rows.T
    np.fill_diagonal(products, 0)
    own = (products.sum(1) - products.sum() / (2 * (width - 1))) / (width - 2)
    products -= own[:, None] + own
    np.fill_diagonal(products, 0)
    freedom = (width - 1) * (width - 3)  # What the means leave. It matters at small widths.
    deviation = float(np.linalg.norm(products)) / math.sqrt(freedom)
    return products / max(deviation, _ROUNDING)

"""Reading a text of any length in overlapping windows, as GluonNLP's SQuAD script does."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    tokens: range
    own: range  # Those for which no other window has as much text on their shorter side.

    def of(self, ids: Sequence[int]) -> list[int]:
        return list(ids[self.tokens.start : self.tokens.stop])


def windows(length: int, room: int, stride: int) -> list[Window]:
    """Each of `length` tokens is owned by exactly one window. A text that fits has one."""
    stride = min(stride, room)
    starts = range(0, max(length - room, 0) + stride, stride)
    spans = [range(start, min(start + room, length)) for start in starts]
    most_context, owners = np.full(length, -1.0), np.zeros(length, np.int64)
    for index, span in enumerate(spans):
        places = np.arange(span.start, span.stop)
        # The script favours a longer window by a hundredth of its length, and then the earlier.
        context = np.minimum(places - span.start, span.stop - 1 - places) + 0.01 * len(span)
        owners[places[context > most_context[places]]] = index
        most_context[places] = np.maximum(most_context[places], context)
    borders = np.searchsorted(owners, range(len(spans) + 1)).tolist()
    return [
        Window(span, range(*own))
        for span, own in zip(spans, itertools.pairwise(borders), strict=True)
    ]

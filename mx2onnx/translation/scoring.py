"""The log probabilities of given translations, on the engine that translates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mx2onnx.translation.search import Decoding, require_numbers

MAX_TARGET = 1024  # Tokens. Each keeps its keys and values until its batch is done.


@dataclass(frozen=True)
class Score:
    """How likely the model finds one translation."""

    tokens: list[str]  # As the model reads the translation, with EOS.
    ids: list[int]  # The ids of those tokens.
    log_probs: list[float]  # One for each token, in natural logarithms.
    log_prob: float  # Their sum.
    score: float  # The sum divided by the length penalty, like `Translation.score`.


def forced_log_probs(
    decoding: Decoding, targets: Sequence[Sequence[int]], bos: int
) -> list[list[float]]:
    """Force the decoder through each target, and return the log probability of each token."""
    lengths = np.array([len(ids) for ids in targets])
    tokens = np.full((len(targets), lengths.max() + 1), bos, np.int64)
    for row, ids in zip(tokens, targets, strict=True):
        row[1 : len(ids) + 1] = ids
    found, pending = np.zeros(tokens.shape), np.arange(len(targets))
    for step in range(lengths.max()):
        require_numbers(decoding.step(tokens[pending, step, None], keep=True)[0])
        found[pending, step] = decoding.distributions().of(tokens[pending, step + 1])[:, 0]
        going = np.flatnonzero(lengths[pending] > step + 1)
        if len(pending := pending[going]):
            shape = len(going), 1
            decoding.select(going, np.zeros(shape, np.int64), np.ones(shape, bool))
    return [row[:length].tolist() for row, length in zip(found, lengths, strict=True)]

import itertools

import numpy as np
import pytest

from mx2onnx.translation.buffers import Spares
from mx2onnx.translation.cache import Cache
from mx2onnx.translation.key_pool import KeyPool

CACHE = Cache(layers=1, heads=1, width=1)


@pytest.mark.parametrize("beam", [1, 2, 5, 40])
def test_each_beam_sees_its_own_tokens_and_no_others(beam):
    rng, serial = np.random.default_rng(beam), itertools.count(1)
    pool, slots = KeyPool(CACHE, 4, beam, Spares()), rng.permutation(4)
    histories = [{0: [next(serial)]} for _ in slots]
    pool.arrays[0, slots, 0, 0, 0] = [history[0][0] for history in histories]
    for step in range(1, 80):
        if step % 25 == 0:  # The sentence in slot 0 ends, and the one in the last moves there.
            del histories[slots.argmin()]
            slots = slots[slots > 0]
            pool.move(len(slots), 0)
            slots[slots.argmax()] = 0
        beams = min(beam, 3**step)  # As when few tokens are allowed.
        parents = np.array([rng.choice(list(history), beams) for history in histories])
        alive = rng.random(parents.shape) < 0.8
        alive[:, -1] = True
        places, earlier = pool.extend(slots, parents, alive), histories
        histories = [{} for _ in slots]
        for cell in zip(*alive.nonzero(), strict=True):
            sentence, place = cell[0], places[cell]
            pool.arrays[0, slots[sentence], 0, place] = token = next(serial)
            histories[sentence][cell[1]] = [*earlier[sentence][parents[cell]], token]
        for slot, history in zip(slots, histories, strict=True):
            for index, tokens in history.items():
                seen = pool.arrays[0, slot, 0, pool.visible[slot, index] == 1, 0]
                assert sorted(seen) == tokens


def test_the_places_of_abandoned_beams_are_used_again():
    pool = KeyPool(CACHE, 1, 8, Spares())
    for _ in range(100):
        pool.extend(np.arange(1), np.zeros((1, 8), int), np.ones((1, 8), bool))
    assert pool.visible[0, 0].sum() == 101
    assert pool.visible.shape[2] < 150

"""Finding a graph's weights in a file that calls them something else.

`save_params` strips a block's prefix, and `save_parameters` writes attribute paths. A wrong match
would run and verify, so only names and shapes count: never the order in the file.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from mx2onnx.arrays import Array
from mx2onnx.errors import Give, InputError, argument, first_few, listing
from mx2onnx.source.weights import same

Shape: TypeAlias = Sequence[int | None] | None  # None for a size, or a rank, that is not known.
Layer: TypeAlias = dict[str, str]  # Its weights' names, by their last part, such as "bias".


def match_weights(
    needed: Mapping[str, Shape], stored: Mapping[str, Array], origin: str
) -> dict[str, str]:
    """Map each weight that is found to its stored name. More than one matching is an error."""
    by_prefix = _by_prefix(needed, stored)
    whole = [found for found in by_prefix if len(found) == len(needed)]
    whole = [found for found in whole if _all_fit(found, needed, stored)] or whole[:1]
    if len(whole) > 1:
        raise _ambiguous(origin, {name: [found[name] for found in whole] for name in needed})
    if not whole and any("." in name for name in stored):
        return _by_layer(needed, stored, origin)
    return max(whole or by_prefix, key=len, default={})


def _by_prefix(needed: Collection[str], stored: Collection[str]) -> list[dict[str, str]]:
    """Try each change of prefix. The file may have none, or one that Gluon numbered differently."""
    pairs = (
        (ours, theirs)
        for ours in _shared_prefixes(needed)
        for theirs in _shared_prefixes(stored)
        if not theirs or re.sub(r"\d+", "", ours) == re.sub(r"\d+", "", theirs)
    )
    renamings = ({name: new + name.removeprefix(old) for name in needed} for old, new in pairs)
    found = (tuple(pair for pair in names.items() if pair[1] in stored) for names in renamings)
    return [dict(pairs) for pairs in dict.fromkeys(found)]


def _shared_prefixes(names: Collection[str]) -> list[str]:
    first, last = min(names, default=""), max(names, default="")
    return [first[:end] for end in range(len(first) + 1) if last.startswith(first[:end])]


def _by_layer(
    needed: Mapping[str, Shape], stored: Mapping[str, Array], origin: str
) -> dict[str, str]:
    """Match whole layers to attribute paths, by the kinds and shapes of their weights."""
    leaves = sorted({name.rpartition(".")[2] for name in stored}, key=len, reverse=True)
    ours, theirs = _layers(needed, leaves), _layers(stored, leaves, whole_leaf=True)

    def pairs(layer: str, path: str) -> dict[str, str]:
        return {name: theirs[path][leaf] for leaf, name in ours[layer].items()}

    def alike(path: str, other: str) -> bool:
        names = theirs[path].items()
        return all(same(stored[name], stored[theirs[other][leaf]]) for leaf, name in names)

    choices = {
        layer: [
            path
            for path in theirs
            if theirs[path].keys() == names.keys() and _all_fit(pairs(layer, path), needed, stored)
        ]
        for layer, names in ours.items()
    }
    # While every layer has two choices left, there are two matchings or none. Tied weights are
    # saved under each of their paths, so choices with equal values count as one.
    found: dict[str, str] = {}
    while choices and all(choices.values()):
        settled = (k for k, paths in choices.items() if all(alike(paths[0], p) for p in paths))
        if (layer := next(settled, None)) is None:
            raise _ambiguous(origin, choices)
        path = choices.pop(layer)[0]
        found |= pairs(layer, path)
        choices = {k: [p for p in paths if p != path] for k, paths in choices.items()}
    return {} if choices else found


def _layers(
    names: Iterable[str], leaves: Sequence[str], *, whole_leaf: bool = False
) -> dict[str, Layer]:
    layers: dict[str, Layer] = defaultdict(dict)
    for name in names:
        ends = tuple("." if whole_leaf else "._")
        fitting = (leaf for leaf in leaves if f".{name}".endswith(tuple(e + leaf for e in ends)))
        leaf = next(fitting, "")
        layers[name.removesuffix(leaf) + "*"][leaf] = name
    return layers


def _all_fit(
    names: Mapping[str, str], needed: Mapping[str, Shape], stored: Mapping[str, Array]
) -> bool:
    return all(fits(needed[ours], stored[theirs].shape) for ours, theirs in names.items())


def fits(needed: Shape, shape: Sequence[int]) -> bool:
    if needed is None:
        return True
    pairs = zip(needed, shape, strict=True)
    return len(needed) == len(shape) and all(want in (None, got) for want, got in pairs)


def _ambiguous(origin: str, choices: Mapping[str, Sequence[str]]) -> InputError:
    lines = (f"{name} could be {first_few(found, 8)}" for name, found in choices.items())
    return InputError(
        f"{origin} has other names for the weights, and more than one matching "
        f"fits{listing(lines)}The block that saved them can tell. Name the weights as the model, "
        f"with a function that builds it as {argument('block', 'FILE.py:FUNCTION', 'convert')}. "
        "For a model of the Gluon or GluonCV zoo, give its name as the model, and the weights "
        f"with {argument('params', to='convert')}.",
        Give("block", to="convert"),
    )

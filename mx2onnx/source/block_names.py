"""Gluon's second way of naming weights: by the prefixes of their blocks.

`save_parameters` writes attribute paths, such as `encoder.layer_norm.gamma`. `save_params`,
`collect_params().save` and `export` write `transformer_enc_layernorm0_gamma`.
"""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeAlias

from mx2onnx.arrays import Array
from mx2onnx.source.params import read_params

# From a pattern for a whole name to its attribute path, as for `re.sub`. The first match counts.
Rules: TypeAlias = Mapping[str, str]
Naming: TypeAlias = Callable[[Collection[str]], Rules]  # A family's rules for a file's names.


def has_block_names(names: Collection[str]) -> bool:
    """Whether the names are prefixes and not attribute paths. MXNet decides it the same way."""
    return not any("." in name for name in names)


def attribute_paths(names: Collection[str], naming: Naming) -> dict[str, str]:
    """Map each attribute path to its name. A name that gets no path of its own maps to itself."""
    rules = naming(names) if has_block_names(names) else {}
    patterns = {re.compile(pattern): path for pattern, path in rules.items()}
    paths: dict[str, str] = {}
    for name in names:
        found = (m.expand(path) for each, path in patterns.items() if (m := each.fullmatch(name)))
        path = next(found, name)
        paths[name if path in paths else path] = name
    return paths


def read_by_path(params: Path, naming: Naming) -> dict[str, Array]:
    """The weights under their attribute paths, whichever way they were saved."""
    arrays = read_params(params)
    return {path: arrays[name] for path, name in attribute_paths(arrays, naming).items()}

"""What a family makes of trained weights: those of its graphs, and its toolkit's checkpoint."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.source.archives import Archives
from mx2onnx.source.params import read_params

Weights: TypeAlias = Mapping[str, Array]


@dataclass(frozen=True)
class NewWeights:
    graphs: Weights  # Under every name that a graph of the bundle has for them.
    params: Weights  # For MXNet.
    texts: Mapping[str, str] = field(default_factory=dict)  # Other files for it, by name.


def gluon_weights(
    old: Weights, trained: Weights, names: Iterable[str], tied: Mapping[str, str]
) -> NewWeights:
    """For `load_parameters`, which takes `names`. `tied` maps a second name to the first."""
    owned = {tied.get(name, name): each[name] for each in (old, trained) for name in each}
    params = {name: owned[tied.get(name, name)] for name in (*names, *tied)}
    return NewWeights(params, params)


def checkpoint_weights(
    bundle: Bundle, weights: Weights, stored_as: Mapping[str, str] | None = None
) -> NewWeights:
    """MXNet also wants the weights that no node reads, such as a fixed gamma."""
    renamed = {(stored_as or {}).get(name, name): array for name, array in weights.items()}
    return NewWeights(weights, original_params(bundle) | renamed)


def original_params(bundle: Bundle) -> dict[str, Array]:
    """The checkpoint that the bundle was made from. Empty if that is gone."""
    if (source := bundle.manifest.sources.get("params")) is None:
        return {}
    with Archives().in_use() as archives:
        path = archives.file(bundle.folder / source.path)
        # Copies, since the arrays map a file that may be removed.
        return {n: a.copy() for n, a in read_params(path).items()} if path.is_file() else {}

"""SageMaker's k-means and PCA, which save their arrays and no graph."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mx2onnx.arrays import Array
from mx2onnx.source.input_specs import show_dims

_MODEL = re.compile(r"model_algo-\d+")
_STATE = re.compile(r"state_[\w-]+")


def is_model_file(path: Path) -> bool:
    return _MODEL.fullmatch(path.name) is not None


def without_states(files: Sequence[Path]) -> list[Path]:
    """Leave out what SageMaker keeps beside a model in order to go on training it."""
    folders = {path.parent for path in files if is_model_file(path)}
    return [path for path in files if not (path.parent in folders and _STATE.fullmatch(path.name))]


def names_by_shape(arrays: Sequence[Array]) -> list[str] | None:
    """What a bare list of arrays holds, if its shapes are those of k-means or PCA."""
    shapes = [array.shape for array in arrays]
    if [len(shape) for shape in shapes] == [2]:
        return ["centroids"]
    for index, shape in enumerate(shapes):
        if len(shape) != 2:
            continue
        # With as many components as features, `s` is told from the mean by its rank.
        roles = {shape[:1]: "mean", (1, shape[0]): "mean", shape[1:]: "s"}
        names = ["v" if i == index else roles.get(other, "") for i, other in enumerate(shapes)]
        if sorted(names) in (["s", "v"], ["mean", "s", "v"]):
            return names
    return None


def graphless_model(path: Path, arrays: Mapping[str, Array]) -> str | None:
    """What these weights are, in words, if they are k-means or PCA."""
    if not is_model_file(path):
        return None
    shown = {name: f"{name}{show_dims(array.shape)}" for name, array in arrays.items()}
    if arrays.keys() == {"centroids"}:
        return (
            f"SageMaker's k-means. Its array, {shown['centroids']}, has a row for each cluster's "
            "centre, and a point belongs to the nearest: "
            "((x - centroids) ** 2).sum(axis=1).argmin()."
        )
    if arrays.keys() - {"mean"} == {"s", "v"}:
        centred = f", and {shown['mean']} is subtracted first" if "mean" in arrays else ""
        return (
            f"SageMaker's PCA. Of its arrays, {shown['v']} has a column for each component, "
            f"{shown['s']} has their singular values{centred}: a point's projection is "
            f"{'(x - mean)' if centred else 'x'} @ v."
        )
    return None

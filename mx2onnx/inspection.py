"""`inspect`: what a bundle or a checkpoint holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from mx2onnx.arrays import Array
from mx2onnx.bundle import MANIFEST, Bundle, Manifest, PathArg, TensorSpec, is_bundle
from mx2onnx.errors import InputError
from mx2onnx.families.base import Options, as_tuple
from mx2onnx.families.catalog import family_taking, find_checkpoint
from mx2onnx.paths import user_path
from mx2onnx.source.archives import Archives
from mx2onnx.source.input_specs import show_dims
from mx2onnx.source.locate import PATTERNS, Checkpoint
from mx2onnx.source.params import read_params
from mx2onnx.verdict import Verdict, last_verdict


class Input(BaseModel):
    name: str
    dtype: str
    shape: Sequence[int | str | None] | None  # None if even the rank cannot be inferred.

    def __str__(self) -> str:
        shape = " of unknown shape" if self.shape is None else show_dims(self.shape)
        return f"{self.name}:{self.dtype}{shape}"


class BundleDescription(Manifest):
    """A bundle's manifest, and how its last verification ended."""

    verdict: Verdict | None = None


class Description(BaseModel):
    """A checkpoint's files, inputs, outputs, weights and operators."""

    name: str
    symbol: Path | None
    params: Path | None
    inputs: list[Input] = []
    input_line: str = ""
    labels: list[str] = []
    outputs: list[str] = []
    parameters: list[TensorSpec] = []
    parameter_count: int = 0
    unused_parameters: list[str] = []
    weight_problems: list[str] = []
    operators: dict[str, int] = {}
    untranslatable: dict[str, list[str]] = {}  # The nodes of each operator or attribute.

    @classmethod
    def of(cls, checkpoint: Checkpoint, weights: Mapping[str, Array]) -> Self:
        return cls(
            name=checkpoint.name,
            symbol=checkpoint.symbol,
            params=checkpoint.params,
            parameters=[
                TensorSpec(name=name, dtype=array.dtype.name, shape=list(array.shape))
                for name, array in weights.items()
            ],
            parameter_count=sum(array.size for array in weights.values()),
        )


def inspect(
    path: PathArg | Bundle,
    *,
    params: PathArg | None = None,
    inputs: Sequence[str] = (),
    cut_at: Sequence[str] = (),
) -> BundleDescription | Description:
    """A bundle's manifest with its last verdict, or a description of an unconverted checkpoint.

    The keywords are for a checkpoint, and mean what they do in `convert`.
    """
    path = path.folder if isinstance(path, Bundle) else user_path(path)
    # Other tools put a manifest.json beside a checkpoint, and ours may be damaged.
    if is_bundle(path) or ((path / MANIFEST).is_file() and any(path.glob("*.onnx"))):
        if params or inputs or cut_at:
            raise InputError(
                f"`params=`, `inputs=` and `cut_at=` are for a checkpoint, not for {path}."
            )
        bundle = Bundle.open(path)
        return BundleDescription(**dict(bundle.manifest), verdict=last_verdict(bundle))
    options = Options(inputs=as_tuple(inputs), cut_at=as_tuple(cut_at))
    with Archives().in_use() as archives:
        weights = archives.file(user_path(params), *PATTERNS["params"]) if params else None
        checkpoint = find_checkpoint(path, weights, archives)
        family = family_taking(checkpoint)
        found = family.describe(checkpoint, options) if family else None
        if found is None:
            arrays = read_params(checkpoint.params) if checkpoint.params else {}
            found = Description.of(checkpoint, arrays)
    found.symbol = found.symbol and archives.original(found.symbol)
    found.params = found.params and archives.original(found.params)
    return found

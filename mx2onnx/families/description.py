"""What `inspect` says of a checkpoint."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from mx2onnx.arrays import Array
from mx2onnx.bundle import TensorSpec
from mx2onnx.source.input_specs import show_dims
from mx2onnx.source.locate import Checkpoint
from mx2onnx.source.sagemaker import graphless_model


class Input(BaseModel):
    name: str
    dtype: str
    shape: Sequence[int | str | None] | None  # None if even the rank cannot be inferred.

    def __str__(self) -> str:
        shape = " of unknown shape" if self.shape is None else show_dims(self.shape)
        return f"{self.name}:{self.dtype}{shape}"


class Description(BaseModel):
    """A checkpoint's files, inputs, outputs, weights and operators."""

    name: str
    symbol: Path | None
    params: Path | None
    algorithm: str | None = None  # What weights without a graph are, where that is known.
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
            algorithm=graphless_model(checkpoint.params, weights) if checkpoint.params else None,
            parameters=[
                TensorSpec(name=name, dtype=array.dtype.name, shape=list(array.shape))
                for name, array in weights.items()
            ],
            parameter_count=sum(array.size for array in weights.values()),
        )

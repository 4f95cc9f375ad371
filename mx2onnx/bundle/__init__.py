"""A bundle: the folder that `convert` writes, with its manifest, settings and verdict."""

from mx2onnx.bundle.bundle import Bundle
from mx2onnx.bundle.manifest import (
    DECODER,
    ENCODER,
    MANIFEST,
    Languages,
    Manifest,
    Piece,
    RowAxes,
    SourceFile,
    TensorSpec,
    is_bundle,
    text_hash,
)
from mx2onnx.files.paths import PathArg

__all__ = [
    "DECODER",
    "ENCODER",
    "MANIFEST",
    "Bundle",
    "Languages",
    "Manifest",
    "PathArg",
    "Piece",
    "RowAxes",
    "SourceFile",
    "TensorSpec",
    "is_bundle",
    "text_hash",
]

"""Fixing a free dimension that runs at one size only."""

from collections.abc import Mapping

import onnx

from mx2onnx.bundle import MANIFEST, Bundle
from mx2onnx.files.staging import staged


def fix_sizes(bundle: Bundle, name: str, sizes: Mapping[str, int]) -> Bundle:
    """Write these sizes into one piece's inputs and outputs. Its nodes stay as they are."""
    manifest = bundle.manifest.model_copy(deep=True)
    piece = manifest.pieces[name]
    model = onnx.load(bundle.path(piece.file), load_external_data=False)
    for value in (*model.graph.input, *model.graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    for spec in (*piece.inputs, *piece.outputs):
        spec.shape = [sizes.get(str(dim), dim) for dim in spec.shape]
    with staged(bundle.folder / MANIFEST) as text, staged(bundle.path(piece.file)) as graph:
        graph.write_bytes(model.SerializeToString())
        text.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return Bundle(bundle.folder, manifest)

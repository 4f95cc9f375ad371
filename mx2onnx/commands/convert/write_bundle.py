"""Writing a converted model as a bundle, whole or not at all."""

import importlib.metadata
import shutil
import sys
from pathlib import Path

from mx2onnx.bundle import (
    MANIFEST,
    Bundle,
    Manifest,
    Piece,
    SourceFile,
    text_hash,
)
from mx2onnx.bundle.own_files import written_in
from mx2onnx.families.base import Converted, Family, Graph
from mx2onnx.files.reading import file_hash, require_unicode
from mx2onnx.files.staging import refuse_to_overwrite, staged
from mx2onnx.graph.builder import OPSET
from mx2onnx.graph.model_file import reporting_invalid_graphs
from mx2onnx.graph.opset import set_opset
from mx2onnx.graph.writer import write_graphs
from mx2onnx.parity.row_axes import find_bundle_row_axes
from mx2onnx.source.archives import Archives
from mx2onnx.translation.derived import derive_defaults
from mx2onnx.version import __version__


def write_bundle(
    folder: Path,
    converted: Converted,
    archives: Archives,
    *,
    name: str,
    family: Family,
    opset: int = OPSET,
    random_weights: bool = False,
    keep_sources: bool = False,
) -> None:
    """`keep_sources` copies the original files in, for a model that has no lasting ones."""
    originals = {role: archives.original(path) for role, path in converted.sources.items()}
    require_unicode(folder)
    for path in originals.values():
        require_unicode(path)
    refuse_to_overwrite(folder, originals.values())
    for graph in converted.graphs.values():
        set_opset(graph.model, opset)
    pieces = {piece: _piece(piece, graph) for piece, graph in converted.graphs.items()}
    with staged(folder, written_in(folder)) as new, reporting_invalid_graphs():
        new.mkdir()
        models = {pieces[piece].file: graph.model for piece, graph in converted.graphs.items()}
        written = write_graphs(new, models)
        for file, content in converted.texts.values():
            (new / file).write_text(content, encoding="utf-8", newline="\n")
        for path in converted.sources.values() if keep_sources else ():
            shutil.copyfile(path, new / path.name)
        manifest = Manifest(
            name=name,
            family=family.name,
            pieces=pieces,
            settings=converted.settings,
            random_weights=random_weights,
            weights_file=written.weights_file,
            weights_bytes=written.weights_bytes,
            weights_sha256=written.weights_sha256,
            files={role: file for role, (file, _) in converted.texts.items()},
            file_hashes={role: text_hash(text) for role, (_, text) in converted.texts.items()},
            sources={
                role: SourceFile(
                    path=path.name if keep_sources else str(path.parent.resolve() / path.name),
                    sha256=file_hash(converted.sources[role]),
                )
                for role, path in originals.items()
            },
            versions=_versions() | {"opset": str(opset)},
        )
        manifest.state(converted.stated)
        if not family.independent_rows:
            bundle = Bundle(new, manifest)
            for piece, described in manifest.pieces.items():
                described.rows = find_bundle_row_axes(bundle, piece, family.example_sizes(bundle))
        (new / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        if translator := family.translation_model(Bundle.open(new)):
            derive_defaults(translator)


def _piece(name: str, graph: Graph) -> Piece:
    names, order = [spec.name for spec in graph.inputs], graph.mxnet_order
    return Piece(
        file=f"{name}.onnx",
        inputs=graph.inputs,
        outputs=graph.outputs,
        mxnet_order=order,
        permutation=None if order is None else [names.index(name) for name in order],
    )


def _versions() -> dict[str, str]:
    loaded = (name for name in ("numpy", "mxnet", "gluonnlp") if sys.modules.get(name))
    return {
        "mx2onnx": __version__,
        "onnx": importlib.metadata.version("onnx"),
        **{name: sys.modules[name].__version__ for name in loaded},
    }

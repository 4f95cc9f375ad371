"""Writing a bundle with trained weights, and nothing derived from the old ones."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx_ir as ir

from mx2onnx.bundle import MANIFEST, Bundle, SourceFile, text_hash
from mx2onnx.bundle.added_files import CHECKPOINT, LOG
from mx2onnx.bundle.family import load_family
from mx2onnx.bundle.manifest import FORMAT_VERSION
from mx2onnx.bundle.own_files import written_in
from mx2onnx.bundle.settings import Setting
from mx2onnx.bundle.verdict import Failure, write_verdict
from mx2onnx.errors import InputError, first_few
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import staged
from mx2onnx.graph.reader import load_graph
from mx2onnx.graph.writer import write_graphs
from mx2onnx.source.archives import Archives
from mx2onnx.source.params import write_params
from mx2onnx.training.new_weights import NewWeights, Weights

PARAMS, SYMBOL = "model.params", "model-symbol.json"
TRAINED_STEP = "trained_step"  # Among the manifest's settings.


def write_trained_bundle(
    folder: Path,
    bundle: Bundle,
    trained: Weights,
    step: int,
    inherited: Failure | None,
    texts: Mapping[str, tuple[str, str]] | None = None,
    stated: Iterable[Setting] = (),
) -> None:
    """`texts` and `stated` join the files and the settings that `bundle` has."""
    manifest = bundle.manifest.model_copy(deep=True)
    models = {piece.file: load_graph(bundle.path(piece.file)) for piece in manifest.pieces.values()}
    weights = _put_in(bundle, models.values(), trained)
    replaced = [name for name in written_in(folder) if name not in (CHECKPOINT, LOG)]
    with staged(folder, replaced) as new:
        new.mkdir()
        manifest = manifest.model_copy(update=write_graphs(new, models)._asdict())
        for file in manifest.files.values():
            shutil.copyfile(bundle.path(file), new / file)
        for role, (file, content) in (texts or {}).items():
            file = manifest.files.setdefault(role, file)
            manifest.file_hashes[role] = text_hash(content)
            (new / file).write_text(content, encoding="utf-8", newline="\n")
        manifest.sources |= _write_sources(new, bundle, weights)
        manifest.format_version, manifest.trained = FORMAT_VERSION, True
        manifest.settings[TRAINED_STEP] = step
        manifest.state(stated)
        (new / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        if inherited:
            _mark_as_failed(Bundle(new, manifest), inherited)


def _put_in(bundle: Bundle, models: Iterable[ir.Model], trained: Weights) -> NewWeights:
    values = [item for model in models for item in model.graph.initializers.items()]
    tensors = {name: value.const_value for name, value in values if value.const_value is not None}
    old = {name: tensor.numpy() for name, tensor in tensors.items()}
    new: NewWeights = load_family(bundle).new_weights(bundle, old, trained)
    derived = (name for name in trained if name in old and new.graphs[name] is not trained[name])
    # Deriving a weight again may round it.
    if lost := [n for n in derived if not np.allclose(new.graphs[n], trained[n], 1e-5, 1e-7)]:
        raise InputError(
            f"{bundle.folder} ties {first_few(lost)} to another weight, and this graph trained "
            "them apart. Leave it out of the trained weights."
        )
    for name, value in values:
        value.const_value = ir.Tensor(new.graphs[name], name=name)
    return new


def _write_sources(folder: Path, bundle: Bundle, weights: NewWeights) -> dict[str, SourceFile]:
    """Verification reads the originals from inside the bundle, wherever that is moved."""
    sources = bundle.manifest.sources
    needed = load_family(bundle).reference_roles(sources)
    write_params(folder / PARAMS, weights.params)
    written = {"params": PARAMS}
    for name, content in weights.texts.items():
        (folder / name).write_text(content, encoding="utf-8", newline="\n")
        written[name] = name
    found = {
        role: SourceFile(path=name, sha256=file_hash(folder / name))
        for role, name in written.items()
    }
    with Archives().in_use() as archives:
        for role, source in sources.items():
            if role in found or (role not in needed and Path(source.path).is_absolute()):
                continue
            if (path := archives.file(bundle.folder / source.path)).is_file():
                name = SYMBOL if role == "symbol" else path.name
                shutil.copyfile(path, folder / name)
                found[role] = SourceFile(path=name, sha256=source.sha256)
    return found


def _mark_as_failed(bundle: Bundle, failure: Failure) -> None:
    files = {path.name: file_hash(path) for path in bundle.own_files()}
    write_verdict(bundle, "failed", failure.reason, failure.reference, [failure], files)

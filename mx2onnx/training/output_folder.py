"""The folder that `train` writes: checkpoint and log while it runs, and a bundle at the end."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import onnx_ir as ir

from mx2onnx.arrays import Array
from mx2onnx.bundle import MANIFEST, Bundle, SourceFile, is_bundle, text_hash
from mx2onnx.bundle.added_files import CHECKPOINT, LOG
from mx2onnx.bundle.manifest import FORMAT_VERSION
from mx2onnx.bundle.own_files import written_in
from mx2onnx.bundle.settings import Setting
from mx2onnx.bundle.verdict import Failure, write_verdict
from mx2onnx.errors import InputError, OutputExistsError, argument
from mx2onnx.files.paths import real_path
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.graph.reader import load_graph
from mx2onnx.graph.writer import write_graphs
from mx2onnx.source.params import write_params
from mx2onnx.text.languages import given_language
from mx2onnx.training.checkpoint import is_checkpoint
from mx2onnx.training.log import is_log
from mx2onnx.training.tasks.base import Task

PARAMS, SYMBOL = "model.params", "model-symbol.json"


def require_room_to_train(
    folder: Path, source: Path, read: Iterable[Path], *, resume: bool, force: bool
) -> None:
    """Only a bundle or an earlier run is ever replaced, and only on request."""
    if resume and force:
        raise InputError(
            f"{argument('resume', True)} goes on and {argument('force', True)} starts again. Give "
            "one."
        )
    if real_path(folder).is_relative_to(source.resolve()):
        raise InputError(
            f"{argument('output')} would change {source}, which stays as it is. Choose another "
            "folder."
        )
    earlier = is_log(folder / LOG) or is_checkpoint(folder / CHECKPOINT)
    require_replaceable(
        folder,
        "a bundle",
        lambda folder: earlier or is_bundle(folder),
        force=force or earlier,
        keep=[source, *read],
    )
    if not force and is_bundle(folder) and not (folder / CHECKPOINT).is_file():
        raise OutputExistsError(
            f"{folder} holds a finished model, and no checkpoint to go on from. "
            f"Train that bundle into another folder, or replace it with {argument('force', True)}."
        )
    if earlier and not (resume or force):
        raise OutputExistsError(
            f"{folder} holds an earlier run. Go on with {argument('resume', True)}, "
            f"or start again with {argument('force', True)}."
        )


@contextmanager
def cleaned_up_unless_resumable(folder: Path) -> Iterator[None]:
    """If the block fails before any checkpoint, remove the new log, which would block a new run."""
    log = folder / LOG
    made = [path for path in (log, log.parent, folder) if not path.exists()]
    try:
        yield
    except BaseException:
        for path in () if (folder / CHECKPOINT).is_file() else made:
            with suppress(OSError):  # A folder stays if the user has put something in it.
                path.unlink() if path == log else path.rmdir()
        raise


def write_result(
    folder: Path, task: Task, trained: Mapping[str, Array], inherited: Failure | None
) -> None:
    """Write the task's bundle with these weights, and nothing derived from the old ones."""
    bundle = task.bundle
    manifest = bundle.manifest.model_copy(deep=True)
    models = {piece.file: load_graph(bundle.path(piece.file)) for piece in manifest.pieces.values()}
    weights: dict[str, Array] = {}
    for model in models.values():
        for name, value in model.graph.initializers.items():
            assert value.const_value is not None
            owner = task.owner(name)
            weights[owner] = trained[owner] if owner in trained else value.const_value.numpy()
            value.const_value = ir.Tensor(weights[owner], name=name)
    replaced = [name for name in written_in(folder) if name not in (CHECKPOINT, LOG)]
    with staged(folder, replaced) as new:
        new.mkdir()
        manifest = manifest.model_copy(update=write_graphs(new, models)._asdict())
        for file in manifest.files.values():
            shutil.copyfile(bundle.path(file), new / file)
        for role, (file, content) in task.texts.items():
            file = manifest.files.setdefault(role, file)
            manifest.file_hashes[role] = text_hash(content)
            (new / file).write_text(content, encoding="utf-8", newline="\n")
        # Verification reads the originals from inside the bundle, wherever that is moved.
        write_params(new / PARAMS, task.params(weights))
        manifest.sources["params"] = SourceFile(path=PARAMS, sha256=file_hash(new / PARAMS))
        symbol = manifest.sources.get("symbol")
        if symbol is not None and (bundle.folder / symbol.path).is_file():
            shutil.copyfile(bundle.folder / symbol.path, new / SYMBOL)
            symbol.path = SYMBOL
        manifest.format_version, manifest.trained = FORMAT_VERSION, True
        languages = {"src_lang": task.recipe.src_lang, "tgt_lang": task.recipe.tgt_lang}
        manifest.state(
            Setting(name=name, value=given_language(code, name), origin="given")
            for name, code in languages.items()
            if code
        )
        (new / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        if inherited:
            _mark_as_failed(Bundle(new, manifest), inherited)


def _mark_as_failed(bundle: Bundle, failure: Failure) -> None:
    files = {path.name: file_hash(path) for path in bundle.own_files()}
    write_verdict(bundle, "failed", failure.reason, failure.reference, [failure], files)

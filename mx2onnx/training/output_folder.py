"""The folder that `train` writes: checkpoint and log while it runs, and a bundle at the end."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mx2onnx.bundle import Bundle, is_bundle
from mx2onnx.bundle.added_files import CHECKPOINT, LOG
from mx2onnx.errors import InputError, OutputExistsError, argument
from mx2onnx.files.paths import real_path
from mx2onnx.files.staging import require_replaceable
from mx2onnx.training.checkpoint import is_checkpoint
from mx2onnx.training.log import is_log


def require_room_to_train(
    folder: Path, source: Bundle, read: Iterable[Path], *, resume: bool, force: bool
) -> None:
    """Only a bundle or an earlier run is ever replaced, and only on request."""
    if resume and force:
        raise InputError(
            f"{argument('resume', True)} goes on and {argument('force', True)} starts again. Give "
            "one."
        )
    earlier = is_log(folder / LOG) or is_checkpoint(folder / CHECKPOINT)
    require_room_to_save(folder, source, read, force=force, is_run=earlier)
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


def require_room_to_save(
    folder: Path, source: Bundle, read: Iterable[Path] = (), *, force: bool, is_run: bool = False
) -> None:
    if real_path(folder).is_relative_to(source.folder.resolve()):
        raise InputError(
            f"writing {folder} would change {source.folder}, which stays as it is. Choose another "
            "folder."
        )
    originals = [source.folder / each.path for each in source.manifest.sources.values()]
    require_replaceable(
        folder,
        "a bundle",
        lambda folder: is_run or is_bundle(folder),
        force=force or is_run,
        keep=[source.folder, *originals, *read],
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

"""Writing files and folders so that they appear whole or not at all, and nothing is lost.

The rule: a command removes or replaces only what mx2onnx wrote, or the one file that it was told
to write. Whatever else is in an output folder is never touched.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mx2onnx.errors import InputError, OutputExistsError, argument, first_few
from mx2onnx.files.paths import descriptor_of, real_path, user_path

PATIENCE_SECONDS = 30  # Enough for another writer of the same cache file to finish.


def require_replaceable(
    target: Path,
    kind: str,
    is_kind: Callable[[Path], bool],
    *,
    force: bool,
    keep: Iterable[Path] = (),
) -> None:
    """Refuse a target that exists, unless it is of this `kind` and `force` is given.

    A target that is or holds a path in `keep` is always refused.
    """
    if _Scratch(real_path(target)).is_halfway():
        with locked(target):  # Taking the lock finishes or undoes a killed writer's work.
            pass
    refuse_to_overwrite(target, keep)
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not (target.is_file() or target.is_dir()) or not is_kind(target):
        raise OutputExistsError(
            f"{target} exists and is not {kind}, so it stays. Choose another place for the output."
        )
    if not force:
        raise OutputExistsError(
            f"{target} already holds {kind}. Replace it with {argument('force', True)}."
        )


def refuse_to_overwrite(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse a target that is one of these paths, under any name, or that holds one."""
    for path in inputs if real_path(target).exists() else ():
        places = path, *Path(os.path.realpath(path)).parents
        if any(os.path.exists(each) and each.samefile(target) for each in places):  # noqa: PTH110
            harm = "replace the folder that holds" if target.is_dir() else "overwrite"
            raise OutputExistsError(
                f"writing {target} would {harm} {path}. Choose another place for the output."
            )


@contextmanager
def locked(target: Path, patience: float = 0) -> Iterator[None]:
    """Be the only writer of `target`. The system frees the lock of a process that is killed."""
    import filelock  # Slow to import, and most runs write nothing.

    final = real_path(target)
    if not final.name:
        raise InputError(f"cannot write {target}: it is the root. Name a place inside it.")
    path = final.with_name(f".{final.name}.lock")
    made = [folder for folder in final.parents if not folder.exists()]
    lock = filelock.FileLock(path, is_singleton=True)  # So that one thread may nest these blocks.
    try:
        with _reporting_write_errors(target):
            final.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(patience)
            except filelock.Timeout:
                raise OutputExistsError(
                    f"another process is writing {target}. Wait for it, or choose another place."
                ) from None
        try:
            if lock.lock_counter == 1:
                with _reporting_write_errors(target):
                    _Scratch(final).clean_up()  # After a writer that was killed.
            yield
        finally:
            if lock.lock_counter == 1:
                with suppress(OSError):  # Windows refuses, and there filelock removes it.
                    path.unlink()
            lock.release()
    finally:
        with suppress(OSError):  # They are empty, and so removed, only after a failure.
            for folder in made:
                folder.rmdir()


@contextmanager
def staged(target: Path, replaces: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a path for a file or a folder, which becomes `target` if the block succeeds.

    `replaces` lists what an earlier run wrote in that folder. Nothing else in it is removed.
    """
    target = user_path(target)
    descriptor = descriptor_of(target)
    if target.is_char_device() or target.is_fifo():
        yield target
    elif descriptor is not None:  # Opening it again would empty a file that `>>` appends to.
        with _reporting_write_errors(target), tempfile.TemporaryDirectory() as folder:
            yield (new := Path(folder, "new"))
            _append(new, descriptor)
    else:
        scratch = _Scratch(real_path(target))
        with locked(target, PATIENCE_SECONDS), _reporting_write_errors(target):
            try:
                yield scratch.make()
                scratch.put_in_place(replaces)
            finally:
                scratch.clean_up()


class _Scratch:
    """The hidden folder beside a target, whose contents show how far its writer got.

    In a folder that exists, the earlier run's files go to `old`, `new` is renamed to `ready`, and
    its files go in. So a writer that is killed is undone before that renaming, and finished after.
    """

    def __init__(self, final: Path) -> None:
        self._final, self._folder = final, final.parent / f".{final.name}.partial"
        self._new, self._old, self._ready = (self._folder / n for n in ("new", "old", "ready"))

    def make(self) -> Path:
        # What replaces a private file must not be readable meanwhile.
        self._folder.mkdir(0o700 if self._final.exists() and os.name == "posix" else 0o777)
        return self._new

    def is_halfway(self) -> bool:
        return os.path.exists(self._old) or os.path.exists(self._ready)  # noqa: PTH110

    def put_in_place(self, replaces: Sequence[str]) -> None:
        new, final = self._new, self._final
        if not (new.is_dir() and final.is_dir()):
            _copy_permissions(final, new)
            new.replace(final)
            return
        if taken := list(_collisions(new, final, {final / name for name in replaces})):
            shown = first_few([path.relative_to(final).as_posix() for path in taken])
            raise OutputExistsError(
                f"writing {final} would overwrite {shown} in it, which mx2onnx did not "
                "write. Rename or move that, or choose another place for the output."
            )
        for path in new.iterdir():
            _copy_permissions(final / path.name, path)
        present = [name for name in dict.fromkeys(replaces) if os.path.lexists(final / name)]
        for name in present:
            (self._old / name).parent.mkdir(parents=True, exist_ok=True)
            (final / name).rename(self._old / name)
        subfolders = {folder for name in present for folder in Path(name).parents[:-1]}
        for folder in sorted(subfolders, reverse=True):  # Each comes before its parent.
            with suppress(OSError):  # It stays if it holds anything else.
                (final / folder).rmdir()
        new.rename(self._ready)

    def clean_up(self) -> None:
        if self._ready.exists():
            shutil.rmtree(self._old, ignore_errors=True)  # First, so that it is never put back.
            _merge(self._ready, self._final)
        elif self._old.exists() and self._new.exists():
            _merge(self._old, self._final)
        shutil.rmtree(self._folder, ignore_errors=True)


def _collisions(new: Path, final: Path, replaced: set[Path]) -> Iterator[Path]:
    """What merging `new` into `final` would overwrite, apart from what is to be replaced."""
    for path in sorted(new.iterdir()):
        existing = final / path.name
        if existing in replaced or not os.path.lexists(existing):
            continue
        if path.is_dir() and existing.is_dir() and not existing.is_symlink():
            yield from _collisions(path, existing, replaced)
        else:
            yield existing


def _merge(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for path in sorted(source.iterdir()):
            _merge(path, target / path.name)
    else:
        source.replace(target)


def _copy_permissions(old: Path, new: Path) -> None:
    if not (old.is_file() and new.is_file()) or sys.platform == "win32":
        return
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, *owner)
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copymode(old, new)


def _append(source: Path, descriptor: int) -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    with source.open("rb") as file, os.fdopen(descriptor, "wb", closefd=False) as opened:
        shutil.copyfileobj(file, opened)


@contextmanager
def _reporting_write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {target}: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from None

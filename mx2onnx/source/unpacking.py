"""Unpacking one tar, zip or npz file, within limits, and without writing outside its folder."""

import lzma
import os
import re
import shutil
import stat
import tarfile
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.errors import InputError
from mx2onnx.files.reading import is_npz, is_zip, read_bytes, starts_zip

MAX_MEMBERS = 10_000
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_LINKS_IN_A_ROW = 8
# zipfile raises RuntimeError for a password or for a compression method that it lacks.
ARCHIVE_ERRORS = (
    EOFError,
    MemoryError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)

_TAR = re.compile(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|.{257}ustar[\0 ]", re.DOTALL)
_TAR_PADDING = 2**24
_LONGEST_PATH = 4096


@dataclass
class Usage:
    """How much has been unpacked so far. Nested archives count against the same limits."""

    members: int = 0
    size: int = 0


class _Member(NamedTuple):
    name: str
    size: int
    regular: bool
    is_folder: bool
    open: Callable[[], IO[bytes] | None]
    target: str | None  # Where a link points, relative to the top of the archive.


def is_archive(path: Path) -> bool:
    return path.is_file() and starts_archive(read_bytes(path, 264)) and not is_npz(path)


def starts_archive(start: bytes) -> bool:
    return starts_zip(start) or _TAR.match(start) is not None


def members_of(archive: Path) -> Iterator[_Member]:
    return _zip_members(archive) if is_zip(archive) else _tar_members(archive)


def unpack(archive: Path, folder: Path, usage: Usage) -> None:
    folder.mkdir()
    room, links = usage.size + shutil.disk_usage(folder).free, {}
    try:
        for member in members_of(archive):
            usage.members += 1
            usage.size += max(member.size, 0)
            if problem := _member_problem(member, usage):
                raise _refusal(archive, problem)
            if usage.size > room:
                raise InputError(
                    f"there is no room to unpack {archive} in {tempfile.gettempdir()}. "
                    "Free some space, or name another folder in TMPDIR."
                )
            if member.target is not None:
                links[member.name] = member.target
            elif member.is_folder:
                _member_path(folder, member.name).mkdir(parents=True, exist_ok=True)
            elif content := member.open():
                target = _member_path(folder, member.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file)
        # Links come last, so that nothing is written through one.
        _make_links(archive, folder, links)
    except InputError:
        raise
    except ARCHIVE_ERRORS as error:
        cause = str(error).partition(":\n")[0]  # tarfile goes on to list all that it has tried.
        raise InputError(
            f"cannot unpack {archive} as a tar or zip archive: {cause}. "
            "If it was cut short, copy it again. Otherwise unpack it yourself."
        ) from None


def read_npz(path: Path, advice: str) -> dict[str, Array]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            members = archive.zip.infolist()
            if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
                limits = f"{MAX_MEMBERS:,} arrays or {MAX_UNPACKED_BYTES >> 30} GiB"
                raise ValueError(f"it passes the limit of {limits}")
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (SyntaxError, tokenize.TokenError, *ARCHIVE_ERRORS) as error:
        raise InputError(f"cannot read {path}: {error}. {advice}") from None


def _member_path(folder: Path, name: str) -> Path:
    return folder.joinpath(*PureWindowsPath(name).parts)  # Windows paths take both kinds of slash.


def _make_links(archive: Path, folder: Path, links: dict[str, str]) -> None:
    for _ in range(MAX_LINKS_IN_A_ROW):
        for name, written in list(links.items()):
            link, target = (
                _member_path(folder, name),
                Path(os.path.realpath(_member_path(folder, written))),
            )
            if PureWindowsPath(written).anchor or not target.is_relative_to(folder):
                raise _refusal(archive, f"has the link {name}, which leads outside it")
            if target.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                if target.is_dir():
                    link.symlink_to(target, target_is_directory=True)
                elif link != target:  # tar stores a file that is named twice as a link to itself.
                    link.hardlink_to(target)
                del links[name]
    if links:
        raise _refusal(archive, f"has the link {next(iter(links))}, which leads to no file in it")


def _refusal(archive: Path, problem: str) -> InputError:
    return InputError(f"{archive} {problem}. Pack just the model's own files again.")


def _member_problem(member: _Member, usage: Usage) -> str | None:
    name = PureWindowsPath(member.name)
    if name.anchor or ".." in name.parts:
        return f"has the member {member.name}, which leads outside it"
    if not member.regular and not member.is_folder and member.target is None:
        return f"has the member {member.name}, which is a pipe or a device"
    if usage.members > MAX_MEMBERS:
        return f"has more members than the limit of {MAX_MEMBERS:,}"
    if usage.size > MAX_UNPACKED_BYTES:
        return f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB"
    return None


def _link_target(name: str, target: str) -> str:
    return str(PureWindowsPath(name).parent / target)


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            name, kind, target = info.filename, stat.S_IFMT(info.external_attr >> 16), None
            content = partial(archive.open, info)
            if kind == stat.S_IFLNK:
                with content() as file:
                    target = _link_target(name, os.fsdecode(file.read(_LONGEST_PATH)))
            regular, is_folder = kind in (0, stat.S_IFREG), name.endswith(("/", "\\"))
            yield _Member(name, info.file_size, regular, is_folder, content, target)


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for info in archive:
            hard = info.linkname if info.islnk() else None
            target = _link_target(info.name, info.linkname) if info.issym() else hard
            content = partial(archive.extractfile, info)
            yield _Member(info.name, info.size, info.isfile(), info.isdir(), content, target)
        # gzip keeps its checksum at the very end, which tarfile alone never reaches.
        assert archive.fileobj is not None
        archive.fileobj.read(_TAR_PADDING)

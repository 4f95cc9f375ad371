"""Resolving the paths that a user gives: `~`, links, and streams such as /dev/stdout."""

import errno
import os
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from mx2onnx.errors import InputError

PathArg: TypeAlias = str | PathLike[str]


def user_path(given: PathArg) -> Path:
    """With `~` expanded. `Path.expanduser` would fail on a file that is called `~draft`."""
    return Path(os.path.expanduser(Path(given)))  # noqa: PTH111


def real_path(path: Path) -> Path:
    """Absolute, and with every link followed. The file need not exist."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{path} leads into a loop of links. Name another path.") from None
    return Path(os.path.realpath(path))


def descriptor_of(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    real_path(path)  # A loop of links would never end below.
    while not (path.name.isdecimal() and real_path(path.parent) == real_path(Path("/dev/fd"))):
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a device or an open file, which is written to and never replaced."""
    return descriptor_of(path) is not None or path.is_char_device() or path.is_fifo()

"""Finding the line of the user's code that is running."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Collection
from pathlib import Path
from types import FrameType
from typing import NamedTuple


class Line(NamedTuple):
    file: str
    number: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def quoted(self) -> str:
        return f"{self} (`{self.code[:120]}`)" if self.code else str(self)

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.number}"


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _outside_frames() -> list[FrameType]:
    """The frames of the block's call that are not ours, from the innermost."""
    frames, frame = [], inspect.currentframe()
    while frame is not None and frame.f_code is not call_block.__code__:
        if package_of(frame) != "mx2onnx":
            frames.append(frame)
        frame = frame.f_back
    return frames


def asking_frame(helpers: Collection[str]) -> FrameType:
    """The innermost frame that is in none of these modules."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in helpers:
        frame = frame.f_back
    return frame


def users_line() -> Line:
    return _nearest([(frame, frame.f_lineno) for frame in _outside_frames()]) or Line(
        "the block", 0
    )


def line_of_error(error: Exception) -> Line | None:
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return _nearest([each for each in frames if package_of(each[0]) not in ("mx2onnx", "mxnet")])


def _nearest(frames: list[tuple[FrameType, int]]) -> Line | None:
    """The innermost line of the user's own files, or else of an installed toolkit, or of MXNet."""

    def distance(place: tuple[FrameType, int]) -> int:
        if package_of(frame := place[0]) == "mxnet" or is_python_or_numpy(frame):
            return 2
        return int("-packages" in frame.f_code.co_filename)

    found = min(frames, key=distance, default=None)
    return Line(found[0].f_code.co_filename, found[1]) if found else None


def is_python_or_numpy(frame: FrameType) -> bool:
    return package_of(frame) == "numpy" or package_of(frame) in sys.stdlib_module_names


def call_block(block: object, arguments: list[object]) -> object:
    """Marks where the user's part of the stack ends."""
    assert callable(block)
    return block(*arguments)

"""Finding the Python that may build a model whose weights have no graph. It is only read."""

import re
from contextlib import suppress
from pathlib import Path

from mx2onnx.errors import InputError
from mx2onnx.files.reading import read_bytes
from mx2onnx.source.locate import files_ending

_MOST_BYTES = 2**20
_DEFINES_BLOCK = re.compile(rb"^\s*class\s+\w+\s*\([^)]*(Block|Sequential)\b", re.MULTILINE)
_USES_GLUON = re.compile(rb"\b(import|from)\s+(mxnet|gluoncv|gluonnlp)\b")


def block_files(weights: Path, root: Path) -> list[Path]:
    """Those beside the weights, or else in the nearest folder above them that has any.

    Files that define a block are taken before those that only use Gluon.
    """
    for folder in (each for each in weights.parents if each.is_relative_to(root)):
        texts = {}
        for path in files_ending(folder, ".py"):
            with suppress(InputError):
                texts[path] = read_bytes(path, _MOST_BYTES)
        using = [path for path, text in texts.items() if _USES_GLUON.search(text)]
        if using:
            return [path for path in using if _DEFINES_BLOCK.search(texts[path])] or using
    return []

"""The files that commands add to a bundle after `convert`. The manifest does not list them."""

import os
import re
from pathlib import Path

CHECKPOINT, LOG = "training/checkpoint.npz", "training/log.jsonl"
ADDED_FILES = ("reference.npz", "verdict.json", CHECKPOINT, LOG)

DERIVED = "derived"
TUNING = "tuning.json"
KEY_LENGTH = 16  # The hexadecimal digits in a derived file's name that say which model it is for.
_KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"
_ENTRY = rf"({re.escape(TUNING)}|[\w-]+\.{_KEY}\.onnx|optimized-\w+-{_KEY})"
_OPTIMIZED_FILE = r"(weights\.bin|[\w.-]+\.fused(-residual|-float16|-int8)?\.onnx)"
_LEFT_BY_A_KILL = rf"\.{_ENTRY}\.(partial|lock)"
_OWN_NAME = re.compile(rf"{_ENTRY}(/{_OPTIMIZED_FILE})?|{_LEFT_BY_A_KILL}")


def written_in_derived(bundle_folder: Path) -> list[Path]:
    """The cache's files in this bundle. A link in place of the folder is not followed."""
    derived = bundle_folder / DERIVED
    return [derived] if derived.is_symlink() else cache_files(derived)


def cache_files(derived: Path) -> list[Path]:
    """What mx2onnx wrote in this folder, known by its name. Anything else there is the user's.

    A folder of graphs is listed file by file, since the user may have added to it.
    """
    paths = (Path(top, name) for top, dirs, files in os.walk(derived) for name in dirs + files)
    own = (path for path in paths if _OWN_NAME.fullmatch(path.relative_to(derived).as_posix()))
    return sorted(path for path in own if not _is_filled_graph_folder(path))


def _is_filled_graph_folder(path: Path) -> bool:
    is_folder = path.is_dir() and not path.is_symlink()
    return is_folder and not path.name.startswith(".") and any(path.iterdir())

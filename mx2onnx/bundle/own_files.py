"""Which files in a bundle's folder mx2onnx wrote, and which files no output may replace."""

from collections.abc import Collection, Iterable
from pathlib import Path

from mx2onnx.bundle import MANIFEST, Bundle, is_bundle
from mx2onnx.bundle.added_files import ADDED_FILES, DERIVED, written_in_derived
from mx2onnx.errors import InputError, OutputExistsError
from mx2onnx.files.paths import real_path, user_path
from mx2onnx.files.reading import read_json
from mx2onnx.files.staging import refuse_to_overwrite


def written_in(folder: Path) -> list[str]:
    """The names that belong to the bundle in this folder, present or not. The rest is the user's.

    The manifest is not validated, because a damaged bundle must still be replaceable.
    """
    if not is_bundle(folder):
        return []
    document = read_json(folder / MANIFEST, "JSON")

    def listed(key: str, field: str = "") -> list[object]:
        entries = document[key].values() if isinstance(document.get(key), dict) else ()
        return [entry.get(field) if isinstance(entry, dict) else entry for entry in entries]

    named = [*listed("pieces", "file"), *listed("files"), *listed("sources", "path")]
    named.append(document.get("weights_file"))
    # Only plain files of the folder itself, whatever the manifest says.
    files = sorted(p.name for p in folder.iterdir() if p.name in named and not p.is_dir())
    added = [n for n in ADDED_FILES if "/" not in n or not (folder / n).parent.is_symlink()]
    derived = [path.relative_to(folder).as_posix() for path in written_in_derived(folder)]
    return [MANIFEST, *files, *added, *derived]


def require_safe_output(
    target: Path,
    bundle: Bundle | None,
    inputs: Iterable[Path] = (),
    *,
    may_replace: Collection[str] = (),
) -> None:
    """Refuse an output file that is an input, a file of any bundle, or this bundle's original."""
    target = user_path(target)
    real = real_path(target)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file for the output.")
    if target.is_file():
        protected = [user_path(path) for path in inputs]
        if bundle:
            protected += bundle.own_files()
            protected += [bundle.folder / each.path for each in bundle.manifest.sources.values()]
        refuse_to_overwrite(target, protected)
    for folder in real.parents[:3]:  # No file of a bundle lies deeper.
        inner = real.relative_to(folder)
        names = [name for name in written_in(folder) if name not in may_replace]
        if inner.as_posix() in names or (names and inner.parts[0] == DERIVED):
            raise OutputExistsError(
                f"writing {target} would overwrite a file of the bundle {folder}. "
                "Choose another place for the output."
            )

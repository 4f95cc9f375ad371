"""Finding the models in a tree of folders, by the files' names and first bytes."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mx2onnx.bundle import is_bundle
from mx2onnx.errors import InputError, argument, plural
from mx2onnx.families.catalog import folder_claims
from mx2onnx.files.reading import LFS_POINTER, PARAMS_MAGIC, read_bytes, wrong_kind
from mx2onnx.source.locate import PATTERNS
from mx2onnx.source.pairing import PARAMS_SUFFIX, START_BYTES, SymbolIndex, is_symbol, symbol_prefix
from mx2onnx.source.sagemaker import is_model_file, without_states
from mx2onnx.source.unpacking import is_archive

# A dataset has millions of these, so they are not opened.
DATA = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|wav|flac|mp[34]|txt|csv|tsv|xml|py)$", re.I)
# The name of a model's file, or of an archive that may hold one.
MODEL_OR_ARCHIVE = re.compile(
    r"(\.(params|tar|tgz|tbz2?|txz|tzst|zip|mar|7z|rar)|-symbol\.json)(\.(gz|bz2|xz|zstd?|lz4))?$",
    re.I,
)
_OTHER_PACKING = {b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc\xaf": "7-Zip", b"Rar!\x1a": "RAR"}
_BESIDE_WEIGHTS = {each for patterns in PATTERNS.values() for each in patterns} - {"*.params"}


@dataclass(frozen=True)
class Model:
    """A model that was found. Its paths are relative to the tree, and may lead into archives."""

    name: str  # What `convert` is given: a symbol, a family's folder, or weights.
    files: list[str] = field(
        default_factory=list
    )  # On disk. If one changes, it is converted again.
    params: str | None = None  # The weights, if the name is that of a symbol.
    symbol: str | None = None  # The graph, if the name is that of weights that were renamed.
    earlier: list[str] = field(default_factory=list)  # The weights of earlier epochs.
    problem: str | None = None  # What keeps it from being read at all.


@dataclass
class Findings:
    models: list[Model] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)  # Still to be searched.
    left_out: dict[str, str] = field(default_factory=dict)  # The reason for each path.


def search(root: Path, output: Path | None = None) -> Findings:
    return _Search(root, output).run()


class _Search:
    def __init__(self, root: Path, output: Path | None) -> None:
        self._root, self._output = root, output and output.resolve()
        self._claims, self._found = folder_claims(), Findings()
        # Links come last, so that a model is named by its own path if it has one.
        self._folders, self._links = deque([root]), deque[Path]()
        self._seen: dict[Path, Path] = {}
        self._claimed: set[Path] = set()

    def run(self) -> Findings:
        while self._folders or self._links:
            folder = (self._folders or self._links).popleft()
            try:
                if self._is_wanted(folder):
                    self._look_in(folder)
            except OSError as error:
                problem = (
                    f"cannot search {folder}: {error.strerror}. It may hold models. "
                    "Check its permissions."
                )
                self._add_problem(folder, problem)
        self._drop_links()
        return self._found

    def _is_wanted(self, folder: Path) -> bool:
        real = folder.resolve()
        if self._output and real.is_relative_to(self._output):
            return False
        if (first := self._seen.setdefault(real, folder)) != folder:
            self._leave_out(folder, f"The same folder as {self._name(first)}.")
        elif real in self._root.resolve().parents:
            self._leave_out(folder, "A link to a folder that holds the whole tree.")
        elif folder != self._root and folder.name.startswith("."):
            self._leave_out(folder, "A hidden folder.")
        elif is_bundle(folder):
            self._leave_out(folder, "A bundle.")
        else:
            return True
        return False

    def _look_in(self, folder: Path) -> None:
        files = []
        with os.scandir(folder) as listed:
            entries = [each for each in listed if not DATA.search(each.name) or each.is_dir()]
        for path in sorted(folder / entry.name for entry in entries):
            if path.is_dir():
                (self._links if path.is_symlink() else self._folders).append(path)
            elif path.name.startswith("."):
                continue
            elif path.is_file():
                files.append(path)
            elif path.is_symlink():
                self._note_unreadable(
                    path, f"{path} is a link to {path.readlink()}, which is missing."
                )
        for path in set(files).difference(without_states(files)):
            self._leave_out(path, "SageMaker's state of training, which predicts nothing.")
            files.remove(path)
        kinds = defaultdict(list)
        for path in files:
            try:
                kinds[_file_kind(path)].append(path)
            except InputError as error:
                self._note_unreadable(path, str(error).replace("the path", "its permissions"))
        for path in kinds["unreadable"]:
            self._add_problem(path, _why_unreadable(path))
        for path in kinds["pointer"]:
            self._leave_out(path, "A Git LFS pointer. If it is a model's, run `git lfs pull`.")
        for path in kinds["array"]:
            self._leave_out(path, "A single MXNet array, which is taken for data.")
        self._found.archives += map(self._name, kinds["archive"])
        if self._claims(folder):
            self._claimed.add(folder)
            own = [path for path in sorted(folder.iterdir()) if path.is_file()]
            archives = set(kinds["archive"])
            self._add(folder, [path for path in own if path not in archives])
        else:
            self._pair(kinds["symbol"], kinds["weights"], files)

    def _pair(self, symbols: list[Path], weights: list[Path], files: list[Path]) -> None:
        epochs: dict[Path | None, list[Path]] = defaultdict(list)
        index = SymbolIndex(symbols)
        for path in weights:
            epochs[index.saved_with(path)].append(path)
        loose = epochs.pop(None, [])
        for symbol, own in epochs.items():
            assert symbol is not None
            *earlier, latest = sorted(own, key=partial(_epoch, prefix=symbol_prefix(symbol)))
            self._add(symbol, [symbol, latest], earlier, params=self._name(latest))
        bare = dict.fromkeys(symbol for symbol in symbols if symbol not in epochs)
        sole = next(iter(bare)) if len(bare) == 1 else None
        beside = [path for path in files if any(map(path.match, _BESIDE_WEIGHTS))] if loose else []
        for *earlier, latest in _training_runs(loose):
            if symbol := index.named_like(latest) or sole:
                bare.pop(symbol, None)
                self._add(latest, [symbol, latest], earlier, symbol=self._name(symbol))
            elif not self._claimed.isdisjoint(latest.parents):
                self._leave_out(latest, "Weights without a graph, inside another model's folder.")
            else:
                self._add(latest, [latest, *beside], earlier)
        for symbol in bare:
            self._add(symbol, [symbol])

    def _drop_links(self) -> None:
        """Leave out each model or archive that only links to another, such as `latest.params`."""
        first: dict[tuple[str, str | None], str] = {}
        models, self._found.models = self._found.models, []

        def real(name: str) -> str:
            return os.path.realpath(self._root / name)

        def rank(model: Model) -> tuple[bool, bool]:
            named = model.name.endswith((".json", PARAMS_SUFFIX))
            return not named, (self._root / model.name).is_symlink()

        for model in sorted(models, key=rank):
            graph = model.name if model.params else model.symbol
            weights = real(model.params or model.name)
            if same := first.get((weights, graph and real(graph))):
                self._found.left_out[model.name] = f"The same files as {same}."
            else:
                first[weights, graph and real(graph)] = first[weights, None] = model.name
                self._found.models.append(model)
        archives, self._found.archives = self._found.archives, []
        for name in sorted(archives, key=lambda name: (self._root / name).is_symlink()):
            if (same := first.setdefault((real(name), None), name)) == name:
                self._found.archives.append(name)
            else:
                self._found.left_out[name] = f"The same file as {same}."

    def _add(
        self, path: Path, files: list[Path], earlier: list[Path] | None = None, **roles: str
    ) -> None:
        names, epochs = list(map(self._name, files)), list(map(self._name, earlier or []))
        params, symbol = roles.get("params"), roles.get("symbol")
        self._found.models.append(Model(self._name(path), names, params, symbol, epochs))

    def _add_problem(self, path: Path, problem: str) -> None:
        self._found.models.append(Model(self._name(path), problem=problem))

    def _note_unreadable(self, path: Path, problem: str) -> None:
        if MODEL_OR_ARCHIVE.search(path.name):
            if not path.exists():
                problem += " Restore that file, or remove the link."
            self._add_problem(path, problem)
        else:
            self._leave_out(path, problem)

    def _leave_out(self, path: Path, why: str) -> None:
        self._found.left_out[self._name(path)] = why

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()


def epochs_note(model: Model) -> str:
    latest, count = Path(model.params or model.name).name, plural(len(model.earlier) + 1, "epoch")
    return (
        f"Took {latest}, the latest of {count}. Give this model {argument('params')} for another."
    )


def is_packed_otherwise(name: str, start: bytes) -> bool:
    """Whether it may hold models in a format that cannot be unpacked. A packed table does not."""
    return start.startswith(tuple(_OTHER_PACKING)) and not DATA.search(Path(name).stem)


def _file_kind(path: Path) -> str | None:
    start, name = read_bytes(path, START_BYTES), path.name.lower()
    if name.endswith(".json"):
        return "symbol" if is_symbol(path) else None
    # One array under another suffix is data, such as a mean image.
    arrays = int.from_bytes(start[16:24], "little") if start.startswith(PARAMS_MAGIC) else 0
    is_sagemakers = name == "params" or is_model_file(path)
    if name.endswith(PARAMS_SUFFIX) or arrays > 1 or (arrays and is_sagemakers):
        return "weights"
    if arrays:
        return "array"
    if is_archive(path):
        return "archive"
    if MODEL_OR_ARCHIVE.search(name) or is_packed_otherwise(name, start):
        return "unreadable"
    return "pointer" if start.startswith(LFS_POINTER) else None


def _why_unreadable(path: Path) -> str:
    start = read_bytes(path, 8)
    for signature, packing in _OTHER_PACKING.items():
        if start.startswith(signature):
            return f"{path} may hold models, but is packed with {packing}. Unpack it yourself."
    cause = "starts like neither. Copy it again, or unpack it yourself"
    return str(wrong_kind(path, "a tar or zip archive", cause))


def _epoch(weights: Path, prefix: str = "") -> int:
    stem = weights.name.lower().removesuffix(PARAMS_SUFFIX).removeprefix(prefix.lower())
    found = re.search(r"[-_.](\d+)$", stem)
    return int(found[1]) if found else 0


def _training_runs(weights: list[Path]) -> Iterator[list[Path]]:
    """Group the epochs of each training run, in order.

    Epochs have equal sizes and numbers with leading zeros, unlike resnet_18 and resnet_50.
    """
    series = defaultdict(list)
    for path in weights:
        stem = re.sub(r"(?<=[-_.])\d+$", "/", path.name.removesuffix(PARAMS_SUFFIX))
        series[stem, len(path.name), path.stat().st_size].append(path)
    for paths in series.values():
        paths.sort(key=_epoch)
        padded = re.search(r"[-_.]0\d+$", paths[0].name.removesuffix(PARAMS_SUFFIX))
        yield from [paths] if padded else ([path] for path in paths)

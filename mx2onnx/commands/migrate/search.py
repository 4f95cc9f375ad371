"""Finding the models in a tree of folders, by the files' names and first bytes."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from mx2onnx.bundle import is_bundle
from mx2onnx.errors import InputError, argument, plural
from mx2onnx.families.catalog import folder_claims
from mx2onnx.files.reading import PARAMS_MAGIC, read_bytes, wrong_kind
from mx2onnx.source.locate import PATTERNS, is_symbol, locate
from mx2onnx.source.unpacking import is_archive

SYMBOL, PARAMS = "-symbol.json", ".params"
# A dataset has millions of these, so they are not opened.
DATA = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|wav|flac|mp[34]|txt|csv|tsv|xml|py)$", re.I)
# By its name, a model's file or an archive that may hold one.
MODEL_OR_ARCHIVE = re.compile(
    r"(\.(params|tar|tgz|tbz2?|txz|tzst|zip|mar|7z|rar)|-symbol\.json)(\.(gz|bz2|xz|zstd?|lz4))?$",
    re.I,
)
_OTHER_PACKING = {b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc\xaf": "7-Zip", b"Rar!\x1a": "RAR"}
_SAGEMAKER = re.compile(r"params|model_algo-\d+")
_BESIDE_WEIGHTS = {each for role, patterns in PATTERNS.items() for each in patterns} - {"*.params"}


@dataclass(frozen=True)
class Model:
    """Paths are relative to the tree, and go on inside archives."""

    name: str  # What `convert` is given: a symbol, a family's folder, or weights.
    files: list[str] = field(default_factory=list)  # On disk. A change to one changes the model.
    params: str | None = None  # Of a symbol.
    symbol: str | None = None  # Of weights that are not one of its epochs.
    earlier: list[str] = field(default_factory=list)  # Epochs.
    problem: str | None = None  # What keeps it from being read at all.


@dataclass
class Findings:
    models: list[Model] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)  # Still to be searched.
    left_out: dict[str, str] = field(default_factory=dict)  # Why, by path.


def search(root: Path, output: Path | None = None) -> Findings:
    return _Search(root, output).run()


def looks_like_symbol(start: bytes) -> bool:
    """Other tools' graphs have "nodes" too. Without its zero bytes, UTF-16 reads as ASCII."""
    start = start.replace(b"\0", b"")
    return b'"arg_nodes"' in start or (b'"nodes"' in start and b'"op"' in start)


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
                self._found.models.append(Model(self._name(folder), problem=problem))
        self._drop_links()
        return self._found

    def _is_wanted(self, folder: Path) -> bool:
        real = folder.resolve()
        if self._output and real.is_relative_to(self._output):
            return False
        if (first := self._seen.setdefault(real, folder)) != folder:
            self._leave(folder, f"The same folder as {self._name(first)}.")
        elif real in self._root.resolve().parents:
            self._leave(folder, "A link to a folder that holds the whole tree.")
        elif folder != self._root and folder.name.startswith("."):
            self._leave(folder, "A hidden folder.")
        elif is_bundle(folder):
            self._leave(folder, "A bundle.")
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
                self._unread(path, f"{path} is a link to {path.readlink()}, which is missing.")
        kinds = defaultdict(list)
        for path in files:
            try:
                kinds[_kind(path)].append(path)
            except InputError as error:
                self._unread(path, f"{error}".replace("the path", "its permissions"))
        for path in kinds["unreadable"]:
            self._found.models.append(Model(self._name(path), problem=_why_unreadable(path)))
        for path in kinds["pointer"]:
            self._leave(path, "A Git LFS pointer. If it is a model's, run `git lfs pull`.")
        for path in kinds["array"]:
            self._leave(path, "A single MXNet array, which is taken for data.")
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
        by_prefix = {_prefix(symbol): symbol for symbol in symbols}
        for path in weights:
            symbol = None
            with suppress(InputError):
                symbol = locate(path).symbol
            if symbol is None and path.suffix.lower() == PARAMS:  # In upper case, or in UTF-16.
                symbol = by_prefix.get(re.sub(r"-\d+$", "", _stem(path)))
            epochs[symbol].append(path)
        loose = epochs.pop(None, [])
        for symbol, own in epochs.items():
            assert symbol is not None
            *earlier, latest = sorted(own, key=partial(_number, prefix=_prefix(symbol)))
            self._add(symbol, [symbol, latest], earlier, params=self._name(latest))
        bare = dict.fromkeys(symbol for symbol in symbols if symbol not in epochs)
        sole = next(iter(bare)) if len(bare) == 1 else None
        beside = [path for path in files if any(map(path.match, _BESIDE_WEIGHTS))] if loose else []
        for *earlier, latest in _runs(loose):
            if symbol := _namesake(latest, by_prefix) or sole:
                bare.pop(symbol, None)
                self._add(latest, [symbol, latest], earlier, symbol=self._name(symbol))
            elif not self._claimed.isdisjoint(latest.parents):
                self._leave(latest, "Weights without a graph, inside another model's folder.")
            else:
                self._add(latest, [latest, *beside], earlier)
        for symbol in bare:
            self._add(symbol, [symbol])

    def _drop_links(self) -> None:
        """A model whose files are those of another, such as `latest.params`, is that model."""
        first: dict[tuple[str, str | None], str] = {}
        models, self._found.models = self._found.models, []

        def real(name: str) -> str:
            return os.path.realpath(self._root / name)

        def rank(model: Model) -> tuple[bool, bool]:
            named = model.name.endswith((".json", PARAMS))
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
        model = Model(self._name(path), list(map(self._name, files)))
        epochs = list(map(self._name, earlier or []))
        params, symbol = roles.get("params"), roles.get("symbol")
        self._found.models.append(replace(model, params=params, symbol=symbol, earlier=epochs))

    def _unread(self, path: Path, problem: str) -> None:
        if MODEL_OR_ARCHIVE.search(path.name):
            advice = " Restore that file, or remove the link." * (not path.exists())
            self._found.models.append(Model(self._name(path), problem=problem + advice))
        else:
            self._leave(path, problem)

    def _leave(self, path: Path, why: str) -> None:
        self._found.left_out[self._name(path)] = why

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()


def epochs_note(model: Model) -> str:
    latest, count = Path(model.params or model.name).name, plural(len(model.earlier) + 1, "epoch")
    return f"Took {latest}, the latest of {count}. Choose another with {argument('params')}."


def is_packed_otherwise(name: str, start: bytes) -> bool:
    """In a format that is not read here. A compressed table or text is no model."""
    return start.startswith(tuple(_OTHER_PACKING)) and not DATA.search(Path(name).stem)


def _kind(path: Path) -> str | None:
    start, name = read_bytes(path, 4096), path.name.lower()
    if name.endswith(SYMBOL):
        return "symbol"
    if name.endswith(".json"):
        is_wide = b"\0" in start
        return "symbol" if looks_like_symbol(start) and (is_wide or is_symbol(path)) else None
    # One array under another suffix is data, such as a mean image.
    arrays = int.from_bytes(start[16:24], "little") if start.startswith(PARAMS_MAGIC) else 0
    if name.endswith(PARAMS) or arrays > 1 or (arrays and _SAGEMAKER.fullmatch(name)):
        return "weights"
    if arrays:
        return "array"
    if is_archive(path):
        return "archive"
    if MODEL_OR_ARCHIVE.search(name) or is_packed_otherwise(name, start):
        return "unreadable"
    return "pointer" if start.startswith(b"version https://git-lfs") else None


def _why_unreadable(path: Path) -> str:
    start = read_bytes(path, 8)
    for signature, packing in _OTHER_PACKING.items():
        if start.startswith(signature):
            return f"{path} may hold models, but is packed with {packing}. Unpack it yourself."
    cause = "starts like neither. Copy it again, or unpack it yourself"
    return str(wrong_kind(path, "a tar or zip archive", cause))


def _prefix(symbol: Path) -> str:
    return symbol.stem.lower().removesuffix("-symbol")


def _stem(weights: Path) -> str:
    return weights.name.lower().removesuffix(PARAMS)


def _number(path: Path, prefix: str = "") -> int:
    found = re.search(r"[-_.](\d+)$", _stem(path).removeprefix(prefix))
    return int(found[1]) if found else 0


def _runs(weights: list[Path]) -> Iterator[list[Path]]:
    """Epochs, in order. Their numbers are padded, unlike resnet_18's, and their sizes equal."""
    series = defaultdict(list)
    for path in weights:
        stem = re.sub(r"(?<=[-_.])\d+$", "/", path.name.removesuffix(PARAMS))
        series[stem, len(path.name), path.stat().st_size].append(path)
    for paths in series.values():
        paths.sort(key=_number)
        padded = re.search(r"[-_.]0\d+$", paths[0].name.removesuffix(PARAMS))
        yield from [paths] if padded else ([path] for path in paths)


def _namesake(weights: Path, by_prefix: dict[str, Path]) -> Path | None:
    """`net-symbol.json` for `net-best.params`, and for a link to `net-0003.params`."""
    names = (weights.name.lower(), weights.resolve().name.lower())
    starts = (name[: dash.start()] for name in names for dash in re.finditer("-", name))
    fitting = [start for start in starts if start in by_prefix]
    return by_prefix[max(fitting, key=len)] if fitting else None

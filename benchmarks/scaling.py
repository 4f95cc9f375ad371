"""The cost of `migrate`'s search and of a shortlist, at a usual size and at ten times it.

A ratio of about 10 or less means that the cost is linear. Quadratic cost would give 100.
"""

import argparse
import itertools
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from benchmarks.harness import Timing, show, show_machine, start_engines, take_turns
from mx2onnx.commands.migrate.search import search
from mx2onnx.files.reading import PARAMS_MAGIC
from mx2onnx.source.vocab import Vocab
from mx2onnx.translation.shortlist import read_shortlist

FILES = (200, 2_000)
SHORTLIST_BYTES = (640_000, 6_400_000)

# The search reads only names and first bytes. These five files make four models: one with an
# epoch, weights that are named after a symbol, weights alone, and a symbol alone.
_SYMBOL = b'{"nodes": [{"op": "null", "name": "data"}]}'
_WEIGHTS = PARAMS_MAGIC + bytes(8) + (2).to_bytes(8, "little")
_GROUP = {
    "a-symbol.json": _SYMBOL,
    "a-0000.params": _WEIGHTS,
    "a-best.params": _WEIGHTS,
    "b.params": _WEIGHTS,
    "c-symbol.json": _SYMBOL,
}
_MODELS_PER_GROUP = 4
_VOCAB = Vocab.of([f"{number:04x}" for number in range(32_000)], {})

Entry = tuple[list[int], list[int]]  # A shortlist's line: source ids, and their target ids.


def write_tree(root: Path, files: int, *, flat: bool) -> None:
    for number in range(files // len(_GROUP)):
        folder = root if flat else root / str(number // 2)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _GROUP.items():
            (folder / f"{number}{name}").write_bytes(content)


def model_counter(root: Path) -> Callable[[], int]:
    return lambda: len(search(root).models)


def measure_search(folder: Path, *, flat: bool) -> list[object]:
    recipes = {}
    for files in FILES:
        root = folder / f"{'flat' if flat else 'nested'}-{files}"
        write_tree(root, files, flat=flat)
        recipes[root.name] = model_counter, root
    with start_engines(recipes) as engines:
        timings = take_turns(engines)
    expected = [files // len(_GROUP) * _MODELS_PER_GROUP for files in FILES]
    assert [timing.result for timing in timings.values()] == expected
    return time_cells(timings)


def single_tokens(rng: np.random.Generator) -> Iterator[Entry]:
    """The usual kind of map: 100 target tokens for each source token."""
    for token in range(len(_VOCAB)):
        yield [token], rng.integers(len(_VOCAB), size=100).tolist()


def long_ngrams(rng: np.random.Generator) -> Iterator[Entry]:
    """The worst kind: each line's source is one token longer than the last."""
    for length in itertools.count(1):
        yield rng.integers(len(_VOCAB), size=length).tolist(), [length]


def write_shortlist(path: Path, entries: Iterator[Entry], size: int) -> Entry:
    """Write lines until the file has `size` bytes. Returns the last."""
    with path.open("w", encoding="utf-8") as file:
        while size > 0:
            entry = next(entries)
            source, targets = (" ".join(_VOCAB.tokens[id_] for id_ in ids) for ids in entry)
            size -= file.write(f"{source}\t{targets}\n")
    return entry


def shortlist_loader(path: Path, entry: Entry) -> Callable[[], None]:
    source, targets = entry

    def load_and_look_up() -> None:
        shortlist = read_shortlist(path, _VOCAB, _VOCAB)
        (allowed,) = shortlist.allowed(np.array([source]), np.array([len(source)]), [()])
        assert allowed[targets].all() and not allowed.all()

    return load_and_look_up


def allocated_mb(work: Callable[[], None]) -> float:
    """The peak of what `work` allocates. The process's own peak would be mostly its imports."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def measure_shortlist(
    folder: Path, entries: Callable[[np.random.Generator], Iterator[Entry]]
) -> list[object]:
    recipes, peaks = {}, []
    for size in SHORTLIST_BYTES:
        path = folder / f"{entries.__name__}-{size}.txt"
        last = write_shortlist(path, entries(np.random.default_rng(0)), size)
        recipes[path.name] = shortlist_loader, path, last
        peaks.append(allocated_mb(shortlist_loader(path, last)))
    with start_engines(recipes) as engines:
        timings = take_turns(engines)
    small, large = peaks
    return [*time_cells(timings), f"{small:,.1f}", f"{large:,.1f}", f"{large / small:.1f}"]


def time_cells(timings: Mapping[str, Timing]) -> list[object]:
    small, large = timings.values()
    return [small, large, f"{large.median / small.median:.1f}"]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    show_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        show(
            "migrate's search",
            ["files", *(f"ms for {files:,}" for files in FILES), "ratio"],
            [
                ["all in one folder", *measure_search(folder, flat=True)],
                ["ten to a folder", *measure_search(folder, flat=False)],
            ],
        )
        sizes = [f"{size / 1e6:g} MB" for size in SHORTLIST_BYTES]
        times, peaks = ([f"{unit} for {size}" for size in sizes] for unit in ("ms", "peak MB"))
        show(
            "Loading a shortlist, and looking up its last line's source",
            ["sources", *times, "ratio", *peaks, "ratio"],
            [
                ["single tokens", *measure_shortlist(folder, single_tokens)],
                ["long n-grams", *measure_shortlist(folder, long_ngrams)],
            ],
        )


if __name__ == "__main__":
    main()

"""The translator's graphs in the bundle's cache of derived files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from mx2onnx.errors import InputError
from mx2onnx.runtime.backend import PRECISIONS, WEIGHTS_FOLDER, open_graph
from mx2onnx.runtime.derived import DerivedCache, Entry
from mx2onnx.translation.model import TranslationModel

# Raise a graph's revision when its inputs or outputs change.
_REVISIONS = {"decoder": "4", "short_decoder": "3"}


def fused_graphs(precision: str, shortlisted: bool = False) -> list[str]:
    kinds = ["encoder", *(["short_decoder", "columns"] if shortlisted else ["decoder"])]
    return [f"{kind}-{precision}" for kind in kinds]


def weights_config(model: TranslationModel) -> dict[str, str]:
    """For a session on a graph in memory that points at the bundle's weights."""
    return {
        WEIGHTS_FOLDER: str(model.bundle.folder),
        "session.prepack.enable_parallel": "1",
    }


def open_derived(model: TranslationModel, names: list[str], **options: Any) -> list[Any]:
    """A session on each named graph. In a read-only bundle they are built anew every time."""
    cache = DerivedCache(model.bundle)
    options["config"] = weights_config(model)

    def session(name: str) -> Any:
        entry = _entry(cache, name)
        with suppress(OSError, InputError):
            return open_graph(entry.path.read_bytes(), **options)
        return open_graph(_derive(model, name, entry), **options)

    # Loading takes twice a graph's weights for a moment, so the largest, a decoder, goes first.
    sessions = {name: session(name) for name in sorted(names, key=lambda n: "decoder" not in n)}
    return [sessions[name] for name in names]


def derive_defaults(model: TranslationModel) -> None:
    """Build the default graphs now, so that the translator's first start is fast."""
    cache = DerivedCache(model.bundle)
    for name in fused_graphs("float32"):
        _derive(model, name, _entry(cache, name))


def stored_graphs(model: TranslationModel) -> dict[str, Path]:
    """The files that `open_derived` would use, by name."""
    cache = DerivedCache(model.bundle)
    fused = (n for each in PRECISIONS for short in (False, True) for n in fused_graphs(each, short))
    names = ["select", "select_states", "top", "narrow", *dict.fromkeys(fused)]
    paths = {name: _entry(cache, name).path for name in names if cache.holds(f"{name}.*.onnx")}
    return {name: path for name, path in paths.items() if path.is_file()}


def _entry(cache: DerivedCache, name: str) -> Entry:
    revision = _REVISIONS.get(name.partition("-")[0], "")
    return cache.entry(f"{name}.*.onnx", copies_weights=name.endswith("int8"), revision=revision)


def _derive(model: TranslationModel, name: str, entry: Entry) -> bytes:
    from mx2onnx.translation.graphs.derive import derive  # Importing onnx takes half a second.

    graph = derive(model, name)
    with suppress(OSError, InputError), entry.writing() as new:
        new.write_bytes(graph)
    return graph

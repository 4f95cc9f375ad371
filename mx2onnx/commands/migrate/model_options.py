"""Which of the user's options are for which model, and what `convert` is then given."""

import difflib
import json
import os
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from mx2onnx.commands.migrate.search import Model
from mx2onnx.errors import InputError, argument, listing
from mx2onnx.families.options import MODEL_OPTIONS, every_option

_OWN = {"model", "plugins", "skip", "verify"}


@dataclass(frozen=True)
class ModelOptions:
    """One model, as it is to be converted."""

    model: Model
    options: dict[str, Any]  # The user's.

    def arguments(self, root: Path) -> tuple[str | Path, dict[str, Any]]:
        model, keywords = self.model, {k: v for k, v in self.options.items() if k != "skip"}
        own = root / model.name
        if named := keywords.pop("model", None):
            return named, {"params": root / (model.params or model.name)} | keywords
        weights = model.params or model.symbol or model.earlier or own.suffix == ".params"
        if "block" in keywords and weights:
            return Path(keywords.pop("params", root / (model.params or model.name))), keywords
        if model.symbol:
            return root / model.symbol, {"params": own} | keywords
        if model.params:
            return own, {"params": root / model.params} | keywords
        return Path(keywords.pop("params", own)) if weights else own, keywords

    def named_files(self) -> Iterator[Path]:
        """Those on disk that the options name, such as a vocabulary or a plugin."""
        for text in _texts(self.options):
            for path in (Path(each).expanduser() for each in (text, text.rpartition(":")[0])):
                yield from (each for each in (path, *path.parents) if _is_file(each))
        if inputs := self.options.get("verify", {}).get("inputs"):  # It may be a folder of images.
            yield from filter(_is_file, sorted(Path(inputs).expanduser().rglob("*")))


def choose(
    root: Path, models: list[Model], options: Mapping[str, Mapping[str, Any]]
) -> list[ModelOptions]:
    """A key is a model, a folder or archive with models, or a pattern. Later keys override."""
    chosen: dict[str, dict[str, Any]] = {model.name: {} for model in models}
    paths = {model.name: _paths(model) for model in models}
    idle = []
    for key, keywords in _plain(options).items():
        given = Path(key).relative_to(root) if Path(key).is_relative_to(root) else Path(key)
        text = unicodedata.normalize("NFC", given.as_posix())
        names = [name for name in paths if text in paths[name]] or [
            name for name in paths if any(fnmatchcase(path, text) for path in paths[name])
        ]
        for name in names:
            chosen[name] |= keywords
        if not names:
            close = difflib.get_close_matches(text, chosen, 1)
            idle.append(f"{key}  (did you mean {close[0]}?)" if close else str(key))
    if idle:
        raise InputError(
            f"these are given options, but name no model in {root}{listing(idle)}"
            "Give each model's path from that folder."
        )
    return [ModelOptions(model, chosen[model.name]) for model in models]


def parts_of_others(root: Path, choices: list[ModelOptions]) -> dict[str, str]:
    """Lone symbols and weights that another model's options name, with that model."""
    users = {
        Path(choice.options[role]).expanduser().resolve(): choice.model.name
        for choice in choices
        for role in ("model", "params")
        if role in choice.options
    }
    return {
        model.name: users[path]
        for choice in choices
        if not (model := choice.model).params and not {"model", "params"} & choice.options.keys()
        if not model.problem and (path := (root / model.name).resolve()) in users
    }


def _plain(options: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """As JSON, in which they are recorded and compared."""
    if given := {keyword for keywords in options.values() for keyword in keywords} - _OWN:
        known = {*MODEL_OPTIONS, *every_option(), "opset"}
        if unknown := sorted(given - known):
            raise InputError(
                f"{argument('options')} takes the keywords of convert, not {', '.join(unknown)}."
            )
    try:
        return {
            os.fspath(key): json.loads(json.dumps(dict(keywords), default=os.fspath))
            for key, keywords in options.items()
        }
    except (TypeError, ValueError):
        raise InputError(
            f"{argument('options')} takes text, numbers and paths. Save arrays as .npz."
        ) from None


def _paths(model: Model) -> set[str]:
    """All that a model answers to: its files, its checkpoint's prefix, and what it lies in."""
    names = [model.name, model.name.removesuffix("-symbol.json"), model.params, *model.earlier]
    names += map(str, PurePosixPath(model.name).parents)
    return {unicodedata.normalize("NFC", name) for name in names if name}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Such as text that is too long for a name.
        return False

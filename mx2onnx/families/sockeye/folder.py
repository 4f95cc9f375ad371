"""The files of a model's folder, as training leaves it."""

import os
from pathlib import Path

from mx2onnx.errors import Give, InputError, argument, first_few
from mx2onnx.files.reading import read_json, wrong_kind
from mx2onnx.source.locate import files_in
from mx2onnx.source.vocab import Vocab

CONFIG, VERSION, PARAMS = "config", "version", "params.best"
_MARKS = (CONFIG, VERSION, PARAMS, "vocab.src.0.json", "vocab.trg.0.json")
_SPECIAL = {
    "padding_token": "<pad>",
    "unknown_token": "<unk>",
    "bos_token": "<s>",
    "eos_token": "</s>",
}
_VOCABULARY = "a Sockeye vocabulary in JSON"


def is_model(folder: Path) -> bool:
    """Whether this is a model's folder. One that lacks a file counts, to be told which."""
    found = {name for name in _MARKS if os.path.lexists(folder / name)}
    return len(found) >= 3 or {CONFIG, PARAMS} <= found


def required(folder: Path, name: str, content: str) -> Path:
    if not (folder / name).is_file():
        raise InputError(
            f"{folder} lacks {name}, which is {content}. "
            "Copy it from the folder that training wrote."
        )
    return folder / name


def best_params(folder: Path) -> Path:
    if (path := folder / PARAMS).is_file():
        return path
    cause = (
        f"is a link to {path.readlink()}, which is missing" if path.is_symlink() else "is missing"
    )
    others = [other.name for other in files_in(folder, "params.[0-9]*")]
    choice = (
        f", or choose a checkpoint with {argument('params')}: {first_few(others[::-1])}"
        if others
        else ""
    )
    message = f"{path} {cause}. Copy it from the folder that training wrote{choice}."
    raise InputError(message, Give("params")) if others else InputError(message)


def read_vocab(path: Path, size: int) -> Vocab:
    ids = read_json(path, _VOCABULARY)
    numbers = list(ids.values()) if isinstance(ids, dict) else [-1]
    if any(type(n) is not int for n in numbers) or sorted(numbers) != list(range(len(numbers))):
        raise wrong_kind(path, _VOCABULARY, "does not give its tokens the ids from 0 up, once each")
    if lacking := [token for token in _SPECIAL.values() if token not in ids]:
        raise wrong_kind(path, _VOCABULARY, f"lacks the token {lacking[0]}")
    if ids[_SPECIAL["padding_token"]] != 0:
        raise wrong_kind(path, _VOCABULARY, "does not give <pad> the id 0")
    if len(ids) != size:
        raise InputError(
            f"{path} has {len(ids):,} tokens, but the model was trained with {size:,}. "
            "Copy its own vocabulary from the folder that training wrote."
        )
    return Vocab.of(sorted(ids, key=ids.__getitem__), _SPECIAL)

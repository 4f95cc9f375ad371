"""Finding the models in an archive. This unpacks it, so it runs in a worker, under its limits."""

import re
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mx2onnx.commands.migrate.search import (
    DATA,
    MODEL_OR_ARCHIVE,
    Findings,
    Model,
    is_packed_otherwise,
    search,
)
from mx2onnx.errors import InputError
from mx2onnx.files.reading import PARAMS_MAGIC, is_zip
from mx2onnx.source.archives import Archives
from mx2onnx.source.pairing import START_BYTES, starts_symbol
from mx2onnx.source.unpacking import ARCHIVE_ERRORS, members_of, starts_archive

_SUGGESTIVE_NAME = re.compile(r"\.(params|tar|tgz|tbz2?|txz|zip|mar|model)\b|-symbol\.json", re.I)


def search_archive(root: Path, name: str) -> Iterator[Findings]:
    found = Findings()
    with Archives().in_use() as archives:
        _search(root / name, name, archives, found)
    found.models = [replace(model, files=[name]) for model in found.models]
    yield found


def _search(archive: Path, name: str, archives: Archives, found: Findings) -> None:
    def inside(path: str) -> str:
        return (Path(name) / path).as_posix()

    try:
        with archives.naming_originals():
            if not _may_hold_models(archive):
                return
            folder = archives.unpacked(archive)
    except InputError as error:
        found.models.append(Model(name, problem=str(error)))
        return
    held = search(folder)
    found.left_out |= {inside(path): why for path, why in held.left_out.items()}
    found.models += [
        replace(
            model,
            name=inside(model.name),
            params=model.params and inside(model.params),
            symbol=model.symbol and inside(model.symbol),
            earlier=list(map(inside, model.earlier)),
            problem=model.problem and model.problem.replace(str(folder), name),
        )
        for model in held.models
    ]
    for inner in held.archives:
        _search(folder / inner, inside(inner), archives, found)


def _may_hold_models(archive: Path) -> bool:
    """Decide without unpacking, since a dataset would exceed the limits and count as failed."""
    try:
        if not (is_zip(archive) or tarfile.is_tarfile(archive)):
            return bool(_SUGGESTIVE_NAME.search(archive.name))  # A cut tar, or one packed file.
        for member in members_of(archive):
            if MODEL_OR_ARCHIVE.search(member.name):
                return True
            if member.regular and not DATA.search(member.name) and (content := member.open()):
                with content:
                    start = content.read(START_BYTES)
                if start.startswith(PARAMS_MAGIC) or starts_archive(start):
                    return True
                if is_packed_otherwise(member.name, start):
                    return True
                if member.name.lower().endswith(".json") and starts_symbol(start):
                    return True
    except ARCHIVE_ERRORS:
        return True  # Unpacking will say what is wrong.
    return False

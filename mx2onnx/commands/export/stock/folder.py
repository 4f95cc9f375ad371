"""Writing the folder, which appears only if it passes its check."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from mx2onnx.bundle import Bundle, PathArg
from mx2onnx.bundle.family import load_family
from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.commands.export.report import Export
from mx2onnx.commands.export.stock.check import compare, is_installed, translate_lines
from mx2onnx.commands.export.stock.translator import complete_translator
from mx2onnx.commands.export.tokenizer_check import sample_lines
from mx2onnx.commands.export.tokenizer_files import tokenizers_of
from mx2onnx.errors import InputError, argument
from mx2onnx.families.stock import StockModel, inexpressible
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.text.tokenizer_json import dumps

_WEIGHTS = "model.safetensors"
_TEXTS = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
# In the weights' metadata, which transformers drops on saving. A key of config.json would survive
# fine-tuning, and then `force` would take the result for an export.
_WRITTEN = "mx2onnx_files"
_TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",  # A model's own class would rebuild the rules.
    "clean_up_tokenization_spaces": False,
}


class _CheckFailed(Exception):
    """Raised to leave `staged` without replacing the target."""


def export_folder(
    bundle: Bundle,
    output: Path,
    search: Mapping[str, Any],
    data: PathArg | Mapping[str, object] | None,
    *,
    force: bool,
) -> Export:
    """`search` and `data`, a file of sentences to compare on, are for a translator."""
    family = load_family(bundle)
    translator = family.translation_model(bundle)
    given = [name for name, value in {**search, "data": data}.items() if value is not None]
    if given and not translator:
        raise InputError(
            f"with {argument('format', 'transformers')}, only a translator takes "
            f"{' and '.join(map(argument, given))}."
        )
    if isinstance(data, Mapping):
        raise InputError(f"for a translator, {argument('data')} is a file of sentences.")
    lines = [] if data is None else sample_lines(user_path(data))
    kind = "an export for transformers"
    require_replaceable(output, kind, lambda path: bool(_written_in(path)), force=force)
    require_safe_output(output / _WEIGHTS, bundle)

    model = family.stock_model(bundle)
    if model is None:
        raise inexpressible(bundle, f"it has no class for the family {family.name}")
    report = Export(output, 0, "float32")
    if translator:
        report.problem = complete_translator(model, translator, search, lines)
    else:
        found = tokenizers_of(bundle)
        model.tokenizer, report.problem = found.documents.get(""), found.problem
        model.notes += found.notes
    report.notes += [f"{model.stock_class}, float32", *model.notes]
    if model.tokenizer is None:
        report.notes.append("The folder has no tokeniser, so give the model token ids.")
    if report.problem:
        return report

    with suppress(_CheckFailed), staged(output, _written_in(output)) as new:
        _write(model, new, bundle.manifest.caveat)
        if not is_installed():
            report.notes.append(
                "NOT COMPARED with the bundle, since that takes transformers and torch. "
                "Install them, and export again."
            )
            return report
        compare(model, new, report)
        if report.problem:
            raise _CheckFailed
        if translator and lines and model.tokenizer:
            report.notes.append(translate_lines(new, bundle, search, lines))
    return report


def _written_in(folder: Path) -> list[str]:
    """The files of an earlier export. All else in the folder is the user's."""
    if not (folder / _WEIGHTS).is_file():
        return []
    try:
        with safe_open(folder / _WEIGHTS, "numpy") as weights:
            listed = (weights.metadata() or {}).get(_WRITTEN, "").split()
    except (OSError, SafetensorError):
        return []
    return [name for name in (_WEIGHTS, *_TEXTS) if name in listed]


def _write(model: StockModel, folder: Path, caveat: str | None) -> None:
    config = {"architectures": [model.stock_class], "dtype": "float32", **model.config}
    tokenizer_config = model.tokenizer and _TOKENIZER_CONFIG | model.tokenizer_config
    contents = config, model.generation, model.tokenizer, tokenizer_config
    texts = {name: content for name, content in zip(_TEXTS, contents, strict=True) if content}
    folder.mkdir()
    for name, content in texts.items():
        text = dumps(content) if content is model.tokenizer else json.dumps(content, indent=2)
        (folder / name).write_bytes(f"{text}\n".encode())
    metadata = {"format": "pt", _WRITTEN: " ".join([_WEIGHTS, *texts])}
    # safetensors writes an array's memory as it lies, whatever its strides.
    weights = {name: np.ascontiguousarray(each, np.float32) for name, each in model.weights.items()}
    try:
        save_file(weights, folder / _WEIGHTS, metadata | ({"caveat": caveat} if caveat else {}))
    except SafetensorError as error:
        raise OSError(str(error)) from None
    # It makes its file private, whatever the umask.
    (folder / _WEIGHTS).chmod((folder / _TEXTS[0]).stat().st_mode)

"""Loading the folder with stock transformers, and comparing it with the bundle."""

import importlib
import importlib.util
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.commands.export.report import Export
from mx2onnx.errors import MissingDependencyError, Mx2onnxWarning, first_few
from mx2onnx.families.stock import StockModel
from mx2onnx.parity.tolerance import Tolerance, relative_error
from mx2onnx.text import tokenizer_json
from mx2onnx.translation.translator import Translator

_PACKAGES = ("torch", "transformers")
_SAMPLE = "Dr. Ørsted's café costs $1,250.50 (approx.), \"they\" said & left - didn't they?"
_BATCH_SIZE = 16


def is_installed() -> bool:
    return all(map(importlib.util.find_spec, _PACKAGES))


def compare(model: StockModel, folder: Path, report: Export) -> None:
    """Sets the report's errors, and its problem if there is one."""
    pairs: dict[str, list[tuple[Array, Array]]] = {}
    with _packages() as (torch, transformers):
        problems, networks = [], {}
        for probe in model.probes():
            if probe.stock_class not in networks:
                load = getattr(transformers, probe.stock_class).from_pretrained
                networks[probe.stock_class], found = load(folder, output_loading_info=True)
                # Only a class of the bare model adds a pooler, and none of the others reads it.
                if missing := sorted(key for key in found["missing_keys"] if "pooler" not in key):
                    problems.append(f"{probe.stock_class} lacks the weights {first_few(missing)}")
            inputs = {name: torch.from_numpy(array) for name, array in probe.inputs.items()}
            with torch.inference_mode():
                outputs = networks[probe.stock_class](**inputs)
            got = probe.read({name: x.numpy() for name, x in outputs.items() if torch.is_tensor(x)})
            for (name, want), array in zip(probe.expected.items(), got, strict=True):
                pairs.setdefault(name, []).append((array, want))
                if problem := Tolerance("float32").difference(array, want).problem:
                    problems.append(f"{name} {problem}")
        if model.tokenizer:
            ids = transformers.AutoTokenizer.from_pretrained(folder)(_SAMPLE)["input_ids"]
            whole = tokenizer_json.load(model.tokenizer | {"truncation": None})
            if ids != whole.encode(_SAMPLE).ids:
                problems.append("AutoTokenizer gives other ids than tokenizer.json")
        report.notes.append(f"Compared with the bundle in transformers {transformers.__version__}.")
    report.errors = {name: relative_error(each) for name, each in pairs.items()}
    report.problem = next(iter(problems), None if pairs else "its family gave nothing to compare")


def translate_lines(
    folder: Path, bundle: Bundle, search: Mapping[str, Any], text: list[str]
) -> str:
    """A note on how many lines `generate` translates as `translate` does. Their searches differ."""
    lines, found = sorted(filter(str.strip, text), key=len), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Mx2onnxWarning)
        expected = Translator(bundle, ignore_verdict=True).translate(lines, **search)
    with _packages() as (_, transformers):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        for start in range(0, len(lines), _BATCH_SIZE):
            batch = lines[start : start + _BATCH_SIZE]
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            found += tokenizer.batch_decode(network.generate(**inputs), skip_special_tokens=True)
    same = sum(line == best.text for line, best in zip(found, expected, strict=True))
    return f"`generate` gives the text of `translate` for {same} of {len(lines)} lines."


@contextmanager
def _packages() -> Iterator[tuple[Any, Any]]:
    """torch and transformers, without the progress bars and the reports on loading."""
    try:
        torch, transformers = map(importlib.import_module, _PACKAGES)
    except ImportError as error:
        raise MissingDependencyError(
            f"torch and transformers are installed, but do not load: {error}. Repair them, or "
            "remove one to export without a comparison."
        ) from None
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield torch, transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()

"""Reading Sockeye's `config`: YAML whose tags name Python classes. None of it is evaluated."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from mx2onnx.errors import InputError, UnsupportedError, listing
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.files.reading import read_text, wrong_kind

_EXPECTED = "Sockeye's config"
_MAX_BYTES = 2**18  # It has a few lines for each bucket of lengths, and so a few kilobytes.
_KINDS = {
    "RecurrentEncoderConfig": "recurrent",
    "RecurrentDecoderConfig": "recurrent",
    "ConvolutionalEncoderConfig": "convolutional",
    "ConvolutionalDecoderConfig": "convolutional",
    "EmptyEncoderConfig": "decoder-only",
    "ImageLoadedCnnEncoderConfig": "image captioning",
}
_NOT_COVERED = ("extra_forbidden", "literal_error", "string_pattern_mismatch")


class _Tagged(dict[Any, Any]):
    """An object of one of Sockeye's classes, as its attributes."""

    kind: str


class _Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Sockeye writes no merge keys, and a few lines of them can fill the memory."""

    def construct_tagged(self, kind: str, node: yaml.MappingNode) -> _Tagged:
        tagged = _Tagged(self.construct_mapping(node))
        tagged.kind = kind
        return tagged

    def construct_tuple(self, node: yaml.SequenceNode) -> list[Any]:
        return self.construct_sequence(node)


_Loader.add_multi_constructor("!", _Loader.construct_tagged)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_tuple)


def read_version(path: Path) -> str:
    expected = "Sockeye's version file"
    text = read_text(path, expected).strip()
    if not re.fullmatch(r"\d+\.\d+\.\d{1,4}[\w.+-]*", text, re.ASCII):
        raise wrong_kind(path, expected, "does not hold a version, such as 2.3.24")
    return text


def read_config(path: Path, version: str) -> Settings:
    document = _parse(path)
    _require_transformer(path.parent, document, version)
    if not re.match(r"1\.18\.|2\.[123]\.", version):
        advice = (
            "Sockeye 3 runs on PyTorch, so keep running it there."
            if version.startswith("3.")
            else _keep_running(version)
        )
        raise UnsupportedError(
            f"{path.parent} is a model of Sockeye {version}, and only those of 1.18 and 2.1 to 2.3 "
            f"convert. {advice}"
        )
    uncovered, damaged = list(_pop_unsupported(document)), []
    try:
        settings = Settings.model_validate(document | {"version": version})
    except ValidationError as error:
        for item in error.errors():
            name, value = ".".join(map(str, item["loc"])), item["input"]
            if item["type"] in _NOT_COVERED:
                shown = f": {value!r:.40}" if isinstance(value, str | int | float) else ""
                uncovered.append(name + shown)
            else:
                problem = item["msg"].removeprefix("Value error, ").lower()
                damaged.append(f"{name}: {problem}" if name else problem)
    if damaged:
        raise InputError(
            f"{path} is damaged{listing(damaged + uncovered, 12)}"
            "Copy it again from the folder that training wrote."
        )
    if uncovered:
        raise UnsupportedError(
            f"{path} has settings that mx2onnx does not cover{listing(uncovered, 12)}"
            f"{_keep_running(version)}"
        )
    return settings


def _parse(path: Path) -> _Tagged:
    text = read_text(path, _EXPECTED, _MAX_BYTES)
    try:
        document = yaml.load(text, _Loader)
    except RecursionError:
        raise wrong_kind(path, _EXPECTED, "is nested too deeply") from None
    # PyYAML lets the errors of int(), float() and its tables through, as for `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        place = f" at line {mark.line + 1}" if mark else ""
        cause = f"does not parse{place} ({problem:.160}). If it was damaged, copy it again"
        raise wrong_kind(path, _EXPECTED, cause) from None
    if not isinstance(document, _Tagged) or document.kind != "ModelConfig":
        raise wrong_kind(path, _EXPECTED, "does not start with !ModelConfig. Copy it again")
    return document


def _require_transformer(folder: Path, document: _Tagged, version: str) -> None:
    sections = {side: document.get(f"config_{side}") for side in ("encoder", "decoder")}
    kinds = {
        side: _KINDS.get(section.kind, section.kind)
        for side, section in sections.items()
        if isinstance(section, _Tagged) and section.kind != "TransformerConfig"
    }
    if kinds:
        raise UnsupportedError(
            f"{folder} is Sockeye's {' and '.join(dict.fromkeys(kinds.values()))} model "
            f"({' and '.join(kinds)}), and only its transformers convert. "
            f"{_keep_running(version)} Or train a transformer, on its data or on its "
            "translations, and convert that."
        )


def _pop_unsupported(document: _Tagged) -> Iterator[str]:
    """Remove unsupported features from the document, and return their everyday names."""
    for side in ("encoder", "decoder"):
        stack = document.get(f"config_{side}")
        if isinstance(stack, dict) and stack.pop("conv_config", None) is not None:
            yield f"config_{side}.conv_config: convolutional embeddings"
    target = document.get("config_embed_target")
    if isinstance(target, dict) and target.pop("factor_configs", None):
        yield "config_embed_target.factor_configs: target factors"


def _keep_running(version: str) -> str:
    return f"Keep running it with Sockeye {version} on MXNet."

"""The parts of a tokenizer.json, as plain data.

They are written by hand, in the layout that tokenizers 0.x, 1.x and tokenizers.js all read. Their
patterns keep to what Oniguruma, fancy-regex and JavaScript share, and no replacement can refer to
a group.
"""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from tokenizers import Encoding, Tokenizer

Document: TypeAlias = dict[str, Any]  # The whole file.
Step: TypeAlias = dict[str, Any]  # A normalizer, a pre-tokenizer or a decoder.

SPACE = r"[\s\x{1c}-\x{1f}]"  # Where Python's `str.split` splits.
# In JavaScript, a bare anchor also matches between the two halves of an emoji.
AT_START, AT_END = r"\A(?=[\s\S])", r"(?<=[\s\S])\z"


@dataclass(frozen=True)
class Portable:
    document: Document
    notes: Sequence[str] = ()  # What the file cannot do, and its user must.


class Loaded(Protocol):
    def encode(self, text: str, /) -> Encoding: ...

    def decode(self, ids: Sequence[int], /) -> str: ...


def dumps(document: Document) -> str:
    return json.dumps(document, ensure_ascii=False)


def load(document: Document) -> Loaded:
    return compiled(Tokenizer.from_str(dumps(document)))


def compiled(tokenizer: Any) -> Loaded:
    """tokenizers 1.x encodes only after `compile`. 0.x, which transformers needs, has none."""
    loaded: Loaded = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return loaded


def size(document: Document) -> int:
    """How many ids the tokeniser has."""
    return int(max(document["model"]["vocab"].values())) + 1


def new_document(
    model: Step,
    *,
    normalizers: Sequence[Step],
    splits: Sequence[Step] = (),
    decoder: Step,
    special: Iterable[str] = (),
) -> Document:
    """Words end at spaces and `splits`. A `special` token is matched whole, and never decoded."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": model["vocab"][token], "content": token, **flags, "special": True}
            for token in special
        ],
        "normalizer": {"type": "Sequence", "normalizers": list(normalizers)},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, *splits],
        },
        "post_processor": None,
        "decoder": decoder,
        "model": model,
    }


def template(
    first: Sequence[str | None], second: Sequence[str | None], ids: Mapping[str, int]
) -> Step:
    """The tokens around a text, and around the second of a pair. None stands for that text."""

    def parts(tokens: Sequence[str | None], type_id: int) -> list[Step]:
        return [
            {
                "SpecialToken" if token else "Sequence": {
                    "id": token or "AB"[type_id],
                    "type_id": type_id,
                }
            }
            for token in tokens
        ]

    return {
        "type": "TemplateProcessing",
        "single": parts(first, 0),
        "pair": parts(first, 0) + parts(second, 1),
        "special_tokens": {
            token: {"id": token, "ids": [ids[token]], "tokens": [token]}
            for token in filter(None, [*first, *second])
        },
    }


def replace(pattern: str, content: str) -> Step:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


# `str.lower` writes a word's last sigma as Greek does, and `tokenizers` does not.
FINAL_SIGMA = replace(
    r"\x{3a3}(?<=\p{Cased}\p{Case_Ignorable}*\x{3a3})(?!\p{Case_Ignorable}*\p{Cased})", "\u03c2"
)


def literal(text: str) -> str:
    """A pattern for just this text. The engines differ in which signs a backslash may precede."""
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)


def ranges(characters: Iterable[str]) -> str:
    """These characters, as they go between the brackets of a class."""
    numbered = enumerate(sorted(set(characters)))
    groups = itertools.groupby(numbered, lambda pair: ord(pair[1]) - pair[0])
    runs = ([character for _, character in group] for _, group in groups)
    return "".join(literal(run[0]) + (f"-{literal(run[-1])}" if run[1:] else "") for run in runs)

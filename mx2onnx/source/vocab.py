"""GluonNLP's vocabularies, in every layout that `Vocab.to_json` has written."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mx2onnx.files.reading import read_json, wrong_kind

_EXPECTED = "a GluonNLP vocabulary in JSON"
# Before BERTVocab, BERT had a plain Vocab, which lists these but gives them no role.
_BERT_TOKENS = {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}


@dataclass(frozen=True)
class Vocab:
    tokens: list[str]
    ids: dict[str, int]  # Before GluonNLP 0.7 a token could be listed twice. This id counts.
    special: dict[str, str]  # Such as "eos_token": "<eos>".

    @classmethod
    def of(cls, tokens: list[str], special: dict[str, str]) -> "Vocab":
        return cls(tokens, {token: index for index, token in enumerate(tokens)}, special)

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The tokens that came from text, in order."""
        special = set(self.special.values())
        return [token for token in self.tokens if token not in special]

    @property
    def is_by_frequency(self) -> bool:
        """Whether frequent tokens come first. The zoo's translator lists them alphabetically."""
        first = self.pieces[:200]
        return first != sorted(first)

    def special_id(self, role: str) -> int | None:
        """The id of "unknown", "padding", "bos" or "eos", if the vocabulary has that token."""
        token = self.special.get(f"{role}_token")
        return None if token is None else self.ids[token]

    def required_id(self, role: str) -> int:
        return self.ids[self.special[f"{role}_token"]]

    def to_json(self) -> str:
        """The vocabulary in GluonNLP's current layout."""
        named = {role: token for role, token in self.special.items() if role != "unknown_token"}
        return json.dumps(
            {
                "idx_to_token": self.tokens,
                "token_to_idx": self.ids,
                "reserved_tokens": list(dict.fromkeys(named.values())) or None,
                "unknown_token": self.special.get("unknown_token"),
                "identifiers_to_tokens": named,
            }
        )


def read_vocab(path: Path) -> Vocab:
    document = read_json(path, _EXPECTED)
    try:
        return _parse(document)
    except ValueError as error:
        raise wrong_kind(path, _EXPECTED, f"{error}. Save it with Vocab.to_json") from None


def _parse(document: Any) -> Vocab:
    tokens = document.get("idx_to_token") if isinstance(document, dict) else None
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise ValueError('has no list of tokens under "idx_to_token"')
    named = document.get("identifiers_to_tokens") or {}
    stated = document.get("token_to_idx") or {}
    if not isinstance(named, dict) or not isinstance(stated, dict):
        raise ValueError("has a malformed table of tokens")
    tokens = list(map(_encodable, tokens))
    stated = {_encodable(token): index for token, index in stated.items()}
    assumed = _BERT_TOKENS if set(_BERT_TOKENS.values()) <= set(tokens) else {}
    special = {
        role: _encodable(token)
        for role, token in (assumed | document | named).items()
        if role.endswith("_token") and isinstance(token, str)
    }
    vocab = Vocab.of(tokens, special)
    for token, index in stated.items():
        if type(index) is not int or not 0 <= index < len(tokens) or tokens[index] != token:
            raise ValueError(f"contradicts itself about the id of {token!r}")
    vocab.ids.update(stated)
    if absent := [token for token in special.values() if token not in vocab.ids]:
        raise ValueError(f"does not list its special token {absent[0]!r}")
    return vocab


def _encodable(token: str) -> str:
    """Escape lone surrogates, into which Python 2 could split a character, so they keep an id."""
    return token.encode(errors="backslashreplace").decode()

"""The languages that Moses has rules for, and which of them a vocabulary shows."""

import re
from collections.abc import Iterable

from mx2onnx.errors import Give, InputError, argument
from mx2onnx.source.vocab import Vocab

OTHER = "other"  # A language that Moses has no rules for. It then takes general ones.
_WITHOUT_ABBREVIATIONS = ("ja", "ko")  # Moses knows their scripts, but lists no prefixes.

# Words that text on any subject is full of, chosen so that related languages share few.
_COMMON_WORDS = {
    "cs": "jsou že které který pro jako jsem ve se také",
    "de": "und der die das mit ein eine auf von ist",
    "en": "the and of with is are to at his for",
    "es": "el los las del con una por y su al",
    "fi": "ja että ovat joka myös mutta tai kanssa ei sen",
    "fr": "les des une dans est sur avec pour et du",
    "hu": "az és hogy nem egy meg csak vagy már volt",
    "it": "di che il per della sono gli nel è alla",
    "nl": "het een van op voor zijn niet met aan naar",
    "pl": "się nie jest że oraz przez dla są jak od",
    "pt": "não uma em com os ao são pelo na dos",
    "ro": "în cu pe pentru este din să care că mai",
    "ru": "что это как был из или его только для она",  # noqa: RUF001
    "sv": "och att är för inte ett till från av också",
}
_WORDS = {code: frozenset(words.split()) for code, words in _COMMON_WORDS.items()}
_LEAST_WORDS = 7  # Of the ten that are listed for a language.
_COMMONEST = 500  # Further down, a vocabulary has the words of any language that its text quoted.
_LEAST_LEAD = 4


def moses_code(given: str) -> str | None:
    """Moses' code for "EN", "en-US", "en_GB.UTF-8" or "English". None if it has no such rules."""
    from sacremoses.corpus import NonbreakingPrefixes  # Slow to import.

    known: dict[str, str] = NonbreakingPrefixes().available_langs
    name = re.split(r"[-_.]", given.strip().lower())[0]
    return name if name in (OTHER, *_WITHOUT_ABBREVIATIONS) else known.get(name)


def given_language(given: str | None, name: str) -> str | None:
    """Check the code that the user gave. Moses would accept any, and use its general rules."""
    if given is None:
        return None
    if (code := moses_code(given)) is None:
        raise InputError(
            f"{argument(name)} must be the code of a language that Moses knows, such as fr, not "
            f"{given!r}. For a language that it has no rules for, give {argument(name, OTHER)}.",
            Give(name),
        )
    return code


def shown_languages(vocab: Vocab) -> list[str]:
    """The languages whose common words the vocabulary has. A shared one shows two."""
    pieces = set(vocab.pieces[:_COMMONEST] if vocab.is_by_frequency else vocab.pieces)
    return [code for code, words in _WORDS.items() if len(words & pieces) >= _LEAST_WORDS]


def written_language(tokens: Iterable[str], candidates: Iterable[str]) -> str | None:
    """The candidate that these tokens are clearly in, if one is."""
    text = [token.lower() for token in tokens]
    counts = {code: sum(token in _WORDS[code] for token in text) for code in candidates}
    for code, count in counts.items():
        if count > _LEAST_LEAD * (sum(counts.values()) - count + 1):
            return code
    return None


def depends_on_language(vocab: Vocab) -> bool:
    """Whether it has punctuation or East Asian script, where Moses' rules differ by language."""
    return any(re.search(r"[.'?!:;\u2e80-\U0002ffff]", piece) for piece in vocab.pieces)

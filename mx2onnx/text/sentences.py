"""Splitting a line into sentences. A model trained on sentences drops parts of a paragraph."""

import functools
import itertools
import re
from collections.abc import Iterable
from typing import Any

_WIDE_STOPS = "\u3002\uff01\uff1f"  # Of Chinese and Japanese, which put no space after them.
_AFTER_WIDE_STOP = re.compile(rf"(?<=[{_WIDE_STOPS}])(?=\w)")
_MAY_END = re.compile(r"[.!?\u2026\u061f\u0964][^\w\s]{0,4}\s+\S")
# Stops and quotes that the library does not know become ones that it does, character for character.
_SIMPLIFIED = str.maketrans("\u2026\u061f\u0964\u201a\u2018\u201e\u201c", ".??''\"\"")
# Only the end of a word matters, and the library's time grows with the cube of its length.
_LONGEST_WORD = 40


def split_sentences(line: str, language: str) -> list[str]:
    """Cut the line into sentences, which together hold every character of it."""
    parts = _AFTER_WIDE_STOP.split(line)
    return [sentence for part in parts for sentence in _between_words(part, language)]


def join_sentences(sentences: Iterable[str]) -> str:
    spaced = (each if each[-1] in _WIDE_STOPS else f"{each} " for each in sentences if each)
    return "".join(spaced).removesuffix(" ")


def _between_words(text: str, language: str) -> list[str]:
    if not _MAY_END.search(text):  # True of most lines, which then skip the slow library.
        return [text]
    found = list(re.finditer(r"\S+", text))
    words = [_shortened(word[0].translate(_SIMPLIFIED)) for word in found]
    if text == text.lower():  # The library ends a sentence only before a capital.
        words = [word.title() for word in words]
    lengths = (len(each.split(" ")) for each in _splitter(language).split(" ".join(words)))
    firsts = list(itertools.accumulate(lengths))[:-1]
    cuts = [found[first].start() for first in firsts if not _is_in_name(words[first - 1])]
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]


def _shortened(word: str) -> str:
    return word[:2] + word[-_LONGEST_WORD:] if len(word) > _LONGEST_WORD + 2 else word


def _is_in_name(word: str) -> bool:
    """Whether it opens a quote and does not close it, as in "Pop! Tech"."""
    return word.startswith('"') and word.count('"') == 1 and word[1:2].isalnum()


@functools.cache
def _splitter(language: str) -> Any:
    """Moses' own rules. For a language without a list of abbreviations, Moses takes English's."""
    from sentence_splitter import SentenceSplitter, SentenceSplitterException

    try:
        return SentenceSplitter(language)
    except SentenceSplitterException:
        return SentenceSplitter("en")

"""`MosesCodec`'s tokenising and detokenising, as the replacements of a tokenizer.json.

The letters and abbreviations are sacremoses' own, so the two agree on every script.
"""

from collections.abc import Iterable
from typing import Any

from mx2onnx.text.codec import spelling
from mx2onnx.text.conventions import ESCAPES, Conventions
from mx2onnx.text.tokenizer_json import (
    AT_END,
    AT_START,
    FINAL_SIGMA,
    SPACE,
    Step,
    literal,
    ranges,
    replace,
)

_OLD_ESCAPES = {"|": "&bar;", "[": "&bra;", "]": "&ket;"}

# Tokenising removes control characters first, so they are free to mark places.
_CANDIDATE, _MATCHED = "\x01", "\x02"
_ROUNDS = 3  # Each settles two more of a chain of apostrophes, such as those of rock'n'roll.
_IN_WORD = r"\S{0,60}"  # Without a limit, Oniguruma looks back to the text's start each time.

# For detokenising, each token has a space of its own on either side. Other white space marks those.
_GLUE = "\n"  # No space goes here.
_QUOTE, _AFTER_S, _ALWAYS_OPENS, _ALWAYS_CLOSES = "\t", "\v", "\f", "\r"
_LOW_QUOTE, _HIGH_QUOTE = "\u201e", "\u201c"


def tokenising(language: str, habits: Conventions) -> list[Step]:
    """Normalizers that leave a space between any two of Moses' tokens."""
    from sacremoses import MosesTokenizer  # Slow to import.

    moses = MosesTokenizer(language)
    alphanumeric, number = ranges(moses.IsAlnum), ranges(moses.IsN)
    sign = rf"[^{alphanumeric}\s.'`,\-]"
    steps = [
        *(replace(literal(chr(code)), to) for code, to in spelling(habits.kept_quotes).items()),
        {"type": "NFC"},
        replace(f"{SPACE}+", " "),
        replace(r"[\x{0}-\x{1f}]", ""),
        replace(r"\A +| +\z", ""),
        replace(rf"(?<=\S)(?={sign})|(?<={sign})(?=\S)", " "),
    ]
    if habits.split_hyphens:
        steps.append(replace(f"(?<=[{alphanumeric}])-(?=[{alphanumeric}])", " @-@ "))
    steps += [
        replace(r"(?<=[^.])(?=\.\.)|(?<=\.\.)(?=[^.])", " "),
        *_in_context(f"[^{number}]", ",", None, " , "),
        replace(rf",(?=[^{number}])|(?<=[{number}]),\z", " , "),
        *_apostrophes(language, ranges(moses.IsAlpha), number),
        *_full_stops(moses),
        replace(r"\.' *\z", " . ' "),
    ]
    if habits.escape:
        steps += [replace(literal(sign), escape) for sign, escape in ESCAPES.items()]
    return [*steps, FINAL_SIGMA, {"type": "Lowercase"}] if habits.lowercase else steps


def _in_context(before: str, sign: str, after: str | None, content: str) -> list[Step]:
    """Replace `sign` between two characters, unless the match before it has used one of them up."""
    candidate, matched = literal(_CANDIDATE), literal(_MATCHED)
    gap = ".?" if after else ""
    one_round = [
        replace(f"(?<!{candidate}{gap}){candidate}", _MATCHED),
        replace(f"(?<={matched}{gap}){candidate}", sign),
    ]
    return [
        replace(f"(?<={before}){sign}" + (f"(?={after})" if after else ""), _CANDIDATE),
        *one_round * _ROUNDS,
        replace(f"[{candidate}{matched}]", content),
    ]


def _apostrophes(language: str, letters: str, numbers: str) -> list[Step]:
    letter, other = f"[{letters}]", f"[^{letters}]"
    if language == "en":
        neither = f"[^{letters}{numbers}]"
        rules = [(neither, letter, " ' "), (letter, other, " ' "), (letter, letter, " '")]
        rules.append((f"[{numbers}]", "s", " '"))
    elif language in ("fr", "it"):
        rules = [(other, letter, " ' "), (letter, other, " ' "), (letter, letter, "' ")]
    else:
        return [replace("'", " ' ")]
    return [
        step
        for before, after, content in [(other, other, " ' "), *rules]
        for step in _in_context(before, "'", after, content)
    ]


def _full_stops(moses: Any) -> list[Step]:
    """A word's last full stop becomes a token, unless the word looks like an abbreviation."""
    letter, numeric = f"[{ranges(moses.IsAlpha)}]", set(moses.NUMERIC_ONLY_PREFIXES)
    words = {word for word in moses.NONBREAKING_PREFIXES if " " not in word} - numeric
    abbreviations = [
        rf"(?<=\.{_IN_WORD}{letter}{_IN_WORD}\.)",
        rf"(?<={letter}{_IN_WORD}\.{_IN_WORD}\.)",
        rf"(?= +[{ranges(moses.IsLower)}])",
        rf"(?<= {_any_of(words)}\.)",
    ]
    if numeric:
        abbreviations.append(rf"(?<= {_any_of(numeric)}\.)(?= +[0-9])")
    last = r"(?<=[^ .])\.(?!\S)"
    return [
        {"type": "Prepend", "prepend": " "},
        *(replace(last + abbreviation, _MATCHED) for abbreviation in abbreviations),
        replace(last, " ."),
        replace(literal(_MATCHED), "."),
    ]


def _any_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(literal, sorted(words)))})"


def detokenising(language: str) -> list[Step]:
    """Decoders for one text that has spaces between its tokens."""
    from sacremoses import MosesDetokenizer
    from sacremoses.util import CJKChars

    letter, currency = f"[{ranges(MosesDetokenizer.IsAlpha)}]", ranges(MosesDetokenizer.IsSc)
    escapes = [*_OLD_ESCAPES.items(), *reversed(ESCAPES.items())]  # So &amp; comes last.
    steps = [
        replace(f"{AT_START}|{AT_END}", " "),
        replace(f"{SPACE}+", " "),
        replace(" @-@ ", "-"),
        *(replace(literal(escape), sign) for sign, escape in escapes),
        replace(" +", "  "),
        *_quotes(language),
    ]
    opening, closing = ranges("([{\u00bf\u00a1"), ranges(",.?!:;\\%}])")
    glued = [rf" (?<=\s[{currency}{opening}]+ )", rf" (?=[{closing}]+\s)"]
    if language != "ko":
        wide = "".join(
            f"{literal(chr(low))}-{literal(chr(high))}" for low, high in CJKChars().ranges
        )
        glued.append(rf"(?<=[{wide}]\s) (?=[{wide}])")
    if language == "en":
        glued.append(f" (?='{letter})")
    elif language in ("fr", "it", "ga"):
        glued.append(rf"(?<={letter}') (?=\s{letter})")
    elif language == "cs":  # Meant for decimals, sacremoses' rule looks at the text's last tokens.
        glued.append(r" (?=[0-9]+\s(?:[\s\S]*\s[0-9]+\s)?\s[.,]\s+\z)(?<=\S\s+\S+\s\s)")
    steps += [replace(pattern, _GLUE) for pattern in glued]
    if language == "fr":
        steps.append(replace(r"\s\s(?=[?!:;\\%]\s)", "  "))
    return [*steps, replace(r" ?\n\s?", "")]


def _quotes(language: str) -> list[Step]:
    """Each kind of quote opens and closes by turns. It is glued to what it encloses."""
    marks = _QUOTE + _AFTER_S + _ALWAYS_OPENS + _ALWAYS_CLOSES
    quote, after_s, opens, closes = map(literal, marks)
    plain = f"[^{ranges(marks)}]*"
    start = rf"(?:\A|{closes}|{opens}{plain}{quote}){plain}"
    all_closed = f"{start}(?:(?:{after_s}|{quote}{plain}[{quote}{after_s}]){plain})*"
    steps = []
    for kind in (f'"|[{_LOW_QUOTE}{_HIGH_QUOTE}]+', "'", "''", "`", "``"):
        if language == "en" and kind == "'":  # It ends a possessive, unless a quote is open.
            steps.append(replace(r"(?<=s\s) (?='\s)", _AFTER_S))
        if language == "cs" and _LOW_QUOTE in kind:
            steps.append(replace(rf" (?={_LOW_QUOTE}\s)", _ALWAYS_OPENS))
            steps.append(replace(rf" (?={_HIGH_QUOTE}\s)", _ALWAYS_CLOSES))
        opening = rf"(?:{all_closed}{quote}|{opens})\S+"
        steps += [
            replace(rf" (?=(?:{kind})\s)", _QUOTE),
            replace(f"(?<=[\"'`{_LOW_QUOTE}{_HIGH_QUOTE}]) (?<={opening} )", _GLUE),
            replace(rf"[{quote}{opens}](?=\S+\n)", " "),
            replace(f"[{ranges(marks)}]", _GLUE),
        ]
    return steps

"""`learn_bpe`: BPE codes that were lost, learnt again from text that they segmented."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from mx2onnx.bundle import PathArg
from mx2onnx.bundle.own_files import require_safe_output
from mx2onnx.errors import InputError, warn
from mx2onnx.files.paths import user_path
from mx2onnx.files.staging import require_replaceable, staged
from mx2onnx.progress import track
from mx2onnx.source.bpe import is_bpe_codes
from mx2onnx.text.lines import read_lines
from mx2onnx.text.merges import BORDER, MergeLearner, as_codes, word_pieces
from mx2onnx.text.subwords import JOINER, MAX_WORD, by_bpe_codes

_CHECKED_WORDS = 20_000
_LEAST_AGREEMENT = 0.9


@dataclass(frozen=True)
class LearntCodes:
    """What `learn_bpe` wrote."""

    path: Path
    merges: int
    checked_words: int  # Distinct words of the text: all, or an even sample.
    agreement: float  # The share of them that the codes segment as the text does.


def learn_bpe(
    texts: PathArg | Sequence[PathArg],
    output: PathArg,
    *,
    encoding: str | None = None,
    force: bool = False,
) -> LearntCodes:
    """Write subword-nmt's codes for files whose words are already segmented, with `@@`.

    Give both languages of the training text, if they shared their codes.
    """
    given = [texts] if isinstance(texts, str | PathLike) else texts
    paths, target = [user_path(path) for path in given], user_path(output)
    require_safe_output(target, None, paths)
    require_replaceable(target, "a file of BPE codes", is_bpe_codes, force=force)
    words: Counter[str] = Counter()
    for path in paths:
        words.update(_segmented_words(path, encoding))
    merges = list(track(MergeLearner(words).merges(), "merge", label="Learning"))
    if not merges:
        raise InputError("the text has no piece of two characters or more. Give more of it.")
    codes = as_codes(merges)
    with staged(target) as new:
        new.write_text(codes, encoding="utf-8", newline="\n")
    checked = list(itertools.islice(words, 0, None, 1 + len(words) // _CHECKED_WORDS))
    if (agreement := _agreement(codes, checked)) < _LEAST_AGREEMENT:
        warn(
            f"The codes segment only {agreement:.0%} of the text's words as it does. Check that "
            "all of it was segmented by subword-nmt, with the same codes and no vocabulary filter."
        )
    return LearntCodes(target, len(merges), len(checked), agreement)


def _segmented_words(path: Path, encoding: str | None) -> Counter[str]:
    words: Counter[str] = Counter()
    for line in track(read_lines(path, encoding), "line", label=path.name):
        words.update(" ".join(line.split()).replace(f"{JOINER} ", BORDER).split())
    if not any(BORDER in word for word in words):
        raise InputError(
            f"{path} is not segmented: it has no piece that ends in {JOINER}. Give the text as the "
            f"model was trained on it, such as 'the un{JOINER} believ{JOINER} able truth'."
        )
    return Counter({word: count for word, count in words.items() if len(word) <= MAX_WORD})


def _agreement(codes: str, words: Sequence[str]) -> float:
    segment = by_bpe_codes(codes)
    return sum(
        " ".join(segment("".join(pieces))) == f"{JOINER} ".join(pieces)
        for pieces in map(word_pieces, words)
    ) / len(words)

"""Checking a translator against the user's old system, which shares none of our settings."""

from mx2onnx.bundle import PathArg
from mx2onnx.errors import InputError, argument
from mx2onnx.files.paths import user_path
from mx2onnx.parity.compare import Difference
from mx2onnx.parity.report import PieceReport
from mx2onnx.parity.tolerance import MAX_OTHER_TRANSLATIONS
from mx2onnx.text.codec import plain
from mx2onnx.text.lines import read_lines
from mx2onnx.translation.translator import Translator

NAME = "expected translations"


def compare_translations(
    translator: Translator,
    source: PathArg,
    target: PathArg,
    *,
    beam: int | None,
    alpha: float | None,
    encoding: str | None,
) -> PieceReport:
    """Translate `source` and compare with `target`. The error is the share of lines that differ."""
    lines, expected = (list(read_lines(user_path(file), encoding)) for file in (source, target))
    if len(lines) != len(expected) or not any(map(plain, lines)):
        raise InputError(
            f"{source} has {len(lines):,} lines and {target} has {len(expected):,}. "
            f"{argument('expect', to='verify')} needs some sentences, and one translation for each."
        )
    results = [each.text for each in translator.translate(lines, beam, alpha=alpha)]
    compared = [index for index, line in enumerate(lines) if plain(line + expected[index])]
    others = [index for index in compared if plain(results[index]) != plain(expected[index])]
    # The old system may have translated a line of several sentences whole.
    several = [index for index in others if len(translator.sentences(lines[index])) > 1]
    whole = translator.translate([lines[i] for i in several], beam, alpha=alpha, split=False)
    unsplit = {index: each.text for index, each in zip(several, whole, strict=True)}
    differing = [
        f"line {index + 1}: {results[index]!r}, expected {expected[index]!r}"
        for index in others
        if index not in unsplit or plain(unsplit[index]) != plain(expected[index])
    ]
    share = len(differing) / len(compared)
    cases = [f"line {index + 1}" for index in compared]
    report = PieceReport(NAME, cases, Difference(share, MAX_OTHER_TRANSLATIONS), "all lines")
    if share > MAX_OTHER_TRANSLATIONS:
        report.problems = [
            f"{len(differing):,} of {len(compared):,} lines differ. {_what_to_check(translator)}",
            *differing,
        ]
    return report


def _what_to_check(translator: Translator) -> str:
    model = "the BPE codes"
    if "scaled" in translator.bundle.manifest.settings:
        model = f"{argument('heads', to='convert')}, {argument('scaled', to='convert')} and {model}"
    search = f"{argument('beam', to='verify')} and {argument('alpha', to='verify')}"
    return f"Check {model}, and that {search} are those of the old system."

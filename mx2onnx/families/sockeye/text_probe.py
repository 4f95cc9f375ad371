"""A few lines for `verify`, translated by the bundle and by Sockeye's own command."""

import argparse
import importlib
import io
import itertools
import json
import logging
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from mx2onnx.bundle import Bundle
from mx2onnx.families.sockeye import folder
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.families.sockeye.translation_model import translation_model
from mx2onnx.parity.reference import TextAnswer, TextProbe
from mx2onnx.text.tokens import SEPARATOR
from mx2onnx.translation.translator import Translator

_UNKNOWN_WORD = "Qz\u00e9&#x"


def text_probe(bundle: Bundle, device: str) -> TextProbe:
    model = translation_model(bundle)
    words, *factors = (
        itertools.cycle([piece for piece in vocab.pieces if SEPARATOR not in piece] or ["a"])
        for vocab in (model.source_vocab, *model.factor_vocabs)
    )
    sentences = [list(itertools.islice(words, length)) for length in (5, 1, 3)]
    sentences[-1][1] = _UNKNOWN_WORD
    lines = [
        " ".join(SEPARATOR.join([word, *map(next, factors)]) for word in sentence)
        for sentence in sentences
    ]

    def answer() -> list[TextAnswer]:
        with warnings.catch_warnings(action="ignore"):  # Of the unknown word, and the length limit.
            translator = Translator(bundle, pretokenized=True, device=device, ignore_verdict=True)
            results = translator.translate(lines)
        return [_answer(each.text, each.score) for each in results]

    return TextProbe(lines, answer)


def sockeye_answers(
    settings: Settings, config: Path, params: Path, lines: Sequence[str]
) -> list[TextAnswer] | None:
    """None if the vocabularies do not lie beside the config any more."""
    if not (vocabs := list(config.parent.glob("vocab.*.json"))):
        return None
    command = importlib.import_module("sockeye.translate")
    with tempfile.TemporaryDirectory() as scratch:
        # Sockeye takes a folder, and the user may have chosen other weights than its best.
        model, output = Path(scratch, "model"), Path(scratch, "output")
        model.mkdir()
        for path in vocabs:
            shutil.copyfile(path, model / path.name)
        (model / folder.VERSION).write_text(settings.version, "utf-8")
        (model / folder.CONFIG).symlink_to(config.absolute())
        (model / "params.best").symlink_to(params.absolute())
        parser = argparse.ArgumentParser()
        command.arguments.add_translate_cli_args(parser)
        flags = ["--use-cpu", "--quiet", "--output-type", "json"]
        flags += ["--override-dtype" if settings.symbolic else "--dtype", "float32"]
        paths = ["--models", str(model), "--output", str(output)]
        logging.disable(logging.WARNING)
        # Only on its standard input does it take a token's factors.
        stdin, sys.stdin = sys.stdin, io.StringIO("".join(f"{line}\n" for line in lines))
        try:
            command.run_translate(parser.parse_args(flags + paths))
        finally:
            sys.stdin = stdin
            logging.disable(logging.NOTSET)
        records = map(json.loads, output.read_text("utf-8").splitlines())
    return [_answer(record["translation"], -record["score"]) for record in records]


def _answer(text: str, score: float) -> TextAnswer:
    """Sockeye does not tell which ids it read. Wrong ones would show in the score."""
    return TextAnswer([], text.split(), score, text)

"""The names of a model's classes."""

import io
from pathlib import Path

from mx2onnx.errors import InputError, argument, first_few, plural
from mx2onnx.files.reading import open_text, read_whole, wrong_kind
from mx2onnx.source.vocab import read_vocab

_EXPECTED = "a list of labels"


def read_labels(path: Path, classes: int | None) -> list[str]:
    if classes is None:
        raise InputError(
            f"{argument('labels')} names the classes of a classifier, and this model has none."
        )
    labels = read_names(path)
    if len(labels) != classes:
        shown = f" ({first_few([repr(label[:30]) for label in labels[:4]])})" if labels else ""
        raise InputError(
            f"{path} has {plural(len(labels), 'label')}{shown}, but the model has {classes:,} "
            "classes. Give one name a line and nothing else, in the order of their numbers."
        )
    return labels


def read_names(path: Path) -> list[str]:
    """One name a line, or a GluonNLP vocabulary, which is how its tagging script holds them.

    A line is kept whole, and names may repeat: ImageNet's synset.txt has commas and two cranes.
    """
    try:
        text = open_text(io.BufferedReader(io.BytesIO(read_whole(path, _EXPECTED)))).read()
    except UnicodeError:
        raise wrong_kind(path, _EXPECTED, "is not UTF-8 text. Save it as that") from None
    if "\0" in text:
        raise wrong_kind(path, _EXPECTED, "has NUL characters, so it is not plain text")
    if text.lstrip().startswith("{"):
        return read_vocab(path).tokens
    return [label for line in text.split("\n") if (label := line.strip())]

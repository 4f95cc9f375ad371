"""The names of a model's classes."""

from pathlib import Path

from mx2onnx.errors import Give, InputError, argument, first_few, plural
from mx2onnx.files.reading import read_text
from mx2onnx.source.vocab import read_vocab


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
            "classes. Give one name a line and nothing else, in the order of their numbers.",
            Give("labels"),
        )
    return labels


def read_names(path: Path) -> list[str]:
    """Read one name a line, or a GluonNLP vocabulary, as its tagging script saves the labels.

    A line is kept whole, and names may repeat: ImageNet's synset.txt has commas and two cranes.
    """
    text = read_text(path, "a list of labels")
    if text.lstrip().startswith("{"):
        return read_vocab(path).tokens
    return [label for line in text.split("\n") if (label := line.strip())]

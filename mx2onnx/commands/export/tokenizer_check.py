"""Comparing a translator's tokenizer.json files with its own codecs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mx2onnx.errors import InputError, argument, first_few, plural
from mx2onnx.source.vocab import Vocab
from mx2onnx.text import subwords
from mx2onnx.text.codec import Codec, line_tokens
from mx2onnx.text.lines import read_lines
from mx2onnx.text.tokenizer_json import Document, load

MOST_SENTENCES, _GENERATED = 256, 200
_MOST_DIFFERENT = 0.01
# What stands around a word in real text, and makes a tokeniser's work hard.
_FRAMES = (
    *("{},", "{}.", "{}?", "{}!", "{}:", "{}...", "({})", "[{}]", "{}-{}", "{}/{}", "{} & {}"),
    *('"{}"', "'{}'", "{}'s", "l'{}", "\u201e{}\u201c", "\u00ab {} \u00bb", "{}\u2019"),
    *("Dr. {}", "No. 7 {}", "U.S. {}", "e.g. {}", "3. {}", "$1,250.50 {}", "{} 3,5%", "{} 1990."),
)


@dataclass(frozen=True)
class Agreement:
    notes: list[str]
    problem: str | None


def sample_lines(text: Path) -> list[str]:
    """The lines of a file, up to the last sentence that is compared."""
    lines, sentences = [], 0
    for line in read_lines(text, suggest_encoding=False):
        lines.append(line)
        if (sentences := sentences + bool(line.strip())) == MOST_SENTENCES:
            break
    if not sentences:
        raise InputError(
            f"{text} has no sentences. Leave out {argument('data')} to use generated ones alone."
        )
    return lines


def measure(
    encoding: Document | None,
    decoding: Document,
    source: Codec,
    target: Codec,
    *,
    vocab: Vocab | None = None,
    lines: Sequence[str] = (),
) -> Agreement:
    """On `lines`, and on generated ones. `vocab` is the documents', if not each codec's own."""
    wrong = {}
    if encoding:
        texts = [*lines, *generated_lines(source.vocab)]
        found = _encoded_otherwise(encoding, source, vocab or source.vocab, texts)
        wrong["lines, with numbers, abbreviations and quotes, get the ids"] = found, len(texts)
    found = _decoded_otherwise(decoding, target, vocab or target.vocab)
    wrong["lists of ids get the text"] = found, _GENERATED
    notes, problem = [], None
    for what, (found, count) in wrong.items():
        notes.append(f"Tokeniser: {count - len(found)} of {count} {what} that `translate` gives.")
        if found:
            examples = first_few([repr(text[:80]) for text in found])
            notes.append(f"It differs on {examples}.")
        if len(found) > _MOST_DIFFERENT * count:
            problem = f"the tokeniser differs from `translate` on {plural(len(found), 'line')}"
    return Agreement(notes, problem)


def generated_lines(vocab: Vocab) -> list[str]:
    rng = random.Random(0)
    pieces = [piece.removesuffix(subwords.JOINER) for piece in vocab.pieces if len(piece) < 100]

    def word() -> str:
        text = "".join(rng.choices(pieces, k=rng.choice([1, 1, 2])))
        return text.capitalize() if rng.random() < 0.2 else text

    def phrase() -> str:
        return rng.choice(_FRAMES).format(word(), word()) if rng.random() < 0.4 else word()

    return [" ".join(phrase() for _ in range(rng.randint(1, 8))) for _ in range(_GENERATED)]


def _encoded_otherwise(
    document: Document, codec: Codec, vocab: Vocab, lines: Sequence[str]
) -> list[str]:
    tokenizer, unknown = load(document), vocab.special_id("unknown")
    eos = [vocab.required_id("eos")] if document["post_processor"] else []
    wrong = []
    for number, line in enumerate(lines, 1):
        expected = [vocab.ids.get(token, unknown) for token in line_tokens(codec, number, line)]
        found = [index if index < len(vocab) else unknown for index in tokenizer.encode(line).ids]
        if found != expected + eos:
            wrong.append(line)
    return wrong


def _decoded_otherwise(document: Document, codec: Codec, vocab: Vocab) -> list[str]:
    tokenizer, own, wrong = load(document), codec.vocab, []
    for line in generated_lines(own):
        unknown = own.special.get("unknown_token", own.pieces[0])
        tokens = [token if token in own.ids else unknown for token in codec.tokens(line)]
        expected = codec.text(codec.ids(tokens))
        if tokenizer.decode([vocab.ids[token] for token in tokens]) != expected:
            wrong.append(expected)
    return wrong

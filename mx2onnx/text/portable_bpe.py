"""A vocabulary and subword-nmt's codes, as the model of a tokenizer.json."""

from collections.abc import Iterable, Iterator

from mx2onnx.source.vocab import Vocab
from mx2onnx.text.merges import END, Pair
from mx2onnx.text.subwords import JOINER
from mx2onnx.text.tokenizer_json import AT_END, Step, literal, replace

_REPEATED = "\0"  # Tells apart the ids of a token that the vocabulary lists twice.


def subword_model(vocab: Vocab, codes: str | None) -> Step:
    """It has the vocabulary's ids. Any that follow them are pieces which the vocabulary lacks.

    Those cannot share the unknown token's id, since `tokenizers` merges by id.
    """
    special = set(vocab.special.values())
    names = [_spelt(token) if codes and token not in special else token for token in vocab.tokens]
    ids: dict[str, int] = {}
    for index in [*vocab.ids.values(), *sorted(set(range(len(vocab))) - set(vocab.ids.values()))]:
        name = names[index]
        while name in ids:
            name = _REPEATED + name
        ids[name] = index
    unknown = vocab.special.get("unknown_token", "<unk>")
    merges = _merges(codes) if codes else []
    for name in [unknown, *(symbol for pair in merges for symbol in (*pair, "".join(pair)))]:
        ids.setdefault(name, len(ids))
    if not codes:
        return {"type": "WordLevel", "vocab": ids, "unk_token": unknown}
    return {
        "type": "BPE",
        "vocab": ids,
        "merges": [list(pair) for pair in merges],
        "unk_token": unknown,
        "end_of_word_suffix": END,
        "fuse_unk": False,
    }


def to_words(model: Step, vocab: Vocab, *, joined: bool) -> list[Step]:
    """Decoders from the model's tokens to one text, with a space after each word."""
    steps = [replace(rf"\A{literal(_REPEATED)}+", "")]
    if model["type"] == "BPE":
        for token in dict.fromkeys(vocab.special.values()):
            steps.append(replace(rf"\A{literal(token)}\z", token + END))
        steps.append(replace(rf"{literal(END)}\z", " "))
    else:
        steps.append(replace(AT_END, " "))
        if joined:
            steps.append(replace(rf"{JOINER} \z", ""))
    return [*steps, {"type": "Fuse"}]


def _spelt(token: str) -> str:
    """subword-nmt marks the pieces that go on, and `tokenizers` those that end a word."""
    return token.removesuffix(JOINER) if token[1:].endswith(JOINER) else token + END


def _merges(codes: str) -> list[Pair]:
    lines = codes.rstrip("\n").split("\n")
    version = lines.pop(0) if lines[0].startswith("#version:") else "0.1"
    pairs = ((left, right) for left, _, right in (line.partition(" ") for line in lines))
    # Of two equal merges, subword-nmt takes the first and `tokenizers` the last.
    return list(dict.fromkeys(pairs if version.endswith("0.2") else _with_attached_ends(pairs)))


def _with_attached_ends(merges: Iterable[Pair]) -> Iterator[Pair]:
    """In version 0.1, a word's end is a symbol of its own until a merge joins it to the last one.

    So until then, a merge also applies at the end of a word.
    """
    closed: set[str] = set()
    for left, right in merges:
        if right != END:
            yield left, right
        if right.endswith(END):
            closed.add(left + right)
        elif right + END not in closed:
            yield left, right + END

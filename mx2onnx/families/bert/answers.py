"""Running BERT on any number of tokenised sentences, and reading its heads' answers."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.checkpoint import MASKED_WORDS, MODEL, Settings
from mx2onnx.families.bert.spans import Question, read_questions
from mx2onnx.families.bert.tags import Sentence, read_sentences
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.runtime.run_text import Answers
from mx2onnx.runtime.session import Session

_BATCH = 16


def answer(bundle: Bundle, lines: Iterable[str], open_piece: Callable[[str], Session]) -> Answers:
    return answer_with(WordPiece(bundle), bundle.settings(Settings), lines, open_piece)


def answer_with(
    tokenizer: WordPiece,
    settings: Settings,
    lines: Iterable[str],
    open_piece: Callable[[str], Session],
) -> Answers:
    if (head := settings.token_head) is None:
        return _classes_or_masks(tokenizer.encode(lines), tokenizer, settings, open_piece)
    texts: list[Question | Sentence] = []
    if head.predicts == "span":
        texts += read_questions(tokenizer, lines)
    else:
        texts += read_sentences(tokenizer, lines, settings.label)
    inputs = tokenizer.padded([row for text in texts for row in text.rows])
    run = partial(run_sentences, open_piece(MODEL), inputs, [head.output])
    outputs, counts = run(), [len(text.rows) for text in texts]
    logits = np.split(outputs[head.output], np.cumsum(counts)[:-1])
    records = [text.record(list(rows)) for text, rows in zip(texts, logits, strict=True)]
    said = [f"line {n}: {texts[0].wording(record)}" for n, record in enumerate(records, 1)]
    numbers = {"line": np.repeat(np.arange(1, len(texts) + 1), counts)}
    return Answers(said, outputs | inputs | numbers, run, records)


def _classes_or_masks(
    inputs: dict[str, Array],
    tokenizer: WordPiece,
    settings: Settings,
    open_piece: Callable[[str], Session],
) -> Answers:
    """Run the model, and read each line's class or the words for its masks."""
    model, said = open_piece(MODEL), []
    masked = inputs["tokens"] == tokenizer.vocab.special_id("mask")
    filled: dict[int, Array] = {}
    if settings.masked_words and masked.any():
        outputs, filled = fill_masks(model, open_piece(MASKED_WORDS), inputs, masked)
    else:
        outputs = run_sentences(model, inputs)
    records: list[dict[str, Any]] = []
    for number, logits in enumerate(outputs.get("class_logits", ()), 1):
        if settings.classes:
            label, odds = settings.label(int(logits.argmax())), np.exp(logits - logits.max())
            records.append({"class": label, "probability": float(1 / odds.sum())})
            said.append(f"line {number}: {label if settings.labels else f'class {label}'}")
        else:
            records.append({"value": float(logits[0])})
            said.append(f"line {number}: {logits[0]:g}")
    if settings.masked_words:
        records = [{"masks": []} for _ in masked]
        for row, ids in sorted(filled.items()):
            records[row]["masks"] = [tokenizer.vocab.tokens[i] for i in ids]
            said.append(f"line {row + 1}: {' '.join(records[row]['masks'])}")
    return Answers(said, outputs | inputs, partial(run_sentences, model, inputs), records)


def run_sentences(
    model: Session,
    inputs: Mapping[str, Array],
    wanted: Collection[str] | None = None,
    run: Callable[[Array, dict[str, Array]], list[Array]] | None = None,
) -> dict[str, Array]:
    """The outputs by name. Sentences of like length run together, so padding costs little.

    `run` takes the place of `model.run`, and is told the rows of each batch too.
    """
    lengths = inputs["valid_length"].astype(np.int64)
    sizes = dict(zip(("batch", "seq"), inputs["tokens"].shape, strict=True))
    outputs = {
        spec.name: np.zeros([sizes[d] if isinstance(d, str) else d or 0 for d in spec.shape], "f4")
        for spec in model.outputs
        if wanted is None or spec.name in wanted
    }
    order = np.argsort(lengths, kind="stable")
    for rows in np.split(order, range(_BATCH, len(order), _BATCH)):
        longest = lengths[rows].max()
        batch = {name: a[rows, :longest] if a.ndim > 1 else a[rows] for name, a in inputs.items()}
        results = run(rows, batch) if run else model.run(batch)
        for spec, result in zip(model.outputs, results, strict=True):
            if "seq" in spec.shape:  # As BERT does for its sequence, whatever the batch.
                result[np.arange(longest) >= lengths[rows, None]] = 0
            if spec.name in outputs:
                outputs[spec.name][rows, : result.shape[1]] = result
    return outputs


def fill_masks(
    model: Session, head: Session, inputs: Mapping[str, Array], masked: Array
) -> tuple[dict[str, Array], dict[int, Array]]:
    """The model's outputs, and by row the likeliest id at each position that `masked` marks."""
    filled = {}

    def run(rows: Array, batch: dict[str, Array]) -> list[Array]:
        results = model.run_on_device(batch)  # So the head reads the sequence where it lies.
        counts = masked[rows].sum(axis=1)
        if counts.any():
            sequence = results[[spec.name for spec in model.outputs].index("sequence")]
            # A row with fewer masks than the others repeats its last.
            order = np.argsort(~masked[rows], axis=1, kind="stable")
            places = np.minimum(np.arange(counts.max()), np.maximum(counts - 1, 0)[:, None])
            positions = np.take_along_axis(order, places, axis=1)
            (logits,) = head.run({"sequence": sequence, "masked_positions": positions})
            for row, ids, count in zip(rows.tolist(), logits.argmax(axis=2), counts, strict=True):
                if count:
                    filled[row] = ids[:count]
        return [np.array(result.numpy()) for result in results]

    return run_sentences(model, inputs, run=run), filled


def mask_logits(head: Session, sequence: Array, masked: Array) -> Array:
    """The logits of one row at each position that `masked` marks."""
    positions = np.flatnonzero(masked)
    (logits,) = head.run({"sequence": sequence[None], "masked_positions": positions[None]})
    return np.asarray(logits[0])

"""The raw lines that `verify` tries, and what `run` makes of them."""

import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mx2onnx.bundle import Bundle
from mx2onnx.errors import Mx2onnxWarning
from mx2onnx.families.bert.answers import answer_with, mask_logits
from mx2onnx.families.bert.checkpoint import MASKED_WORDS, Settings
from mx2onnx.families.bert.gluonnlp_text import likeliest_answer
from mx2onnx.families.bert.spans import read_questions
from mx2onnx.families.bert.tags import read_sentences
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.parity.reference import TextAnswer, TextProbe
from mx2onnx.runtime.session import Session

# A space follows each word, since a tag and an answer are given for whole words.
_SPACED = "Zoë opened a Café in Zürich , and THE man from 서울 paid 1887 francs ."
_UNSPACED = "The dog's ball (naïve, isn't it?) cost $3.50 in 東京."
_QUESTION = "Who opened the café?"


def text_probe(bundle: Bundle, device: str) -> TextProbe | None:
    model = bundle.settings(Settings)
    if model.wordpiece is None or "vocab" not in bundle.manifest.files:
        return None
    tokenizer = WordPiece(bundle)
    if tokenizer.text.squad_version is None:  # A refusal would leave nothing to compare.
        tokenizer.text = tokenizer.text.model_copy(update={"squad_version": 1})
    lines = _lines(tokenizer, model)

    def answers() -> list[TextAnswer]:
        open_piece = cache(partial(Session, bundle, device=device, ignore_verdict=True))
        with warnings.catch_warnings(action="ignore", category=Mx2onnxWarning):
            return [_answer(tokenizer, model, line, open_piece) for line in lines]

    return TextProbe(lines, answers)


def _lines(tokenizer: WordPiece, model: Settings) -> list[str]:
    """Fixed sentences, and some of the vocabulary's own words in case it lacks theirs."""
    words = [token for token in tokenizer.vocab.tokens if token.isascii() and token.isalpha()]
    some = [word for word in words[:: len(words) // 12 + 1] if len(tokenizer.ids(word)) == 1]
    some = some or ["a"]
    texts = [_SPACED, " ".join(some)]
    if model.task and tokenizer.text.max_length:  # Long enough to be cut, or to need windows.
        chosen = np.random.default_rng(0).choice(some, tokenizer.length + 20)
        texts.append(" ".join(chosen))
    if model.task == "span":
        return [f"{_QUESTION}\t{text}" for text in texts]
    if model.task == "tag":
        return texts
    if model.masked_words and (mask := tokenizer.vocab.special.get("mask_token")):
        texts.append(f"The capital of France is {mask}.")
    return [*texts, f"{_UNSPACED}\t{texts[-1]}"]


def _answer(
    tokenizer: WordPiece, model: Settings, line: str, open_piece: Callable[[str], Session]
) -> TextAnswer:
    answers = answer_with(tokenizer, model, [line], open_piece)
    arrays, record = answers.arrays, answers.records[0] if answers.records else {}
    names = [name for name in ("tokens", "token_types") if name in arrays]
    read = [
        [arrays[name][row, : int(length)].tolist() for name in names]
        for row, length in enumerate(arrays["valid_length"])
    ]
    if model.task == "span":
        (question,) = read_questions(tokenizer, [line])
        span = question.choose(list(arrays["span_logits"]))
        return TextAnswer(read, list(span.tokens), span.score, record["answer"])
    if model.task == "tag":
        (sentence,) = read_sentences(tokenizer, [line], model.label)
        logits = sentence.word_logits(list(arrays["tag_logits"]))
        said = [each["tag"] for each in record["words"]]
    elif model.task == "classifier":
        logits, said = arrays["class_logits"], [record.get("class", "")]
    elif said := record.get("masks", []):
        masked = arrays["tokens"][0] == tokenizer.vocab.required_id("mask")
        logits = mask_logits(open_piece(MASKED_WORDS), arrays["sequence"][0], masked)
    else:
        logits = arrays["sequence"][:, 0]  # With no head to read, that of [CLS] stands in.
    return likeliest_answer(read, logits, said)

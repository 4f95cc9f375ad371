"""Raw lines through GluonNLP's own tokeniser, windows and model, by the rules of its scripts."""

import importlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert.checkpoint import MASKED_WORDS, MODEL, Settings
from mx2onnx.families.bert.text_settings import SCRIPT_STRIDE, text_settings
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.parity.reference import TextAnswer

Run = Callable[[str, Mapping[str, Array]], Sequence[Array]]


class GluonTokenizer:
    """GluonNLP 0.10's BERTTokenizer. It cannot keep accents, so that is done as in 0.8."""

    def __init__(self, vocab: Any, *, lowercase: bool, strip_accents: bool) -> None:
        data = load_gluonnlp().data
        self.vocab, self._lowercase, self._strip_accents = vocab, lowercase, strip_accents
        self._whole = data.BERTTokenizer(vocab, lower=lowercase)
        self._is_punctuation = data.BERTBasicTokenizer()._is_punctuation
        self._cleaned = data.fast_bert_tokenizer._step1

    def __call__(self, text: str) -> list[str]:
        if self._strip_accents:
            return list(self._whole(text))
        cleaned = self._cleaned(text.lower() if self._lowercase else text)
        spaced = "".join(f" {each} " if self._is_punctuation(each) else each for each in cleaned)
        return list(self._whole.wordpiece_tokenizer.tokenize(spaced))


class GluonReader:
    def __init__(self, bundle: Bundle, run: Run) -> None:
        nlp = load_gluonnlp()
        self._model, self._text, self._run = bundle.settings(Settings), text_settings(bundle), run
        self._length = self._text.max_length or self._model.positions
        stored = bundle.path(bundle.manifest.files["vocab"]).read_text(encoding="utf-8")
        self._vocab = nlp.Vocab.from_json(stored)
        self._tokenizer = GluonTokenizer(
            self._vocab, lowercase=self._text.lowercase, strip_accents=self._text.strip_accents
        )
        self._squad = importlib.import_module(f"{nlp.__name__}.data.bert.squad")

    def read(self, line: str) -> TextAnswer:
        if self._model.task == "span":
            return self._answer(*line.split("\t"))
        if self._model.task == "tag":
            return self._tags(line)
        return self._sentence(line)

    def _sentence(self, line: str) -> TextAnswer:
        model, mask = self._model, getattr(self._vocab, "mask_token", "")

        def tokens(text: str) -> list[str]:
            """GluonNLP's users put masks in themselves, since its tokeniser would split them."""
            first, *others = text.split(mask) if mask and not model.task else [text]
            return self._tokenizer(first) + [
                token for part in others for token in (mask, *self._tokenizer(part))
            ]

        ids, outputs = self._outputs(*map(tokens, line.split("\t")))
        masks = np.flatnonzero(np.array(ids[0]) == (self._vocab[mask] if mask else -1))
        if model.task == "classifier":
            logits = outputs[-1]
            said = [model.label(int(logits.argmax()))] if model.classes else []
        elif model.masked_words and len(masks):
            inputs = {"sequence": outputs[0], "masked_positions": np.array([masks], "f4")}
            logits = self._run(MASKED_WORDS, inputs)[0][0]
            said = self._vocab.to_tokens(logits.argmax(-1).tolist())
        else:
            logits, said = outputs[0][:, 0], []
        return likeliest_answer([ids], logits, said)

    def _tags(self, line: str) -> TextAnswer:
        words = [self._tokenizer(word) for word in line.split()]
        room = self._length - 2
        read = []
        logits: dict[int, Array] = {}
        stride = min(SCRIPT_STRIDE, room // 2)
        for part, start, owned in self._windows(list(itertools.chain(*words)), room, stride):
            ids, outputs = self._outputs(part)
            read.append(ids)
            logits |= {place: outputs[-1][0, 1 + place - start] for place in owned}
        firsts = itertools.accumulate(map(len, words[:-1]), initial=0)
        chosen = np.array([logits[first] for first in firsts])
        return likeliest_answer(
            read, chosen, list(map(self._model.label, chosen.argmax(-1).tolist()))
        )

    def _answer(self, question: str, context: str) -> TextAnswer:
        text, words = self._text, context.split()
        asked = self._tokenizer(question)[: min(text.max_query_length, self._length - 4)]
        *_, tokens, _, word_of = self._squad.tokenize_and_align_positions(
            words, 0, 0, self._tokenizer
        )
        read, nulls, spans = [], [], []
        room = self._length - len(asked) - 3
        for part, start, owned in self._windows(tokens, room, text.doc_stride):
            ids, outputs = self._outputs(asked, part)
            read.append(ids)
            logits, shift = outputs[-1][0], len(asked) + 2 - start
            nulls.append(float(logits[0].sum()))
            firsts, lasts = (
                set((np.argsort(-column)[: text.n_best_size] - shift).tolist())
                for column in logits.T
            )
            spans += [
                (float(logits[first + shift, 0] + logits[last + shift, 1]), first, last)
                for first in firsts.intersection(owned)
                for last in range(first, min(first + text.max_answer_length, start + len(part)))
                if last in lasts
            ]
        null = min(nulls) - text.null_threshold
        if not spans or (text.squad_version == 2 and null > max(spans)[0]):
            return TextAnswer(read, [], null, "")
        score, first, last = max(spans)
        return TextAnswer(
            read, [first, last], score, " ".join(words[word_of[first] : word_of[last] + 1])
        )

    def _windows(
        self, tokens: list[str], room: int, stride: int
    ) -> list[tuple[list[str], int, list[int]]]:
        """Each window's tokens, its start, and the places where it has the most context."""
        parts, spans = self._squad.get_doc_spans(tokens, room, stride)
        is_best = self._squad.check_is_max_context
        return [
            (part, span[0], [place for place in range(*span) if is_best(spans, index, place)])
            for index, (part, span) in enumerate(zip(parts, spans, strict=True))
        ]

    def _outputs(self, *sentences: list[str]) -> tuple[list[list[int]], Sequence[Array]]:
        """The ids of these tokens, with their types if the model has any, and its outputs."""
        transform = load_gluonnlp().data.BERTSentenceTransform(
            list, self._length, self._vocab, pad=False, pair=len(sentences) == 2
        )
        tokens, length, types = transform(sentences)
        ids = {"tokens": tokens} | ({"token_types": types} if self._model.token_types else {})
        inputs = {name: np.array([a], "f4") for name, a in (ids | {"valid_length": length}).items()}
        return [each.tolist() for each in ids.values()], self._run(MODEL, inputs)


def likeliest_answer(read: list[Any], logits: Array, said: list[str]) -> TextAnswer:
    return TextAnswer(
        read, logits.argmax(-1).tolist(), float(logits.max(-1).mean()), " ".join(said)
    )

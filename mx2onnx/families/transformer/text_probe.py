"""A few raw lines for `verify`, translated by the bundle and as GluonNLP's users did it."""

import io
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sacremoses import MosesDetokenizer, MosesTokenizer
from subword_nmt.apply_bpe import BPE

from mx2onnx.bundle import Bundle
from mx2onnx.families.transformer.network import GluonTransformer
from mx2onnx.families.transformer.translation_model import stored_settings, stored_vocabs
from mx2onnx.gluon.loader import load_gluonnlp
from mx2onnx.parity.reference import TextAnswer, TextProbe
from mx2onnx.text.codec import MosesCodec
from mx2onnx.text.settings import moses_codecs
from mx2onnx.translation.translator import Translator

_STEPS = 24  # GluonNLP decodes the whole prefix again at each.
# The model's own words go in the gaps. Between them lies all that a tokeniser can treat wrongly.
_FORMS = ("{} {} {} {} {}", "{} {}-{} {}'s {}.", 'Dr. {}, "{}" & {}{}?', "{}{} (3.5) {} \u00c9{}")


def text_probe(bundle: Bundle, device: str) -> TextProbe | None:
    """None if the bundle cannot read raw text without a flag."""
    source, _ = _codecs(bundle)
    words = [piece for piece in source.vocab.pieces if piece.isalpha()]
    if source.refusal or not words or source.vocab.special_id("unknown") is None:
        return None
    some = itertools.cycle(words[:: 1 if source.vocab.is_by_frequency else len(words) // 20 + 1])
    lines = [form.format(*itertools.islice(some, form.count("{}"))) for form in _FORMS]
    if quotes := source.habits.kept_quotes:
        lines.append(" ".join(quote + next(some) for quote in quotes))
    most = stored_settings(bundle).encoder.positions
    lines = [line for line in lines if len(source.tokens(line)) < most]

    def answer() -> list[TextAnswer]:
        with warnings.catch_warnings(action="ignore"):  # Of unknown tokens, and the length limit.
            translator = Translator(bundle, device=device, ignore_verdict=True)
            results = translator.translate(lines, max_length=_STEPS, split=False)
        return [
            TextAnswer(source.ids(source.tokens(line)), each.ids, each.score, each.text)
            for line, each in zip(lines, results, strict=True)
        ]

    return TextProbe(lines, answer) if lines else None


def gluonnlp_answers(
    bundle: Bundle, model: GluonTransformer, lines: Sequence[str]
) -> list[TextAnswer]:
    """Translate with sacremoses, subword-nmt and GluonNLP, taking only settings from us."""
    source, target = _codecs(bundle)
    source_vocab, target_vocab = (
        load_gluonnlp().Vocab.from_json(codec.vocab.to_json()) for codec in (source, target)
    )
    rows = [source_vocab[pieces] for pieces in _segmented(source, lines)]
    eos, lengths = source_vocab[source_vocab.eos_token], np.array([len(row) + 1 for row in rows])
    found = model.beam_search(
        np.array([row + [eos] * (lengths.max() - len(row)) for row in rows]),
        lengths,
        bos=target_vocab[target_vocab.bos_token],
        eos=target_vocab[target_vocab.eos_token],
        beam=model.settings.beam,
        alpha=model.settings.alpha,
        max_length=_STEPS,
    )
    moses = MosesDetokenizer(target.language)
    spelt = (" ".join([*target_vocab.to_tokens(ids), ""]).replace("@@ ", "") for ids, _ in found)
    return [
        TextAnswer(row, ids, score, moses.detokenize(words.split()))
        for row, (ids, score), words in zip(rows, found, spelt, strict=True)
    ]


def _segmented(codec: MosesCodec, lines: Sequence[str]) -> list[Any]:
    habits, moses = codec.habits, MosesTokenizer(codec.language)
    texts = (
        moses.tokenize(line, habits.split_hyphens, return_str=True, escape=habits.escape)
        for line in lines
    )
    words = [(text.lower() if habits.lowercase else text).split() for text in texts]
    codes = codec.codes()
    return list(map(BPE(io.StringIO(codes)).segment_tokens, words)) if codes else words


def _codecs(bundle: Bundle) -> tuple[MosesCodec, MosesCodec]:
    return moses_codecs(bundle, *stored_vocabs(bundle))

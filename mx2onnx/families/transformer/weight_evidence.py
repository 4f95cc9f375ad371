"""What trained weights show of the settings that they were trained with, by how they translate.

docs/translation.md has the measurements behind the thresholds.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mx2onnx.arrays import Array
from mx2onnx.families.transformer.checkpoint import Settings
from mx2onnx.families.transformer.variants import Decoded, Variant, Variants
from mx2onnx.source.vocab import Vocab

_WORDS, _FEW, _MANY = 10, 24, 128  # Of a made-up sentence, and how many of those.
_MOST_REPEATED = 0.4  # Without its residuals or its embeddings' scale, a model stutters.
_CLEAR_LEAD = 0.1  # In log probability a token.
# The spread of the scaled scores of the attention to the source. To translate, a model must pick
# out source words, and it learns a spread of about 2 for that, after any scaling.
_LEAST_SPREAD = 0.95
_LEARNT_EVENNESS = 0.14  # The mean squared singular value over the largest. Noise has 0.25.


class Evidence(NamedTuple):
    """None is what the weights do not show."""

    scaled: bool | None = None
    residual: bool | None = None
    scale_embed: bool | None = None
    written: Sequence[str] = ()  # Tokens of its translations.


def weight_evidence(
    settings: Settings, arrays: Mapping[str, Array], source: Vocab, target: Vocab, is_learnt: bool
) -> Evidence:
    """Translate made-up sentences under each variant. `is_learnt` is `has_learnt_to_attend`."""
    model, sentences = Variants(settings, arrays, target), _made_up_sentences(source)
    variants = itertools.starmap(Variant, itertools.product([True, False], repeat=3))
    if (best := _best({each: model.decode(each, sentences[:_FEW]) for each in variants})) is None:
        return Evidence()
    scaled, unscaled = (model.decode(best._replace(scaled=on), sentences) for on in (True, False))
    written = [target.tokens[index] for row in scaled.rows for index in row]
    return Evidence(
        _is_scaled(scaled, unscaled, is_learnt), best.residual, best.scale_embed, written
    )


def _best(decoded: Mapping[Variant, Decoded]) -> Variant | None:
    """The most confident variant of those whose output varies with the source."""
    variety = {
        variant: len(set(itertools.chain(*each.rows)))
        for variant, each in decoded.items()
        if _repeated(each) < _MOST_REPEATED
    }
    varied = [variant for variant, count in variety.items() if 2 * count > max(variety.values())]
    return max(varied, key=lambda variant: decoded[variant].sureness, default=None)


def _is_scaled(scaled: Decoded, unscaled: Decoded, is_learnt: bool) -> bool | None:
    """Decide only if two signs agree: the sharpness of attention, and confidence."""
    lead = scaled.sureness - unscaled.sureness
    if min(scaled.spreads) < _LEAST_SPREAD:
        return False if lead < -_CLEAR_LEAD else None
    # Unscaled attention is sharp from its random start. Scaled attention has to learn to be.
    return True if lead > (-_CLEAR_LEAD / 2 if is_learnt else _CLEAR_LEAD) else None


def has_learnt_to_attend(settings: Settings, arrays: Mapping[str, Array]) -> bool:
    """Whether a few directions stand out in the queries of some attention to the source."""
    names = [name for name in settings.shapes() if name.endswith("inter.proj_query.weight")]
    queries = (settings.weights(arrays).find(name)[1] for name in names)
    spectra = (np.linalg.svd(query, compute_uv=False) ** 2 for query in queries)
    return any(spectrum.mean() < _LEARNT_EVENNESS * spectrum[0] for spectrum in spectra)


def _made_up_sentences(vocab: Vocab) -> Array:
    """Random sentences, with common words more often if the vocabulary ranks them."""
    ids = np.array([vocab.ids[piece] for piece in vocab.pieces] or [0])
    shares = 1 / (np.arange(len(ids)) + 3) if vocab.is_by_frequency else np.ones(len(ids))
    words = np.random.default_rng(0).choice(ids, (_MANY, _WORDS), p=shares / shares.sum())
    end = [vocab.ids[token] for token in (".", vocab.special["eos_token"]) if token in vocab.ids]
    return np.hstack([words, np.tile(end, (_MANY, 1))]).astype(np.int64)


def _repeated(decoded: Decoded) -> float:
    """The share of tokens that repeat one of their sentence. Empty output gives 1."""
    return 1 - sum(len(set(row)) for row in decoded.rows) / max(sum(map(len, decoded.rows)), 1)

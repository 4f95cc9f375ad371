"""A Sockeye bundle as a translation model: its settings, vocabularies and network."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER, MANIFEST, Bundle
from mx2onnx.families.sockeye.settings import Settings
from mx2onnx.families.sockeye.weights import bundle_shapes
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.source.weights import shape_problems
from mx2onnx.translation.model import TranslationModel

if TYPE_CHECKING:
    from mx2onnx.families.sockeye.architecture import Sockeye


class _Stored(Settings, frozen=True, extra="ignore"):
    """A manifest also has the settings that `convert` shows, under plain names."""


def translation_model(bundle: Bundle) -> TranslationModel:
    settings = stored_settings(bundle)
    source, target, *factors = (_vocab(bundle, *each) for each in vocab_sizes(settings).items())
    return TranslationModel(
        bundle,
        settings.cache,
        source,
        target,
        settings.longest_source,
        partial(_network, bundle, settings),
        settings.rules,
        factors,
        takes_tokens=True,
        source_has_eos=settings.source_has_eos,
    )


def stored_settings(bundle: Bundle) -> Settings:
    settings, pieces = bundle.settings(_Stored), bundle.manifest.pieces
    # The fused graphs are built from the settings, so wrong ones would silently be another model.
    found = [spec.shape for spec in pieces[ENCODER].outputs] if ENCODER in pieces else []
    fitting = [settings.cache.shape("batch", "seq") for _ in settings.cache.names("memory")]
    if DECODER not in pieces or found != fitting:
        raise bundle.damage(f"the settings in {MANIFEST} do not fit the translator's graphs")
    return settings


def vocab_sizes(settings: Settings) -> dict[str, int]:
    """The size of each vocabulary, by its role in the bundle."""
    source, target = settings.config_embed_source, settings.config_embed_target
    factors = {f"factor{n}_vocab": each.vocab_size for n, each in enumerate(source.factors, 1)}
    return {"vocab": source.vocab_size, "tgt_vocab": target.vocab_size, **factors}


def _vocab(bundle: Bundle, role: str, size: int) -> Vocab:
    path = bundle.path(bundle.manifest.files.get(role, f"its {role}"))
    vocab = read_vocab(path)
    if len(vocab) != size or None in map(vocab.special_id, ("unknown", "bos", "eos")):
        raise bundle.damage(f"{path.name} is not the vocabulary of {size:,} tokens that it had")
    return vocab


def _network(bundle: Bundle, settings: Settings, arrays: Mapping[str, Array]) -> "Sockeye":
    from mx2onnx.families.sockeye.architecture import Sockeye  # It imports onnx.

    if problems := shape_problems(arrays, bundle_shapes(settings)):
        raise bundle.damage(f"the settings in {MANIFEST} do not fit the weights", *problems)
    return Sockeye(settings, arrays)

"""A transformer's bundle as a translation model: its settings, vocabularies and network."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from mx2onnx.arrays import Array
from mx2onnx.bundle import DECODER, ENCODER, MANIFEST, Bundle
from mx2onnx.errors import Give, InputError
from mx2onnx.families.transformer.checkpoint import Settings
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.source.weights import shape_problems
from mx2onnx.translation.model import TranslationModel

if TYPE_CHECKING:
    from mx2onnx.families.transformer.architecture import Transformer


def translation_model(bundle: Bundle) -> TranslationModel:
    settings, network = stored_settings(bundle), partial(stored_network, bundle)
    source, target = stored_vocabs(bundle)
    positions = settings.encoder.positions
    return TranslationModel(
        bundle, settings.cache, source, target, positions, network, settings.rules
    )


def stored_network(bundle: Bundle, arrays: Mapping[str, Array]) -> "Transformer":
    from mx2onnx.families.transformer.architecture import Transformer  # It imports onnx.

    settings = stored_settings(bundle)
    tied = settings.tied  # The graphs hold a shared parameter under any of its names.
    shapes = {tied.get(name, name): shape for name, shape in settings.shapes().items()}
    if problems := shape_problems({tied.get(name, name): arrays[name] for name in arrays}, shapes):
        raise bundle.damage(f"the settings in {MANIFEST} do not fit the weights", *problems)
    return Transformer(settings, arrays)


def stored_settings(bundle: Bundle) -> Settings:
    settings = bundle.settings(Settings)
    # The fused graphs are built from the settings, so wrong ones would silently be another model.
    pieces = bundle.manifest.pieces
    found = [spec.shape for spec in pieces[ENCODER].outputs] if ENCODER in pieces else []
    fitting = found == [settings.cache.shape("batch", "seq") for _ in settings.cache.names("past")]
    fitting &= not any(s.width % settings.heads for s in (settings.encoder, settings.decoder))
    if DECODER not in pieces or not fitting:
        raise bundle.damage(f"the settings in {MANIFEST} do not fit the translator's graphs")
    return settings


def stored_vocabs(bundle: Bundle) -> tuple[Vocab, Vocab]:
    """The source and the target vocabulary."""
    settings, files = stored_settings(bundle), bundle.manifest.files
    source = read_vocab(bundle.path(files.get("vocab", "its vocabulary")))
    target = read_vocab(bundle.path(files["tgt_vocab"])) if "tgt_vocab" in files else source
    require_fitting_vocabs(settings, source, target, str(bundle.folder))
    return source, target


def require_fitting_vocabs(settings: Settings, source: Vocab, target: Vocab, origin: str) -> None:
    for side, vocab, size, option, roles in (
        ("source", source, settings.encoder.vocab, Give("vocab", to="convert"), ["eos"]),
        ("target", target, settings.decoder.vocab, Give("tgt_vocab", to="convert"), ["bos", "eos"]),
    ):
        advice = f"Convert with the vocabulary that the model was trained with, as {option}."
        if len(vocab) != size:
            raise InputError(
                f"the {side} vocabulary from {origin} has {len(vocab):,} tokens, but the weights "
                f"are for {size:,}. {advice}",
                option,
            )
        if lacking := [role for role in roles if vocab.special_id(role) is None]:
            raise InputError(
                f"the {side} vocabulary from {origin} has no {lacking[0]}_token. {advice}", option
            )

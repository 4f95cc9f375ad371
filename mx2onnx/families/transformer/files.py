"""Finding a translator's vocabularies and BPE codes, and what its bundle keeps of them."""

import re
from pathlib import Path

from mx2onnx.bundle.settings import Origin, Setting
from mx2onnx.errors import Give, InputError, all_at_once, argument, call, warn
from mx2onnx.families.base import Options
from mx2onnx.families.transformer import zoo
from mx2onnx.families.transformer.checkpoint import Settings
from mx2onnx.families.transformer.translation_model import require_fitting_vocabs
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.locate import PATTERNS, files_in, only, vocab_files
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.text.codes_from_vocab import recover_codes
from mx2onnx.text.subwords import MAX_WORD, by_bpe_codes

_SOURCE_SIDE = re.compile(r"(?<![a-z])(src|source)(?![a-z])")
_TARGET_SIDE = re.compile(r"(?<![a-z])(tgt|trg|target)(?![a-z])")
_LEAST_WHOLE = 0.9

Texts = dict[str, tuple[str, str]]


def find_and_read(
    settings: Settings, options: Options, folder: Path | None
) -> tuple[Options, tuple[Vocab, Vocab]]:
    """The options with the unnamed files of `folder` filled in, and both vocabularies."""
    if folder is None:
        return options, _read_vocabs(settings, options)
    (vocab, tgt_vocab), bpe = all_at_once(
        lambda: (options.vocab, None) if options.vocab else _find_vocabs(folder, settings),
        lambda: options.bpe or _find_codes(folder),
    )
    options = options.replace(vocab=vocab, tgt_vocab=options.tgt_vocab or tgt_vocab, bpe=bpe)
    return options, _read_vocabs(settings, options)


def _read_vocabs(settings: Settings, options: Options) -> tuple[Vocab, Vocab]:
    size = settings.encoder.vocab
    source = read_vocab(options.vocab) if options.vocab else zoo.made_up_vocab(size)
    target = read_vocab(options.tgt_vocab) if options.tgt_vocab else source
    origin = " and ".join(str(path) for path in (options.vocab, options.tgt_vocab) if path)
    require_fitting_vocabs(settings, source, target, origin)
    if options.tgt_vocab is None and not settings.share_embed:
        raise InputError(
            f"the source and the target have their own embeddings, and {origin} is only one "
            f"vocabulary. Name the target's with {argument('tgt_vocab')}, even if it is the same "
            "file.",
            Give("tgt_vocab"),
        )
    return source, source if target == source else target


def text_files(source: Vocab, target: Vocab, bpe: Path | None) -> Texts:
    texts = {"vocab": ("source.vocab", source.to_json())}
    if target is not source:
        texts["tgt_vocab"] = ("target.vocab", target.to_json())
    if bpe:
        return texts | {"bpe": ("bpe.codes", read_bpe_codes(bpe))}
    if codes := recover_codes(source):
        texts["bpe"] = ("bpe.codes", codes)
        if not source.is_by_frequency:
            warn(
                "The vocabulary is in alphabetical order, so the BPE codes that it gives split "
                "rare words less exactly. For exact ones, learn them from the segmented training "
                f"text: {call('learn_bpe', 'TEXT', output='bpe.codes')}. Then convert with "
                f"{argument('bpe', 'bpe.codes')}."
            )
    if target is not source and (codes := recover_codes(target)):
        texts["tgt_bpe"] = ("target.bpe.codes", codes)
    return texts


def codes_setting(texts: Texts, source: Vocab, file: Path | None, *, given: bool) -> Setting:
    if file:
        detail = ""
        if (share := _share_kept_whole(texts["bpe"][1], source)) < _LEAST_WHOLE:
            detail = "CONTRADICTED by the vocabulary"
            warn(
                f"{file} keeps only {share:.0%} of the vocabulary's words whole, so it seems to "
                f"be another model's. Name the right codes with {argument('bpe')}, or convert "
                "without any."
            )
        origin: Origin = "given" if given else "config"
        return Setting(name="bpe", value=file.name, origin=origin, detail=detail)
    if "bpe" in texts:
        return Setting(name="bpe", value="learnt again", origin="vocabulary")
    return Setting(name="bpe", value="none", origin="vocabulary", detail="it has whole words")


def _share_kept_whole(codes: str, vocab: Vocab) -> float:
    """The codes that made a vocabulary split none of its words."""
    words = [piece for piece in vocab.pieces if piece.isalpha() and len(piece) <= MAX_WORD]
    some, segment = words[:: len(words) // 1000 + 1], by_bpe_codes(codes)
    return sum(len(segment(word)) == 1 for word in some) / len(some) if some else 1


def _find_codes(folder: Path) -> Path | None:
    found, remedy = files_in(folder, *PATTERNS["bpe"]), Give("bpe")
    return only(found, "BPE codes", f"Choose with {remedy}.", remedy)


def _find_vocabs(folder: Path, settings: Settings) -> tuple[Path | None, Path | None]:
    """The source vocabulary in a folder, and the target one if it is separate."""
    remedies = [Give("vocab")] if settings.share_embed else [Give("vocab"), Give("tgt_vocab")]
    named = " and ".join(map(str, remedies))
    if not (found := vocab_files(folder)):
        raise InputError(
            f"{folder} holds no vocabulary. Name the model's own with {named}.", *remedies
        )
    source = [path for path in found if _SOURCE_SIDE.search(path.name.lower())]
    target = [path for path in found if _TARGET_SIDE.search(path.name.lower())]
    if len(found) == 2 and len(source) == len(target) == 1 and source != target:
        return source[0], target[0]
    return only(found, "vocabularies", f"Choose with {named}.", *remedies), None

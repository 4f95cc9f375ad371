"""Building a translator's codecs from the settings that its bundle stores."""

from functools import partial
from pathlib import Path

from pydantic import BaseModel

from mx2onnx.bundle import Bundle, Languages
from mx2onnx.errors import argument, running_command
from mx2onnx.source.bpe import read_bpe_codes
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.codec import MosesCodec
from mx2onnx.text.codes_from_vocab import cached_codes
from mx2onnx.text.conventions import Conventions, other_tokeniser
from mx2onnx.text.languages import OTHER, depends_on_language, given_language, shown_languages


class _StoredHabits(BaseModel):
    """The source's `Conventions`. Bundles of formats 1 and 2 do not store them."""

    lowercase: bool | None = None
    split_hyphens: bool | None = None
    escape: bool | None = None
    kept_quotes: str | None = None


def stored_codes(bundle: Bundle, role: str = "bpe") -> Path | None:
    file = bundle.manifest.files.get(role)
    return bundle.path(file) if file else None


def moses_codecs(
    bundle: Bundle,
    source: Vocab,
    target: Vocab,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    bpe: Path | None = None,
) -> tuple[MosesCodec, MosesCodec]:
    """The codecs of the source and the target. What is not given comes from the bundle."""
    stored = _stored_languages(bundle, source, target)
    languages = {
        "src_lang": given_language(src_lang, "src_lang") or stored.source,
        "tgt_lang": given_language(tgt_lang, "tgt_lang") or stored.target,
    }
    habits = Conventions.of(source).model_copy(
        update=bundle.settings(_StoredHabits).model_dump(exclude_none=True)
    )
    source_codes = bpe or stored_codes(bundle)
    target_codes = bpe or stored_codes(bundle, "tgt_bpe") or source_codes
    refusal = _refusal(bundle, languages, source, target)
    return (
        MosesCodec(
            source,
            languages["src_lang"] or OTHER,
            habits,
            partial(_codes, source_codes, source),
            refusal,
        ),
        MosesCodec(
            target,
            languages["tgt_lang"] or OTHER,
            habits if target is source else Conventions.of(target),
            partial(_codes, target_codes, target),
            refusal,
        ),
    )


def _codes(path: Path | None, vocab: Vocab) -> str | None:
    return read_bpe_codes(path) if path else cached_codes(vocab)


def _stored_languages(bundle: Bundle, source: Vocab, target: Vocab) -> Languages:
    stored = bundle.manifest.languages or Languages()
    if bundle.manifest.settings.keys() >= Conventions.model_fields.keys():
        return stored
    # Formats 1 and 2 left out English and German.
    return Languages(
        source=stored.source or _unless_contradicted("en", source),
        target=stored.target or _unless_contradicted("de", target),
    )


def _unless_contradicted(usual: str, vocab: Vocab) -> str | None:
    shown = shown_languages(vocab) or [usual]
    if usual in shown:
        return usual
    return shown[0] if len(shown) == 1 else None


def _refusal(bundle: Bundle, languages: dict[str, str | None], *vocabs: Vocab) -> str | None:
    """Why raw text cannot be tokenised, if it cannot."""
    if name := other_tokeniser(vocabs[0]):
        command = "translate" if running_command() == "export" else None  # It has no such flag.
        return (
            f"the vocabulary of {bundle.folder} is {name}'s, and mx2onnx has only Moses with BPE. "
            f"Segment the text with {name} yourself, and give it with "
            f"{argument('pretokenized', True, command)}."
        )
    unknown = [
        name
        for (name, code), vocab in zip(languages.items(), vocabs, strict=True)
        if code is None and depends_on_language(vocab)
    ]
    if not unknown:
        return None
    if running_command() in ("export", "tune"):  # They cannot be given both languages.
        advice = f"Convert it again with {' and '.join(argument(n, to='convert') for n in unknown)}"
    else:
        advice = f"Give {' and '.join(map(argument, unknown))}, here or once to `convert`"
    return (
        f"{bundle.folder} does not know its languages, and Moses tokenises each by other rules. "
        f"{advice}, as a code such as fr."
    )

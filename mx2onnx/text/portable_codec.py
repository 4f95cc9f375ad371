"""A translator's codec as a tokenizer.json."""

from mx2onnx.errors import InputError
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.codec import Codec, MosesCodec
from mx2onnx.text.portable_bpe import subword_model, to_words
from mx2onnx.text.portable_moses import detokenising, tokenising
from mx2onnx.text.tokenizer_json import SPACE, Document, new_document, replace, template
from mx2onnx.text.tokens import TokenCodec


def codec_document(
    codec: Codec,
    *,
    eos: bool = False,
    vocab: Vocab | None = None,
    decodes_as: Codec | None = None,
    skips_special: bool = False,
) -> Document:
    """Raises `InputError` if no tokenizer.json can do the codec's work.

    `vocab` replaces the codec's own. With `skips_special`, decoding leaves out padding and EOS,
    at the price that encoding takes their names in a text for those tokens.
    """
    vocab, target = vocab or codec.vocab, decodes_as or codec
    if isinstance(codec, MosesCodec):
        if codec.refusal:
            raise InputError(codec.refusal)
        codes, normalizers = codec.codes(), tokenising(codec.language, codec.habits)
    else:
        assert isinstance(codec, TokenCodec)
        if codec.factors:
            raise InputError("each token needs an id for each source factor, and it gives one.")
        codes, normalizers = codec.codes, [replace(r"\x{feff}", ""), replace(SPACE, " ")]

    model = subword_model(vocab, codes)
    joined = not isinstance(target, TokenCodec) or bool(target.codes)
    decoders = to_words(model, vocab, joined=joined)
    if isinstance(target, MosesCodec):
        decoders += detokenising(target.language)
    decoders += [replace(f"{SPACE}+", " "), replace(r"\A | \z", "")]
    ends = [vocab.special.get(f"{role}_token") for role in ("padding", "eos")]
    document = new_document(
        model,
        normalizers=normalizers,
        decoder={"type": "Sequence", "decoders": decoders},
        special=dict.fromkeys(filter(None, ends)) if skips_special else (),
    )
    if eos:
        ended = [None, vocab.special["eos_token"]]
        document["post_processor"] = template(ended, ended, vocab.ids)
    return document

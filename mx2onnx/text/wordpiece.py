"""WordPiece, as GluonNLP's BERTTokenizer does it."""

from typing import Any, Protocol

from tokenizers import Encoding, Regex, Tokenizer, models, normalizers, pre_tokenizers

from mx2onnx.source.vocab import Vocab

CONTINUATION = "##"
_LONGEST_WORD = 200  # GluonNLP makes a longer one the unknown token.
# Unicode's punctuation and all of ASCII's. Before tokenizers 1.0, BertPreTokenizer misses the
# marks that Unicode added in recent years.
_PUNCTUATION = r"[\p{P}!-/:-@\[-`{-~]"


class Encoder(Protocol):
    def encode(self, text: str, /) -> Encoding: ...


def wordpiece_tokenizer(
    vocab: Vocab, *, lowercase: bool, strip_accents: bool, keep_mask: bool = True
) -> Encoder:
    """With `keep_mask`, [MASK] is one token. GluonNLP splits it like any other text."""
    tokenizer = Tokenizer(
        models.WordPiece(
            vocab.ids,
            unk_token=vocab.special["unknown_token"],
            continuing_subword_prefix=CONTINUATION,
            max_input_chars_per_word=_LONGEST_WORD,
        )
    )
    tokenizer.normalizer = normalizers.BertNormalizer(
        strip_accents=strip_accents, lowercase=lowercase
    )
    if lowercase:  # Python writes a word's last sigma as Greek does, and `tokenizers` does not.
        final_sigma = normalizers.Replace(Regex(r"(?<=\p{L})\x{3a3}(?!\p{L})"), "\u03c2")
        tokenizer.normalizer = normalizers.Sequence([final_sigma, tokenizer.normalizer])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Split(Regex(_PUNCTUATION), "isolated")]
    )
    if keep_mask and (mask := vocab.special.get("mask_token")):
        tokenizer.add_special_tokens([mask])
    return compiled(tokenizer)


def compiled(tokenizer: Any) -> Encoder:
    """tokenizers 1.x encodes only after `compile`. 0.x, which transformers needs, has none."""
    encoder: Encoder = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return encoder

"""WordPiece, as GluonNLP's BERTTokenizer does it."""

from typing import Any

from mx2onnx.source.vocab import Vocab
from mx2onnx.text.tokenizer_json import FINAL_SIGMA, Document, Loaded, load, new_document

CONTINUATION = "##"
_LONGEST_WORD = 200  # GluonNLP makes a longer one the unknown token.
# Unicode's punctuation and all of ASCII's. Before tokenizers 1.0, BertPreTokenizer misses the
# marks that Unicode added in recent years.
_PUNCTUATION = r"[\p{P}!-/:-@\[-`{-~]"


def wordpiece_document(
    vocab: Vocab, *, lowercase: bool, strip_accents: bool, keep_mask: bool = True
) -> Document:
    """With `keep_mask`, [MASK] is one token. GluonNLP splits it like any other text."""
    model = {
        "type": "WordPiece",
        "vocab": vocab.ids,
        "unk_token": vocab.special["unknown_token"],
        "continuing_subword_prefix": CONTINUATION,
        "max_input_chars_per_word": _LONGEST_WORD,
    }
    normalizer = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
    normalizer |= {"strip_accents": strip_accents, "lowercase": lowercase}
    split = {"type": "Split", "pattern": {"Regex": _PUNCTUATION}, "behavior": "Isolated"}
    mask = vocab.special.get("mask_token")
    return new_document(
        model,
        normalizers=[FINAL_SIGMA, normalizer] if lowercase else [normalizer],
        splits=[split | {"invert": False}],
        decoder={"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
        special=[mask] if keep_mask and mask else [],
    )


def wordpiece_tokenizer(vocab: Vocab, **options: Any) -> Loaded:
    return load(wordpiece_document(vocab, **options))

"""Check WordPiece on whichever tokenizers is installed.

With --transformers, also check that its BertTokenizer works there and gives the same ids.
"""

import sys

import tokenizers

from mx2onnx.families.bert.words import word_spans
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.wordpiece import wordpiece_tokenizer

TEXT = "The Café's [MASK] unzips 中 ☃"
TOKENS = ["the", "cafe", "'", "s", "[MASK]", "un", "##zip", "##s", "中", "[UNK]"]
IDS = list(range(len(TOKENS)))

special = {"unknown_token": "[UNK]", "mask_token": "[MASK]"}
vocab = Vocab.of([*TOKENS, "[CLS]", "[SEP]", "[PAD]"], special)
found = wordpiece_tokenizer(vocab, lowercase=True, strip_accents=True).encode(TEXT).ids
assert found == IDS, found
# U+2E43 is punctuation that BertPreTokenizer knows only from tokenizers 1.0 on.
spans = word_spans("ab\u2e43cd e")
assert spans == [(0, 2), (2, 3), (3, 5), (6, 7)], spans
print(f"WordPiece works on tokenizers {tokenizers.__version__}.")

if "--transformers" in sys.argv:
    import transformers

    found = transformers.BertTokenizer(vocab.ids).encode(TEXT, add_special_tokens=False)
    assert found == IDS, found
    print(f"transformers {transformers.__version__} gives the same ids.")

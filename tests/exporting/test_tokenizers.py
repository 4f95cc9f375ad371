"""tokenizer.json files beside the codecs that they stand for."""

import collections
import itertools
import random

import pytest

import mx2onnx
from mx2onnx.errors import InputError
from mx2onnx.families.bert.tokenizer import WordPiece
from mx2onnx.source.vocab import Vocab
from mx2onnx.text.codec import MosesCodec
from mx2onnx.text.conventions import Conventions
from mx2onnx.text.merges import END
from mx2onnx.text.portable_codec import codec_document
from mx2onnx.text.tokenizer_json import load
from tests.families.berts import HEADS, save_small_bert

SPECIAL = {"unknown_token": "<unk>", "padding_token": "<pad>", "eos_token": "<eos>"}
PLAIN = Conventions(lowercase=False, split_hyphens=False, escape=False, kept_quotes="")
LOW, HIGH = "\u201e", "\u201c"
BITS = [
    *"''',,,...    \"\"-()[]&<>|$%?!:;\\/@\u00ab\u00bb\u2019\u20ac\u00bf\t\xa0\x01\xad\x1c",
    *(LOW, HIGH, "a", "s", "I", "l", "Mr", "No", "Art", "z", "B", "5", "12", "\u00bd", "&amp;"),
    *("e\u0301", "\u0416", "\u0433", "\u039f\u03a3", "\u0130", "\u4e2d", "\ud55c", "\U0001f600"),
]
TOKENS = ["&quot;", "'", '"', LOW, HIGH, "dogs", "l'", "&apos;s", "5", ".", ",", "''", "`", "("]
TOKENS += ["?", "$", "a@@", "@-@", "\u4e2d", "&amp;lt;", "&bar;", "<unk>"]


def moses(language, tokens, habits=PLAIN, codes=None):
    vocab = Vocab.of(list(dict.fromkeys([*SPECIAL.values(), *tokens])), SPECIAL)
    return MosesCodec(vocab, language, habits, lambda: codes)


@pytest.mark.parametrize(
    ("language", "habits"),
    [
        ("en", {"escape": True}),
        ("de", {"split_hyphens": True, "kept_quotes": LOW + HIGH}),
        ("fr", {"escape": True, "lowercase": True}),
        ("cs", {"kept_quotes": LOW + HIGH}),
        ("ru", {"lowercase": True, "split_hyphens": True}),
        ("ko", {}),
    ],
)
def test_moses_rules_hold_on_any_mixture_of_signs(language, habits):
    rng, habits = random.Random(0), PLAIN.model_copy(update=habits)
    lines = ["".join(rng.choices(BITS, k=rng.randint(0, 14))) for _ in range(400)]
    tokens = list(map(moses(language, [], habits).tokens, lines))
    codec = moses(language, [*TOKENS, *itertools.chain(*tokens)], habits)
    tokenizer = load(codec_document(codec))
    for line, expected in zip(lines, tokens, strict=True):
        assert [codec.vocab.tokens[index] for index in tokenizer.encode(line).ids] == expected
        for ids in map(codec.ids, (expected, rng.choices(TOKENS, k=rng.randint(1, 12)))):
            assert tokenizer.decode(ids) == codec.text(ids)


@pytest.mark.parametrize(
    ("language", "line", "tokens"),
    [
        ("en", "Mr. Li's U.S. No. 5 costs $1,250.50.", "Mr. Li 's U.S. No. 5 costs $ 1,250.50 ."),
        (
            "en",
            "The boys' \"rock'n'roll\" won... \"No.",
            "The boys ' \" rock 'n'roll \" won ... \" No .",
        ),
        ("fr", 'M. Roy l\'a dit : "oui" !', 'M. Roy l\' a dit : " oui " !'),
        ("de", "Am 3. Mai (z.B. 3,5%) ging Dr. Ott.", "Am 3. Mai ( z.B. 3,5 % ) ging Dr. Ott ."),
    ],
)
def test_numbers_abbreviations_and_quotes(language, line, tokens):
    codec = moses(language, tokens.split())
    tokenizer, ids = load(codec_document(codec)), codec.ids(tokens.split())
    assert tokenizer.encode(line).ids == ids
    assert tokenizer.decode(ids) == line


def learnt_codes(words, version):
    """BPE as it is defined. subword-nmt no longer writes version 0.1."""
    words = [[*word, END] if version == "0.1" else [*word[:-1], word[-1] + END] for word in words]
    texts, lines = [f" {'  '.join(word)} " for word in words], [f"#version: {version}"]
    for _ in range(60):
        pairs = (pair for text in texts for pair in itertools.pairwise(text.split()))
        (left, right), _ = collections.Counter(pairs).most_common(1)[0]
        texts = [text.replace(f" {left}  {right} ", f" {left}{right} ") for text in texts]
        lines.append(f"{left} {right}")
    return "\n".join([*lines, lines[1], ""])  # A merge that is listed again keeps its first rank.


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_bpe_gives_subword_nmts_pieces(version):
    rng = random.Random(1)
    words = ["".join(rng.choices("aaabbcd", k=rng.randint(1, 9))) for _ in range(600)]
    codes = learnt_codes(words[:200], version)
    known = moses("en", [], codes=codes).tokens(" ".join(words[:40]))
    codec = moses("en", known, codes=codes)
    tokenizer, spare = load(codec_document(codec, eos=True)), 0
    for word in [*words, "a\u2603\u2603b"]:
        ids, expected = tokenizer.encode(word).ids, codec.ids(codec.tokens(word))
        assert [index if index < len(codec.vocab) else 0 for index in ids] == [*expected, 2]
        assert tokenizer.decode(expected) == codec.text(expected)
        spare += max(ids) >= len(codec.vocab)
    assert spare


def test_decoding_skips_padding_and_knows_a_token_that_is_listed_twice():
    vocab = Vocab.of([*SPECIAL.values(), "ab", "a@@", "ab"], SPECIAL)
    codec = MosesCodec(vocab, "en", PLAIN, lambda: "#version: 0.2\na b</w>\n")
    tokenizer = load(codec_document(codec, skips_special=True))
    assert tokenizer.encode("ab").ids == [5]
    assert tokenizer.decode([3, 0, 4, 5, 2, 1, 1]) == "ab <unk> aab"


def test_a_codec_that_refuses_raw_text_has_no_file():
    codec = MosesCodec(Vocab.of(["a"], {}), "other", PLAIN, lambda: None, "it is SentencePiece's")
    with pytest.raises(InputError, match="SentencePiece"):
        codec_document(codec)


@pytest.mark.filterwarnings("ignore:Cut 1 line", "ignore:The vocabulary lacks")
def test_berts_tokeniser_gives_the_inputs_of_run(tmp_path):
    from tokenizers import Tokenizer

    save_small_bert(tmp_path, "classifier")
    bundle = mx2onnx.convert(tmp_path, tmp_path / "bundle", heads=HEADS, max_length=16)
    report = mx2onnx.export(bundle, tmp_path / "out/bert.onnx")
    assert report.passed and any("cuts a text to 16 tokens" in note for note in report.notes)
    tokenizer = Tokenizer.from_file(str(tmp_path / "out/bert.tokenizer.json"))
    for texts in (["Caf\u00e9's [SEP] \u2603"], ["a b", "c, d"], ["x y " * 20, "z"], [""]):
        expected, found = WordPiece(bundle).encode(["\t".join(texts)]), tokenizer.encode(*texts)
        assert [found.ids] == expected["tokens"].tolist()
        assert [found.type_ids] == expected["token_types"].tolist()

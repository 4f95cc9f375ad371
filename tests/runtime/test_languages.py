import pytest
import sacremoses

import mx2onnx
from mx2onnx.source.vocab import Vocab, read_vocab
from mx2onnx.text.languages import moses_code, shown_languages
from mx2onnx.translation.model import TranslationModel
from tests.transformers import as_format_2, save_transformer, tiny, write_log

FRENCH = "de la les et des une du dans est sur l&apos; homme A ."
GERMAN = "der die und das mit ein eine auf von ist Mann ."


@pytest.fixture(scope="module")
def french(demo_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("french") / "bundle"
    return mx2onnx.convert(demo_model, folder, heads=4, src_lang="fr", tgt_lang="it")


@pytest.fixture
def used(monkeypatch):
    """The languages that Moses is made for."""
    seen = []
    for name in ("MosesTokenizer", "MosesDetokenizer"):
        real = getattr(sacremoses, name)
        monkeypatch.setattr(sacremoses, name, lambda lang, r=real: seen.append(lang) or r(lang))
    return seen


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text("ten\ntwelve\n")
    return tmp_path / "text"


def test_translate_uses_the_stored_languages_unless_told(cli, french, used):
    assert cli("translate", french, stdin=b"ten\n").status == 0
    assert cli("translate", french, "--src-lang", "en", stdin=b"ten\n").status == 0
    assert used == ["fr", "it", "en", "it"]
    assert "src_lang: fr (given)\n  tgt_lang: it (given)" in cli("inspect", french).out


def test_tune_and_train_use_and_keep_them(french, used, text, tmp_path):
    mx2onnx.tune(french, text, tuning_dir=tmp_path)
    trained = mx2onnx.train(french, tmp_path / "out", source=str(text), target=text, steps=1)
    assert used == ["fr", "fr", "it"]
    assert mx2onnx.inspect(trained).languages == mx2onnx.inspect(french).languages


@pytest.mark.parametrize("given", ["EN", "en-US", "en_GB.UTF-8", "English", " en "])
def test_a_code_is_normalised(given):
    assert moses_code(given) == "en"


def test_a_code_is_normalised_wherever_it_is_given(cli, french, used):
    flags = "--src-lang", "EN", "--tgt-lang", "de-AT"
    assert cli("translate", french, *flags, stdin=b"ten\n").out == "zehn\n"
    assert used == ["en", "de"]


@pytest.mark.parametrize("command", ["convert", "translate"])
def test_a_language_that_moses_does_not_know_is_refused(cli, command, demo_model, french, tmp_path):
    model = demo_model if command == "convert" else french
    outcome = cli(command, model, "--src-lang", "xx", "-o", tmp_path / "out", stdin=b"ten\n")
    assert outcome.status == 2 and "not 'xx'" in outcome.err and "--src-lang other" in outcome.err
    assert not (tmp_path / "out").exists()


def convert_with(folder, source, target=None, **keywords):
    """A seeded translator whose vocabularies start with these words."""
    save_transformer(folder, tiny(share_embed=target is None), log=False)
    for name, words in (("src.vocab", source), ("tgt.vocab", target))[: 2 if target else 1]:
        vocab = read_vocab(folder / name)
        tokens = [*vocab.tokens[:4], *words.split(), *map(str, range(100))][: len(vocab)]
        (folder / name).write_text(Vocab.of(tokens, vocab.special).to_json())
    return mx2onnx.convert(folder, folder / "bundle", heads=4, scaled=True, **keywords)


def source_tokens(bundle, line):
    return TranslationModel.of(mx2onnx.Bundle.open(bundle)).codecs()[0].tokens(line)


def test_each_vocabulary_shows_its_language(tmp_path):
    bundle = convert_with(tmp_path, FRENCH, GERMAN)
    assert {"src_lang: fr (vocabulary)", "tgt_lang: de (vocabulary)"} < set(
        mx2onnx.inspect(bundle).settings_in_words()
    )
    assert source_tokens(bundle, "l'homme") == ["l&apos;", "homme"]


def test_the_weights_show_which_way_a_shared_vocabulary_goes(multi30k_bundle):
    said = mx2onnx.inspect(multi30k_bundle).settings_in_words()
    assert {"src_lang: en (vocabulary)", "tgt_lang: de (weights)"} < set(said)
    assert shown_languages(read_vocab(multi30k_bundle / "source.vocab")) == ["de", "en"]


def test_the_log_gives_languages_even_those_without_rules(tmp_path):
    write_log(tmp_path, num_heads=4, src_lang="FR", tgt_lang="vi")
    languages = mx2onnx.inspect(convert_with(tmp_path, "l&apos; homme")).languages
    assert (languages.source, languages.target) == ("fr", "other")


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
def test_unknown_languages_are_needed_for_raw_text_alone(cli, tmp_path):
    bundle = convert_with(tmp_path, "l&apos; homme .")
    refused = cli("translate", bundle, stdin=b"l'homme\n")
    assert (refused.status, refused.out) == (2, "")
    assert "Give --src-lang and --tgt-lang" in refused.err
    for flags in (["--pretokenized"], ["--src-lang", "fr", "--tgt-lang", "de"]):
        assert cli("translate", bundle, *flags, "--max-length", 3, stdin=b"homme\n").status == 0
    assert mx2onnx.Translator(bundle).translate_ids([[5, 3]], max_length=3)


def test_a_stored_bundle_keeps_english_unless_its_vocabulary_is_in_another_language(tmp_path):
    for words, read in (("homme &apos;", "l &apos;homme"), (FRENCH, "l&apos; homme")):
        bundle = convert_with(tmp_path / str(len(words)), words, GERMAN)
        as_format_2(bundle)
        assert source_tokens(bundle, "l'homme") == read.split()

"""The zoo names of BERT and the language models, against a mirror on loopback."""

import pytest

import mx2onnx
from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.bundle import Bundle
from mx2onnx.families.bert import zoo as bert_zoo
from mx2onnx.families.bert.vocabulary import made_up_vocab
from mx2onnx.families.lstm.conversion import DATASET
from mx2onnx.families.lstm.family import LstmFamily
from mx2onnx.files.reading import file_hash
from mx2onnx.gluon import zoo
from mx2onnx.gluon.loader import load_gluonnlp
from tests.families.berts import HEADS, VOCAB, save_small_bert
from tests.families.lstms import save_small_lstm
from tests.families.test_transformer_zoo import zipped

BERT, CASED = "bert_12_768_12", "book_corpus_wiki_en_cased"


@pytest.fixture
def stock(mirror, tmp_path, monkeypatch, mx):
    """Put the model in `tmp_path` on the mirror, and its hashes in GluonNLP's tables."""

    def put(model, dataset):
        paths = []
        for name, file, folder in (
            (f"{model}_{dataset}", tmp_path / "model.params", "models"),
            (dataset, tmp_path / "model.vocab", "dataset/vocab"),
        ):
            sha1 = file_hash(file, "sha1")
            if file.suffix == ".params":
                monkeypatch.setitem(mx.gluon.model_zoo.model_store._model_sha1, name, sha1)
            else:
                monkeypatch.setitem(
                    load_gluonnlp().data.utils._vocab_sha1, name, [sha1, ".vocab", {}]
                )
            stem = f"{name}-{sha1[:8]}"
            paths.append(f"/gluon/{folder}/{stem}.zip")
            mirror.files[paths[-1]] = zipped(stem + file.suffix, file.read_bytes())
        return paths

    return put


@pytest.fixture
def small_zoo(monkeypatch):
    for name in bert_zoo.MODELS:
        hparams = load_gluonnlp().model.bert.bert_hparams[name]
        for key, size in {"num_layers": 1, "units": 48, "hidden_size": 8}.items():
            monkeypatch.setitem(hparams, key, size)
        monkeypatch.setitem(bert_zoo.MODELS, name, bert_zoo.MODELS[name]._replace(vocab=VOCAB))


def test_every_default_dataset_is_in_gluonnlps_tables():
    defaults = {name: model.dataset for name, model in bert_zoo.MODELS.items()}
    for name, dataset in (defaults | dict.fromkeys(LstmFamily.zoo_names, DATASET)).items():
        assert dataset in zoo.params_files(name) and zoo.vocab_file(dataset)
    assert zoo.params_files(BERT)[CASED].path.name == f"{BERT}_{CASED}-5656dac6.params"
    assert zoo.vocab_file(CASED).url.endswith(f"/gluon/dataset/vocab/{CASED}-2d62af22.zip")
    assert zoo.vocab_file("kobert_news_wiki_ko_cased") is None


def test_a_dataset_is_downloaded_once_and_tells_the_casing(stock, mirror, tmp_path):
    save_small_bert(tmp_path)
    paths = stock(BERT, CASED)
    for output in ("first", "second"):
        bundle = mx2onnx.convert(BERT, tmp_path / output, dataset=CASED, heads=HEADS)
    assert mirror.requests == paths
    assert Bundle.open(bundle).manifest.settings["wordpiece"] == "cased"
    assert mx2onnx.verify(bundle).passed


def test_a_language_model_comes_from_its_default_dataset(stock, mirror, tmp_path, cli):
    save_small_lstm(tmp_path, "awd")
    paths = stock("awd_lstm_lm_600", DATASET)
    outcome = cli("convert", "awd_lstm_lm_600", "-o", tmp_path / "bundle")
    assert (outcome.status, mirror.requests) == (0, paths)
    assert Bundle.open(tmp_path / "bundle").manifest.settings["dropouts"]["drop_i"] == 0.3


@pytest.mark.slow
def test_own_weights_download_only_the_vocabulary_of_a_named_dataset(stock, mirror, tmp_path):
    saved = save_small_bert(tmp_path)
    paths = stock(BERT, CASED)
    saved.convert(tmp_path / "unnamed")
    assert mirror.requests == []
    saved.convert(tmp_path / "named", dataset=CASED)
    assert mirror.requests == paths[1:]


def test_an_unknown_dataset_lists_the_known_ones(mirror, tmp_path):
    with pytest.raises(InputError, match=f"no dataset wiki. It has\n  {CASED}"):
        mx2onnx.convert(BERT, tmp_path / "bundle", dataset="wiki")


def test_a_failed_download_lists_the_other_ways(mirror, tmp_path):
    with pytest.raises(InputError, match=r"(?s)uncased-75cc780f.zip: 404.*random_weights=True"):
        mx2onnx.convert(BERT, tmp_path / "bundle")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bert_24_1024_16", (16, "gelu", 1e-12, True, "uncased")),
        ("roberta_12_768_12", (12, "gelu", 1e-5, True, None)),
        ("distilbert_6_768_12", (12, "gelu", 1e-5, False, "uncased")),
        ("ernie_12_768_12", (12, "relu", 1e-5, True, "uncased")),
    ],
)
@pytest.mark.slow
def test_random_weights_have_the_named_settings(name, expected, small_zoo, mirror, tmp_path):
    with pytest.warns(Mx2onnxWarning, match="RANDOM WEIGHTS"):
        bundle = mx2onnx.convert(name, tmp_path / "bundle", random_weights=True)
    settings = Bundle.open(bundle).manifest.settings
    keys = ("heads", "activation", "epsilon", "masked_words", "wordpiece")
    assert tuple(settings[key] for key in keys) == expected
    assert mx2onnx.verify(bundle).passed and mirror.requests == []


def test_the_vocabulary_beside_the_weights_must_fit_them(tmp_path):
    saved = save_small_bert(tmp_path)
    (tmp_path / "other.vocab").write_text(made_up_vocab(VOCAB + 1).to_json())
    sources = Bundle.open(saved.convert(tmp_path / "chosen")).manifest.sources
    assert sources["vocab"].path.endswith("model.vocab")
    with pytest.raises(InputError, match="has 201 tokens, but the weights are for 200"):
        saved.convert(tmp_path / "refused", vocab=tmp_path / "other.vocab")
    (tmp_path / "model.vocab").unlink()
    with pytest.warns(Mx2onnxWarning, match=r"Leaving out other\.vocab"):
        assert Bundle.open(saved.convert(tmp_path / "bare")).manifest.files == {}
    for name in ("a.vocab", "b.vocab"):
        (tmp_path / name).write_text(made_up_vocab(VOCAB).to_json())
    with pytest.raises(InputError, match="several files of vocabularies"):
        saved.convert(tmp_path / "ambiguous")
